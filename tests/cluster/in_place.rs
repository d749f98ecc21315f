//! TLS and storage are switched on for a running instance, and a cluster stops and starts.

use anyhow::{Result, ensure};
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::{ALL, Instance, connect};
use redisop_tests::load::{Load, Way};
use redisop_tests::space::Space;
use redisop_tests::{Database, Sharded, eventually, tls};
use serde_json::json;

const KEYS: usize = 2000;

fn wait_authority(instance: &Instance<'_>) -> Result<String> {
    eventually("applications are told of a CA", || {
        let authority = instance.space.secret(&format!("{}-connection", instance.name), "ca.crt")?;
        ensure!(!authority.is_empty());
        Ok(authority)
    })
}

fn expect_pvc_for_each_pod(instance: &Instance<'_>) -> Result<()> {
    let pvcs = instance.space.list("v1", "persistentvolumeclaims")?;
    ensure!(pvcs.len() == instance.pods("redis")?.len(), "{pvcs:#?}");
    ensure!(pvcs.iter().all(|pvc| pvc["metadata"]["labels"]["team"] == "shop"), "{pvcs:#?}");
    Ok(())
}

#[test]
fn a_redis_gets_storage_and_tls_and_loses_no_write() -> Result<()> {
    Space::run("in-place", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "haproxy": {"enabled": true, "replicas": 1}}))?;
        let load = Load::start(&instance, &[Way::Haproxy, Way::MasterService])?;
        let pods = instance.uids(&["redis"])?;
        instance.patch(json!({"storage": {"size": "1Gi", "labels": {"team": "shop"}}}))?;
        instance.wait_replaced(&pods)?;
        expect_pvc_for_each_pod(&instance)?;

        let pods = instance.uids(ALL)?;
        instance.patch(json!({"tls": {"enabled": true}}))?;
        let authority = wait_authority(&instance)?;
        {
            let _trust = tls::trust(&authority);
            load.wait_for_writes()?;
            eventually("the data pods are replaced", || {
                ensure!(instance.uids(&["redis"])?.is_disjoint(&pods));
                Ok(())
            })?;
            load.expect_none_lost(&instance)?;
        }
        assert!(connect(instance.service("master")?, &instance.client_login()?).is_err(), "it speaks in the clear");
        Ok(())
    })
}

#[test]
fn a_cluster_gets_storage_and_tls_and_then_stops_and_starts_with_all_its_data() -> Result<()> {
    Space::run("in-place-cluster", |space| {
        let cluster = space.start_cluster("shop", json!({"shards": 2}))?;
        cluster.fill(KEYS)?;
        let (load, pods) = (ClusterLoad::start(&cluster)?, cluster.uids(ALL)?);
        cluster.patch(json!({"storage": {"size": "1Gi", "labels": {"team": "shop"}}, "tls": {"enabled": true}}))?;
        let _trust = tls::trust(&wait_authority(&cluster)?);
        eventually("the pods are replaced", || {
            ensure!(cluster.uids(ALL)?.is_disjoint(&pods));
            Ok(())
        })?;
        load.expect_none_lost(&cluster)?;
        expect_pvc_for_each_pod(&cluster)?;

        cluster.patch(json!({"stopped": true}))?;
        cluster.wait_no_pods()?;
        space.kubectl(&["redisop", "status", "shop"])?.expect(0, &["Stopped"])?;
        cluster.patch(json!({"stopped": false}))?;
        cluster.wait_sound()?;
        assert_eq!(cluster.missing(KEYS)?, 0);
        Ok(())
    })
}
