//! Builds the PersistentVolume for a PVC of our provisioner, and decides when its directory is removed. No I/O.

use k8s_openapi::api::core::v1::{
    NFSVolumeSource, ObjectReference, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec,
};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use redisop_api::findings::Findings;
use redisop_api::nfs::{MOUNT_OPTION, NfsServer, PROVISIONER};
use redisop_protocol::names::{InstanceName, NAME_LABEL, TargetKind, is_dns_label};
use redisop_protocol::nfs::Directory;

/// The label selector of the PersistentVolumes that we provision.
pub const SELECTOR: &str = "redisop.dev/kind=NFSServer";
const NAMESPACE_LABEL: &str = "redisop.dev/namespace";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Kubernetes sets this annotation on a PVC that no existing volume fits.
const ASKED_OF: &str = "volume.kubernetes.io/storage-provisioner";
const LONGEST_FILE_NAME: usize = 255;

/// The NFS server and the export that a storage class names.
#[derive(Debug, PartialEq)]
pub struct Source {
    pub server: InstanceName,
    pub export: String,
}

/// Returns true if the PVC is waiting for our provisioner to create its volume.
pub fn is_wanted(claim: &PersistentVolumeClaim) -> bool {
    claim.annotations().get(ASKED_OF).is_some_and(|provisioner| provisioner == PROVISIONER)
        && claim.metadata.deletion_timestamp.is_none()
        && claim.spec.as_ref().is_some_and(|spec| spec.volume_name.as_ref().is_none_or(String::is_empty))
}

/// Returns the export to provision from, or a message with every fault of the PVC and its storage class.
pub fn source(claim: &PersistentVolumeClaim, class: &StorageClass) -> Result<Source, String> {
    let (spec, class_name) = (claim.spec.clone().unwrap_or_default(), class.name_any());
    let mut faults: Vec<String> = [
        // Whoever creates a PVC can write its annotations. Only the storage class is the administrator's.
        (
            class.provisioner != PROVISIONER,
            "spec.storageClassName: the class has another provisioner; remove the PVC's annotation",
        ),
        (spec.selector.is_some(), "spec.selector: a new volume has no labels to match; remove it"),
        (spec.volume_mode.as_deref() == Some("Block"), "spec.volumeMode: NFS has no block devices; use Filesystem"),
        (
            spec.data_source.is_some() || spec.data_source_ref.is_some(),
            "spec.dataSource: a new volume is empty; remove it",
        ),
    ]
    .into_iter()
    .filter(|(is_faulty, _)| *is_faulty)
    .map(|(_, fault)| fault.to_owned())
    .collect();
    let [namespace, name, export] = ["nfsServerNamespace", "nfsServerName", "exportName"].map(|key| {
        let given = class.parameters.as_ref().and_then(|all| all.get(key)).map_or("", |value| value.trim());
        if !is_dns_label(given) {
            faults.push(format!(
                "parameters.{key} of the class {class_name}: this is missing or no valid name; create the class with it"
            ));
        }
        given.to_owned()
    });
    let server = InstanceName::new(namespace, name).of_kind(TargetKind::NfsServer);
    if faults.is_empty() { Ok(Source { server, export }) } else { Err(faults.join(". ")) }
}

/// Returns the directory to create for the PVC, and the PersistentVolume to create after it.
pub fn plan(
    claim: &PersistentVolumeClaim,
    class: &StorageClass,
    Source { server, export }: &Source,
    resource: Option<&NfsServer>,
) -> Result<(Directory, PersistentVolume), String> {
    let resource = resource.ok_or_else(|| format!("the NFSServer {server} does not exist; create it"))?;
    let exports = resource.resolve(&mut Findings::default()).exports;
    let export = exports.iter().find(|each| each.name == *export).ok_or_else(|| {
        format!("the NFSServer {server} has no export named {export}; add it, or correct the class's exportName")
    })?;
    let address = resource.status.as_ref().and_then(|status| status.address.clone());
    let address = address.ok_or_else(|| format!("the NFSServer {server} has no address yet"))?;

    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    let mut owner = format!("{}-{}", claim.namespace().unwrap_or_default(), claim.name_any());
    owner.truncate(LONGEST_FILE_NAME - name.len() - 1);
    let directory = Directory { claim: export.claim.clone(), name: format!("{owner}-{name}") };
    let mut labels = server.labels(None);
    labels.insert(NAMESPACE_LABEL.into(), server.namespace.clone());
    let asked = claim.spec.clone().unwrap_or_default();
    let spec = PersistentVolumeSpec {
        nfs: Some(NFSVolumeSource {
            server: address,
            path: format!("{}/{}", export.path(), directory.name),
            read_only: None,
        }),
        access_modes: asked.access_modes,
        capacity: asked.resources.and_then(|resources| resources.requests),
        claim_ref: Some(ObjectReference { resource_version: None, ..claim.object_ref(&()) }),
        storage_class_name: Some(class.name_any()),
        persistent_volume_reclaim_policy: class.reclaim_policy.clone(),
        // The later of two conflicting mount options wins, so a storage class can still set `resvport`.
        mount_options: Some(
            [MOUNT_OPTION.to_owned()].into_iter().chain(class.mount_options.iter().flatten().cloned()).collect(),
        ),
        ..PersistentVolumeSpec::default()
    };
    let annotations = Some([(PROVISIONED_BY.into(), PROVISIONER.into())].into());
    let metadata = ObjectMeta { name: Some(name), labels: Some(labels), annotations, ..ObjectMeta::default() };
    Ok((directory, PersistentVolume { metadata, spec: Some(spec), status: None }))
}

/// Returns the NFS server that the volume's labels name.
pub fn server_of(volume: &PersistentVolume) -> Option<InstanceName> {
    let labels = volume.labels();
    Some(InstanceName::new(labels.get(NAMESPACE_LABEL)?, labels.get(NAME_LABEL)?).of_kind(TargetKind::NfsServer))
}

/// Returns the volume's `status.phase`, or an empty string.
pub fn phase(volume: &PersistentVolume) -> &str {
    volume.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

/// Returns the volume's directory if we provisioned the volume, its PVC is gone, and its reclaim policy is `Delete`. A
/// copy of the volume that someone made to share the directory has another name, and so removes nothing.
pub fn directory_to_remove(volume: &PersistentVolume) -> Option<Directory> {
    let spec = volume.spec.as_ref()?;
    let (claim, name) = spec.nfs.as_ref()?.path.strip_prefix('/')?.split_once('/')?;
    let is_due = phase(volume) == "Released"
        && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
        && volume.annotations().get(PROVISIONED_BY).is_some_and(|provisioner| provisioner == PROVISIONER)
        && name.ends_with(&format!("-pvc-{}", volume.name_any().strip_prefix("pvc-")?));
    is_due.then(|| Directory { claim: claim.to_owned(), name: name.to_owned() })
}
