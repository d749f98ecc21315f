//! The functions that take a regular expression. As in Go, classes such as `\w` have only ASCII characters.

use cel::common::types::{CelBool, CelInt, CelList, CelString};
use cel::common::value::Val;
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};
use regex_lite::{Regex, RegexBuilder};

use crate::expression::cost;

/// The names of the functions.
pub const FUNCTIONS: [&str; 3] = ["matches", "find", "findAll"];
/// The most bytes of a compiled pattern. A search takes time in proportion to these, for each byte of its text.
const LARGEST: usize = 64 << 10;
const STEPS_TO_COMPILE: usize = 100;
const STEPS_PER_BYTE: usize = 4;

/// Declares the functions.
pub fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(environment, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(environment, fn matches: (CelString, CelString) -> Result<CelBool>)?;
    add_member_overload!(environment, fn find: (CelString, CelString) -> Result<CelString>)?;
    add_member_overload!(environment, fn find_all: (CelString, CelString) -> Result<CelList>)?;
    add_member_overload!(environment, fn find_some: (CelString, CelString, CelInt) -> Result<CelList>, name = "findAll")
}

/// Compiles a pattern, unless it is invalid or too large.
pub fn compile(pattern: &str) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(pattern).size_limit(LARGEST).build()
}

fn prepare_search(function: &str, text: &str, pattern: &str) -> Result<Regex, ExecutionError> {
    cost::spend((STEPS_TO_COMPILE + STEPS_PER_BYTE * text.len()) as u64)?;
    compile(pattern).map_err(|error| ExecutionError::function_error(function, error))
}

fn matches(text: &CelString<'_>, pattern: &CelString<'_>) -> Result<CelBool, ExecutionError> {
    Ok(prepare_search("matches", text, pattern)?.is_match(text).into())
}

fn find(text: &CelString<'_>, pattern: &CelString<'_>) -> Result<CelString<'static>, ExecutionError> {
    Ok(prepare_search("find", text, pattern)?.find(text).map_or("", |found| found.as_str()).to_owned().into())
}

fn find_all(text: &CelString<'_>, pattern: &CelString<'_>) -> Result<CelList<'static>, ExecutionError> {
    find_some(text, pattern, &CelInt::from(-1))
}

/// A negative `most` sets no limit.
fn find_some(text: &CelString<'_>, pattern: &CelString<'_>, most: &CelInt) -> Result<CelList<'static>, ExecutionError> {
    let regex = prepare_search("findAll", text, pattern)?;
    let found = regex.find_iter(text).take(usize::try_from(*most.inner()).unwrap_or(usize::MAX));
    let found: Vec<Box<dyn Val>> =
        found.map(|each| Box::new(CelString::from(each.as_str().to_owned())) as Box<dyn Val>).collect();
    Ok(found.into())
}
