//! The agent of an NFS server. Ganesha goes on without an export that it cannot serve, so the agent asks each one
//! over NFS, and takes the reasons from Ganesha's log.

mod config;
pub mod directories;
mod export_root;
mod ids;
mod journal;
mod probe;
mod recovery;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::signal::Signal;
use nix::sys::statfs::{self, FsType};
use redisop_protocol::nfs::{
    EXPORTS_DIR, ExportReport, MakeDirectory, NfsReport, NfsSettings, RECOVERY_DIR, RemoveDirectory, Serving,
};
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, SettingsReport};
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tracing::{info, warn};

use self::config::Config;
use self::directories::Directories;
use self::journal::SharedJournal;
use self::probe::Probe;
use crate::http::{self, Call, Endpoints, refusal};
use crate::pod;
use crate::process::{StopSignals, Supervisor};
use crate::publisher::Publisher;
use crate::run_dir;

const TICK: Duration = Duration::from_secs(1);
const QUICK_TICK: Duration = Duration::from_millis(50);
/// How often Ganesha is reloaded while an export is faulty. A host name that did not resolve may do so by now.
const RELOAD_FAULTY_AFTER: Duration = Duration::from_secs(15);
const CONFIG_FILE: &str = "ganesha.conf";
/// File systems whose NFS handles may not survive a remount. Ganesha puts the id from `statfs` into each handle, and
/// these derive that id from the device or the mount.
const UNSTABLE: [(FsType, &str); 2] = [(statfs::XFS_SUPER_MAGIC, "XFS"), (statfs::TMPFS_MAGIC, "tmpfs")];

enum Order {
    Make(Call<MakeDirectory>),
    Remove(Call<RemoveDirectory>),
}

/// One run of Ganesha, and the config that it was last given.
struct Run {
    config: Config,
    revision: String,
    given_at: Instant,
    journal: SharedJournal,
    probe: Probe,
}

/// Runs Ganesha until the pod is told to stop.
pub async fn run(pod_name: String, ip: IpAddr) -> anyhow::Result<()> {
    let mut settings: NfsSettings = pod::read_settings()?;
    let mut stop = StopSignals::listen()?;
    let (mut server, mut taken) = (Process::Starting, SettingsReport::default());
    let publisher =
        Publisher::named(settings.instance.clone(), pod_name, Detail::Nfs(NfsReport { server: server.clone() }));
    let (token, (queue, mut orders)) = (pod::read_token()?, mpsc::channel(64));
    let routes = http::route(&token, &queue, Order::Make).merge(http::route(&token, &queue, Order::Remove));
    http::serve(ip, &publisher, Endpoints { requests: routes, ..Endpoints::default() }).await?;

    let (mut supervisor, mut run, mut directories) =
        (Supervisor::default(), None::<Run>, Directories::within(EXPORTS_DIR));
    loop {
        if !supervisor.is_running() {
            server = supervisor.start(async { Run::prepare(&settings, &mut run) }).await;
            if let (Process::Waiting { reason }, Some(words)) = (&mut server, run.as_ref().and_then(Run::last_words)) {
                *reason = format!("{reason}: {words}");
            }
        }
        let mut is_busy = true;
        if let Some(run) = run.as_mut().filter(|run| supervisor.is_running() && run.journal.lock().is_settled()) {
            server = run.probe_exports().await;
            taken.revision.clone_from(&run.revision);
            let is_due = !is_sound(&server) && run.given_at.elapsed() > RELOAD_FAULTY_AFTER;
            is_busy = (is_due || run.revision != settings.revision) && run.reload(&settings, &supervisor);
        }
        publisher.publish(Detail::Nfs(NfsReport { server: server.clone() }), taken.clone(), is_sound(&server), false);

        tokio::select! {
            biased;
            () = stop.received() => break,
            _ = supervisor.exited() => {}
            Some(order) = orders.recv() => carry_out(order, &mut directories),
            () = sleep(if is_busy { QUICK_TICK } else { TICK }) => settings = pod::read_settings().unwrap_or(settings),
        }
    }
    publisher.publish(Detail::Nfs(NfsReport { server }), taken, false, true);
    supervisor.stop().await;
    Ok(())
}

