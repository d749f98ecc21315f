use anyhow::{Result, ensure};
use redisop_tests::instance::{ask, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::{self, Outage};
use redisop_tests::space::Space;
use redisop_tests::{eventually, operator};
use serde_json::json;

use crate::crashes::{expect_filled, fill};

#[test]
fn the_data_path_outlives_the_controller_and_the_masters_node() -> Result<()> {
    Space::run("outage", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}}))?;
        fill(&instance)?;
        let leader = |except: &str| -> Result<String> {
            let leads = |pod: &String| {
                instance.admin(pod).and_then(|mut server| info(&mut server, "role")).is_ok_and(|role| role == "master")
            };
            let masters: Vec<String> = instance.others(except)?.into_iter().filter(leads).collect();
            ensure!(masters.len() == 1, "{masters:?} lead");
            Ok(masters[0].clone())
        };
        let first = instance.wait_ready()?;
        let controller = operator::stop_controller()?;

        space
            .kubectl(&["redisop", "status"])?
            .expect(1, &["no controller is running", &first, "3 of 3 name", "2 of 2 route"])?;
        instance.failover(&[])?.expect(1, &["no controller is running"])?;
        assert_eq!(space.list("redisop.dev/v1alpha1", "redisopoperations")?.len(), 0);

        let load = Load::start(&instance, &[Way::Haproxy, Way::Sentinel])?;
        space.delete_pods(&[&first])?;
        let second = leader(&first)?;
        eventually("the controller is all that is missing", || {
            let status: serde_json::Value =
                serde_json::from_str(&space.kubectl(&["redisop", "status", "cache", "-o", "json"])?.stdout)?;
            ensure!(status["problems"].as_array().map(Vec::len) == Some(1), "{status:#}");
            Ok(())
        })?;
        let audits = load.audit(&mut instance.admin(&second)?)?;
        assert!(audits.iter().all(|audit| audit.lost == 0), "{audits:#?}");

        let load = Load::start(&instance, &[Way::Haproxy])?;
        let node = instance.node_of(&second)?;
        nodes::clear_of_operator(&node)?;
        let power = nodes::lose(&node, Outage::Power)?;
        load.wait_for_writes()?;
        drop(load);
        let third = leader(&second)?;
        assert_eq!(
            instance.resource()?.status.and_then(|status| status.master),
            Some(first),
            "nobody updates the status"
        );

        drop(controller);
        instance.wait_for("the new master is adopted", |status| status.master.as_ref() == Some(&third))?;
        eventually("the master Service leads to it", || {
            let mut client = instance.client("master")?;
            Ok(ask::<()>(&mut client, "SET adopted yes")?)
        })?;
        space
            .kubectl(&["redisop", "status"])?
            .expect(1, &[&format!("{third} leads"), &format!("{second} on {node} cannot be asked")])?;

        drop(power);
        assert_eq!(instance.wait_ready()?, third);
        expect_filled(&instance)
    })
}
