//! The controller's Prometheus metrics. Only the controller that holds the Lease exports metrics about instances.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use prometheus::{HistogramVec, IntCounterVec};
use redisop_api::redis::{AVAILABLE, BACKED_UP, Instance, READY, ROLLOUT_PENDING};
use redisop_api::target::InstanceStatus;
use redisop_protocol::names::{Component, InstanceName, TargetKind};
use redisop_protocol::site::SiteRole;
use redisop_telemetry::metrics::{self, Readings};

static RECONCILES: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("redisop_reconciles_total", "Reconciles that have ended", &["kind", "outcome"]));
static DURATIONS: LazyLock<HistogramVec> =
    LazyLock::new(|| metrics::durations("redisop_reconcile_duration_seconds", "How long reconciles take", &["kind"]));

/// The name and help text of each per-instance gauge.
const GAUGES: [(&str, &str); 12] = [
    ("ready", "Whether everything is as specified"),
    ("available", "Whether there is a master, or every slot is served"),
    ("rollout_pending", "Whether pods must be replaced"),
    ("wanted_pods", "The data pods that the spec asks for"),
    ("ready_pods", "The data pods that are ready"),
    ("wanted_sentinels", "The Sentinels that the spec asks for"),
    ("ready_sentinels", "The Sentinels that are ready"),
    ("epoch", "Rises with every change of master"),
    ("certificate_end_seconds", "When the certificate that is served expires, or its CA"),
    ("backup_missed", "Whether the last backup has failed, or one is overdue"),
    ("last_backup_seconds", "When the last complete backup began"),
    ("standby", "Whether it follows another site"),
];

/// The current values of the controller's gauges.
#[derive(Default)]
pub struct Metrics {
    pub is_leader: AtomicBool,
    instances: Mutex<HashMap<InstanceName, Standing>>,
    violations: Mutex<ViolationCounts>,
}

/// How many resources break each rule or limit, by the name of the policy and then of the rule.
type ViolationCounts = BTreeMap<String, BTreeMap<String, usize>>;

struct Standing {
    /// In the order of [`GAUGES`].
    values: [Option<i64>; GAUGES.len()],
    reasons: Vec<String>,
}

impl Metrics {
    /// Updates the instance's gauges from its status.
    pub fn note(
        &self,
        name: &InstanceName,
        instance: &Instance,
        status: &InstanceStatus,
        certificate_end: Option<i64>,
    ) {
        let is = |condition: &str| Some(status.is(condition).into());
        let wanted = |component: Component| Some(instance.total(component).into());
        let site = status.redis().and_then(|status| status.site.as_ref());
        let values = [
            is(READY),
            is(AVAILABLE),
            is(ROLLOUT_PENDING),
            wanted(Component::Redis),
            status.ready_replicas.map(Into::into),
            wanted(Component::Sentinel),
            status.redis().and_then(|status| status.ready_sentinels).map(Into::into),
            status.epoch(),
            certificate_end,
            Some((status.condition(BACKED_UP).is_some() && !status.is(BACKED_UP)).into()),
            status.backup.as_ref().and_then(|backup| Some(backup.last.as_ref()?.time.0.as_second())),
            Some(site.is_some_and(|site| site.role == SiteRole::Standby).into()),
        ];
        let reasons = status.problems.iter().map(|problem| problem.reason.to_string()).collect();
        self.instances().insert(name.clone(), Standing { values, reasons });
    }

    /// Replaces the gauges of all policies.
    pub fn note_policies(&self, counts: ViolationCounts) {
        *self.violations.lock().unwrap_or_else(PoisonError::into_inner) = counts;
    }

    /// Drops the gauges of instances that no longer exist.
    pub fn retain(&self, exists: impl Fn(&InstanceName) -> bool) {
        self.instances().retain(|name, _| exists(name));
    }

    /// Returns all gauges for one scrape.
    pub fn read(self: &Arc<Self>) -> Readings {
        let mut readings = Readings::default();
        readings.flag("redisop_leader", "Whether this controller acts", &[], self.is_leader.load(Ordering::Relaxed));
        for (name, standing) in self.instances().iter() {
            let labels = [("namespace", &*name.namespace), ("name", &name.name), ("kind", name.kind.as_str())];
            for ((gauge, help), value) in GAUGES.iter().zip(standing.values) {
                value.inspect(|value| {
                    readings.gauge(&format!("redisop_instance_{gauge}"), help, &labels, *value as f64)
                });
            }
            for reason in &standing.reasons {
                let labels = [&labels[..], &[("reason", reason)]].concat();
                readings.flag("redisop_instance_problem", "A problem in the status", &labels, true);
            }
        }
        for (policy, counts) in self.violations.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            for (rule, count) in counts {
                let help = "The resources that break a rule or a limit, without an exception";
                readings.gauge("redisop_policy_violations", help, &[("policy", policy), ("rule", rule)], *count as f64);
            }
        }
        readings
    }

    fn instances(&self) -> MutexGuard<'_, HashMap<InstanceName, Standing>> {
        self.instances.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs a reconcile, and records its duration and outcome.
pub async fn measured<T, E>(kind: TargetKind, reconcile: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let started = Instant::now();
    let outcome = reconcile.await;
    DURATIONS.with_label_values(&[kind.as_str()]).observe(started.elapsed().as_secs_f64());
    RECONCILES.with_label_values(&[kind.as_str(), if outcome.is_ok() { "done" } else { "failed" }]).inc();
    outcome
}
