//! An `NFSServer` with every value resolved.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements};
use redisop_protocol::names::{InstanceName, TargetKind, is_object_name};
use redisop_protocol::nfs::{Access, Export, Group};

use super::exports::{self, ACCESS_MODES, SQUASHES};
use super::{ExportSpec, NfsServer, NfsServerSpec, clients};
use crate::findings::Findings;
use crate::labels;
use crate::naming::check_name;
use crate::redis::{pods, template};

/// The `provisioner` that a StorageClass names to get volumes from an `NFSServer`.
pub const PROVISIONER: &str = "redisop.dev/nfs";
/// The default and the shortest grace period. It gives a lease of 8 s, the shortest that leaves room for Linux clients,
/// which renew at most every 5 s.
const GRACE: Duration = Duration::from_secs(12);
/// The longest grace period that Ganesha accepts.
const LONGEST_GRACE: Duration = Duration::from_secs(270);

/// The spec of an `NFSServer`, validated and with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub is_stopped: bool,
    pub exports: Vec<Export>,
    pub grace: Duration,
    pub image: Option<String>,
    pub resources: ResourceRequirements,
    pub template: PodTemplateSpec,
    pub annotations: BTreeMap<String, String>,
    pub service_account: Option<String>,
    pub recovery_claim: Option<String>,
}

impl Server {
    /// Validates the spec and fills in its defaults. `name` is `None` until Kubernetes has generated it.
    pub fn resolve(name: Option<&str>, spec: &NfsServerSpec, findings: &mut Findings) -> Self {
        if let Some(name) = name {
            check_name(name, "", findings);
        }
        match spec.replicas {
            Some(count @ 2..) => {
                findings.refuse("spec.replicas", format!("{count} servers would not share their locks; use 1"))
            }
            given => drop(findings.count("spec.replicas", given, 1, 0..=1)),
        }
        labels::check_annotations("spec.annotations", spec.annotations.as_ref(), findings);
        for (field, given, what) in [
            ("spec.serviceAccountName", &spec.service_account_name, "a service account"),
            ("spec.recoveryClaimName", &spec.recovery_claim_name, "a PVC"),
        ] {
            if given.as_ref().is_some_and(|name| !is_object_name(name)) {
                findings.refuse(field, format!("this is no valid name; name {what} in the same namespace"));
            }
        }
        exports::check_exports(spec.exports.as_deref().unwrap_or_default(), findings);
        pods::check_reference("spec.image", spec.image.as_ref(), "redisop-nfs:0.2.0", findings);
        let resources = spec.resources.as_ref().map(|given| pods::resources("spec.resources", given, findings));
        let template = spec.pod_template.as_ref().map(|given| template::resolve_for_nfs(&given.0, findings));
        let server = Self {
            is_stopped: spec.replicas == Some(0),
            exports: spec.exports.iter().flatten().map(resolve_export).collect(),
            grace: findings
                .duration("spec.gracePeriod", spec.grace_period.as_ref(), GRACE..=LONGEST_GRACE)
                .unwrap_or(GRACE),
            image: spec.image.clone(),
            resources: resources.unwrap_or_default(),
            template: template.unwrap_or_default(),
            annotations: spec.annotations.clone().unwrap_or_default(),
            service_account: spec.service_account_name.clone(),
            recovery_claim: spec.recovery_claim_name.clone(),
        };
        let records = server.recovery_claim_of(name.unwrap_or_default());
        if server.exports.iter().any(|export| export.claim == records) {
            let message =
                format!("clients would see the server's records in {records}; name a PVC that is not exported");
            findings.refuse("spec.recoveryClaimName", message);
        }
        server
    }

    /// Returns the name of the PVC that holds the recovery records of the server called `name`.
    pub fn recovery_claim_of(&self, name: &str) -> String {
        self.recovery_claim.clone().unwrap_or_else(|| format!("{name}-recovery"))
    }
}

impl NfsServer {
    /// Returns the namespace, name and kind that identify this resource.
    pub fn instance_name(&self) -> InstanceName {
        let [namespace, name] =
            [&self.metadata.namespace, &self.metadata.name].map(|part| part.clone().unwrap_or_default());
        InstanceName::new(namespace, name).of_kind(TargetKind::NfsServer)
    }

    /// Validates this resource's name and spec, and fills in the defaults.
    pub fn resolve(&self, findings: &mut Findings) -> Server {
        Server::resolve(self.metadata.name.as_deref(), &self.spec, findings)
    }
}

fn override_access(base: &Access, mode: Option<&str>, squash: Option<&str>) -> Access {
    Access {
        mode: mode.and_then(|given| ACCESS_MODES.read(given)).unwrap_or(&base.mode).to_owned(),
        squash: squash.and_then(|given| SQUASHES.read(given)).unwrap_or(&base.squash).to_owned(),
    }
}

fn resolve_export(spec: &ExportSpec) -> Export {
    let server = spec.server.clone().unwrap_or_default();
    let built_in = Access { mode: exports::ACCESS_MODE.into(), squash: exports::SQUASH.into() };
    let access = override_access(&built_in, server.access_mode.as_deref(), server.squash.as_deref());
    let spell = |entry: String| if clients::is_everyone(&entry) { "*".to_owned() } else { entry };
    let groups = server.allowed_clients.into_iter().flatten().map(|group| Group {
        clients: group.clients.into_iter().flatten().map(spell).collect(),
        access: override_access(&access, group.access_mode.as_deref(), group.squash.as_deref()),
    });
    let claim = spec.persistent_volume_claim.as_ref().and_then(|claim| claim.claim_name.clone());
    Export { name: spec.name.clone(), claim: claim.unwrap_or_default(), groups: groups.collect(), access }
}
