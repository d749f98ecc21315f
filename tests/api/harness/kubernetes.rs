//! etcd, the API server and the controller manager, in the test's own network namespace.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use redisop_certs::issue::Bundle;
use redisop_tests::{eventually, sandbox, shell, space};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::daemon::Daemon;

/// The address of every process. An EndpointSlice cannot hold 127.0.0.1.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 88, 0, 1);
/// The directory of keys, kubeconfigs and etcd's data. It is the sandbox's own tmpfs.
pub const STATE: &str = "/run";
/// Kubernetes' controllers that create the pods of our workloads.
pub const POD_CREATORS: [&str; 4] = ["serviceaccount", "statefulset", "deployment", "replicaset"];
const ADMIN_TOKEN: &str = "admin";

/// A running etcd and API server. `KUBECONFIG` names them, with the rights of an administrator.
pub struct Kubernetes {
    _api_server: Daemon,
    _etcd: Daemon,
}

impl Kubernetes {
    /// Starts etcd and the API server, and waits until they are ready.
    pub fn start() -> Result<Self> {
        sandbox::require()?;
        shell::run(Command::new("ip").args(["address", "add", &ADDRESS.to_string(), "dev", "lo"]), "")?.ok()?;
        write_files()?;
        write_kubeconfig(Path::new(&std::env::var("KUBECONFIG")?), ADMIN_TOKEN, "default")?;

        // A lone member waits out one election timeout before it serves.
        let flags = ["--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100"];
        let etcd = Daemon::start("etcd", go_program("etcd").args(flags))?;
        // Otherwise the API server's first connection fails, and it waits a second before the next.
        eventually("etcd listens", || Ok(std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, 2379))?))?;
        let api_server = Daemon::start("kube-apiserver", &mut api_server()?)?;
        eventually("the API server is ready", || {
            // This comes shortly before, and costs far less to ask for than a start of kubectl.
            space::get("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/cluster-admin")?;
            shell::run(Command::new("kubectl").args(["get", "--raw", "/readyz"]), "")?.ok()
        })?;
        Ok(Self { _api_server: api_server, _etcd: etcd })
    }

    /// Runs these controllers of kube-controller-manager, such as `garbage-collector`, until the result is dropped.
    pub fn run_controllers(&self, controllers: &[&str]) -> Result<Daemon> {
        let names: Vec<String> = controllers.iter().map(|name| format!("{name}-controller")).collect();
        let mut command = go_program("kube-controller-manager");
        command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"]);
        command.arg("--kubeconfig").arg(std::env::var("KUBECONFIG")?).arg("--controllers").arg(names.join(","));
        Daemon::start("kube-controller-manager", &mut command)
    }

    /// The audit log's entry for each write by the webhook or the controller.
    pub fn operator_writes(&self) -> Result<Vec<Value>> {
        let log = std::fs::read_to_string(sandbox::logs()?.join("audit.log"))?;
        // The API server may be in the middle of the last line.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        Ok(lines.map(serde_json::from_str).collect::<Result<_, _>>()?)
    }
}

/// Writes a kubeconfig that logs in with this token.
pub fn write_kubeconfig(file: &Path, token: &str, namespace: &str) -> Result<()> {
    let cluster =
        json!({"server": format!("https://{ADDRESS}:6443"), "certificate-authority": format!("{STATE}/ca.crt")});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    });
    Ok(std::fs::write(file, config.to_string())?)
}

/// Creates an object in a collection, such as `/api/v1/namespaces/shop/pods`, and returns it as it is stored.
pub fn create(collection: &str, object: &Value) -> Result<Value> {
    space::send("POST", collection, object)?.ok()
}

/// Writes the files that the API server's flags name.
fn write_files() -> Result<()> {
    let bundle = Bundle::default().renewed(&ADDRESS.to_string(), OffsetDateTime::now_utc())?.unwrap_or_default();
    let rule = json!({
        "level": "Metadata", "userGroups": ["system:serviceaccounts:redisop-system"],
        "verbs": ["create", "update", "patch", "delete"],
    });
    let audit =
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [rule]});
    for (file, content) in [
        ("ca.crt", bundle.trusted),
        ("api.crt", bundle.certificate),
        ("api.key", bundle.key),
        ("tokens.csv", format!("{ADMIN_TOKEN},admin,admin,system:masters")),
        ("audit.json", audit.to_string()),
    ] {
        std::fs::write(Path::new(STATE).join(file), content)?;
    }
    Ok(())
}

fn api_server() -> Result<Command> {
    let mut command = go_program("kube-apiserver");
    command.arg(format!("--advertise-address={ADDRESS}"));
    command.arg("--audit-log-path").arg(sandbox::logs()?.join("audit.log"));
    command.args([
        "--audit-policy-file=audit.json",
        "--authorization-mode=RBAC",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--etcd-servers=http://127.0.0.1:2379",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=api.crt",
        "--service-account-signing-key-file=api.key",
        "--service-cluster-ip-range=10.96.0.0/16,fd96::/112",
        "--tls-cert-file=api.crt",
        "--tls-private-key-file=api.key",
        "--token-auth-file=tokens.csv",
        // There is no kube-proxy, so it must call the webhook at the endpoints of its Service.
        "--enable-aggregator-routing",
        // These cost time at the start, and redisop uses none of them.
        "--enable-priority-and-fairness=false",
        "--runtime-config=batch/v1=false,certificates.k8s.io/v1=false,resource.k8s.io/v1=false",
        // A test can then have objects rewritten without running a webhook.
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    Ok(command)
}

/// With one thread and rarer garbage collection, a Go program that lives for seconds takes less CPU time.
fn go_program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.current_dir(STATE).env("GOGC", "400").env("GOMAXPROCS", "1");
    command
}
