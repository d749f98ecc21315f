//! Checks the controller, the webhook and the webhook's certificate.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};
use redisop_api::problem::Problem;
use redisop_api::redis::{Redis, RedisSpec};
use redisop_protocol::names::{CERTIFICATE_VALIDITY, WEBHOOK_CONFIGURATION, WEBHOOK_DEPLOYMENT};

use super::report::Report;
use super::report::Severity::{Fragile, Wrong};
use crate::kubernetes::Kubernetes;

/// Renewal is overdue once less than a quarter of the certificate's lifetime is left. Both the operator and
/// cert-manager renew when a third is left.
const OVERDUE_WITH_ONE_IN: i32 = 4;

/// The observed state of the operator. A field is `Err` if that part could not be read.
pub struct Operator {
    namespace: String,
    controller: Result<Option<Problem>, String>,
    /// Why the API server cannot call the webhook, or `None` if it can.
    webhook: Result<Option<String>, String>,
    /// The annotations of the webhook's configuration, if there is one.
    configuration: Result<Option<BTreeMap<String, String>>, String>,
}

/// Reads the state of the controller and the webhook.
pub async fn examine(kubernetes: &Kubernetes) -> Operator {
    let api = Api::<ValidatingWebhookConfiguration>::all(kubernetes.client.clone());
    let configuration = kubernetes.ask(api.get_metadata_opt(WEBHOOK_CONFIGURATION));
    let (controller, webhook, configuration) =
        tokio::join!(kubernetes.look_at_controller(), call_webhook(kubernetes), configuration);
    Operator {
        namespace: kubernetes.operator_namespace.clone(),
        controller,
        webhook: webhook.map_err(|error| format!("{error:#}")),
        configuration: configuration
            .map(|stored| stored.map(|stored| stored.annotations().clone()))
            .map_err(|error| format!("{error:#}")),
    }
}

/// Returns true if every controller pod is on this node. Returns false if the user may not list those pods.
pub async fn has_controller_on(kubernetes: &Kubernetes, node: &str) -> bool {
    let api = Api::<Pod>::namespaced(kubernetes.client.clone(), &kubernetes.operator_namespace);
    let ours = ListParams::default().labels("app.kubernetes.io/name=redisop,app.kubernetes.io/component=controller");
    let pods = kubernetes.ask(api.list(&ours)).await.map(|pods| pods.items).unwrap_or_default();
    !pods.is_empty() && pods.into_iter().all(|pod| pod.spec.and_then(|spec| spec.node_name).as_deref() == Some(node))
}

/// Returns why the API server cannot call the webhook, or `None` if it can.
///
/// Only the API server can tell, so this creates a Redis as a dry run. If the user may not do that, it falls back on
/// the readiness of the webhook's pods.
pub async fn call_webhook(kubernetes: &Kubernetes) -> anyhow::Result<Option<String>> {
    let (api, probe) = (Api::default_namespaced(kubernetes.client.clone()), Redis::new("doctor", RedisSpec::default()));
    let answer = kubernetes.ask(api.create(&PostParams { dry_run: true, ..Default::default() }, &probe)).await;
    let Err(refusal) = answer.map_err(|error| error.to_string()) else { return Ok(None) };
    if refusal.contains(".redisop.dev\" denied") || refusal.contains("already exists") {
        return Ok(None);
    }
    if let Some((_, cause)) = refusal.split_once(".redisop.dev\": failed to call webhook: ") {
        return Ok(Some(cause.to_owned()));
    }
    let api = Api::<Deployment>::namespaced(kubernetes.client.clone(), &kubernetes.operator_namespace);
    let ready = kubernetes.ask(api.get(WEBHOOK_DEPLOYMENT)).await?.status.and_then(|status| status.ready_replicas);
    Ok((ready.unwrap_or(0) == 0).then(|| "none of its pods is ready".to_owned()))
}

/// Reports a controller that is down, a webhook that is unreachable or missing, and an overdue certificate.
pub fn check(operator: &Operator, now: Timestamp, report: &mut Report) {
    let (section, namespace) = (&mut report.about("Operator".into()), &operator.namespace);
    match &operator.controller {
        Ok(None) => {}
        Ok(Some(Problem { reason, next_step, .. })) => {
            let why = "Operations, elections and the master Service wait for it, while Sentinels and HAProxy work on";
            section.add(Wrong, reason, "no controller is running".into(), why, next_step.clone());
        }
        Err(error) => section.skip("controller", error),
    }
    match &operator.webhook {
        Ok(None) => {}
        Ok(Some(cause)) => section.add(
            Wrong,
            "WebhookUnreachable",
            format!("the API server cannot call the webhook: {cause}"),
            "No spec can be created or changed",
            format!(
                "Get its pods running, and open their port https (10250 by default) to the API server: \
                 kubectl -n {namespace} describe deployment {WEBHOOK_DEPLOYMENT}"
            ),
        ),
        Err(error) => section.skip("webhook", error),
    }
    match operator.configuration.as_ref().map(|annotations| annotations.as_ref().map(validity)) {
        Err(error) => section.skip("certificate", error),
        Ok(None) => section.add(
            Wrong,
            "WebhookMissing",
            format!("there is no webhook configuration named {WEBHOOK_CONFIGURATION}"),
            "Unsafe specs are stored, and policies are not applied",
            "Install the operator again, in the way that it was installed".to_owned(),
        ),
        Ok(Some(None)) => section.skip("certificate", "the webhook has not said how long it is valid"),
        Ok(Some(Some((start, end)))) if end.duration_since(now) < end.duration_since(start) / OVERDUE_WITH_ONE_IN => {
            let (severity, verb) = if end < now { (Wrong, "expired") } else { (Fragile, "expires") };
            section.add(
                severity,
                "CertificateNearEnd",
                format!("the webhook's certificate {verb} at {end}, and has not been renewed"),
                "From then on, no spec can be created or changed",
                format!(
                    "Fix its issuer, or have a new one made: kubectl -n {namespace} delete secret redisop-webhook-tls"
                ),
            );
        }
        Ok(Some(Some(_))) => {}
    }
}

fn validity(annotations: &BTreeMap<String, String>) -> Option<(Timestamp, Timestamp)> {
    let (start, end) = annotations.get(CERTIFICATE_VALIDITY)?.split_once('/')?;
    start.parse().ok().zip(end.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_counts_once_its_renewal_is_overdue() {
        let validity = [(CERTIFICATE_VALIDITY.to_owned(), "2030-01-01T00:00:00Z/2031-01-01T00:00:00Z".to_owned())];
        let configuration = Ok(Some(validity.into()));
        let operator = Operator { namespace: "system".into(), controller: Ok(None), webhook: Ok(None), configuration };
        let on = |day: &str| {
            let mut report = Report::new(0, None);
            check(&operator, format!("{day}T00:00:00Z").parse().unwrap(), &mut report);
            report.findings.pop().map(|finding| finding.severity)
        };
        assert_eq!(["2030-09-15", "2030-10-15", "2031-01-02"].map(on), [None, Some(Fragile), Some(Wrong)]);
    }
}
