//! Everything that the plan of an NFS server depends on, as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::ObjectMeta;
use redisop_api::findings::Fault;
use redisop_api::nfs::{NfsServer, Server};
use redisop_api::operation::RedisopOperation;
use redisop_protocol::names::InstanceName;
use redisop_protocol::nfs::Serving;
use redisop_protocol::report::Answer;

use crate::default_requests::DefaultRequests;
use crate::objects::{Object, ObjectKey};
use crate::rewrites::Rewrite;

/// Everything that the plan for an NFS server depends on.
pub struct Observation {
    pub name: InstanceName,
    pub resource: NfsServer,
    pub server: Server,
    pub faults: Vec<Fault>,
    pub agent_image: String,
    pub default_image: String,
    pub default_requests: DefaultRequests,
    pub stored: BTreeMap<ObjectKey, Arc<Object>>,
    pub rewrites: BTreeMap<ObjectKey, Rewrite>,
    pub secret: Option<ObjectMeta>,
    /// The state of each export's PVC and of the recovery PVC, by name. Missing PVCs have no entry.
    pub claims: BTreeMap<String, Claim>,
    pub lacks_service_account: bool,
    pub pod: Option<ServerPod>,
    /// The operations that have not finished.
    pub operations: Vec<RedisopOperation>,
    pub finished: Vec<RedisopOperation>,
    /// How many provisioned volumes are bound. `None` without `--nfs-volumes`.
    pub volumes: Option<usize>,
    /// The server address that the provisioned volumes mount.
    pub address_in_use: Option<String>,
}

/// The state of a PVC that the server needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The PVC is bound, or its storage class binds it once a pod uses it.
    Usable,
    Unbound,
    /// The PVC has been deleted, and disappears once no pod mounts it.
    BeingDeleted,
}

/// The server's pod, with its agent's report.
pub struct ServerPod {
    pub uid: String,
    pub node: Option<String>,
    pub annotations: BTreeMap<String, String>,
    pub claims: Vec<String>,
    pub is_terminating: bool,
    pub trouble: Option<String>,
    pub answer: Answer,
}

impl Observation {
    /// Returns the report on Ganesha, if Ganesha is running and its pod is not terminating.
    pub fn serving(&self) -> Option<&Serving> {
        let pod = self.pod.as_ref().filter(|pod| !pod.is_terminating)?;
        pod.answer.as_ref().ok()?.nfs()?.server.running()
    }

    /// Returns the name of the PVC that holds the client recovery records.
    pub fn recovery_claim(&self) -> String {
        self.server.recovery_claim_of(&self.name.name)
    }

    /// Returns true if the pod template should mount the PVC. A PVC that is being deleted stays in the pod that has it,
    /// since unmounting it would delete its data.
    pub fn can_mount(&self, claim: &str) -> bool {
        let is_mounted = self.pod.iter().flat_map(|pod| &pod.claims).any(|mounted| mounted == claim);
        self.claims.get(claim).is_some_and(|state| *state == Claim::Usable || is_mounted)
    }
}
