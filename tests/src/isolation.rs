//! The check that two instances have stayed apart, on the rig or in the lab.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use redis::Commands;

use crate::Database;
use crate::instance::ask;

fn addresses(instance: &impl Database, component: &str) -> Result<BTreeSet<String>> {
    instance.pod_names(component)?.iter().map(|pod| Ok(instance.ip(pod)?.to_string())).collect()
}

/// Checks that each Sentinel knows exactly its own instance's pods, and that each server and each of these Services
/// shows exactly one key, which has the instance's name.
pub fn expect_apart(instance: &impl Database, services: &[&str]) -> Result<()> {
    instance.wait_master()?;
    let name = instance.full_name().name;
    let own: BTreeSet<String> = &addresses(instance, "redis")? | &addresses(instance, "sentinel")?;
    for pod in instance.pod_names("sentinel")? {
        let mut known = BTreeSet::from([instance.ip(&pod)?.to_string()]);
        for list in ["MASTERS", "REPLICAS redismaster", "SENTINELS redismaster"] {
            let entries: Vec<HashMap<String, String>> = ask(&mut instance.admin(&pod)?, &format!("SENTINEL {list}"))?;
            known.extend(entries.into_iter().filter_map(|mut entry| entry.remove("ip")));
        }
        assert_eq!(known, own, "as {pod} sees it");
    }
    for pod in instance.pod_names("redis")? {
        assert_eq!(instance.admin(&pod)?.keys::<_, Vec<String>>("*")?, [name.as_str()], "on {pod}");
    }
    for service in services {
        assert_eq!(instance.client(service)?.keys::<_, Vec<String>>("*")?, [name.as_str()], "through {service}");
    }
    Ok(())
}
