//! The CEL expressions of a policy's rules. The `cel` crate parses and evaluates them. This module adds what
//! Kubernetes has on top of CEL: checks before the first use, a limit on cost, and its own functions.

mod checks;
mod cost;
mod library;
mod tree;
mod variables;

use cel::common::ast::SourceInfo;
use cel::{ExecutionError, IdedExpr, ParseErrors, Value};

use self::library::ENVIRONMENT;
pub use self::variables::Variables;
use crate::spelling::{one_line, quoted};

const LONGEST: usize = 4096;
/// The parser and the evaluator take stack for each level of nesting, and for each link of a chain such as `a.b.c`.
const DEEPEST: u16 = 32;

/// An expression that has passed the checks, and is ready to be evaluated.
#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
    tree: IdedExpr,
    /// The fields of `object` that the expression names, each as its keys, such as `["spec", "replicas"]`.
    pub fields: Vec<Vec<String>>,
    /// Every key that the expression may look for, at any depth and in lower case.
    pub words: Vec<String>,
    pub reads_namespace: bool,
}

/// What is wrong with one node of an expression.
struct Flaw {
    node: u64,
    message: String,
}

impl Expression {
    /// Parses and checks an expression. An error has the line and the column in `text`, the cause and the fix.
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("this is longer than {LONGEST} bytes; split it into several rules"));
        }
        let parser = ENVIRONMENT.parser().max_recursion_depth(DEEPEST).error_recovery_limit(1);
        let (mut tree, source) = parser.parse_with_source_info(text).map_err(|errors| syntax_error(&errors))?;
        checks::check(&tree).and_then(|()| cost::check(&tree)).map_err(|flaw| flaw.located(&source))?;
        let (fields, words) = (tree::fields(&tree), tree::words(&tree));
        let reads_namespace = tree.references().has_variable("namespaceObject");
        cost::add_meters(&mut tree);
        Ok(Self { text: text.to_owned(), tree, fields, words, reads_namespace })
    }

    /// Returns the verdict of the expression, or why it has none.
    pub fn evaluate(&self, variables: &Variables<'_>) -> Result<bool, String> {
        match cost::with_budget(|| variables.0.resolve(&self.tree)) {
            Ok(Value::Bool(verdict)) => Ok(verdict),
            Ok(_) => Err("its result is neither true nor false".to_owned()),
            Err(error) => Err(cause(&error, &self.text)),
        }
    }
}

impl Flaw {
    fn new(node: &IdedExpr, message: impl Into<String>) -> Self {
        Self { node: node.id, message: message.into() }
    }

    fn located(&self, source: &SourceInfo) -> String {
        let offset = source.offset_for(self.node).map_or(0, |(start, _)| start as usize);
        let before = &source.source[..source.source.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("at line {line}, column {column}: {}", self.message)
    }
}

fn syntax_error(errors: &ParseErrors) -> String {
    let is_too_deep = errors.to_string().to_lowercase().contains("recursion");
    match errors.errors.iter().find(|error| error.pos.0 > 0) {
        _ if is_too_deep => format!("this is nested more than {DEEPEST} levels deep; split it into several rules"),
        Some(error) => {
            // The list of all the tokens that could follow helps nobody.
            let cause = error.msg.trim_start_matches("Syntax error: ").split(" expecting {").next().unwrap_or_default();
            format!("at line {}, column {}: this is not valid CEL: {}", error.pos.0, error.pos.1, one_line(cause))
        }
        None => "this is not valid CEL; check its brackets and quotes".to_owned(),
    }
}

/// Says why an evaluation has failed. The crate's own texts quote values, which may be secrets from a pod's
/// environment, and this text goes into the policy's status.
fn cause(error: &ExecutionError, expression: &str) -> String {
    match error {
        ExecutionError::NoSuchKey(key) if expression.contains(key.as_str()) => {
            format!("there is no field or key {}", quoted(key))
        }
        ExecutionError::NoSuchKey(_) => "a map lacks a key that it looks up".to_owned(),
        ExecutionError::NoSuchOverload(call) => {
            format!("{} cannot take ({})", call.function().trim_matches(['_', '@']), call.argument_types().join(", "))
        }
        ExecutionError::UnexpectedType { got, want } => format!("a value is of type {got}, and not {want}"),
        ExecutionError::FunctionError { function, .. } => format!("{function}() cannot use the value that it got"),
        ExecutionError::IndexOutOfBounds(_) => "an index is past the end of its list".to_owned(),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "it divides by zero".to_owned(),
        ExecutionError::Overflow(..) => "a number is too large".to_owned(),
        ExecutionError::Interrupted => format!("it takes more than {} steps", cost::MOST_STEPS),
        _ => "an operator cannot use the values that it got".to_owned(),
    }
}
