//! What the writers and the checks need of a `Redis` or a `RedisCluster`, whether it runs on the rig or in the lab.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use redis::{Connection, RedisConnectionInfo};
use redisop_api::redis::Instance as Spec;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{Component, InstanceName, REDIS_PORT, SENTINEL_PORT};
use redisop_simulation::promises::{self, Request};
use redisop_topology::pod_set::{PodSet, PodView};

use crate::agents::ask_agents;
use crate::eventually;
use crate::instance::{ask, connect, connect_in_haste};

/// Gives the address for the next connection to a Service.
pub type Route = Arc<dyn Fn() -> SocketAddr + Send + Sync>;

/// An instance under test. The provided methods ask its agents and servers directly, so they need no operator.
pub trait Database: Sync {
    fn full_name(&self) -> InstanceName;

    /// The current spec, with its defaults.
    fn spec(&self) -> Result<Spec>;

    /// The pods that exist now, without their agents' reports.
    fn pod_views(&self) -> Result<Vec<PodView>>;

    /// The login of an application.
    fn client_login(&self) -> Result<RedisConnectionInfo>;

    fn internal_password(&self, user: InternalUser) -> Result<String>;

    /// The way to a Service, by its suffix: `master`, `replicas`, `sentinel`, `haproxy`, `gateway` or `cluster`.
    fn route(&self, service: &str) -> Result<Route>;

    /// Waits until the controller finds nothing wrong and every pod has the current spec.
    fn wait_converged(&self) -> Result<()>;

    fn internal_login(&self, user: InternalUser) -> Result<RedisConnectionInfo> {
        Ok(RedisConnectionInfo::default().set_username(user.name()).set_password(self.internal_password(user)?))
    }

    fn pod_view(&self, pod: &str) -> Result<PodView> {
        self.pod_views()?.into_iter().find(|view| view.name == pod).with_context(|| format!("there is no pod {pod}"))
    }

    fn ip(&self, pod: &str) -> Result<IpAddr> {
        self.pod_view(pod)?.ip.with_context(|| format!("{pod} has no address"))
    }

    /// The names of the pods of `redis`, `sentinel`, `haproxy` or `gateway`.
    fn pod_names(&self, component: &str) -> Result<Vec<String>> {
        let pods = self.pod_views()?.into_iter().filter(|pod| pod.component.as_str() == component);
        Ok(pods.map(|pod| pod.name).collect())
    }

    /// The data pods other than this one.
    fn others(&self, pod: &str) -> Result<Vec<String>> {
        Ok(self.pod_names("redis")?.into_iter().filter(|name| name != pod).collect())
    }

    /// The pods, each with its agent's report of this moment.
    fn pod_set(&self) -> Result<PodSet> {
        ask_agents(&self.full_name(), &self.pod_views()?)
    }

    /// Waits for one master with every replica, Sentinel and proxy behind it.
    fn wait_whole(&self) -> Result<PodSet> {
        eventually("it is whole", || {
            let (spec, pod_set) = (self.spec()?, self.pod_set()?);
            promises::it_is_whole(&self.full_name(), &spec, &pod_set)?;
            Ok(pod_set)
        })
    }

    /// Waits until the instance has converged and is whole, and returns the name of its master.
    fn wait_master(&self) -> Result<String> {
        self.wait_converged()?;
        Ok(self.wait_whole()?.master().context("there is no master")?.name.clone())
    }

    /// Waits until another of these pods is the master.
    fn wait_successor(&self, pods: &[PodView], master: &PodView) -> Result<PodView> {
        let others: Vec<PodView> = pods.iter().filter(|pod| pod.name != master.name).cloned().collect();
        eventually("another pod is the master", || {
            ask_agents(&self.full_name(), &others)?.master().cloned().context("none is")
        })
    }

    /// An application's connection through a Service, once that leads to a server.
    fn client(&self, service: &str) -> Result<Connection> {
        let (route, login) = (self.route(service)?, self.client_login()?);
        eventually(&format!("the {service} Service answers"), || {
            let mut connection = connect_in_haste(route(), &login)?;
            ask::<()>(&mut connection, "PING")?;
            Ok(connection)
        })
    }

    /// The operator's connection to a data pod or a Sentinel.
    fn admin(&self, pod: &str) -> Result<Connection> {
        let view = self.pod_view(pod)?;
        let port = if view.component == Component::Sentinel { SENTINEL_PORT } else { REDIS_PORT };
        let ip = view.ip.with_context(|| format!("{pod} has no address"))?;
        Ok(connect((ip, port).into(), &self.internal_login(InternalUser::Operator)?)?)
    }

    /// One setting of a pod's server.
    fn setting(&self, pod: &str, name: &str) -> Result<String> {
        Ok(ask::<(String, String)>(&mut self.admin(pod)?, &format!("CONFIG GET {name}"))?.1)
    }

    /// Fails if a running server has been sent a command that erases data.
    fn expect_nothing_flushed(&self) -> Result<()> {
        for pod in self.pod_names("redis")? {
            let stats: String =
                eventually("the server answers", || Ok(ask(&mut self.admin(&pod)?, "INFO commandstats")?))?;
            let names = stats.lines().filter_map(|line| Some(line.strip_prefix("cmdstat_")?.split_once(':')?.0));
            let commands: Vec<Request> = names.map(|name| Request::Command(name.to_owned())).collect();
            promises::nothing_is_erased(&commands).with_context(|| format!("on {pod}"))?;
        }
        Ok(())
    }
}
