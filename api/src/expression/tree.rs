//! Ways to walk and to read the syntax tree of an expression.

use cel::IdedExpr;
use cel::common::ast::operators::{INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};

use super::library::ENVIRONMENT;

/// Returns the nodes directly below this one. The `sets` of `sets.contains(a, b)` is part of a name, and not a node.
pub fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    match &node.expr {
        Expr::Call(call) if qualified_name(call).is_some() => call.args.iter().collect(),
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&each.iter_range, &each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => map
            .entries
            .iter()
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => vec![],
    }
}

/// Returns the full name of a function that is in a namespace, such as `sets.contains`. The parser takes such a call
/// for a method of a variable.
pub fn qualified_name(call: &CallExpr) -> Option<String> {
    let Expr::Ident(namespace) = &call.target.as_ref()?.expr else { return None };
    Some(format!("{namespace}.{}", call.func_name)).filter(|name| ENVIRONMENT.function(name).is_some())
}

/// Returns the text of a string literal.
pub fn literal_text(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

/// Returns, in lower case, each field name and each literal text in or below this node.
pub fn words(node: &IdedExpr) -> Vec<String> {
    let own = if let Expr::Select(select) = &node.expr { Some(select.field.as_str()) } else { literal_text(node) };
    own.map(str::to_lowercase).into_iter().chain(children(node).into_iter().flat_map(words)).collect()
}

/// Returns the keys of each field of `object` that is named in or below this node.
pub fn fields(node: &IdedExpr) -> Vec<Vec<String>> {
    match field(node) {
        Some(keys) => vec![keys],
        None => children(node).into_iter().flat_map(fields).collect(),
    }
}

fn field(node: &IdedExpr) -> Option<Vec<String>> {
    let (parent, key): (&IdedExpr, &str) = match &node.expr {
        Expr::Ident(name) => return (name == "object").then(Vec::new),
        Expr::Select(select) => (&select.operand, &select.field),
        Expr::Call(call) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&&*call.func_name) => {
            (call.args.first()?, literal_text(call.args.get(1)?)?)
        }
        _ => return None,
    };
    let mut keys = field(parent)?;
    keys.push(key.to_owned());
    Some(keys)
}
