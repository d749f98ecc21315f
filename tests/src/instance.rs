//! One `Redis` under test, or what a `RedisCluster` has in common with one.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use redis::{Connection, IntoConnectionInfo, RedisConnectionInfo, RedisResult};
use redisop_api::api_resource;
use redisop_api::redis::{AuthSpec, Instance as Spec, READY, ROLLOUT_PENDING, RedisSpec};
use redisop_api::target::{InstanceStatus, Target};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{InstanceName, REDIS_PORT, SENTINEL_PORT, TargetKind, selector_text};
use redisop_topology::pod_set::PodView;
use serde_json::Value;

use crate::database::Route;
use crate::shell::Output;
use crate::space::{self, Space};
use crate::{Database, eventually};

/// Every component.
pub const ALL: &[&str] = &["redis", "sentinel", "haproxy"];
/// Long enough that a busy machine fails no scenario.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
/// For a client that tries again.
const HASTE: Duration = Duration::from_secs(1);

pub struct Instance<'a> {
    pub space: &'a Space,
    pub name: String,
    pub kind: TargetKind,
}

pub fn connect(address: SocketAddr, login: &RedisConnectionInfo) -> RedisResult<Connection> {
    connect_within(TIMEOUT, address, login)
}

pub fn connect_in_haste(address: SocketAddr, login: &RedisConnectionInfo) -> RedisResult<Connection> {
    connect_within(HASTE, address, login)
}

fn connect_within(limit: Duration, address: SocketAddr, login: &RedisConnectionInfo) -> RedisResult<Connection> {
    let info = crate::tls::address(address)?.into_connection_info()?;
    let connection = redis::Client::open(info.set_redis_settings(login.clone()))?.get_connection_with_timeout(limit)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    Ok(connection)
}

/// Sends a command that is given as words with spaces between them.
pub fn ask<T: redis::FromRedisValue>(connection: &mut Connection, words: &str) -> RedisResult<T> {
    redis::Cmd::new().arg(words.split(' ').collect::<Vec<_>>()).query(connection)
}

/// One field of `INFO`.
pub fn info(connection: &mut Connection, field: &str) -> Result<String> {
    let text: String = ask(connection, "INFO all")?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("INFO has no {field}"))?.to_owned())
}

/// Waits until a kill of the server would lose no write. With `appendfsync everysec`, a server acknowledges writes
/// that it keeps in a buffer for up to two seconds while an fsync is running.
pub fn wait_aof_written(server: &mut Connection) -> Result<()> {
    eventually("the append-only file has every write", || {
        ensure!(info(server, "aof_enabled")? == "0" || info(server, "aof_buffer_length")? == "0");
        Ok(())
    })
}

