//! Admission for a manifest that is checked offline. Adds the checks that the API server itself would make.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use redisop_protocol::names::{is_dns_label, is_object_name};
use serde_json::{Value, json};

use super::{Context, Verdict, name_of, review};
use crate::findings::{Fault, Findings};
use crate::shape::Shape;
use crate::spelling::{alternatives, folded, nearest, quoted};
use crate::{API_VERSION, GROUP, Kind, labels};

/// The API server keeps this much of a `generateName`, and adds five characters.
const LONGEST_PREFIX: usize = 58;

static METADATA: LazyLock<Shape> = LazyLock::new(Shape::of::<ObjectMeta>);
static DOCUMENT: LazyLock<Shape> = LazyLock::new(|| {
    let known = ["apiVersion", "kind", "metadata", "spec", "status"].map(|name| (name.to_owned(), Shape::Any));
    Shape::Fields { known: known.into(), required: vec![] }
});

/// Returns the kind of a redisop manifest, a fault if its `apiVersion` or `kind` is missing or misspelled, or `None` if
/// the document is not meant for redisop.
pub fn identify(document: &Value) -> Option<Result<Kind, Fault>> {
    let loosely = |name: &str| document.as_object()?.iter().find(|(key, _)| folded(key) == name)?.1.as_str();
    let is_ours = match loosely("apiversion") {
        Some(version) => {
            version.split('/').next().is_some_and(|group| strsim::osa_distance(&folded(group), GROUP) <= 1)
        }
        None => loosely("kind").and_then(Kind::named).is_some(),
    };
    let fault = |field: &str, message: String| Fault { field: field.to_owned(), message };
    let kinds = Kind::ALL.map(Kind::as_str);
    is_ours.then(|| match document["kind"].as_str() {
        _ if document["apiVersion"] != API_VERSION => {
            Err(fault("apiVersion", format!("this is missing or unknown; write exactly apiVersion: {API_VERSION}")))
        }
        None => Err(fault("kind", format!("this is missing; write kind: {}", alternatives(kinds)))),
        Some(name) => Kind::named(name).ok_or_else(|| {
            let advice = nearest(name, kinds).map_or_else(|| alternatives(kinds), str::to_owned);
            fault("kind", format!("this release has no kind {}; did you mean {advice}?", quoted(name)))
        }),
    })
}

/// Runs [`review`], and also checks the top-level fields and the metadata as the API server would.
pub fn review_document(kind: Kind, mut document: Value, context: Context<'_>) -> Verdict {
    let mut findings = Findings::default();
    DOCUMENT.sift("", &document, &mut findings);
    let given = document.get("metadata").filter(|metadata| !metadata.is_null()).cloned().unwrap_or(json!({}));
    let metadata: ObjectMeta = METADATA.decode("metadata", &given, &mut findings).unwrap_or_default();
    labels::check_metadata("metadata", &metadata, &mut findings);
    if metadata.namespace.is_some_and(|name| !name.is_empty() && !is_dns_label(&name)) {
        findings.refuse("metadata.namespace", "this is no valid name; use lower-case letters, digits and '-'");
    }

    let prefix = metadata.generate_name.filter(|prefix| !prefix.is_empty() && name_of(&document).is_none());
    if let Some(prefix) = &prefix {
        document["metadata"]["name"] = format!("{}xxxxx", &prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)]).into();
    }
    let Verdict { mut object, findings: found } = review(kind, document, context);
    findings.extend(found);
    if !findings.has_fault("metadata.name") && !name_of(&object).is_some_and(is_object_name) {
        findings.refuse("metadata.name", "this is missing or not valid; use lower-case letters, digits, '-' and '.'");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| prefix.is_some()) {
        metadata.remove("name");
    }
    Verdict { object, findings: findings.shortened() }
}