fn is_sound(server: &Process<Serving>) -> bool {
    server.running().is_some_and(|serving| serving.exports.values().all(ExportReport::is_sound))
}

fn carry_out(order: Order, directories: &mut Directories) {
    match order {
        Order::Make(Call { request, reply }) => drop(reply.send(directories.make(&request.0).map_err(refusal))),
        Order::Remove(Call { request, reply }) => drop(reply.send(directories.remove(&request.0).map_err(refusal))),
    }
}

fn mount_of(claim: &str) -> PathBuf {
    Path::new(EXPORTS_DIR).join(claim)
}

fn write_config(settings: &NfsSettings) -> anyhow::Result<Config> {
    // The settings list a new export before there is a pod that mounts its PVC.
    let mounted = settings.exports.iter().filter(|export| mount_of(&export.claim).is_dir());
    for export in mounted.clone() {
        // The export can still be read, as on a read-only volume.
        if let Err(error) = export_root::open_if_new(export, &mount_of(&export.claim)) {
            warn!(export = export.name, "cannot make the export writable: {error}");
        }
    }
    let config = config::render(settings, ids::number(Path::new(RECOVERY_DIR), mounted)?);
    run_dir::write_private(&run_dir::file(CONFIG_FILE), &config.text).map(|()| config)
}

impl Run {
    fn prepare(settings: &NfsSettings, place: &mut Option<Self>) -> anyhow::Result<Command> {
        *place = None;
        let config = write_config(settings)?;
        recovery::keep_waiting_clients(&Path::new(RECOVERY_DIR).join(config::CLIENTS_DIR))
            .context("cannot keep the clients of the last grace period")?;
        let (reader, writer) = std::io::pipe().context("cannot make a pipe for the log")?;
        let mut command = Command::new("ganesha.nfsd");
        command.args(["-F", "-L", "STDERR", "-N", "NIV_EVENT"]).stderr(writer);
        command.arg("-f").arg(run_dir::file(CONFIG_FILE)).arg("-p").arg(run_dir::file("ganesha.pid"));
        let (revision, journal) = (settings.revision.clone(), SharedJournal::follow(reader));
        *place = Some(Self { config, revision, given_at: Instant::now(), journal, probe: Probe::default() });
        Ok(command)
    }

    /// Rewrites the config, and tells Ganesha to reload it. Returns false if the config could not be written.
    fn reload(&mut self, settings: &NfsSettings, supervisor: &Supervisor) -> bool {
        self.given_at = Instant::now();
        let Ok(config) = write_config(settings).inspect_err(|error| warn!("cannot reload: {error:#}")) else {
            return false;
        };
        info!(revision = settings.revision, "reloading");
        (self.config, self.revision) = (config, settings.revision.clone());
        self.journal.lock().begin_reload();
        supervisor.signal(Signal::SIGHUP);
        true
    }

    async fn probe_exports(&mut self) -> Process<Serving> {
        let mut serving = Serving { in_grace: self.journal.lock().in_grace, ..Serving::default() };
        for (claim, lines) in &self.config.exports {
            let Ok(status) = self.probe.look_up(claim).await else { return Process::Silent };
            let (mount, answers) = (mount_of(claim), status == probe::OK);
            let logged = self.journal.lock().fault(&mount.to_string_lossy(), lines);
            let kind = statfs::statfs(&mount).ok().map(|found| found.filesystem_type());
            let report = ExportReport {
                answers,
                fault: logged.or_else(|| (!answers).then(|| format!("it answers with the NFS error {status}"))),
                unstable_on: UNSTABLE.iter().find(|(each, _)| Some(*each) == kind).map(|(_, name)| name.to_string()),
            };
            serving.exports.insert(claim.clone(), report);
        }
        Process::Running(serving)
    }

    fn last_words(&self) -> Option<String> {
        self.journal.lock().fatal.clone()
    }
}
