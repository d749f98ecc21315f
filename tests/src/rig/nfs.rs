//! An `NFSServer` on the rig.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use redisop_api::findings::Findings;
use redisop_api::nfs::{NFS_CONTAINER, NfsServer};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{InstanceName, TargetKind};
use redisop_protocol::nfs::{EXPORTS_DIR, NfsSettings, RECOVERY_DIR};
use redisop_protocol::report::Detail;
use redisop_protocol::settings::{SECRETS_DIR, SETTINGS_DIR, SETTINGS_FILE};
use serde_json::Value;

use super::network::Network;
use super::pod::PodSpec;
use super::{Pod, replace_file, state_path};
use crate::{agents, eventually, sandbox, space};

/// A handle to an NFS server. Its pod runs until the test ends, and mounts the exports that it was started with.
pub struct RigNfs {
    pub pod: Pod,
    name: InstanceName,
    settings_file: PathBuf,
    revision: AtomicU32,
}

impl RigNfs {
    pub(super) fn start(network: &Network, name: &str, spec: Value) -> Result<Self> {
        let name = InstanceName::new("rig", name).of_kind(TargetKind::NfsServer);
        let (settings, directory) = (settings(&name, spec, 0)?, state_path(format!("instances/{}", name.name)));
        let own = [("settings", SETTINGS_DIR), ("secrets", SECRETS_DIR), ("recovery", RECOVERY_DIR), ("tmp", "/tmp")];
        let mut volumes = Vec::from(own.map(|(volume, target)| (directory.join(volume), target.to_owned())));
        for export in &settings.exports {
            // On a real disk, since the file handles of a tmpfs are not stable.
            volumes.push((
                sandbox::logs()?.join("exports").join(&export.claim),
                format!("{EXPORTS_DIR}/{}", export.claim),
            ));
        }
        volumes.iter().try_for_each(|(volume, _)| fs::create_dir_all(volume))?;
        fs::write(directory.join("secrets").join(InternalUser::Operator.key()), fastrand::u64(..).to_string())?;
        let settings_file = directory.join("settings").join(SETTINGS_FILE);
        fs::write(&settings_file, serde_json::to_vec(&settings)?)?;

        let image = format!("redisop-nfs:{}", env!("CARGO_PKG_VERSION"));
        let spec = PodSpec { name: name.nfs_pod(), role: NFS_CONTAINER, image, account: 0, volumes };
        let pod = Pod::start(spec, network.attach(None)?)?;
        let server = Self { pod, name, settings_file, revision: AtomicU32::new(0) };
        server.wait_serving(&settings.revision).map(|()| server)
    }

    /// Replaces the spec, and waits until Ganesha serves it.
    pub fn apply(&self, spec: Value) -> Result<()> {
        let settings = settings(&self.name, spec, self.revision.fetch_add(1, Ordering::Relaxed) + 1)?;
        replace_file(&self.settings_file, serde_json::to_vec(&settings)?)?;
        self.wait_serving(&settings.revision)
    }

    fn wait_serving(&self, revision: &str) -> Result<()> {
        eventually("it serves the current exports, and its grace period is over", || {
            let report = agents::report(self.pod.host.ip, &self.name)??;
            let Detail::Nfs(nfs) = &report.detail else { anyhow::bail!("{report:?}") };
            let serving = nfs.server.running().with_context(|| format!("{report:?}"))?;
            let is_current = report.settings.as_ref().is_some_and(|settings| settings.revision == revision);
            ensure!(report.ready && is_current && !serving.in_grace, "{report:?}");
            Ok(())
        })
    }
}

fn settings(name: &InstanceName, spec: Value, revision: u32) -> Result<NfsSettings> {
    let resource: NfsServer = serde_json::from_value(space::resource("NFSServer", &name.name, spec))?;
    let mut findings = Findings::default();
    let server = resource.resolve(&mut findings);
    ensure!(findings.faults.is_empty(), "admission would refuse this spec: {:?}", findings.faults);
    Ok(NfsSettings {
        revision: revision.to_string(),
        instance: name.clone(),
        grace: server.grace,
        exports: server.exports,
    })
}
