//! TLS, and the rotation of certificates, CAs and passwords under load.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Disturbance, UNDISTURBED};
use anyhow::{Result, ensure};
use redis::{Commands, ErrorKind};
use redisop_certs::issue::{Bundle, certificates};
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::cluster::masters;
use redisop_tests::instance::{ALL, Instance, ask, connect, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::{self, Victim};
use redisop_tests::on_each_server;
use redisop_tests::space::{self, Space};
use redisop_tests::{Cleanup, Database, REDIS_8, Sharded, eventually, http, tls};
use serde_json::json;

/// What the servers, the Sentinels and their agents present.
fn served(instance: &Instance<'_>) -> Result<BTreeSet<String>> {
    let mut all = BTreeSet::new();
    for (component, port) in [("redis", 6379), ("sentinel", 26379)] {
        for pod in instance.pod_names(component)? {
            all.extend([
                tls::served((instance.ip(&pod)?, port).into())?,
                tls::served((instance.ip(&pod)?, 8379).into())?,
            ]);
        }
    }
    Ok(all)
}

/// Waits until every port presents the certificate in the Secret, which is no longer `old`.
fn wait_served(instance: &Instance<'_>, secret: &str, old: &str) -> Result<String> {
    eventually("the new certificate is served", || {
        let new = instance.space.secret(secret, "tls.crt")?;
        ensure!(new != old);
        instance.wait_for("it is ready", |status| status.is("Ready"))?;
        ensure!(served(instance)? == [new.clone()].into());
        Ok(new)
    })
}

fn wait_authorities(instance: &Instance<'_>, count: usize) -> Result<String> {
    eventually(&format!("applications are told of {count} CAs"), || {
        let pem = instance.space.secret(&format!("{}-connection", instance.name), "ca.crt")?;
        ensure!(certificates(&pem).len() == count);
        Ok(pem)
    })
}

/// Changes with any restart of a pod, of a container or of a data server.
fn lives(instance: &Instance<'_>) -> Result<BTreeSet<String>> {
    let mut lives = instance.uids(ALL)?;
    for component in ALL {
        lives.extend(
            instance
                .pods(component)?
                .iter()
                .map(|pod| pod["status"]["containerStatuses"][0]["containerID"].to_string()),
        );
    }
    for pod in instance.pod_names("redis")? {
        lives.insert(info(&mut instance.admin(&pod)?, "run_id")?);
    }
    Ok(lives)
}

/// Does the work while an application connects again and again, with whatever its Secret says at that moment.
fn without_turning_anyone_away(instance: &Instance<'_>, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let is_over = AtomicBool::new(false);
    let application = || {
        let mut served = 0;
        while !is_over.load(Ordering::Relaxed) {
            match tls::connect_as_told(&instance.connection_secret()?)
                .and_then(|mut server| ask::<()>(&mut server, "DBSIZE"))
            {
                Ok(()) => served += 1,
                Err(error) => {
                    let is_refusal =
                        error.kind() == ErrorKind::AuthenticationFailed || error.to_string().contains("certificate");
                    ensure!(!is_refusal, "an application was turned away: {error}");
                }
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        ensure!(served > 10, "the application was served {served} times");
        Ok(())
    };
    std::thread::scope(|scope| {
        let application = scope.spawn(application);
        let end = Cleanup(|| {
            is_over.store(true, Ordering::Relaxed);
            Ok(())
        });
        work()?;
        drop(end);
        application.join().expect("the application panics")
    })
}

#[test]
fn certificates_authorities_and_passwords_rotate_without_a_restart() -> Result<()> {
    rotate(REDIS_8, UNDISTURBED)
}

pub fn rotate(image: &str, disturb: Disturbance) -> Result<()> {
    Space::run("rotation", |space| {
        let tls = json!({"enabled": true, "extraNames": ["cache.example"]});
        let spec = json!({"image": image, "replicas": 2, "tls": tls, "haproxy": {"enabled": true, "replicas": 1}});
        let instance = space.start("cache", spec)?;
        let (master, old_login) = (instance.ip(&instance.wait_ready()?)?, instance.client_login()?);
        assert!(connect((master, 6379).into(), &old_login).is_err(), "it speaks in the clear");
        assert_eq!(http::send((master, 8379), "POST /handover", "")?.0, 404, "its agent takes requests in the clear");
        let first_ca = wait_authorities(&instance, 1)?;
        let _first = tls::trust(&first_ca);
        let first = wait_served(&instance, "cache-tls", "")?;
        let names = redisop_tests::shell::run(std::process::Command::new("openssl").args(["x509", "-text"]), &first)?;
        names.expect(0, &["DNS:cache.example", "DNS:cache-master,", ".svc.kube.test"])?;

        let before = lives(&instance)?;
        let mut load = Load::default();
        let secret = format!("/api/v1/namespaces/{}/secrets/cache-connection", space.name);
        load.add_routed("cache", Way::Haproxy, redisop_tests::writer::Manner::Plain, |_| {
            let read = move || anyhow::Ok(serde_json::from_value(space::get(&secret)?)?);
            Box::new(move || tls::connect_as_told(&read().map_err(std::io::Error::other)?))
        });
        load.wait_for_writes()?;
        without_turning_anyone_away(&instance, || {
            space.kubectl(&["patch", "secret", "cache-tls", "-p", r#"{"data": {"tls.crt": ""}}"#])?.ok()?;
            let sentinel = instance.ip("cache-sentinel-0")?;
            eventually("a Sentinel fails its readiness probe before it restarts", || {
                ensure!(http::send((sentinel, 8379), "GET /readyz", "")?.0 == 503);
                ensure!(tls::served((sentinel, 26379).into())? == first);
                Ok(())
            })?;
            let renewed = wait_served(&instance, "cache-tls", &first)?;
            assert_eq!(wait_authorities(&instance, 1)?, first_ca);

            space.kubectl(&["delete", "secret", "cache-tls"])?.ok()?;
            space.kubectl(&["patch", "secret", "cache-auth", "-p", r#"{"stringData": {"password": "next"}}"#])?.ok()?;
            instance.wait_event("AuthorityAdded")?;
            disturb()?;
            let _both = tls::trust(&wait_authorities(&instance, 2)?);
            let ports = [(master, 6379).into(), (instance.ip("cache-sentinel-0")?, 26379).into()];
            let admitted = |login| ports.map(|port| connect(port, login).is_ok());
            let new_login = instance.client_login()?;
            eventually("both passwords work", || {
                ensure!([admitted(&old_login), admitted(&new_login)] == [[true; 2]; 2]);
                Ok(())
            })?;
            instance.wait_ready()?;
            assert_eq!(served(&instance)?, [renewed.clone()].into(), "clients have not had their time");

            instance.patch(json!({"tls": {"rotationOverlap": "2s"}, "auth": {"rotationOverlap": "2s"}}))?;
            instance.wait_event("PasswordRetired")?;
            disturb()?;
            assert_ne!(wait_authorities(&instance, 1)?, first_ca);
            wait_served(&instance, "cache-tls", &renewed)?;
            assert_eq!([admitted(&old_login), admitted(&new_login)], [[false; 2], [true; 2]]);
            Ok(())
        })?;
        assert!(instance.admin("cache-redis-0").is_err(), "the first CA still vouches for it");
        let _second = tls::trust(&wait_authorities(&instance, 1)?);
        assert_eq!(lives(&instance)?, before);

        load.add(&instance, Way::WarySentinel, redisop_tests::writer::Manner::Plain, None)?;
        instance.failover(&[])?.ok()?;
        load.expect_none_lost(&instance)?;

        // The Sentinels reach each other and the servers under the new CA. It is they who fail over:
        // the controller elects nobody while the frozen master has not said what data it holds.
        let pod_set = instance.wait_whole()?;
        let master = pod_set.master().expect("it is whole");
        let _frozen = nodes::freeze(master)?;
        let successor = instance.wait_successor(&pod_set.pods, master)?;
        space.kubectl(&["redisop", "cli", "cache", "--pod", &successor.name, "ROLE"])?.expect(0, &["master"])
    })
}

/// As cert-manager writes it.
fn store(space: &Space, bundle: &Bundle) -> Result<()> {
    let data = json!({"ca.crt": bundle.trusted, "tls.crt": bundle.certificate, "tls.key": bundle.key});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": {"name": "issued"}, "stringData": data});
    space.apply(&secret)?.ok().map(drop)
}

on_each_server!(
    a_cluster_changes_its_authority_reshards_and_is_repaired,
    "it takes over a minute, and a shorter scenario covers its main path"
);
fn a_cluster_changes_its_authority_reshards_and_is_repaired(image: &str) -> Result<()> {
    const KEYS: usize = 2000;
    Space::run("cluster-tls", |space| {
        // A CA is named after the time at which it is made.
        let issue = |seconds_ago| {
            Bundle::default().renewed("shop", time::OffsetDateTime::now_utc() - Duration::from_secs(seconds_ago))
        };
        let (first, second) = (issue(60)?.expect("it is empty"), issue(0)?.expect("it is empty"));
        let _both = tls::trust(&(first.trusted.clone() + &second.trusted));
        store(space, &first)?;
        let tls = json!({"secretName": "issued", "rotationOverlap": "1s"});
        let repair = json!({"tries": 2, "interval": "2s"});
        let spec = json!({"image": image, "shards": 2, "tls": tls, "storage": {"size": "1Gi"}, "repair": repair});
        let cluster = space.start_cluster("shop", spec)?;
        cluster.fill(KEYS)?;
        let (before, load) = (lives(&cluster)?, ClusterLoad::start(&cluster)?);

        store(space, &Bundle { key: second.key.clone(), ..first.clone() })?;
        cluster.wait_problem("SecretUnusable", "tls.key")?;
        store(space, &second)?;
        cluster.wait_event("AuthorityRemoved")?;
        wait_served(&cluster, "issued", &first.certificate)?;
        assert_eq!((wait_authorities(&cluster, 1)?, lives(&cluster)?), (second.trusted.clone(), before));
        cluster.patch(json!({"shards": 3}))?;
        cluster.wait_sound()?;
        cluster.failover(&["--shard=0"])?.ok()?;
        load.expect_none_lost(&cluster)?;

        let load = ClusterLoad::start(&cluster)?;
        masters(&cluster.wait_sound()?)[..2].iter().try_for_each(|pod| nodes::signal(pod, "KILL", Victim::Server))?;
        load.expect_confirmed_kept(&cluster, &format!("two masters with TLS are killed on {image}"))?;
        // Each comes back at another address.
        space.delete_pods(&["--all"])?;
        cluster.wait_sound()?;
        assert_eq!(cluster.missing(KEYS)?, 0);
        cluster.connect()?.set::<_, _, ()>("far", "away")?;
        space.kubectl(&["redisop", "cli", "shop", "GET", "far"])?.expect(0, &["away"])
    })
}

#[test]
fn a_lone_pod_gets_tls_and_gives_it_up_by_the_way_that_the_refusal_gives() -> Result<()> {
    Space::run("tls-switch", |space| {
        let instance = space.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        instance.client("master")?.set::<_, _, ()>("kept", "yes")?;
        let pods = instance.uids(&["redis"])?;
        instance.patch(json!({"tls": {"enabled": true}}))?;
        let trust = tls::trust(&wait_authorities(&instance, 1)?);
        instance.wait_replaced(&pods)?;
        assert_eq!(instance.client("master")?.get::<_, String>("kept")?, "yes");
        drop(trust);
        let refusal = instance.patch(json!({"tls": null})).expect_err("pods are running").to_string();
        assert!(refusal.contains("spec.tls.enabled") && refusal.contains("set spec.replicas to 0"), "{refusal}");
        instance.patch(json!({"replicas": 0}))?;
        eventually("it has stopped", || instance.patch(json!({"replicas": 1, "tls": null})))?;
        instance.wait_ready()?;
        assert_eq!(instance.client("master")?.get::<_, String>("kept")?, "yes");
        Ok(())
    })
}
