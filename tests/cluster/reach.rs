//! Services, the read port and the NetworkPolicy.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use redisop_protocol::names::{Component, InstanceName};
use redisop_tests::instance::{connect_in_haste, info};
use redisop_tests::space::{self, Space};
use redisop_tests::{Database, eventually};
use serde_json::json;

#[test]
fn services_are_exposed_and_the_read_port_follows_the_replicas() -> Result<()> {
    Space::run("reach", |space| {
        let balanced = json!({"type": "LoadBalancer", "annotations": {"example.com/internal": "true"}, "loadBalancerSourceRanges": ["10.0.0.0/8"]});
        let (shop, watchers) =
            (json!({"podSelector": {"matchLabels": {"app": "shop"}}}), json!({"ipBlock": {"cidr": "fd00::/8"}}));
        let instance = space.start("cache", json!({
            "replicas": 2, "service": balanced, "replicasService": balanced, "sentinel": {"replicas": 1, "service": balanced},
            "haproxy": {"enabled": true, "replicas": 1, "readPort": 7000, "service": balanced},
            "networkPolicy": {"enabled": true, "clients": [shop], "monitors": [watchers]},
        }))?;
        let service = |suffix: &str| space.get("v1", &format!("services/cache-{suffix}"));
        for suffix in ["master", "replicas", "sentinel", "haproxy"] {
            let stored = service(suffix)?;
            assert_eq!(stored["metadata"]["annotations"]["example.com/internal"], "true");
            assert_eq!(stored["spec"]["loadBalancerSourceRanges"], balanced["loadBalancerSourceRanges"]);
            assert!(
                stored["spec"]["ports"].as_array().into_iter().flatten().all(|port| port["port"] != 9000),
                "{stored}"
            );
        }

        let node: IpAddr = instance.pod("cache-redis-0")?["status"]["hostIP"].as_str().context("no node")?.parse()?;
        let ports = service("haproxy")?["spec"]["ports"].take();
        let on_node =
            |index: usize| anyhow::Ok(SocketAddr::new(node, serde_json::from_value(ports[index]["nodePort"].clone())?));
        let wait_reaches = |address: SocketAddr, pod: &str| {
            eventually(&format!("{address} leads to {pod}"), || {
                let mut server = connect_in_haste(address, &instance.client_login()?)?;
                ensure!(info(&mut server, "run_id")? == info(&mut instance.admin(pod)?, "run_id")?);
                Ok(())
            })
        };
        wait_reaches(on_node(0)?, "cache-redis-0")?;
        wait_reaches(on_node(1)?, "cache-redis-1")?;
        instance.failover(&[])?.ok()?;
        wait_reaches((instance.service("haproxy")?.ip(), 7000).into(), "cache-redis-0")?;

        // The lab enforces none.
        let policy = || space.get("networking.k8s.io/v1", "networkpolicies/cache-redisop");
        let rules = policy()?["spec"]["ingress"].take();
        assert_eq!([&rules[2]["from"], &rules[3]["from"]], [&json!([shop]), &json!([watchers])]);

        instance.patch(json!({"replicas": 1, "networkPolicy": null, "service": null}))?;
        instance.wait_ready()?;
        wait_reaches(on_node(1)?, "cache-redis-0")?;
        assert_eq!(service("haproxy")?["spec"]["ports"], ports, "a node port has moved");
        assert_eq!((policy().is_ok(), &service("master")?["spec"]["type"]), (false, &json!("ClusterIP")));
        Ok(())
    })
}

#[test]
fn pods_find_each_other_while_dns_has_only_old_addresses() -> Result<()> {
    Space::run("stale-dns", |space| {
        let name = InstanceName::new(&space.name, "cache");
        let services = [name.of(Component::Redis), name.sentinel_peers_service()];
        // A node of the lab, where no agent listens.
        let old_address = space::get("/api/v1/nodes")?["items"][0]["status"]["addresses"][0]["address"].take();
        let stale = json!({"spec": {"hostAliases": [{"ip": old_address, "hostnames": services}]}});
        let spec = json!({
            "replicas": 2, "podTemplate": stale, "sentinel": {"replicas": 1, "podTemplate": stale},
            "haproxy": {"enabled": true, "replicas": 1, "podTemplate": stale},
        });
        assert_eq!(info(&mut space.start("cache", spec)?.client("haproxy")?, "connected_slaves")?, "1");
        Ok(())
    })
}
