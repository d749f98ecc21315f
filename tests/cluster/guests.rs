//! StatefulSets that we did not create.

mod cockroach;
mod patroni;
