//! A real Prometheus, and a stand-in for Sentry.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use redisop_tests::instance::ask;
use redisop_tests::nodes::freeze;
use redisop_tests::space::{self, Space};
use redisop_tests::{Afterwards, eventually, http, operator};
use serde_json::{Value, json};

const ALERTS: &str = include_str!("../../deploy/chart/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../deploy/chart/files/dashboard.json");
const OBJECTS: &str = include_str!("../../deploy/monitoring/objects.yaml");

struct Prometheus {
    process: Child,
    address: SocketAddr,
}

impl Prometheus {
    fn start(folder: &Path, monitors: &[Value]) -> Result<Self> {
        let (config, rules) = (folder.join("prometheus.yaml"), folder.join("alerts.yaml"));
        std::fs::write(&rules, ALERTS.replace("for: 5m", "for: 2s"))?;
        let global = json!({"scrape_interval": "2s", "evaluation_interval": "1s"});
        let jobs: Vec<Value> = monitors.iter().map(job).collect::<Result<_>>()?;
        std::fs::write(&config, json!({"global": global, "rule_files": [rules], "scrape_configs": jobs}).to_string())?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new("prometheus");
        command.arg("--config.file").arg(config).arg("--storage.tsdb.path").arg(folder).arg("--log.level=warn");
        Ok(Self {
            process: command.arg(format!("--web.listen-address={address}")).stdin(Stdio::null()).spawn()?,
            address,
        })
    }

    fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let (status, body) = http::send(self.address, "POST /api/v1/query", &format!("query={encoded}"))?;
        ensure!(status == 200, "{body}");
        Ok(serde_json::from_value(serde_json::from_str::<Value>(&body)?["data"]["result"].take())?)
    }

    fn wait_for(&self, expression: &str) -> Result<()> {
        eventually(expression, || self.query(expression)?.pop().map(drop).context("it has no result"))
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// What the Prometheus operator makes of a PodMonitor.
fn job(monitor: &Value) -> Result<Value> {
    let (endpoint, namespace) = (&monitor["spec"]["podMetricsEndpoints"][0], &monitor["metadata"]["namespace"]);
    let selector =
        redisop_api::names::selector_text(&serde_json::from_value(monitor["spec"]["selector"]["matchLabels"].clone())?);
    let discovery = json!({
        "role": "pod", "kubeconfig_file": std::env::var("KUBECONFIG")?, "namespaces": {"names": [namespace]},
        "selectors": [{"role": "pod", "label": selector}],
    });
    let copy = |from: Value, to: Value| json!({"source_labels": from, "target_label": to});
    let mut steps = vec![
        json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]}),
        copy(json!(["__meta_kubernetes_namespace"]), "namespace".into()),
        copy(json!(["__meta_kubernetes_pod_name"]), "pod".into()),
    ];
    let own = endpoint["relabelings"].as_array().into_iter().flatten();
    steps.extend(own.map(|step| copy(step["sourceLabels"].clone(), step["targetLabel"].clone())));
    Ok(
        json!({"job_name": namespace, "honor_labels": endpoint["honorLabels"] == true, "kubernetes_sd_configs": [discovery], "relabel_configs": steps}),
    )
}

/// It stays, as it would where the Prometheus operator is installed.
fn define_pod_monitors(space: &Space) -> Result<()> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": "PodMonitor", "plural": "podmonitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": "podmonitors.monitoring.coreos.com"});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec});
    space.apply(&definition)?.ok().map(drop)
}

