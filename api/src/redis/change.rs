//! Refuses edits that cannot be applied to an existing instance.

use redisop_protocol::version::Version;

use super::{Accepted, Instance, PeerSite, full_stop_refusal};
use crate::findings::Findings;
use crate::quantity::Quantity;

const MOVE: &str = "undo the edit, or restore a backup into a new Redis";

impl Accepted {
    /// Returns the values to record once this instance's spec is accepted.
    pub fn of(instance: &Instance) -> Self {
        Self {
            image: instance.data.image.clone(),
            master_name: instance.sentinels.tuning.master_name.clone(),
            storage_size: instance.storage.as_ref().map(|storage| storage.size_as_written.clone()),
            storage_class_name: instance.storage.as_ref().and_then(|storage| storage.class.clone()),
            running: instance.data.count > 0,
            tls: instance.tls.is_some(),
            adding_storage: false,
            starts_as: instance.peer_site.as_ref().map(|site| site.starts_as),
            pods_per_shard: instance.sharding.as_ref().map(|sharding| sharding.pods_per_shard),
        }
    }

    /// Checks the change from these values to `instance`. `newest` is `status.ledVersion`, the newest server version that
    /// has been a master, and `epoch` is `status.epoch`.
    pub fn check_change(&self, newest: Option<&str>, epoch: Option<i64>, instance: &Instance) -> Findings {
        let (after, mut findings) = (Self::of(instance), Findings::default());
        self.check_storage(&after, &mut findings);
        self.check_new_storage(instance, &mut findings);
        if let Some(refusal) = full_stop_refusal(instance).filter(|_| self.running && !after.running) {
            findings.refuse(instance.stop_field(), refusal);
        }
        if self.running || instance.sharding.is_some() {
            self.check_tls(instance, &mut findings);
        }
        let is_stopped = !self.running || !after.running;
        if is_stopped && after.pods_per_shard < self.pods_per_shard && !instance.accepts_data_loss {
            let message = "a pod that would go may hold a shard's last writes; lower this while the cluster runs";
            findings.refuse("spec.replicasPerShard", message);
        }
        PeerSite::check_change(self.starts_as, after.starts_as, epoch, &mut findings);
        if self.master_name != after.master_name {
            let message = format!("clients and running Sentinels use {:?}; keep that name", self.master_name);
            findings.refuse("spec.sentinel.masterName", message);
        }
        if let Some(newest) = newest.and_then(Version::of_server).filter(|_| self.image != after.image) {
            match Version::of_image(&after.image) {
                Some(next) if next.reads_data_of(newest) => {}
                Some(next) => findings.refuse(
                    "spec.image",
                    format!("{newest} has been the master, and {next} may not read its data; use {newest} or later, or create another Redis and move the data"),
                ),
                None => findings.warn("spec.image", format_args!("it names no version, so make sure that it is {newest} or later")),
            }
        }
        findings
    }

    /// Refuses switching TLS off. Call this only for an instance that has pods.
    pub(crate) fn check_tls(&self, instance: &Instance, findings: &mut Findings) {
        let way = match &instance.sharding {
            _ if !self.tls || instance.tls.is_some() => return,
            None if instance.is_durable() => {
                "set spec.replicas to 0, wait until the pods are gone, and switch it as you raise spec.replicas again"
            }
            None => MOVE,
            Some(_) => "undo the edit, or restore a backup into a new RedisCluster",
        };
        findings.refuse_once("spec.tls.enabled", format!("running pods cannot give up TLS; {way}"));
    }

    /// A running pod cannot be given a PVC. It is replaced, so its data must be safe in another pod meanwhile.
    fn check_new_storage(&self, instance: &Instance, findings: &mut Findings) {
        const CONSENT: &str = "or set spec.acceptDataLoss: true";
        let is_new = self.adding_storage || (self.storage_size.is_none() && instance.storage.is_some());
        if !is_new || !self.running || instance.accepts_data_loss || instance.storage.is_none() {
            return;
        }
        let replicas = instance.replicas_field();
        match instance.data.count {
            0 => findings.refuse_once(
                instance.stop_field(),
                format!("the data is not on the PVCs yet; keep the pods running until each has one, {CONSENT}"),
            ),
            1 => findings.refuse(
                if self.adding_storage { replicas } else { "spec.storage.size" },
                format!("the one data pod would be replaced to get its PVC; raise {replicas} until each pod has one, {CONSENT}"),
            ),
            _ => {}
        }
    }

    fn check_storage(&self, after: &Self, findings: &mut Findings) {
        let size = |accepted: &Self| accepted.storage_size.as_ref()?.parse::<Quantity>().ok();
        let written = self.storage_size.as_deref().unwrap_or_default();
        let cause = match (size(self), size(after)) {
            (Some(before), Some(after)) if after < before => Some(format!("a volume cannot shrink from {written}")),
            (Some(_), None) => Some("storage cannot be removed".to_owned()),
            (Some(_), Some(_)) | (None, _) => None,
        };
        if let Some(cause) = cause {
            findings.refuse("spec.storage.size", format!("{cause}; {MOVE}"));
        }
        if self.storage_size.is_some() && self.storage_class_name != after.storage_class_name {
            findings.refuse("spec.storage.storageClassName", format!("a PVC cannot change its class; {MOVE}"));
        }
    }
}
