//! One `NFSServer` under test, and a real client of it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use redisop_api::nfs::{NfsServer, NfsServerStatus};
use serde_json::{Value, json};

use crate::rig::Host;
use crate::space::{self, Space};
use crate::{eventually, nodes};

const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/lab/nfs_client.py");
pub const ROOT: [u32; 2] = [0, 0];

pub struct Server<'a> {
    pub space: &'a Space,
    pub name: String,
}

/// An export of the claim of the same name.
pub fn export(name: &str, server: Value) -> Value {
    json!({"name": name, "persistentVolumeClaim": {"claimName": name}, "server": server})
}

pub fn open_export(name: &str) -> Value {
    export(name, json!({"squash": "none"}))
}

impl Space {
    pub fn claim(&self, name: &str, class: Option<&str>) -> Result<()> {
        let spec = json!({"accessModes": ["ReadWriteMany"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
        let claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
        self.apply(&claim)?.ok().map(drop)
    }

    pub fn wait_bound(&self, claim: &str) -> Result<Value> {
        eventually("the claim is bound", || {
            let claim = self.get("v1", &format!("persistentvolumeclaims/{claim}"))?;
            ensure!(claim["status"]["phase"] == "Bound");
            space::get(&format!(
                "/api/v1/persistentvolumes/{}",
                claim["spec"]["volumeName"].as_str().unwrap_or_default()
            ))
        })
    }

    /// Applies an NFSServer, without waiting for it.
    pub fn create_nfs(&self, name: &str, spec: Value) -> Result<Server<'_>> {
        self.kubectl(&[
            "label",
            "--overwrite",
            "namespace",
            &self.name,
            "pod-security.kubernetes.io/enforce=privileged",
        ])?
        .ok()?;
        self.apply(&space::resource("NFSServer", name, spec))?.ok()?;
        Ok(Server { space: self, name: name.to_owned() })
    }

    /// With a new claim for each export.
    pub fn start_nfs(&self, name: &str, spec: Value) -> Result<Server<'_>> {
        let claims = spec["exports"].as_array().into_iter().flatten();
        let claims: Vec<&str> = claims.filter_map(|each| each["persistentVolumeClaim"]["claimName"].as_str()).collect();
        claims.iter().try_for_each(|claim| self.claim(claim, None))?;
        claims.iter().try_for_each(|claim| self.wait_bound(claim).map(drop))?;
        let server = self.create_nfs(name, spec)?;
        server.wait_ready().map(|_| server)
    }
}

impl Server<'_> {
    pub fn wait_for(&self, what: &str, check: impl Fn(&NfsServerStatus) -> bool) -> Result<NfsServerStatus> {
        eventually(what, || {
            let resource = self.space.get("redisop.dev/v1alpha1", &format!("nfsservers/{}", self.name))?;
            let NfsServer { metadata, status, .. } = serde_json::from_value(resource)?;
            let status = status.unwrap_or_default();
            ensure!(status.observed_generation == metadata.generation && check(&status), "{status:#?}");
            Ok(status)
        })
    }

    /// Also for the end of the grace period. Returns its address.
    pub fn wait_ready(&self) -> Result<String> {
        let is_ready = |status: &NfsServerStatus| {
            status.is_ready() && status.state.as_deref() == Some("Running") && status.in_grace == Some(false)
        };
        self.wait_for("it is ready", is_ready)?.address.context("it has no address")
    }

    pub fn wait_problem(&self, state: &str, reason: &str, phrases: &[&str]) -> Result<NfsServerStatus> {
        self.wait_for(&format!("it reports {reason}"), |status| {
            let says = |phrase: &&str| status.message.as_ref().is_some_and(|message| message.contains(phrase));
            [status.state.as_deref(), status.reason.as_deref()] == [Some(state), Some(reason)]
                && !status.is_ready()
                && phrases.iter().all(says)
        })
    }

    pub fn patch(&self, spec: Value) -> Result<()> {
        let patch = json!({"spec": spec}).to_string();
        self.space.kubectl(&["patch", "nfsserver", &self.name, "--type=merge", "-p", &patch])?.ok().map(drop)
    }

    pub fn pod(&self) -> Result<Value> {
        self.space.get("v1", &format!("pods/{}-0", self.name))
    }

    /// Runs a script in its container.
    pub fn shell(&self, script: &str) -> Result<String> {
        self.space.kubectl(&["exec", &format!("{}-0", self.name), "--", "sh", "-ec", script])?.ok()
    }
}

/// libnfs, in a process of its own.
pub struct Client {
    process: Child,
    replies: BufReader<ChildStdout>,
    address: String,
}

impl Client {
    /// Returns once the address leads to a server.
    pub fn new(address: &str) -> Result<Self> {
        Self::start(Command::new("python3"), address)
    }

    /// As [`Self::new`], on another host of the rig.
    pub fn on(host: &Host, address: &str) -> Result<Self> {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", host.namespace_path().display())).arg("python3");
        Self::start(command, address)
    }

    /// As [`Self::new`], on a node of the lab.
    pub fn on_node(node: &str, address: &str) -> Result<Self> {
        let mut command = Command::new(nodes::lab_program());
        command.args(["on", node, "python3"]);
        Self::start(command, address)
    }

    fn start(mut command: Command, address: &str) -> Result<Self> {
        command.arg(CLIENT);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(process.stdout.take().context("there is no output")?);
        let mut client = Self { process, replies, address: address.to_owned() };
        client.reconnect("/").map(|()| client)
    }

    /// Calls a method of `nfs_client.py`.
    pub fn call(&mut self, words: Value) -> Result<Value> {
        writeln!(self.process.stdin.as_ref().context("there is no input")?, "{words}")?;
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        let mut reply: Value = serde_json::from_str(&line).context("the client has ended")?;
        if let Some(error) = reply["error"].as_str() {
            bail!("{} failed: {error}", words[0]);
        }
        Ok(reply["ok"].take())
    }

    pub fn mount(&mut self, path: &str, [uid, gid]: [u32; 2]) -> Result<&mut Self> {
        self.call(json!(["mount", self.address, path, uid, gid])).map(|_| self)
    }

    /// Waits for kube-proxy to catch up with a new pod.
    pub fn reconnect(&mut self, path: &str) -> Result<()> {
        eventually("the server can be mounted", || self.mount(path, ROOT).map(drop))
    }

    pub fn write(&mut self, path: &str, text: &str) -> Result<()> {
        self.call(json!(["write", path, text])).map(drop)
    }

    pub fn read(&mut self, path: &str) -> Result<String> {
        Ok(serde_json::from_value(self.call(json!(["read", path]))?)?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // It closes the input first, which ends the client.
        let _ = self.process.wait();
    }
}

/// Fails unless the client's call has failed with this NFS error code.
pub fn expect_error<T>(outcome: Result<T>, code: &str) -> Result<()> {
    let error = outcome.err().map(|error| format!("{error:#}"));
    ensure!(error.as_ref().is_some_and(|error| error.contains(code)), "expected {code}: {error:?}");
    Ok(())
}
