//! Schemas for values that Kubernetes cannot give one type.

use schemars::{Schema, SchemaGenerator, json_schema};

/// Any JSON value. Admission checks it, and can explain a fault better than the schema would.
pub fn any(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// An object whose fields the API server keeps as they are.
pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true})
}

/// Implements `JsonSchema` for a newtype, inlining the schema that a function returns.
macro_rules! schema_of {
    ($name:ident, $schema:expr) => {
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema(generator)
            }
        }
    };
}
pub(crate) use schema_of;
