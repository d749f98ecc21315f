//! Kubernetes' functions on lists.

use std::cmp::Ordering;

use cel::common::types::{CelBool, CelInt, CelList, CelOptional, DYN_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload};

/// Declares the functions.
pub fn declare(environment: &mut Env) -> Result<(), DeclarationError> {
    add_member_overload!(environment, fn is_sorted: (CelList) -> Result<CelBool>)?;
    add_member_overload!(environment, fn first: (CelList) -> CelOptional)?;
    add_member_overload!(environment, fn last: (CelList) -> CelOptional)?;
    // The macro cannot declare an argument or a result that may be of any type.
    environment.add_member_overload("sum", "list.sum", LIST_TYPE, vec![], |args| sum(items(&*args[0])))?;
    environment.add_member_overload("min", "list.min", LIST_TYPE, vec![], |args| {
        extreme("min", items(&*args[0]), Ordering::Less)
    })?;
    environment.add_member_overload("max", "list.max", LIST_TYPE, vec![], |args| {
        extreme("max", items(&*args[0]), Ordering::Greater)
    })?;
    environment.add_member_overload("indexOf", "list.indexOf", LIST_TYPE, vec![DYN_TYPE], |args| {
        Ok(index(items(&*args[0]).iter().position(|item| item.equals(&*args[1]))))
    })?;
    environment.add_member_overload("lastIndexOf", "list.lastIndexOf", LIST_TYPE, vec![DYN_TYPE], |args| {
        Ok(index(items(&*args[0]).iter().rposition(|item| item.equals(&*args[1]))))
    })
}

fn items<'b, 'v>(list: &'b (dyn Val + 'v)) -> &'b [Box<dyn Val + 'v>] {
    list.downcast_ref::<CelList<'v>>().map_or(&[], CelList::inner)
}

fn is_sorted(list: &CelList<'_>) -> Result<CelBool, ExecutionError> {
    let orders = list.inner().windows(2).map(|pair| compare("isSorted", &*pair[0], &*pair[1]));
    Ok(orders.collect::<Result<Vec<_>, _>>()?.into_iter().all(Ordering::is_le).into())
}

fn first<'v>(list: &CelList<'v>) -> CelOptional<'v> {
    list.inner().first().cloned().into()
}

fn last<'v>(list: &CelList<'v>) -> CelOptional<'v> {
    list.inner().last().cloned().into()
}

fn sum<'b, 'v>(items: &[Box<dyn Val + 'v>]) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let Some((first, others)) = items.split_first() else { return Ok(CowVal::owned(CelInt::from(0))) };
    let add = |total: Box<dyn Val + 'v>, item: &(dyn Val + 'v)| {
        // Text and lists can be added too, but have no sum.
        let number = total.as_adder().filter(|_| total.as_sizer().is_none());
        let number = number.ok_or_else(|| ExecutionError::function_error("sum", "an item is no number"))?;
        number.add(item).map(CowVal::into_owned)
    };
    others.iter().map(AsRef::as_ref).try_fold(first.clone(), add).map(CowVal::Owned)
}

/// Returns the item that compares to all others as `order` says, or is equal to them.
fn extreme<'b, 'v>(name: &str, items: &[Box<dyn Val + 'v>], order: Ordering) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let mut best = items.first().ok_or_else(|| ExecutionError::function_error(name, "the list is empty"))?;
    for item in items {
        if compare(name, &**item, &**best)? == order {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn compare(function: &str, a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    a.as_comparer().ok_or_else(|| ExecutionError::function_error(function, "the items have no order"))?.compare(b)
}

fn index<'b, 'v>(found: Option<usize>) -> CowVal<'b, 'v> {
    CowVal::owned(CelInt::from(found.map_or(-1, |index| index as i64)))
}
