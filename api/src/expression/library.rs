//! The functions that an expression can call: CEL's own, and those that Kubernetes adds.

mod lists;
pub mod patterns;
mod quantities;

use std::sync::{Arc, LazyLock};

use cel::extensions::{self, Lists};
use cel::{DeclarationError, Env};

use super::cost;

/// Every function, macro and type. It is built when the first rule is compiled.
pub static ENVIRONMENT: LazyLock<Arc<Env>> =
    LazyLock::new(|| environment().expect("no function is declared twice").into());

fn environment() -> Result<Env, DeclarationError> {
    let mut environment = Env::stdlib();
    environment.add_library(Lists::default().with_max_range_size(cost::MOST_STEPS as usize))?;
    extensions::network(&mut environment)?;
    extensions::sets(&mut environment)?;
    extensions::strings(&mut environment)?;
    extensions::two_var_comprehensions(&mut environment)?;
    lists::declare(&mut environment)?;
    patterns::declare(&mut environment)?;
    quantities::declare(&mut environment)?;
    cost::declare_meters(&mut environment)?;
    Ok(environment)
}
