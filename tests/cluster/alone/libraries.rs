//! Applications on real client libraries, through each way in and as each kind of user. `tests/clients/` has them.
//!
//! They need the lab to themselves: the libraries have timeouts of a second, which a busy lab would exceed.

use std::time::Duration;

use anyhow::{Context, Result};
use redisop_tests::instance::Instance;
use redisop_tests::libraries::{Applications, Library, example_users};
use redisop_tests::outside::FromOutside;
use redisop_tests::space::Space;
use redisop_tests::{Database, Sharded};
use serde_json::json;

const IDLE_TIME: Duration = Duration::from_secs(120);

fn idle_and_work(instance: &Instance<'_>, libraries: &[Library], services: &[&str], failover: &[&str]) -> Result<()> {
    let mut applications = Applications::new()?;
    for service in services {
        // A library does not wait for kube-proxy to learn of a new Service.
        instance.client(service)?;
        for library in libraries {
            for user in ["default", library.example_user()] {
                let secret = if user == "default" { "cache-auth".to_owned() } else { format!("cache-user-{user}") };
                let password = instance.space.secret(&secret, "password")?;
                applications.start(*library, service, instance.service(service)?, user, &password)?;
            }
        }
    }
    applications.expect_no_server_error().context("at the start")?;

    applications.set_submitting(false)?;
    std::thread::sleep(IDLE_TIME);
    applications.set_submitting(true)?;
    applications.expect_no_error().context("after the idle time")?;
    instance.failover(failover)?.ok()?;
    applications.expect_no_server_error().context("after a failover")?;
    instance.space.kubectl(&["redisop", "restart", "cache"])?.ok()?;
    applications.expect_no_server_error().context("after a restart")
}

#[test]
#[ignore = "it needs the extra tools, and idles for two minutes"]
fn each_library_works_through_a_failover_and_a_restart_of_a_redis() -> Result<()> {
    Space::run("libraries", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}, "users": example_users()?}))?;
        idle_and_work(&instance, &Library::ALL, &["haproxy", "master", "sentinel"], &[])
    })
}

#[test]
#[ignore = "it needs the extra tools, and idles for two minutes"]
fn each_library_works_through_a_failover_and_a_restart_of_a_cluster() -> Result<()> {
    Space::run("libraries-cluster", |space| {
        let cluster = space.create_cluster("cache", json!({"users": example_users()?}))?;
        cluster.wait_sound()?;
        idle_and_work(&cluster, &Library::WITH_CLUSTER_SUPPORT, &["cluster"], &["--shard", "0"])
    })
}

#[test]
#[ignore = "it needs the extra tools"]
fn each_library_works_from_outside_through_a_failover_and_a_resharding() -> Result<()> {
    Space::run("libraries-outside", |space| {
        let redis = space.start("cache", json!({"externalAccess": {}}))?;
        let cluster = space.start_cluster("shop", json!({"externalAccess": {}}))?;
        let mut applications = Applications::new()?;
        for (instance, service, libraries) in [
            (&redis, "master", &Library::ALL[..]),
            (&redis, "sentinel", &Library::ALL[..]),
            (&cluster, "cluster", &Library::WITH_CLUSTER_SUPPORT[..]),
        ] {
            let (outside, password) =
                (FromOutside(instance), space.secret(&format!("{}-auth", instance.name), "password")?);
            outside.run(|| {
                outside.client(service)?;
                let address = outside.address(service)?;
                libraries
                    .iter()
                    .try_for_each(|library| applications.start(*library, service, address, "default", &password))
            })?;
        }
        applications.expect_no_server_error().context("at the start")?;
        redis.failover(&[])?.ok()?;
        cluster.failover(&["--shard", "0"])?.ok()?;
        applications.expect_no_server_error().context("after a failover")?;
        cluster.patch(json!({"shards": 4}))?;
        cluster.wait_sound()?;
        applications.expect_no_server_error().context("after a resharding")
    })
}
