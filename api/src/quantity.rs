//! Kubernetes quantities, read exactly: no floating point is involved.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{self, schema_of};
use crate::spelling::quoted;

/// `512Mi`, `250m` or a number, kept as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct QuantityText(pub Value);

schema_of!(QuantityText, schema::any);

/// An amount, in thousandths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

/// The error for text that is not a Kubernetes quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a quantity; write it like 512Mi, 10Gi or 250m", quoted(.0))]
pub struct NotAQuantity(String);

impl QuantityText {
    /// Returns the quantity as it was written, without surrounding whitespace.
    pub fn text(&self) -> String {
        self.0.as_str().map_or_else(|| self.0.to_string(), |text| text.trim().to_owned())
    }

    /// Parses the quantity, rounding up to a thousandth. A negative amount is an error.
    pub fn parse(&self) -> Result<Quantity, NotAQuantity> {
        self.text().parse()
    }
}

impl Quantity {
    /// Returns the amount in thousandths, such as `1000m`, so that equal amounts give equal text.
    pub fn canonical(self) -> String {
        format!("{}m", self.0)
    }

    /// Returns the amount in whole units, rounded up as Kubernetes does.
    pub fn units(self) -> u64 {
        u64::try_from(self.0.div_ceil(1000)).unwrap_or(u64::MAX)
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::str::FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        scaled(text, 3).map(Self).ok_or_else(|| NotAQuantity(text.to_owned()))
    }
}

/// Parses a quantity that is not negative, multiplies it by 10 to the power of `decimals`, and rounds it up.
pub(crate) fn scaled(text: &str, decimals: i32) -> Option<u128> {
    let text = Some(text.strip_prefix('+').unwrap_or(text)).filter(|text| text.len() <= 64)?;
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let place = |table: &[&str]| (0..).zip(table).find(|(_, name)| **name == suffix).map(|(place, _)| place);
    let (twos, tens): (i32, i32) = if let Some(place) = place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (place + 1), 0)
    } else if let Some(place) = place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * place - 9)
    } else {
        (0, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into())
    };

    let tens = tens + decimals - i32::try_from(fraction.len()).ok()?;
    let (scaled, power) = (digits.checked_mul(1 << twos)?, 10u128.checked_pow(tens.unsigned_abs())?);
    if tens >= 0 { scaled.checked_mul(power) } else { Some(scaled.div_ceil(power)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_suffix_family() {
        for (text, units) in
            [("1Gi", 1 << 30), ("1.5Ki", 1536), ("2G", 2_000_000_000), ("1e3", 1000), ("1500m", 2), (".5k", 500)]
        {
            assert_eq!(text.parse().map(Quantity::units), Ok(units), "{text}");
        }
        assert_eq!("0.5".parse::<Quantity>(), "500m".parse());
    }

    #[test]
    fn refuses_what_kubernetes_would() {
        for text in ["", "Gi", "1GB", "1gi", "1 Gi", "-1", "1.2.3", "1e999"] {
            assert_eq!(text.parse::<Quantity>(), Err(NotAQuantity(text.to_owned())));
        }
    }

    proptest::proptest! {
        #[test]
        fn a_larger_suffix_is_an_exact_multiple(count in 0..1u64 << 40) {
            assert_eq!(format!("{count}Gi").parse::<Quantity>(), format!("{}Mi", count * 1024).parse());
            assert_eq!(format!("{count}k").parse::<Quantity>(), format!("{count}e3").parse());
        }

        #[test]
        fn never_panics(text in "[0-9.eE+-]{0,60}[a-zA-Z]{0,2}") {
            let _ = text.parse::<Quantity>();
        }
    }
}
