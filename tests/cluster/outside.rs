//! Clients on a host that has no route to pods, and clients that check host names.

use anyhow::{Context, Result, ensure};
use redis::cluster::ClusterClient;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{Commands, ConnectionAddr, TlsMode};
use redisop_protocol::names::SENTINEL_PORT;
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::{Instance, ask};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::lab;
use redisop_tests::outside::FromOutside;
use redisop_tests::space::{self, Space};
use redisop_tests::{Database, Sharded, eventually, tls};
use serde_json::{Value, json};

const KEYS: usize = 2000;

#[test]
fn plain_and_sentinel_clients_follow_a_failover_through_node_ports() -> Result<()> {
    Space::run("outside", |space| {
        let instance =
            space.start("cache", json!({"replicas": 2, "sentinel": {"replicas": 1}, "externalAccess": {}}))?;
        let outside = FromOutside(&instance);
        let address = outside.address("master")?.to_string();
        space.kubectl(&["redisop", "status", "cache"])?.expect(0, &["FROM OUTSIDE", &address])?;
        assert!(space.secret("cache-connection", "externalUri")?.contains(&address));
        let pod = instance.ip("cache-redis-0")?.to_string();
        lab(&["on", "outside", "redis-cli", "-h", &pod, "PING"])?.expect(1, &["unreachable"])?;

        let load = outside.run(|| Load::start(&outside, &[Way::MasterService, Way::Sentinel]))?;
        instance.failover(&[])?.ok()?;
        load.wait_for_writes()?;
        let master: (String, u16) =
            ask(&mut instance.client("sentinel")?, "SENTINEL GET-MASTER-ADDR-BY-NAME redismaster")?;
        assert_eq!(master.0, instance.ip(&instance.wait_master()?)?.to_string(), "clients inside are sent outside");
        load.expect_none_lost(&instance)
    })
}

/// Gives each of the namespace's load balancers an address, as a cloud's controller would. kube-proxy serves it.
fn provide_load_balancers(cluster: &Instance<'_>) -> Result<()> {
    let space = cluster.space;
    for service in space.list("v1", "services")?.iter().filter(|service| service["spec"]["type"] == "LoadBalancer") {
        let own = service["spec"]["clusterIP"].as_str().context("the Service has no address")?;
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": own.replacen("10.96.", "10.97.", 1)}]}}});
        let name = service["metadata"]["name"].as_str().context("the Service has no name")?;
        space::send("PATCH", &format!("/api/v1/namespaces/{}/services/{name}/status", space.name), &status)?.ok()?;
    }
    ensure!(cluster.target()?.status.is("Ready"));
    Ok(())
}

#[test]
fn a_cluster_client_follows_a_failover_and_a_resharding_through_load_balancers() -> Result<()> {
    Space::run("outside-cluster", |space| {
        lab(&["on", "outside", "ip", "route", "replace", "10.97.0.0/16", "via", "10.88.0.11"])?.ok()?;
        let cluster = space.create_cluster("shop", json!({"shards": 2, "externalAccess": {"type": "LoadBalancer"}}))?;
        cluster.wait_problem("AddressPending", "has no address")?;
        eventually("it is ready", || provide_load_balancers(&cluster))?;
        cluster.fill(KEYS)?;

        let outside = FromOutside(&cluster);
        let load = outside.run(|| ClusterLoad::start(&outside))?;
        cluster.failover(&["--shard", "0"])?.ok()?;
        space.kubectl(&["scale", "rediscluster/shop", "--replicas=3"])?.ok()?;
        eventually("it has three shards", || {
            provide_load_balancers(&cluster)?;
            ensure!(cluster.target()?.status.shards().len() == 3);
            Ok(())
        })?;
        load.expect_none_lost(&cluster)?;
        assert_eq!(outside.run(|| outside.missing(KEYS))?, 0);
        Ok(())
    })
}

/// A spec with host names, whose pods can resolve none.
fn named_without_dns() -> Value {
    let template = json!({"spec": {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}});
    json!({"announce": "Hostname", "tls": {"enabled": true}, "podTemplate": template})
}

#[test]
fn a_sentinel_client_verifies_the_announced_names_and_failover_needs_no_dns() -> Result<()> {
    Space::run("host-names", |space| {
        let mut spec = named_without_dns();
        (spec["replicas"], spec["sentinel"]) = (2.into(), json!({"replicas": 1, "podTemplate": spec["podTemplate"]}));
        let instance = space.start("cache", spec)?;
        let _trust = tls::trust(&space.secret("cache-connection", "ca.crt")?);
        let (roots, password) = (tls::trusted().context("no CA")?, space.secret("cache-auth", "password")?);
        let host = format!("cache-sentinel.{}.svc", space.name);
        let sentinel = ConnectionAddr::TcpTls { host, port: SENTINEL_PORT, insecure: false, tls_params: None };
        let mut client = SentinelClientBuilder::new([sentinel], "redismaster", SentinelServerType::Master)?
            .set_client_to_sentinel_tls_mode(TlsMode::Secure)
            .set_client_to_sentinel_certificates(roots.clone())
            .set_client_to_sentinel_password(&password)
            .set_client_to_redis_tls_mode(TlsMode::Secure)
            .set_client_to_redis_certificates(roots)
            .set_client_to_redis_password(&password)
            .build()?;
        let mut count = || eventually("it writes", || Ok(client.get_connection()?.incr::<_, _, u32>("count", 1)?));

        assert_eq!(count()?, 1);
        let (epoch, master) = (instance.epoch()?, instance.wait_master()?);
        space.delete_pods(&[&master])?;
        assert_ne!(instance.wait_ready_after(epoch)?, master);
        assert_eq!(count()?, 2);
        Ok(())
    })
}

#[test]
fn a_cluster_client_verifies_the_announced_names() -> Result<()> {
    Space::run("host-names-cluster", |space| {
        let mut spec = named_without_dns();
        spec["shards"] = 2.into();
        let cluster = space.create_cluster("shop", spec)?;
        cluster.wait_converged()?;
        let _trust = tls::trust(&space.secret("shop-connection", "ca.crt")?);
        let client = ClusterClient::builder([space.secret("shop-connection", "uri")?])
            .certs(tls::trusted().context("no CA")?)
            .build()?;
        // The two keys are in different shards.
        let count = || {
            eventually("it writes", || {
                let mut connection = client.get_connection()?;
                Ok((connection.set::<_, _, ()>("a", 1)?, connection.set::<_, _, ()>("b", 1)?))
            })
        };
        count()?;
        cluster.failover(&["--shard", "0"])?.ok()?;
        count().map(drop)
    })
}
