//! The admission of an `NFSServer`.

use redisop_protocol::names::is_dns_label;
use serde_json::Value;

use super::{Context, name_of};
use crate::Kind;
use crate::defaults::{self, Authors, FieldDefault, Path};
use crate::findings::Findings;
use crate::nfs::exports::{ACCESS_MODE, MOST_EXPORTS, SQUASH, normalise_access};
use crate::nfs::{NfsServerSpec, Server};
use crate::policy::Footprint;

/// Fills in the defaults of an `NFSServer`. Those of policies win over the built-in ones.
pub fn fill(object: &mut Value, context: Context<'_>) {
    let built_in =
        [FieldDefault::built_in("server.accessMode", ACCESS_MODE), FieldDefault::built_in("server.squash", SQUASH)];
    let policies = context.policies.selecting(object);
    let of_export = policies.iter().flat_map(|policy| &policy.export_defaults).chain(&built_in);
    let mut defaults = vec![FieldDefault::built_in("spec.replicas", 1)];
    let exports = object.pointer_mut("/spec/exports").and_then(Value::as_array_mut);
    for export in exports.into_iter().flatten().take(MOST_EXPORTS) {
        normalise_access(export.get_mut("server"));
        let Some(name) = export["name"].as_str().filter(|name| is_dns_label(name)) else { continue };
        defaults.extend(
            of_export.clone().map(|default| FieldDefault { path: default.path.in_export(name), ..default.clone() }),
        );
    }
    let given = defaults::asks_for_refresh(object).then(|| object.clone());
    let authors = given.as_ref().map(Authors::of);
    let is_refreshed = |path: &Path| authors.as_ref().is_some_and(|authors| !authors.have_written(path));
    defaults::apply(object, context.stored, &defaults, is_refreshed);
}

/// Validates an `NFSServer`, and enforces the limits of its namespace's policies.
pub fn inspect(object: &Value, context: Context<'_>, findings: &mut Findings) {
    let Some(server) = resolve(object, findings) else { return };
    let before = context.stored.and_then(|stored| resolve(stored, &mut Findings::default()));
    let (footprint, before) = (Footprint::of_nfs(&server), before.as_ref().map(Footprint::of_nfs));
    context.policies.enforce_limits((object, &footprint), context.stored.zip(before.as_ref()), findings);
}

/// Resolves the spec of an `NFSServer`. Returns `None` if it cannot be decoded.
pub fn resolve(object: &Value, findings: &mut Findings) -> Option<Server> {
    let spec: NfsServerSpec = Kind::NfsServer.spec_shape().decode("spec", &object["spec"], findings)?;
    Some(Server::resolve(name_of(object), &spec, findings))
}
