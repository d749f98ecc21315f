//! Finds the mistakes that need no object to show: unknown names, bad literals, and a result that is no verdict.
//! The `cel` crate has no type checker, and would find each of these only when it reaches it.

use cel::common::ast::operators::{ADD, DIVIDE, MODULO, MULTIPLY, NEGATE, SUBSTRACT};
use cel::common::ast::{CallExpr, Expr, LiteralValue};
use cel::{Context, IdedExpr, Value};

use super::library::{ENVIRONMENT, patterns};
use super::variables::NAMES;
use super::{Flaw, tree};
use crate::spelling::{alternatives, nearest, quoted};

/// The functions that parse text, each with an example of that text.
const PARSERS: [(&str, &str); 3] =
    [("quantity", "512Mi"), ("duration", "1h30m"), ("timestamp", "2027-03-01T00:00:00Z")];

/// Returns the first mistake in an expression.
pub fn check(root: &IdedExpr) -> Result<(), Flaw> {
    check_node(root, &NAMES)?;
    let can_be_boolean = match &root.expr {
        Expr::Literal(literal) => matches!(literal, LiteralValue::Boolean(_)),
        Expr::Call(call) => ![ADD, SUBSTRACT, MULTIPLY, DIVIDE, MODULO, NEGATE].contains(&&*call.func_name),
        Expr::List(_) | Expr::Map(_) => false,
        _ => true,
    };
    if can_be_boolean {
        Ok(())
    } else {
        Err(Flaw::new(root, "this is neither true nor false; compare it with something"))
    }
}

fn check_node(node: &IdedExpr, variables: &[&str]) -> Result<(), Flaw> {
    match &node.expr {
        Expr::Ident(name) => check_variable(name, variables).map_err(|message| Flaw::new(node, message)),
        Expr::Struct(_) => Err(Flaw::new(node, "there are no message types; write a map, like {'key': 1}")),
        Expr::Comprehension(each) => {
            let own = [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).map(String::as_str);
            let inside: Vec<&str> = variables.iter().copied().chain(own).collect();
            [&each.iter_range, &each.accu_init].into_iter().try_for_each(|child| check_node(child, variables))?;
            [&each.loop_cond, &each.loop_step, &each.result]
                .into_iter()
                .try_for_each(|child| check_node(child, &inside))
        }
        other => {
            if let Expr::Call(call) = other {
                check_function(call).map_err(|message| Flaw::new(node, message))?;
                check_literal_argument(node, call)?;
            }
            tree::children(node).into_iter().try_for_each(|child| check_node(child, variables))
        }
    }
}

fn check_variable(name: &str, variables: &[&str]) -> Result<(), String> {
    if variables.contains(&name) || ENVIRONMENT.types().find_type(name).is_some() {
        return Ok(());
    }
    let advice = match nearest(name, NAMES) {
        Some(known) => format!("did you mean {known}?"),
        None => format!("start from {}", alternatives(NAMES)),
    };
    Err(format!("there is no variable {}; {advice}", quoted(name)))
}

fn check_function(call: &CallExpr) -> Result<(), String> {
    let is_operator = !call.func_name.starts_with(char::is_alphabetic) || call.func_name.contains('@');
    if is_operator && call.target.is_none() {
        return Ok(());
    }
    let (name, is_method) = match tree::qualified_name(call) {
        Some(name) => (name, false),
        None => (call.func_name.clone(), call.target.is_some()),
    };
    let function = ENVIRONMENT
        .function(&name)
        .ok_or_else(|| format!("there is no function {}; docs/policy.md lists those that there are", quoted(&name)))?;
    let arguments = call.args.len() + usize::from(is_method);
    if function.overloads().any(|each| each.is_member_function() == is_method && each.arg_types().len() == arguments) {
        return Ok(());
    }
    let forms = function.overloads().map(|each| {
        let types: Vec<&str> = each.arg_types().map(|each| each.name()).collect();
        match types.split_first().filter(|_| each.is_member_function()) {
            Some((receiver, rest)) => format!("{receiver}.{name}({})", rest.join(", ")),
            None => format!("{name}({})", types.join(", ")),
        }
    });
    Err(format!(
        "{name} is not called like this; use {}",
        alternatives(forms.collect::<Vec<_>>().iter().map(String::as_str))
    ))
}

fn check_literal_argument(node: &IdedExpr, call: &CallExpr) -> Result<(), Flaw> {
    // A pattern comes after the text to search, which is the receiver or else the first argument.
    let is_search = patterns::FUNCTIONS.contains(&&*call.func_name);
    let Some(argument) = call.args.get(usize::from(is_search && call.target.is_none())) else { return Ok(()) };
    let Some(text) = tree::literal_text(argument) else { return Ok(()) };
    if is_search && let Err(error) = patterns::compile(text) {
        return Err(Flaw::new(
            argument,
            format!("{} is no regular expression that can be used: {error}", quoted(text)),
        ));
    }
    match PARSERS.iter().find(|(name, _)| *name == call.func_name && call.target.is_none()) {
        Some((name, example)) if Value::resolve_val(node, &Context::with_env(ENVIRONMENT.clone())).is_err() => {
            Err(Flaw::new(argument, format!("{} is no {name}; write it like '{example}'", quoted(text))))
        }
        _ => Ok(()),
    }
}
