//! An `AdmissionReview` and its answer. kube's types would decode every object twice, and send a patch as a list of
//! numbers.

use k8s_openapi::ByteString;
use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};
use redisop_api::findings::{Fault, Findings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// An `AdmissionReview`, of whose request only the fields in `T` are decoded.
#[derive(Deserialize)]
pub struct Review<T> {
    pub request: T,
}

/// What a request is about. Decoding this skips the objects without building them.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub uid: String,
    pub kind: GroupKind,
    #[serde(default)]
    pub resource: Resource,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub namespace: String,
}

/// The API group and kind of the object under review.
#[derive(Clone, Deserialize)]
pub struct GroupKind {
    #[serde(default)]
    pub group: String,
    pub kind: String,
}

/// The resource that the request was sent to. For a subresource, this is not the kind of the object under review.
#[derive(Clone, Default, Deserialize)]
pub struct Resource {
    pub resource: String,
}

/// The object under review, and on an update the stored one that it replaces.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Objects {
    pub object: Option<Map<String, Value>>,
    pub old_object: Option<Map<String, Value>>,
}

/// The `AdmissionReview` that goes back to the API server.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Answer {
    /// Allows the request if there is no fault. A refusal lists every fault, and carries no patch.
    pub fn new(subject: Subject, Findings { faults, warnings }: Findings, patch: Option<Vec<u8>>) -> Self {
        let allowed = faults.is_empty();
        let patch = patch.filter(|_| allowed).map(ByteString);
        let status = (!allowed).then(|| denial(&subject, &faults));
        let patch_type = patch.as_ref().map(|_| "JSONPatch");
        let response = Response { uid: subject.uid, allowed, status, patch, patch_type, warnings };
        Self { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response }
    }
}

fn denial(subject: &Subject, faults: &[Fault]) -> Status {
    let cause = |fault: &Fault| StatusCause {
        reason: "FieldValueInvalid".to_owned(),
        field: fault.field.clone(),
        message: fault.message.clone(),
    };
    let details = StatusDetails {
        name: subject.name.clone(),
        group: subject.kind.group.clone(),
        kind: subject.kind.kind.clone(),
        uid: String::new(),
        causes: faults.iter().map(cause).collect(),
        retry_after_seconds: 0,
    };
    let message = faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n");
    Status::failure(&message, "Invalid").with_code(422).with_details(details)
}
