//! A set of values that must outlive whatever a test does to a `Redis`.

use anyhow::{Result, ensure};
use redis::Commands;

use crate::Database;
use crate::instance::ask;

/// Writes 1000 values to the set `precious`, and waits until every replica has them.
pub fn fill(instance: &impl Database) -> Result<()> {
    let master = instance.wait_master()?;
    let (mut connection, replicas) = (instance.admin(&master)?, instance.others(&master)?.len());
    connection.sadd::<_, _, ()>("precious", (0..1000).collect::<Vec<u32>>())?;
    ensure!(ask::<usize>(&mut connection, &format!("WAIT {replicas} 9000"))? == replicas, "a replica lacks the values");
    Ok(())
}

/// Fails unless every data pod has all the values of [`fill`].
pub fn expect_filled(instance: &impl Database) -> Result<()> {
    for pod in instance.pod_names("redis")? {
        let count: usize = instance.admin(&pod)?.scard("precious")?;
        ensure!(count == 1000, "{pod} has {count} of 1000 values");
    }
    Ok(())
}
