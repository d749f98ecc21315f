//! The volumes of a pod, each with the path at which the server's container mounts it.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, EmptyDirVolumeSource, PersistentVolumeClaimVolumeSource, Volume, VolumeMount,
};

/// The volumes of a pod, and the mounts of its server's container.
#[derive(Default)]
pub struct Volumes {
    pub volumes: Vec<Volume>,
    pub mounts: Vec<VolumeMount>,
}

impl Volumes {
    /// Adds a volume with the source that `source` has, and mounts it at `path`.
    pub fn add(&mut self, name: &str, path: &str, source: Volume) {
        self.volumes.push(Volume { name: name.into(), ..source });
        self.mounts.push(mount(name, path));
    }
}

/// Returns the mount of a volume.
pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..Default::default() }
}

/// Returns an emptyDir on the node's disk.
pub fn on_disk() -> Volume {
    Volume { empty_dir: Some(EmptyDirVolumeSource::default()), ..Default::default() }
}

/// Returns an emptyDir in memory.
pub fn in_memory() -> Volume {
    let source = EmptyDirVolumeSource { medium: Some("Memory".into()), size_limit: None };
    Volume { empty_dir: Some(source), ..Default::default() }
}

/// Returns the volume of a ConfigMap.
pub fn of_config_map(name: String) -> Volume {
    Volume { config_map: Some(ConfigMapVolumeSource { name, ..Default::default() }), ..Default::default() }
}

/// Returns the volume of a PVC.
pub fn of_pvc(claim_name: String) -> Volume {
    let source = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
    Volume { persistent_volume_claim: Some(source), ..Default::default() }
}
