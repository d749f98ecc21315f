//! Faults and warnings, collected so that all of them are reported at once.

use std::fmt;
use std::ops::RangeInclusive;

use serde::Serialize;

/// The maximum number of faults, and of warnings, in one verdict.
const MOST: usize = 100;
/// Faults beyond this number are not recorded, which bounds the work on a spec that is full of them.
const MOST_NOTED: usize = 500;

/// A reason to refuse an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// A path such as `spec.sentinel.pdb.maxUnavailable`.
    pub field: String,
    /// The cause and the fix.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// The result of validation. Any fault refuses the object; warnings do not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub faults: Vec<Fault>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Records a fault in `field`. The message should give the cause and the fix.
    pub fn refuse(&mut self, field: impl Into<String>, message: impl Into<String>) {
        if !self.is_full() {
            self.faults.push(Fault { field: field.into(), message: message.into() });
        }
    }

    /// Records a fault unless the field, or one that contains it, already has one. Use this for a rule that a value of
    /// the wrong type would break too: such a value has been reported already, and reads as absent.
    pub fn refuse_once(&mut self, field: &str, message: impl Into<String>) {
        if !self.is_full() && !self.faults.iter().any(|fault| is_within(field, &fault.field)) {
            self.refuse(field, message);
        }
    }

    /// Records a warning about `field`.
    pub fn warn(&mut self, field: &str, message: impl fmt::Display) {
        if self.warnings.len() < MOST {
            self.warnings.push(format!("{field}: {message}"));
        }
    }

    /// Returns true if no more faults are recorded, so that the list may be incomplete.
    pub(crate) fn is_full(&self) -> bool {
        self.faults.len() >= MOST_NOTED
    }

    /// Appends the faults and warnings of `more`.
    pub fn extend(&mut self, more: Self) {
        self.faults.extend(more.faults);
        self.warnings.extend(more.warnings);
    }

    /// Returns true if this field, or one inside it, has a fault.
    pub fn has_fault(&self, field: &str) -> bool {
        self.faults.iter().any(|fault| is_within(&fault.field, field))
    }

    pub(crate) fn shortened(mut self) -> Self {
        self.warnings.truncate(MOST);
        if self.faults.len() > MOST {
            self.faults.truncate(MOST - 1);
            self.refuse("spec", "there are more faults; fix these first");
        }
        self
    }

    /// Returns the `Ok` value, or records the error as a fault in `field`.
    pub fn check<T>(&mut self, field: &str, result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|error| self.refuse(field, error.to_string())).ok()
    }

    /// Returns the given count, or `default` if it is absent or out of range. Out of range is also recorded as a fault.
    pub fn count(&mut self, field: &str, given: Option<i32>, default: u32, range: RangeInclusive<u32>) -> u32 {
        let Some(given) = given else { return default };
        u32::try_from(given).ok().filter(|count| range.contains(count)).unwrap_or_else(|| {
            self.refuse(field, format!("{given} is out of range; use {} to {}", range.start(), range.end()));
            default
        })
    }
}

/// Returns true if `field` is `outer` or lies inside it.
pub fn is_within(field: &str, outer: &str) -> bool {
    field.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
