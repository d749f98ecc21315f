//! From an `AdmissionReview` to the verdict of `redisop_api`, and back.

use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::response::{StatusCause, StatusDetails};
use kube::core::{DynamicObject, Status};
use redisop_api::admission::review_redis;
use redisop_api::findings::Fault;
use serde_json::json;

/// A review holds the old object and the new, and the API server takes up to 3 MiB of each.
const LARGEST_REVIEW: usize = 7 << 20;
const BODY_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Mutate,
    Validate,
}

pub fn router() -> Router {
    Router::new()
        .route("/mutate", post(|request: Request| handle(Stage::Mutate, request)))
        .route("/validate", post(|request: Request| handle(Stage::Validate, request)))
        // Reaching this over TLS shows that the certificate is in place.
        .route("/readyz", get(async || StatusCode::OK))
        .layer(DefaultBodyLimit::max(LARGEST_REVIEW))
}

async fn handle(stage: Stage, http: Request) -> Response {
    let review =
        match tokio::time::timeout(BODY_LIMIT, Json::<AdmissionReview<DynamicObject>>::from_request(http, &())).await {
            Ok(Ok(Json(review))) => review,
            Ok(Err(rejection)) => return rejection.into_response(),
            Err(_) => return StatusCode::REQUEST_TIMEOUT.into_response(),
        };
    match review.try_into() {
        Ok(request) => Json(respond(stage, &request).into_review()).into_response(),
        Err(_) => (StatusCode::BAD_REQUEST, "the review has no request").into_response(),
    }
}

fn respond(stage: Stage, request: &AdmissionRequest<DynamicObject>) -> AdmissionResponse {
    let mut response = AdmissionResponse::from(request);
    let Some(object) = request.object.as_ref().filter(|_| request.kind.kind == "Redis") else { return response };
    let (object, stored) = (json!(object), request.old_object.as_ref().map(|stored| json!(stored)));
    let verdict = review_redis(object.clone(), stored.as_ref());

    // Both stages refuse: the schema is checked between them, and its messages would hide ours.
    if !verdict.findings.faults.is_empty() {
        response.allowed = false;
        response.result = denial(request, &verdict.findings.faults);
        return response;
    }
    match stage {
        Stage::Mutate => match response.clone().with_patch(json_patch::diff(&object, &verdict.object)) {
            Ok(patched) => patched,
            Err(error) => response.deny(error),
        },
        Stage::Validate => {
            response.warnings = Some(verdict.findings.warnings);
            response
        }
    }
}

fn denial(request: &AdmissionRequest<DynamicObject>, faults: &[Fault]) -> Status {
    let cause = |fault: &Fault| StatusCause {
        reason: "FieldValueInvalid".to_owned(),
        field: fault.field.clone(),
        message: fault.message.clone(),
    };
    let details = StatusDetails {
        name: request.name.clone(),
        group: request.kind.group.clone(),
        kind: request.kind.kind.clone(),
        uid: String::new(),
        causes: faults.iter().map(cause).collect(),
        retry_after_seconds: 0,
    };
    let message = faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n");
    Status::failure(&message, "Invalid").with_code(422).with_details(details)
}
