//! PodMonitors, the controller's log, and its reports to a stand-in for Sentry.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::Result;
use redisop_api::problem::Reason;
use redisop_tests::eventually;
use redisop_tests::shell::run_line;
use redisop_tests::space::Space;
use serde_json::{Value, json};

use crate::harness::daemon::Daemon;
use crate::harness::{ControlPlane, programs};

#[test]
fn a_pod_monitor_is_created_once_its_kind_exists_and_missed_once_it_is_gone() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("monitor", |space| {
        let instance = space.create("cache", json!({"monitoring": {"podMonitor": true}}))?;
        instance.wait_problem("NoPodMonitors", "PodMonitor")?;
        run_line("kubectl create -f tests/lab/prometheus-crds.yaml")?.ok()?;
        instance.wait_for("the problem is gone", |status| {
            status.problems.iter().all(|each| each.reason != Reason::NoPodMonitors)
        })?;
        eventually("the PodMonitor exists", || {
            space.get("monitoring.coreos.com/v1", "podmonitors/cache-redisop").map(drop)
        })?;
        run_line("kubectl delete -f tests/lab/prometheus-crds.yaml")?.ok()?;
        instance.wait_problem("NoPodMonitors", "PodMonitor")
    })
}

#[test]
fn a_failure_is_logged_as_json_and_sent_to_sentry() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("sentry", |space| {
        let sentry = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        sentry.set_nonblocking(true)?;

        // A controller without its roles.
        space.kubectl(&["create", "serviceaccount", "powerless"])?.ok()?;
        let mut command = programs::as_account("controller", &space.name, "powerless", json!({}))?;
        let dsn = format!("http://the-key@{}/7", sentry.local_addr()?);
        command.envs([("SENTRY_DSN", &*dsn), ("REDISOP_LOG_FORMAT", "json"), ("REDISOP_POD_NAME", "x")]);
        let mut controller = Daemon::start("powerless", &mut command)?;

        let (mut connection, _) = eventually("a report comes", || Ok(sentry.accept()?))?;
        let mut request = String::new();
        connection.set_read_timeout(Some(std::time::Duration::from_secs(30)))?;
        // It gets no answer, and must end all the same.
        let _ = connection.read_to_string(&mut request);
        for part in ["POST /api/7/envelope/", "sentry_key=the-key", "cannot list our resources", "redisop@"] {
            assert!(request.contains(part), "{request}");
        }
        assert_eq!(controller.wait()?.code(), Some(1));
        let log = controller.log()?;
        let lines: Vec<Value> = log.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        assert!(lines.iter().any(|line| line["level"] == "ERROR") && !log.contains("the-key"), "{log}");
        Ok(())
    })
}
