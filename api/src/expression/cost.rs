//! Bounds the time and the memory that an expression takes.
//!
//! A step is one node of the tree, one value that is read or made, or eight bytes of text. [`check`] estimates the
//! steps when a policy is written. Since the object's size is unknown then, [`add_meters`] also has them counted.

use std::cell::Cell;

use cel::common::ast::operators::{
    CONDITIONAL, EQUALS, GREATER, GREATER_EQUALS, INDEX, LESS, LESS_EQUALS, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR,
    NOT_EQUALS, NOT_STRICTLY_FALSE, OPT_INDEX, OPT_SELECT,
};
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, INT_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use super::{Flaw, tree};

/// The most steps that one evaluation of one expression may take.
pub const MOST_STEPS: u64 = 100_000;
/// The length that the estimate assumes for a list or a map from the object.
const USUAL_LENGTH: u64 = 16;
const BYTES_PER_STEP: usize = 8;

/// The functions whose work or result can grow with the product of their operands' sizes.
const QUADRATIC: [&str; 11] = [
    "distinct",
    "findAll",
    "format",
    "indexOf",
    "join",
    "lastIndexOf",
    "replace",
    "split",
    "sets.contains",
    "sets.equivalent",
    "sets.intersects",
];
/// The operators that only pass on, or look at, what they get.
const FREE: [&str; 5] = [CONDITIONAL, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_STRICTLY_FALSE];
/// The calls that read no more of one operand than the other has.
const COMPARING: [&str; 8] = [EQUALS, NOT_EQUALS, LESS, LESS_EQUALS, GREATER, GREATER_EQUALS, "endsWith", "startsWith"];

// A meter is a function that spends steps and returns its argument. No expression can name one that starts with `@`.
const LINEAR_METER: &str = "@linear";
const QUADRATIC_METER: &str = "@quadratic";
const LOOP_METER: &str = "@loop";

thread_local! {
    /// The functions of a CEL environment have no state of their own, and an evaluation never leaves its thread.
    static STEPS_LEFT: Cell<u64> = const { Cell::new(0) };
}

/// Refuses an expression that would take too many steps on an object of the usual size.
pub fn check(root: &IdedExpr) -> Result<(), Flaw> {
    estimate(root).map(drop)
}

fn estimate(node: &IdedExpr) -> Result<u64, Flaw> {
    let sum = |nodes: &[&IdedExpr]| nodes.iter().map(|child| estimate(child)).sum::<Result<u64, Flaw>>();
    let steps = match &node.expr {
        Expr::Comprehension(each) => {
            let repeated = length(&each.iter_range).saturating_mul(sum(&[&each.loop_cond, &each.loop_step])?);
            repeated.saturating_add(sum(&[&each.iter_range, &each.accu_init, &each.result])?)
        }
        _ => sum(&tree::children(node))?.saturating_add(range_length(node).unwrap_or(1)),
    };
    if steps <= MOST_STEPS {
        return Ok(steps);
    }
    let message = format!(
        "this costs about {steps} steps, where a rule may take {MOST_STEPS}; use fewer loops inside each other, or \
         shorter lists"
    );
    Err(Flaw::new(node, message))
}

fn length(node: &IdedExpr) -> u64 {
    match &node.expr {
        Expr::List(list) => list.elements.len() as u64,
        Expr::Map(map) => map.entries.len() as u64,
        Expr::Comprehension(each) => length(&each.iter_range),
        _ => range_length(node).unwrap_or(USUAL_LENGTH),
    }
}

/// Returns the 5 of `lists.range(5)`.
fn range_length(node: &IdedExpr) -> Option<u64> {
    let Expr::Call(call) = &node.expr else { return None };
    let Expr::Literal(LiteralValue::Int(count)) = &call.args.first()?.expr else { return None };
    u64::try_from(*count.inner()).ok().filter(|_| tree::qualified_name(call).is_some_and(|name| name == "lists.range"))
}

/// Puts a meter around each value that a function, a loop or a literal list or map takes in. What those do is then
/// paid for before they do it.
pub fn add_meters(node: &mut IdedExpr) {
    match &mut node.expr {
        Expr::Call(call) => add_meters_to_call(call),
        Expr::Comprehension(each) => {
            let steps_per_item = (weight(&each.loop_cond) + weight(&each.loop_step)).cast_signed();
            let steps_per_item = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(steps_per_item.into())) };
            add_meters(&mut each.iter_range);
            wrap(&mut each.iter_range, LOOP_METER, Some(steps_per_item));
            [&mut each.accu_init, &mut each.result].into_iter().for_each(meter_linearly);
            [&mut each.loop_cond, &mut each.loop_step].into_iter().for_each(add_meters);
        }
        Expr::List(list) => list.elements.iter_mut().for_each(meter_linearly),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    [&mut entry.key, &mut entry.value].into_iter().for_each(meter_linearly);
                }
            }
        }
        Expr::Select(select) => meter_container(&mut select.operand),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

