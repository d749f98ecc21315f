//! Kubernetes' functions on quantities, such as `quantity('1Gi').isLessThan(quantity('2G'))`.

use std::any::Any;

use cel::common::types::{CelBool, CelDouble, CelInt, CelString, Kind, Type};
use cel::common::value::{StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};

static TYPE: Type = Type::simple_type(Kind::Opaque, "kubernetes.Quantity");
const DECIMALS: i32 = 9;
const ONE: i128 = 10_i128.pow(DECIMALS.unsigned_abs());

/// An amount in billionths, which is Kubernetes' precision. Unlike those in a spec, it may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Amount(i128);

impl StaticVal for Amount {}

impl Val for Amount {
    fn get_type(&self) -> &Type {
        &TYPE
    }

    fn cel_type() -> &'static Type {
        &TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>() == Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(*self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

/// Declares the functions. Their names are those of the Rust functions below, in camel case.
pub fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(environment, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(environment, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(environment, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(environment, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(environment, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(environment, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(environment, fn as_approximate_float: (Amount) -> CelDouble)?;
    add_member_overload!(environment, fn is_less_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(environment, fn is_greater_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(environment, fn compare_to: (Amount, Amount) -> CelInt)?;
    add_member_overload!(environment, fn add: (Amount, Amount) -> Amount)?;
    add_member_overload!(environment, fn sub: (Amount, Amount) -> Amount)?;
    add_member_overload!(environment, fn add_integer: (Amount, CelInt) -> Amount, name = "add")?;
    add_member_overload!(environment, fn sub_integer: (Amount, CelInt) -> Amount, name = "sub")
}

fn quantity(text: &CelString<'_>) -> Result<Amount, ExecutionError> {
    let (sign, digits) =
        text.strip_prefix('-').filter(|rest| !rest.starts_with('+')).map_or((1, text.inner()), |rest| (-1, rest));
    let amount = crate::quantity::scaled(digits, DECIMALS).and_then(|amount| i128::try_from(amount).ok());
    amount.map(|amount| Amount(sign * amount)).ok_or_else(|| ExecutionError::function_error("quantity", "no quantity"))
}

fn is_quantity(text: &CelString<'_>) -> CelBool {
    quantity(text).is_ok().into()
}

fn sign(amount: &Amount) -> CelInt {
    compare_to(amount, &Amount(0))
}

fn is_integer(amount: &Amount) -> CelBool {
    as_integer(amount).is_ok().into()
}

fn as_integer(amount: &Amount) -> Result<CelInt, ExecutionError> {
    let whole = i64::try_from(amount.0 / ONE).ok().filter(|_| amount.0 % ONE == 0);
    whole.map(CelInt::from).ok_or_else(|| ExecutionError::function_error("asInteger", "a fraction, or too large"))
}

fn as_approximate_float(amount: &Amount) -> CelDouble {
    (amount.0 as f64 / ONE as f64).into()
}

fn is_less_than(a: &Amount, b: &Amount) -> CelBool {
    (a.0 < b.0).into()
}

fn is_greater_than(a: &Amount, b: &Amount) -> CelBool {
    (a.0 > b.0).into()
}

fn compare_to(a: &Amount, b: &Amount) -> CelInt {
    (a.0.cmp(&b.0) as i64).into()
}

fn add(a: &Amount, b: &Amount) -> Amount {
    Amount(a.0.saturating_add(b.0))
}

fn sub(a: &Amount, b: &Amount) -> Amount {
    Amount(a.0.saturating_sub(b.0))
}

fn add_integer(a: &Amount, b: &CelInt) -> Amount {
    add(a, &Amount(i128::from(*b.inner()) * ONE))
}

fn sub_integer(a: &Amount, b: &CelInt) -> Amount {
    sub(a, &Amount(i128::from(*b.inner()) * ONE))
}