impl Instance<'_> {
    fn object(&self) -> Result<Value> {
        self.space.get("redisop.dev/v1alpha1", &format!("{}/{}", api_resource(self.kind).plural, self.name))
    }

    pub fn target(&self) -> Result<Target> {
        Ok(Target::decode(self.kind, serde_json::from_value(self.object()?)?, &mut Default::default())?)
    }

    /// The spec of a `Redis`, as it is stored.
    pub fn stored_spec(&self) -> Result<RedisSpec> {
        Ok(serde_json::from_value(self.object()?["spec"].take())?)
    }

    /// Waits for a status of the current spec that passes the check.
    pub fn wait_for(&self, what: &str, check: impl Fn(&InstanceStatus) -> bool) -> Result<InstanceStatus> {
        eventually(what, || {
            let Target { metadata, status, .. } = self.target()?;
            ensure!(status.observed_generation == metadata.generation && check(&status), "{status:#?}");
            Ok(status)
        })
    }

    /// Returns the master.
    pub fn wait_ready(&self) -> Result<String> {
        self.wait_ready_after(0)
    }

    /// Waits until it is ready under a master of a later epoch, and returns that master.
    pub fn wait_ready_after(&self, epoch: i64) -> Result<String> {
        let status = self.wait_for("it is ready", |status| status.is(READY) && status.epoch() > Some(epoch))?;
        status.master().cloned().context("it is ready without a master")
    }

    pub fn wait_problem(&self, reason: &str, phrase: &str) -> Result<()> {
        let has_it = |status: &InstanceStatus| {
            !status.is(READY)
                && status.problems.iter().any(|each| each.reason.to_string() == reason && each.message.contains(phrase))
        };
        self.wait_for(&format!("it reports {reason}"), has_it).map(drop)
    }

    pub fn epoch(&self) -> Result<i64> {
        self.target()?.status.epoch().context("there is no epoch yet")
    }

    pub fn patch(&self, spec: Value) -> Result<()> {
        let path = format!("{}/{}", self.space.collection(&self.kind.to_string()), self.name);
        space::send("PATCH", &format!("{path}?fieldValidation=Strict"), &serde_json::json!({"spec": spec}))?
            .ok()
            .map(drop)
    }

    pub fn failover(&self, flags: &[&str]) -> Result<Output> {
        self.space.kubectl(&[&["redisop", "failover", &self.name], flags].concat())
    }

    pub fn restart(&self, flags: &[&str]) -> Result<Output> {
        self.space.kubectl(&[&["redisop", "restart", &self.name, "--timeout=4m"], flags].concat())
    }

    /// Those of the pods that are not on their way out.
    pub fn uids(&self, components: &[&str]) -> Result<BTreeSet<String>> {
        let pods = components.iter().map(|component| self.pods(component)).collect::<Result<Vec<_>>>()?.concat();
        let staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(staying.map(|pod| pod["metadata"]["uid"].to_string()).collect())
    }

    /// Waits until none of these pods is left and it is ready again, and returns the master.
    pub fn wait_replaced(&self, uids: &BTreeSet<String>) -> Result<String> {
        eventually("the pods are replaced", || {
            ensure!(self.uids(ALL)?.is_disjoint(uids), "{:#?}", self.target()?.status);
            Ok(())
        })?;
        self.wait_ready()
    }

    /// Waits for the condition `RolloutPending` with this reason and phrase.
    pub fn wait_rollout(&self, reason: &str, phrase: &str) -> Result<()> {
        let has_it = |status: &InstanceStatus| {
            status.condition(ROLLOUT_PENDING).is_some_and(|each| each.reason == reason && each.message.contains(phrase))
        };
        self.wait_for(&format!("its rollout is {reason}"), has_it).map(drop)
    }

    pub fn pod(&self, name: &str) -> Result<Value> {
        self.space.get("v1", &format!("pods/{name}"))
    }

    pub fn pods(&self, component: &str) -> Result<Vec<Value>> {
        let selector = format!("app.kubernetes.io/instance={},app.kubernetes.io/component={component}", self.name);
        self.space.list("v1", &format!("pods?labelSelector={selector}"))
    }

    /// The address of a Service, by its suffix: `master`, `replicas`, `sentinel` or `haproxy`.
    pub fn service(&self, suffix: &str) -> Result<SocketAddr> {
        let service = self.space.get("v1", &format!("services/{}-{suffix}", self.name))?;
        let ip: IpAddr = service["spec"]["clusterIP"].as_str().context("the Service has no address")?.parse()?;
        Ok((ip, if suffix == "sentinel" { SENTINEL_PORT } else { REDIS_PORT }).into())
    }

    /// Waits until `kubectl redisop status` gives a problem with each of these phrases.
    pub fn wait_reasons(&self, phrases: &[&str]) -> Result<()> {
        eventually(&format!("the status says {phrases:?}"), || {
            let shown = self.space.kubectl(&["redisop", "status", &self.name])?;
            ensure!(shown.expect(1, phrases).is_ok(), "{}", shown.stdout);
            Ok(())
        })
    }

    pub fn wait_event(&self, reason: &str) -> Result<()> {
        self.wait_event_saying(reason, "")
    }

    pub fn wait_event_saying(&self, reason: &str, phrase: &str) -> Result<()> {
        eventually(&format!("there is a {reason} event"), || {
            let events = self
                .space
                .list("v1", &format!("events?fieldSelector=involvedObject.name={},reason={reason}", self.name))?;
            ensure!(events.iter().any(|event| event["message"].to_string().contains(phrase)), "{events:?}");
            Ok(())
        })
    }
}

impl Database for Instance<'_> {
    fn full_name(&self) -> InstanceName {
        InstanceName::new(&self.space.name, &self.name).of_kind(self.kind)
    }

    fn spec(&self) -> Result<Spec> {
        Ok(self.target()?.instance)
    }

    fn pod_views(&self) -> Result<Vec<PodView>> {
        let name = self.full_name();
        let pods = self.space.list("v1", &format!("pods?labelSelector={}", selector_text(&name.selector())))?;
        let pods: Vec<Pod> = serde_json::from_value(pods.into())?;
        Ok(pods.iter().filter_map(|pod| PodView::new(&name, pod)).collect())
    }

    fn pod_view(&self, pod: &str) -> Result<PodView> {
        PodView::new(&self.full_name(), &serde_json::from_value(self.pod(pod)?)?).context("the pod has ended")
    }

    fn client_login(&self) -> Result<RedisConnectionInfo> {
        let auth: Option<AuthSpec> = serde_json::from_value(self.object()?["spec"]["auth"].take())?;
        let auth = auth.unwrap_or_default();
        if auth.enabled == Some(false) {
            return Ok(RedisConnectionInfo::default());
        }
        let secret = auth.secret_name.unwrap_or_else(|| format!("{}-auth", self.name));
        Ok(RedisConnectionInfo::default()
            .set_password(self.space.secret(&secret, auth.key.as_deref().unwrap_or("password"))?))
    }

    fn internal_password(&self, user: InternalUser) -> Result<String> {
        self.space.secret(&format!("{}-internal", self.name), user.key())
    }

    fn route(&self, service: &str) -> Result<Route> {
        let address = self.service(service)?;
        Ok(Arc::new(move || address))
    }

    fn wait_converged(&self) -> Result<()> {
        self.wait_for("it is ready", |status| status.is(READY)).map(drop)
    }
}