fn add_meters_to_call(call: &mut CallExpr) {
    let qualified = tree::qualified_name(call);
    let name = qualified.as_ref().unwrap_or(&call.func_name).as_str();
    let compares_with_literal =
        COMPARING.contains(&name) && call.args.iter().any(|operand| matches!(operand.expr, Expr::Literal(_)));
    let receiver = call.target.as_deref_mut().filter(|_| qualified.is_none());
    for (index, operand) in receiver.into_iter().chain(&mut call.args).enumerate() {
        if FREE.contains(&name) {
            add_meters(operand);
        } else if compares_with_literal || (index == 0 && [INDEX, OPT_INDEX, OPT_SELECT].contains(&name)) {
            meter_container(operand);
        } else if QUADRATIC.contains(&name) {
            add_meters(operand);
            wrap(operand, QUADRATIC_METER, None);
        } else {
            meter_linearly(operand);
        }
    }
}

/// Looking into a variable, or into one of its fields, copies nothing.
fn meter_container(node: &mut IdedExpr) {
    if matches!(node.expr, Expr::Ident(_) | Expr::Select(_)) { add_meters(node) } else { meter_linearly(node) }
}

fn meter_linearly(node: &mut IdedExpr) {
    add_meters(node);
    let needs_meter = match &node.expr {
        // A macro's own variable holds what has been paid for. With a meter around it, the evaluator would no longer
        // recognise a growing list, and would copy it for each item.
        Expr::Ident(name) => !name.starts_with('@'),
        Expr::Literal(_) | Expr::List(_) | Expr::Map(_) => false,
        // A quantity is one number.
        Expr::Call(call) => call.func_name != "quantity",
        _ => true,
    };
    if needs_meter {
        wrap(node, LINEAR_METER, None);
    }
}

fn wrap(node: &mut IdedExpr, meter: &str, argument: Option<IdedExpr>) {
    let args = [std::mem::take(node)].into_iter().chain(argument).collect();
    node.expr = Expr::Call(CallExpr { func_name: meter.to_owned(), target: None, args });
}

/// Returns the steps of one pass over a node and those below it.
fn weight(node: &IdedExpr) -> u64 {
    let own = if let Expr::Literal(literal) = &node.expr { size(&*literal.to_val()) } else { 1 };
    own + tree::children(node).into_iter().map(weight).sum::<u64>()
}

/// Declares the meters.
pub fn declare_meters(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(LINEAR_METER, LINEAR_METER, vec![DYN_TYPE], |args| pass_on(size(&*args[0]), args))?;
    environment.add_overload(QUADRATIC_METER, QUADRATIC_METER, vec![DYN_TYPE], |args| {
        pass_on(size(&*args[0]).saturating_pow(2), args)
    })?;
    environment.add_overload(LOOP_METER, LOOP_METER, vec![DYN_TYPE, INT_TYPE], |args| {
        let items = args[0].as_sizer().map_or(0, |range| range.size().into_inner());
        let steps_per_item = args[1].downcast_ref::<CelInt>().map_or(1, |steps| *steps.inner());
        pass_on(size(&*args[0]) + (items * steps_per_item).unsigned_abs(), args)
    })
}

fn pass_on<'b, 'v>(steps: u64, mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    spend(steps).map(|()| args.swap_remove(0))
}

fn size(value: &dyn Val) -> u64 {
    let content: u64 = if let Some(text) = value.downcast_ref::<CelString<'_>>() {
        (text.inner().len() / BYTES_PER_STEP) as u64
    } else if let Some(bytes) = value.downcast_ref::<CelBytes<'_>>() {
        (bytes.inner().len() / BYTES_PER_STEP) as u64
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.inner().iter().map(|item| size(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner().iter().map(|(key, value)| size(key.inner()) + size(&**value)).sum()
    } else {
        value.downcast_ref::<CelOptional<'_>>().and_then(CelOptional::inner).map_or(0, size)
    };
    1 + content
}

/// Runs one evaluation, which may spend [`MOST_STEPS`].
pub fn with_budget<T>(evaluate: impl FnOnce() -> T) -> T {
    STEPS_LEFT.set(MOST_STEPS);
    evaluate()
}

/// Takes steps from the budget of the current evaluation. The error is one that `||` and `&&` cannot absorb.
pub fn spend(steps: u64) -> Result<(), ExecutionError> {
    STEPS_LEFT.set(STEPS_LEFT.get().checked_sub(steps).ok_or(ExecutionError::Interrupted)?);
    Ok(())
}
