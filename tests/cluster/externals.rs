//! StatefulSets that we did not create.

pub mod cockroach;
pub mod patroni;
