//! Handles an admission request: looks up what it needs, and gets the verdict from `redisop_api`.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use kube::api::DynamicObject;
use kube::{Api, Client};
use prometheus::{HistogramVec, IntCounterVec};
use redisop_api::admission::{self, Context};
use redisop_api::findings::Findings;
use redisop_api::policy::Policies;
use redisop_api::{GROUP, Kind};
use redisop_telemetry::metrics;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::intake::{Received, Refusal};
use crate::policies::PolicyCache;
use crate::wire::{Answer, Objects, Review, Subject};

/// Shorter than the API server's timeout for this webhook.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

static REVIEWS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("redisop_admissions_total", "Requests that were judged", &["stage", "verdict"]));
static DURATIONS: LazyLock<HistogramVec> =
    LazyLock::new(|| metrics::durations("redisop_admission_duration_seconds", "How long verdicts take", &["stage"]));

/// What the handlers need besides the request.
pub struct Lookups {
    pub client: Client,
    pub policies: PolicyCache,
    /// The namespaces that the operator serves. Empty means all.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Mutate,
    Validate,
}

enum Target {
    Resource(Kind),
    /// The scale subresource of this Redis or RedisCluster.
    ScaleOf(Value),
}

/// Returns the routes `/mutate`, `/validate` and `/readyz`.
pub fn router(lookups: Lookups) -> Router {
    let at = |stage: Stage| post(move |State(lookups), request: Request| measured(stage, lookups, request));
    Router::new()
        .route("/mutate", at(Stage::Mutate))
        .route("/validate", at(Stage::Validate))
        // Reaching this over TLS shows that the certificate is in place. The policies were loaded before we listened.
        .route("/readyz", get(async || StatusCode::OK))
        .with_state(Arc::new(lookups))
}

async fn measured(stage: Stage, lookups: Arc<Lookups>, request: Request) -> Result<Json<Answer>, Refusal> {
    let (started, name) = (Instant::now(), if stage == Stage::Mutate { "mutate" } else { "validate" });
    let outcome = handle(stage, lookups, request).await;
    let verdict = outcome.as_ref().map_or("failed", |(is_allowed, _)| if *is_allowed { "allowed" } else { "refused" });
    REVIEWS.with_label_values(&[name, verdict]).inc();
    DURATIONS.with_label_values(&[name]).observe(started.elapsed().as_secs_f64());
    outcome.map(|(_, answer)| Json(answer))
}

/// Returns whether the request is allowed, and the answer to send.
async fn handle(stage: Stage, lookups: Arc<Lookups>, request: Request) -> Result<(bool, Answer), Refusal> {
    let (received, subject) = Received::from(request.into_body()).await?.process(decode::<Subject>).await?;
    let subject = subject?;
    let found = tokio::time::timeout(LOOKUP_TIMEOUT, lookups.look_up(&subject)).await;
    let found =
        found.map_err(|_| "it does not answer".to_owned()).and_then(|found| found.map_err(|error| error.to_string()));
    let found =
        found.map_err(|cause| (StatusCode::SERVICE_UNAVAILABLE, format!("cannot ask the API server: {cause}")))?;
    let Some((target, policies)) = found else { return Ok((true, Answer::new(subject, Findings::default(), None))) };
    let is_served = lookups.namespaces.is_empty()
        || subject.namespace.is_empty()
        || lookups.namespaces.contains(&subject.namespace);

    let judge = move |bytes: &[u8]| {
        let objects: Objects = decode(bytes)?;
        let is_new = objects.old_object.is_none();
        let (mut findings, patch) = decide(stage, target, objects, &policies);
        if is_new && !is_served {
            findings.refuse(
                "metadata.namespace",
                "the operator does not serve this namespace; add it to the operator's namespaces, or use one of those",
            );
        }
        Ok((findings, patch))
    };
    let (_, outcome) = received.process(judge).await?;
    outcome.map(|(findings, patch)| (findings.faults.is_empty(), Answer::new(subject, findings, patch)))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let review = serde_json::from_slice::<Review<T>>(bytes);
    review
        .map(|review| review.request)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("this is no AdmissionReview: {error}")))
}

impl Lookups {
    /// Returns what the request is about and the policies that apply, or `None` if it is not about a resource of ours.
    async fn look_up(&self, subject: &Subject) -> kube::Result<Option<(Target, Policies)>> {
        let target = match (subject.kind.group.as_str(), subject.kind.kind.as_str()) {
            (GROUP, kind) => Kind::named(kind).map(Target::Resource),
            // A request to scale carries only the number of replicas, so fetch the resource itself.
            ("autoscaling", "Scale") => {
                let is_cluster = subject.resource.resource == Kind::RedisCluster.api_resource().plural;
                let resource = if is_cluster { Kind::RedisCluster } else { Kind::Redis }.api_resource();
                let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &subject.namespace, &resource);
                api.get_opt(&subject.name).await?.map(|redis| Target::ScaleOf(json!(redis)))
            }
            _ => None,
        };
        Ok(match target {
            Some(target @ Target::Resource(Kind::Policy)) => Some((target, Policies::default())),
            Some(target) => Some((target, self.policies.of_namespace(&subject.namespace).await?)),
            None => None,
        })
    }
}

/// Returns the findings, and when mutating also the patch. Both stages refuse a faulty object: the API server checks
/// the schema between them, and its messages would hide ours.
fn decide(stage: Stage, target: Target, objects: Objects, policies: &Policies) -> (Findings, Option<Vec<u8>>) {
    let Some(object) = objects.object.map(Value::Object) else { return Default::default() };
    let stored = objects.old_object.map(Value::Object);
    let context = Context { stored: stored.as_ref(), policies };
    match (target, stage) {
        // A Scale omits `replicas` when it is 0.
        (Target::ScaleOf(redis), _) => {
            (admission::judge_scale(&redis, object["spec"]["replicas"].as_i64().unwrap_or(0), policies), None)
        }
        (Target::Resource(kind), Stage::Validate) => (admission::judge(kind, &object, context), None),
        (Target::Resource(kind), Stage::Mutate) => {
            let verdict = admission::mutate(kind, object.clone(), context);
            let patch = verdict.patch_from(&object);
            (verdict.findings, patch)
        }
    }
}
