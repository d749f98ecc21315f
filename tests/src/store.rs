//! An S3 server of one's own: SeaweedFS, beside the API server, on a disk of a given size.

use std::fs::{self, File};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use redisop_certs::issue::Bundle;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::space::{self, Space};
use crate::{eventually, shell};

pub const KEY_ID: &str = "test-key-id";
pub const KEY: &str = "test/secret+key";
/// Each store has ten ports from here on, and ten more at 10000 above these for gRPC.
const FIRST_PORT: u16 = 7100;
/// Its sockets in `/tmp` would clash with those of another store's.
const START: &str =
    r#"mkdir data && mount -t tmpfs -o "size=$0" data data && mount -t tmpfs tmp /tmp && exec weed server "$@""#;

pub struct Store {
    process: Child,
    directory: TempDir,
    plain: SocketAddr,
    tls: SocketAddr,
}

impl Drop for Store {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Store {
    /// With the bucket `backups`, and its keys in the namespace's Secret `store`.
    pub fn start(space: &Space, size: &str) -> Result<Self> {
        let api = space::get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes")?;
        let host: IpAddr =
            api["endpoints"][0]["addresses"][0].as_str().context("the API server has no address")?.parse()?;
        let directory = tempfile::tempdir_in("/var/tmp")?;
        let bundle =
            Bundle::default().renewed(&host.to_string(), time::OffsetDateTime::now_utc())?.context("none was made")?;
        let user =
            json!({"name": "test", "credentials": [{"accessKey": KEY_ID, "secretKey": KEY}], "actions": ["Admin"]});
        fs::write(directory.path().join("users.json"), json!({"identities": [user]}).to_string())?;
        bundle.entries().iter().try_for_each(|(name, pem)| fs::write(directory.path().join(name), pem))?;
        let log = File::create(directory.path().join("log"))?;
        // No two tests that run at once have the same slot.
        let slot: u16 = std::env::var("NEXTEST_TEST_GLOBAL_SLOT").map_or(Ok(0), |slot| slot.parse())?;
        let first_port = FIRST_PORT + 10 * slot;
        let flags = ["s3.port", "s3.port.https", "master.port", "volume.port", "filer.port"];
        let ports = flags.iter().zip(first_port..).map(|(flag, port)| format!("-{flag}={port}"));
        let process = Command::new("unshare")
            .args(["--mount", "sh", "-c", START, size, &format!("-ip={host}")])
            .args(ports)
            .args(
                "-dir=data -master.dir=. -master.peers=none -master.volumeSizeLimitMB=4000 -volume.max=50 -s3"
                    .split(' '),
            )
            .args("-s3.config=users.json -s3.cert.file=tls.crt -s3.key.file=tls.key -s3.port.iceberg=0".split(' '))
            .env_remove("GOGC")
            .current_dir(&directory)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let store = Self { process, directory, plain: (host, first_port).into(), tls: (host, first_port + 1).into() };
        eventually("the store has its bucket", || store.request("", &["-X", "PUT"]))?;
        // With a line break, as `echo` leaves it.
        let keys =
            json!({"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": format!("{KEY}\n"), "ca.crt": bundle.trusted});
        space
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "store"}, "stringData": keys}))?
            .ok()?;
        Ok(store)
    }

    /// For `spec.backup` or `spec.restoreFrom`.
    pub fn location(&self, url: &str) -> Value {
        let endpoint = format!("https://{}", self.tls);
        json!({"url": url, "endpoint": endpoint, "region": "eu-west-1", "secretName": "store"})
    }

    fn request(&self, path: &str, flags: &[&str]) -> Result<String> {
        let url = format!("http://{}/backups{path}", self.plain);
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--fail", "--noproxy", "*", "-m", "120", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u"]);
        curl.args([&format!("{KEY_ID}:{KEY}"), "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(flags).arg(url);
        shell::run(&mut curl, "")?.ok()
    }

    /// The URL of every object.
    pub fn list(&self) -> Result<Vec<String>> {
        let listing = self.request("", &[])?;
        let keys = listing.split("<Key>").skip(1).filter_map(|rest| Some(rest.split_once('<')?.0));
        Ok(keys.filter(|key| !key.ends_with('/')).map(|key| format!("s3://backups/{key}")).collect())
    }

    pub fn download(&self, url: &str, to: &Path) -> Result<()> {
        self.request(url.trim_start_matches("s3://backups"), &["-o", &to.to_string_lossy()]).map(drop)
    }

    pub fn upload(&self, from: &Path, url: &str) -> Result<()> {
        self.request(url.trim_start_matches("s3://backups"), &["-T", &from.to_string_lossy()]).map(drop)
    }

    /// Leaves no room on its disk.
    pub fn fill(&self) -> Result<()> {
        let path = format!("/proc/{}/root{}/data/ballast", self.process.id(), self.directory.path().display());
        let _ = std::io::copy(&mut std::io::repeat(0), &mut File::create(path)?);
        Ok(())
    }

    pub fn stop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
