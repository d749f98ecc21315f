//! The CRD, with CEL rules that keep the Sentinels' quorum safe when the webhook is bypassed.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, ValidationRule};
use kube::CustomResourceExt;

use super::Redis;

/// Returns the CRD of `Redis` with the CEL rules added.
pub fn crd() -> CustomResourceDefinition {
    let mut crd = Redis::crd();
    let schemas =
        crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for spec in schemas.filter_map(|schema| schema.properties.as_mut()?.get_mut("spec")) {
        spec.x_kubernetes_validations = Some(rules());
    }
    crd
}

/// Returns the CEL rules. In them `n` is the number of Sentinels, `needed` how many a failover needs, and `$` the spec.
fn rules() -> Vec<ValidationRule> {
    const TOO_FEW: &str = "this can leave fewer Sentinels than a failover needs: the quorum, and a majority";
    let both = "!has($.sentinel) || !has($.sentinel.pdb) || !has($.sentinel.pdb.maxUnavailable) || !has($.sentinel.pdb.minAvailable)";
    vec![
        rule(
            ".sentinel.quorum",
            &format!(
                "!has($.sentinel) || !has($.sentinel.quorum) || {}",
                with_count("$.sentinel.quorum >= 1 && $.sentinel.quorum <= n")
            ),
            "the quorum is out of range; use 1 to the number of Sentinels",
        ),
        rule(".sentinel.pdb", both, "maxUnavailable and minAvailable are both set; keep one of them"),
        rule(
            ".sentinel.pdb.maxUnavailable",
            &pdb("maxUnavailable", "n - pods >= needed"),
            &format!("{TOO_FEW}; lower it"),
        ),
        rule(
            ".sentinel.pdb.minAvailable",
            &pdb("minAvailable", "pods >= needed && pods <= n"),
            &format!("{TOO_FEW}; use that number, up to all of them"),
        ),
    ]
}

/// Builds a rule that requires `holds`, except of an object that already broke it, so that this can still be edited.
fn rule(field: &str, holds: &str, message: &str) -> ValidationRule {
    let (now, before) = (holds.replace('$', "self"), holds.replace('$', "oldSelf.value()"));
    ValidationRule {
        rule: format!("({now}) || (oldSelf.hasValue() && !({before}))"),
        optional_old_self: Some(true),
        field_path: Some(field.to_owned()),
        message: Some(message.to_owned()),
        ..Default::default()
    }
}

/// Binds `n` in `holds`. CEL has no variables here, so `all` over a list of one item names the value.
fn with_count(holds: &str) -> String {
    format!(
        "[has($.sentinel.replicas) ? $.sentinel.replicas : has($.replicas) && $.replicas == 1 ? 0 : 3].all(n, {holds})"
    )
}

/// Builds the condition for one field of the Sentinels' PDB. In `holds`, `pods` is that field as a number of pods. Text
/// that is neither a number nor a percentage is left to the webhook.
fn pdb(field: &str, holds: &str) -> String {
    let amount = format!("$.sentinel.pdb.{field}");
    let needed =
        "has($.sentinel.quorum) && $.sentinel.quorum > n / 2 && $.sentinel.quorum <= n ? $.sentinel.quorum : n / 2 + 1";
    let pods = format!(
        "type({amount}) == int ? int({amount}) : {amount}.endsWith('%') ? (n * int({amount}.replace('%', '')) + 99) / 100 : int({amount})"
    );
    let is_exempt = format!(
        "!has($.sentinel) || !has($.sentinel.pdb) || !has({amount}) || (has($.sentinel.pdb.enabled) && !$.sentinel.pdb.enabled) \
         || (type({amount}) != int && !{amount}.matches('^[0-9]{{1,3}}%?\\\\z'))"
    );
    format!("{is_exempt} || {}", with_count(&format!("n <= 0 || [{needed}].all(needed, [{pods}].all(pods, {holds}))")))
}
