use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::ObjectMeta;
use redisop_api::findings::Findings;
use redisop_api::nfs::NfsServer;
use redisop_api::operation::{Phase, RedisopOperation, RedisopOperationSpec, Restart};
use redisop_protocol::names::TargetKind;
use redisop_protocol::nfs::{ExportReport, NfsReport, Serving};
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, Report, SettingsReport};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::observation::{Claim, Observation, ServerPod};
use super::plan::{Decisions, decide};
use super::{diagnosis, manifests, volume};
use crate::default_requests::DefaultRequests;
use crate::objects::Kind;
use crate::plan::{Effect, Write};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn resource(claims: &[&str]) -> NfsServer {
    let exports = Vec::from_iter(
        claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})),
    );
    let metadata = json!({"name": "files", "namespace": "shop", "uid": "u"});
    from(json!({"metadata": metadata, "spec": {"exports": exports}, "status": {"address": "10.96.0.7"}}))
}

impl Observation {
    fn running() -> Self {
        let resource = resource(&["a", "b"]);
        let name = resource.instance_name();
        let mut seen = Self {
            server: resource.resolve(&mut Findings::default()),
            secret: Some(ObjectMeta { labels: Some(name.labels(None)), ..Default::default() }),
            name,
            resource,
            faults: vec![],
            agent_image: "redisop:1".into(),
            default_image: "redisop-nfs:1".into(),
            rewrites: Default::default(),
            stored: Default::default(),
            claims: ["a", "b", "files-recovery"].map(|claim| (claim.into(), Claim::Usable)).into(),
            lacks_service_account: false,
            default_requests: DefaultRequests::BUILT_IN,
            pod: None,
            operations: vec![],
            finished: vec![],
            volumes: None,
            address_in_use: None,
        };
        seen.settle();
        seen.start_pod("first");
        seen
    }

    /// Stores what the plan applies, and returns the plan after that.
    fn settle(&mut self) -> Decisions {
        for effect in decide(self, NOW).changes.effects {
            if let Effect::Write(writes) = effect
                && let [Write::Apply(key, manifest)] = &writes[..]
            {
                self.stored.insert(key.clone(), Arc::new(manifest.clone()));
            }
        }
        decide(self, NOW)
    }

    fn start_pod(&mut self, uid: &str) {
        let template = json!(self.stored[&manifests::object_key(Kind::StatefulSet, &self.name)].template());
        let exports =
            ["a", "b"].map(|claim| (claim.into(), ExportReport { answers: true, ..Default::default() })).into();
        let report = Report {
            instance: self.name.clone(),
            pod: self.name.nfs_pod(),
            revision: 0,
            ready: true,
            stopping: false,
            history: vec![],
            settings: Some(SettingsReport { revision: manifests::settings(self).revision, ..Default::default() }),
            detail: Detail::Nfs(NfsReport { server: Process::Running(Serving { in_grace: false, exports }) }),
        };
        self.pod = Some(ServerPod {
            uid: uid.into(),
            node: Some("node1".into()),
            annotations: from(template["metadata"]["annotations"].clone()),
            claims: self.claims.keys().cloned().collect(),
            is_terminating: false,
            trouble: None,
            answer: Ok(report),
        });
    }

    fn export(&mut self, claims: &[&str]) {
        self.server = resource(claims).resolve(&mut Findings::default());
    }
}

/// The uid of the pod that is deleted.
fn replaced(decisions: &Decisions) -> Option<&str> {
    Some(&decisions.changes.disruption.as_ref()?.action.removed_pods()[0].uid)
}

/// Whether the pod is replaced, and the state and reason.
fn after(change: impl FnOnce(&mut Observation)) -> (bool, String) {
    let mut seen = Observation::running();
    change(&mut seen);
    assert_eq!(replaced(&decide(&seen, NOW)), None, "the template is stored first");
    let decisions = seen.settle();
    let status = diagnosis::status(&seen, decisions.records.problems.clone(), NOW);
    (replaced(&decisions).is_some(), format!("{} {}", status.state.unwrap(), status.reason.unwrap()))
}

#[test]
fn a_healthy_server_is_left_alone() {
    assert_eq!(decide(&Observation::running(), NOW), Decisions::default());
}