#[test]
fn prometheus_scrapes_everything_and_alerts_on_a_lost_replica() -> Result<()> {
    Space::run("metrics", |space| {
        let instance = space.create(
            "cache",
            json!({
                "replicas": 2, "tls": {"enabled": true}, "haproxy": {"enabled": true, "replicas": 1},
                "monitoring": {"podMonitor": true, "labels": {"release": "watch"}},
            }),
        )?;
        if space::get("/apis/monitoring.coreos.com/v1").is_err() {
            instance.wait_problem("NoPodMonitors", "PodMonitor")?;
            define_pod_monitors(space)?;
        }
        instance.wait_ready()?;
        let monitor = space.get("monitoring.coreos.com/v1", "podmonitors/cache-redisop")?;
        assert_eq!(monitor["metadata"]["labels"]["release"], "watch");
        let _trust = redisop_tests::tls::trust(&space.secret("cache-connection", "ca.crt")?);
        ask::<()>(&mut instance.client("haproxy")?, "SET a 1")?;

        let own = serde_saphyr::from_multiple::<Value>(OBJECTS)?
            .into_iter()
            .find(|each| each["kind"] == "PodMonitor")
            .context("there is none")?;
        let folder = tempfile::tempdir()?;
        let prometheus = Prometheus::start(folder.path(), &[monitor, own])?;
        // Two each of controllers and webhooks, and the instance's six.
        prometheus.wait_for("count(up == 1) == 10 and count(redisop_build_info) == 10 and sum(redis_up) == 5 and sum(redisop_leader) == 1")?;
        for panel in serde_json::from_str::<Value>(DASHBOARD)?["panels"].as_array().context("no panels")? {
            for target in panel["targets"].as_array().context("no targets")? {
                let expression = target["expr"].as_str().context("no query")?;
                prometheus.wait_for(&expression.replace("$namespace", &space.name).replace("$name", "cache"))?;
            }
        }
        assert_eq!(prometheus.query(r#"ALERTS{alertstate="firing"}"#)?, [Value::Null; 0]);

        let replica = instance.pod_view(&instance.others(&instance.wait_ready()?)?[0])?;
        let (frozen, alert) = (
            freeze(&replica)?,
            format!(
                r#"ALERTS{{alertname="RedisopReplicaLost", namespace="{}", name="cache", alertstate="firing"}}"#,
                space.name
            ),
        );
        prometheus.wait_for(&alert)?;
        let words = ALERTS.split(|c: char| c != '_' && !c.is_ascii_lowercase());
        for metric in words.filter(|word| word.starts_with("redis_") || word.starts_with("redisop_")) {
            prometheus.wait_for(metric)?;
        }
        drop(frozen);
        prometheus.wait_for(&format!("absent({alert})"))
    })
}

#[test]
fn a_failure_is_logged_as_json_and_sent_to_sentry() -> Result<()> {
    Space::run("sentry", |space| {
        // Our own address on the way to the pods. Connecting sends nothing.
        let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        probe.connect(operator::webhooks()?[0])?;
        let sentry = TcpListener::bind((probe.local_addr()?.ip(), 0))?;
        sentry.set_nonblocking(true)?;

        // A controller without its roles.
        let mut spec = operator::leader()?["spec"].take();
        let mut container = spec["containers"][0].take();
        let dsn = format!("http://the-key@{}/7", sentry.local_addr()?);
        container["env"] = json!([{"name": "SENTRY_DSN", "value": dsn}, {"name": "REDISOP_LOG_FORMAT", "value": "json"}, {"name": "REDISOP_POD_NAME", "value": "x"}]);
        container["volumeMounts"].take();
        let spec =
            json!({"containers": [container], "securityContext": spec["securityContext"], "restartPolicy": "Never"});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "powerless"}, "spec": spec});
        eventually("the namespace has its account", || space.apply(&pod)?.ok())?;
        let _pod = Afterwards(|| space.delete_pods(&["powerless"]));

        let (mut connection, _) = eventually("a report comes", || Ok(sentry.accept()?))?;
        let mut request = String::new();
        connection.set_read_timeout(Some(std::time::Duration::from_secs(30)))?;
        // It gets no answer, and must end all the same.
        let _ = connection.read_to_string(&mut request);
        for part in ["POST /api/7/envelope/", "sentry_key=the-key", "cannot list our resources", "redisop@"] {
            assert!(request.contains(part), "{request}");
        }
        space.kubectl(&["wait", "pod/powerless", "--for=jsonpath={.status.phase}=Failed", "--timeout=2m"])?.ok()?;
        let log = space.kubectl(&["logs", "powerless"])?.ok()?;
        let lines: Vec<Value> = log.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        assert!(lines.iter().any(|line| line["level"] == "ERROR") && !log.contains("the-key"), "{log}");
        Ok(())
    })
}
