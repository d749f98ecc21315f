//! `make demo`: the product at work, from a refused spec to a failover under load.

use anyhow::{Result, ensure};
use redisop_tests::Database;
use redisop_tests::instance::Instance;
use redisop_tests::load::{Audit, Load, Way};
use redisop_tests::mixed_load::{MixedLoad, Tally};
use redisop_tests::space::Space;

const UNSAFE: &str = "\
apiVersion: redisop.dev/v1alpha1
kind: Redis
metadata: {name: cache}
spec:
  sentinel:
    pdb: {maxUnavailable: 2}
";
const VALID: &str = "\
apiVersion: redisop.dev/v1alpha1
kind: Redis
metadata: {name: cache}
spec:
  gateway: {enabled: true}
  haproxy: {enabled: true}
";

fn main() -> Result<()> {
    Space::run("demo", |space| {
        let show = |command: &str, input: &str, code: i32| -> Result<()> {
            println!(
                "$ kubectl {command}{}",
                if input.is_empty() { String::new() } else { format!(" <<END\n{input}END") }
            );
            let output = space.kubectl_with(&command.split(' ').collect::<Vec<_>>(), input)?;
            println!("{}", (output.stdout.clone() + &output.stderr).trim_end());
            output.expect(code, &[])
        };
        println!("\n== A PDB that would break the Sentinels' quorum is refused\n");
        show("apply -f -", UNSAFE, 1)?;

        println!("\n== A valid Redis gets its HAProxy timeouts, and becomes Ready\n");
        show("apply -f -", VALID, 0)?;
        show("get redis cache -o jsonpath={.spec.haproxy.timeouts}", "", 0)?;
        show("wait redis/cache --for=condition=Ready --timeout=3m", "", 0)?;
        show("get redis", "", 0)?;

        println!("\n== The live topology\n");
        show("redisop status cache", "", 0)?;

        println!("\n== A failover under load, through the gateway and through HAProxy\n");
        let instance = Instance { space, name: "cache".into(), kind: Default::default() };
        let (mixed, plain) = (MixedLoad::start(&instance)?, Load::dense(&instance, &[Way::Haproxy])?);
        std::thread::sleep(std::time::Duration::from_secs(1));
        show("redisop failover cache", "", 0)?;
        let Tally { clients, steps, longest_delay } = mixed.finish()?;
        println!("\nThrough the gateway, {clients} clients that never retry took {steps} steps:");
        println!("pipelines, transactions, scripts, blocking reads, scans, publishers and subscribers.");
        println!(
            "No error, no closed connection, nothing lost or repeated. The longest step took {longest_delay:.1?}."
        );
        for audit in plain.audit(&mut instance.admin(&instance.wait_ready()?)?)? {
            let Audit { acknowledged, lost, longest_pause, .. } = audit;
            println!("\nThrough HAProxy, a writer had to reconnect. Its longest pause was {longest_pause:.1?}.");
            println!("Writes acknowledged: {acknowledged}\nWrites lost: {lost}");
            ensure!(lost == 0, "acknowledged writes were lost");
        }
        Ok(())
    })
}