#[test]
fn only_what_a_new_pod_must_take_replaces_it() {
    assert_eq!(after(|seen| seen.export(&["b", "a"])), (false, "Running Serving".into()));
    assert_eq!(after(|seen| seen.agent_image = "redisop:2".into()), (false, "Running Serving".into()));
    assert_eq!(after(|seen| seen.server.exports[0].access.mode = "None".into()), (false, "Running Reloading".into()));
    assert_eq!(after(|seen| seen.export(&["a"])), (true, "Initializing Restarting".into()));
}

#[test]
fn no_claim_that_is_in_trouble_takes_the_server_down() {
    assert_eq!(after(|seen| seen.export(&["a", "b", "typo"])), (false, "Pending ClaimMissing".into()));
    assert_eq!(after(|seen| seen.server.recovery_claim = Some("typo".into())), (false, "Pending ClaimMissing".into()));
    let deleted = |seen: &mut Observation| {
        seen.claims.insert("a".into(), Claim::BeingDeleted);
        seen.server.image = Some("other".into());
    };
    assert_eq!(after(deleted), (false, "Error ClaimBeingDeleted".into()));
}

#[test]
fn a_restart_is_recorded_before_its_pod_goes_and_takes_no_second() {
    let mut seen = Observation::running();
    let spec = RedisopOperationSpec {
        restart: Some(Restart::default()),
        ..RedisopOperationSpec::for_target(TargetKind::NfsServer, "files")
    };
    seen.operations.push(RedisopOperation::new("restart", spec));
    let first = decide(&seen, NOW);
    assert_eq!(replaced(&first), None);
    seen.operations = first.records.operations;
    assert_eq!(replaced(&decide(&seen, NOW)), Some("first"));
    seen.start_pod("second");
    let last = decide(&seen, NOW);
    assert_eq!((replaced(&last), last.records.operations[0].phase()), (None, Phase::Succeeded));
}

#[test]
fn the_default_image_is_beside_the_operators() {
    for (agent, nfs) in
        [("r.test:5000/a/redisop:2", "r.test:5000/a/redisop-nfs:2"), ("redisop:2@sha256:0f", "redisop-nfs:2")]
    {
        assert_eq!(manifests::image_beside(agent), nfs);
    }
    assert!(manifests::image_beside("r.test:5000/redisop").starts_with("r.test:5000/redisop-nfs:"));
}

fn class() -> StorageClass {
    let parameters = json!({"nfsServerName": "files", "nfsServerNamespace": "shop", "exportName": "a"});
    from(
        json!({"metadata": {"name": "nfs"}, "provisioner": "redisop.dev/nfs", "reclaimPolicy": "Delete", "parameters": parameters}),
    )
}

#[test]
fn every_fault_of_a_claim_and_its_class_is_named() {
    let claim: PersistentVolumeClaim = from(json!({"spec": {"selector": {}, "volumeMode": "Block"}}));
    let class = StorageClass { provisioner: "other".into(), parameters: None, ..class() };
    let faults = volume::source(&claim, &class).unwrap_err();
    for fault in [
        "spec.storageClassName: the class has another provisioner",
        "spec.selector: a new volume has no labels",
        "spec.volumeMode: NFS has no block devices",
        "parameters.exportName of the class nfs: this is missing",
    ] {
        assert!(faults.contains(fault), "{faults}");
    }
}

#[test]
fn only_a_released_volume_of_ours_has_its_own_folder_removed() {
    let claim: PersistentVolumeClaim =
        from(json!({"metadata": {"name": "n".repeat(253), "namespace": "app", "uid": "7"}, "spec": {}}));
    let source = volume::source(&claim, &class()).unwrap();
    let (directory, made) = volume::plan(&claim, &class(), &source, Some(&resource(&["a"]))).unwrap();
    assert_eq!((directory.name.len(), volume::server_of(&made)), (255, Some(source.server)));
    let mut released = json!(made);
    released["status"]["phase"] = "Released".into();
    assert_eq!(volume::directory_to_remove(&from(released.clone())), Some(directory));
    for (place, value) in [
        ("/status/phase", "Bound"),
        ("/spec/persistentVolumeReclaimPolicy", "Retain"),
        ("/metadata/name", "pvc-copy"),
        ("/metadata/annotations/pv.kubernetes.io~1provisioned-by", "other"),
        ("/spec/nfs/path", "/a/"),
    ] {
        let mut other = released.clone();
        *other.pointer_mut(place).unwrap() = value.into();
        assert_eq!(volume::directory_to_remove(&from::<PersistentVolume>(other)), None, "{place}");
    }
}
