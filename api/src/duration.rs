//! Durations as users write them.

use std::ops::RangeInclusive;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use crate::findings::Findings;
use crate::schema::schema_of;
use crate::spelling::quoted;

/// `500ms`, `30s`, `1m30s` or a bare number of seconds, kept as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DurationText(pub IntOrString);

schema_of!(DurationText, <IntOrString as schemars::JsonSchema>::json_schema);

/// The error for text that cannot be parsed as a duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a duration; write it like 500ms, 30s, 1m30s, or as a number of seconds", quoted(.0))]
pub struct NotADuration(String);

impl DurationText {
    /// Parses the duration. A bare number is seconds.
    pub fn parse(&self) -> Result<Duration, NotADuration> {
        match &self.0 {
            IntOrString::Int(seconds) => parse(&seconds.to_string()),
            IntOrString::String(text) => parse(text),
        }
    }
}

impl From<Duration> for DurationText {
    fn from(duration: Duration) -> Self {
        Self(IntOrString::String(format(duration)))
    }
}

/// Parses a duration such as `1m30s`, in any letter case. A bare number is seconds.
pub fn parse(text: &str) -> Result<Duration, NotADuration> {
    // humantime panics on a sum that is just past the largest number of seconds.
    if text.len() > 40
        || text.split(|c: char| !c.is_ascii_digit() && !c.is_whitespace()).any(|digits| digits.len() > 10)
    {
        return Err(NotADuration(text.to_owned()));
    }
    // In lower case, since `5M` would otherwise be five months.
    let mut plain = text.trim().to_ascii_lowercase();
    if plain.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        plain.push('s');
    }
    humantime::parse_duration(&plain).map_err(|_| NotADuration(text.to_owned()))
}

/// Formats a duration without spaces, such as `1m30s`.
pub fn format(duration: Duration) -> String {
    humantime::format_duration(duration).to_string().replace(' ', "")
}

impl Findings {
    /// Returns the given duration if it is valid and in range, and records a fault if it is not.
    pub fn duration(
        &mut self,
        field: &str,
        given: Option<&DurationText>,
        range: RangeInclusive<Duration>,
    ) -> Option<Duration> {
        let duration = self.check(field, given?.parse())?;
        if !range.contains(&duration) {
            let [given, least, most] = [duration, *range.start(), *range.end()].map(format);
            self.refuse(field, format!("{given} is out of range; use {least} to {most}"));
            return None;
        }
        Some(duration)
    }
}

#[cfg(test)]
mod tests {
    use redisop_protocol::settings::LONGEST_TIMEOUT;

    use super::*;

    #[test]
    fn reads_every_documented_form() {
        for (text, millis) in
            [("500ms", 500), ("30s", 30_000), ("1m30s", 90_000), ("45", 45_000), ("1.5", 1500), (" 5M ", 300_000)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in [
            "",
            "soon",
            "-1",
            "-5s",
            "5 parsecs",
            "99999999999999999999999s",
            "18446744073709551615s1000ms",
            "1844674407 3709551615s1000ms",
        ] {
            assert_eq!(parse(text), Err(NotADuration(text.to_owned())));
        }
    }

    proptest::proptest! {
        #[test]
        fn never_panics(text in "([0-9 ]{1,20}(\\.[0-9]{1,9})?(ns|us|ms|s|m|h|d|w|y)?){1,4}") {
            let _ = parse(&text);
        }

        #[test]
        fn reads_what_it_writes(millis in 0..LONGEST_TIMEOUT.as_millis() as u64) {
            let duration = Duration::from_millis(millis);
            assert_eq!(parse(&format(duration)), Ok(duration));
        }
    }
}
