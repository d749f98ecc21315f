//! A real Prometheus.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use redisop_tests::instance::ask;
use redisop_tests::nodes::freeze;
use redisop_tests::space::Space;
use redisop_tests::{Database, eventually, http};
use serde_json::{Value, json};

const ALERTS: &str = include_str!("../../deploy/chart/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../deploy/chart/files/dashboard.json");
const OBJECTS: &str = include_str!("../../deploy/monitoring/objects.yaml");

struct Prometheus {
    process: Child,
    address: SocketAddr,
}

impl Prometheus {
    fn start(directory: &Path, monitors: &[Value]) -> Result<Self> {
        let (config, rules) = (directory.join("prometheus.yaml"), directory.join("alerts.yaml"));
        std::fs::write(&rules, ALERTS.replace("for: 5m", "for: 2s"))?;
        let global = json!({"scrape_interval": "2s", "evaluation_interval": "1s"});
        let jobs: Vec<Value> = monitors.iter().map(job).collect::<Result<_>>()?;
        std::fs::write(&config, json!({"global": global, "rule_files": [rules], "scrape_configs": jobs}).to_string())?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new("prometheus");
        command.arg("--config.file").arg(config).arg("--storage.tsdb.path").arg(directory).arg("--log.level=warn");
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
    let selector = redisop_protocol::names::selector_text(&serde_json::from_value(
        monitor["spec"]["selector"]["matchLabels"].clone(),
    )?);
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
        instance.wait_ready()?;
        let monitor = space.get("monitoring.coreos.com/v1", "podmonitors/cache-redisop")?;
        assert_eq!(monitor["metadata"]["labels"]["release"], "watch");
        let _trust = redisop_tests::tls::trust(&space.secret("cache-connection", "ca.crt")?);
        ask::<()>(&mut instance.client("haproxy")?, "SET a 1")?;

        let own = serde_saphyr::from_multiple::<Value>(OBJECTS)?
            .into_iter()
            .find(|each| each["kind"] == "PodMonitor")
            .context("there is none")?;
        let directory = tempfile::tempdir()?;
        let prometheus = Prometheus::start(directory.path(), &[monitor, own])?;
        // Two each of controllers and webhooks, and the instance's six.
        prometheus.wait_for("count(up == 1) == 10 and count(redisop_build_info) == 10 and sum(redis_up) == 5 and sum(redisop_leader) == 1")?;
        for panel in serde_json::from_str::<Value>(DASHBOARD)?["panels"].as_array().context("no panels")? {
            for target in panel["targets"].as_array().context("no targets")? {
                let expression = target["expr"].as_str().context("no query")?;
                prometheus.wait_for(&expression.replace("$namespace", &space.name).replace("$name", "cache"))?;
            }
        }
        // The controller also reports the instances of the scenarios that run beside this one.
        let ours = format!(r#"namespace=~"|redisop-system|{}""#, space.name);
        let firing = format!(r#"ALERTS{{alertstate="firing", {ours}}}"#);
        assert_eq!(prometheus.query(&firing)?, [Value::Null; 0]);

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
            prometheus.wait_for(&format!("{metric}{{{ours}}}"))?;
        }
        drop(frozen);
        prometheus.wait_for(&format!("absent({alert})"))
    })
}
