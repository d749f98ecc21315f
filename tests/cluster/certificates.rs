use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::ByteString;
use redisop_certs::issue::{BACKDATE, Bundle, CA_LIFE, LEAF_LIFE};
use redisop_tests::operator::{self, CONFIGURATIONS};
use redisop_tests::space::{self, Space};
use redisop_tests::webhook::{Connection, DNS_NAME};
use redisop_tests::{Afterwards, eventually};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::doctor::doctor;

const SECRET: &str = "/api/v1/namespaces/redisop-system/secrets/redisop-webhook-tls";

/// Runs the steps while these are repeated, and fails if one of them ever does.
fn without_a_failure(probes: &[&(dyn Fn() -> Result<()> + Sync)], steps: impl FnOnce() -> Result<()>) -> Result<()> {
    let is_over = AtomicBool::new(false);
    let stream = |probe: &(dyn Fn() -> Result<()> + Sync)| {
        let mut count = 0;
        while !is_over.load(Ordering::Relaxed) {
            probe().with_context(|| format!("a request failed after {count} others"))?;
            count += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
        ensure!(count > 20, "there were only {count} requests");
        Ok(())
    };
    std::thread::scope(|scope| {
        let streams: Vec<_> = probes.iter().map(|probe| scope.spawn(|| stream(*probe))).collect();
        let end = Afterwards(|| {
            is_over.store(true, Ordering::Relaxed);
            Ok(())
        });
        let outcome = steps();
        drop(end);
        streams.into_iter().try_for_each(|stream| stream.join().map_err(|_| anyhow!("a stream panicked"))?).and(outcome)
    })
}

fn admit(space: &Space) -> Result<()> {
    ensure!(space.dry_run(&space::redis("cache", json!({})))?.ok()?["spec"]["replicas"] == 3);
    Ok(())
}

fn stored() -> Result<Bundle> {
    let data: BTreeMap<String, ByteString> = serde_json::from_value(space::get(SECRET)?["data"].take())?;
    Ok(Bundle::from_entries(|key| {
        data.get(key).map(|value| String::from_utf8_lossy(&value.0).into()).unwrap_or_default()
    }))
}

fn store(bundle: &Bundle, annotations: Value) -> Result<()> {
    let metadata = json!({"name": "redisop-webhook-tls", "annotations": annotations});
    let secret =
        json!({"metadata": metadata, "type": "kubernetes.io/tls", "stringData": BTreeMap::from(bundle.entries())});
    space::send("PUT", SECRET, &secret)?.ok().map(drop)
}

fn issued(from: &Bundle, at: OffsetDateTime) -> Result<Bundle> {
    Bundle { certificate: String::new(), ..from.clone() }.renewed(DNS_NAME, at)?.context("nothing was issued")
}

/// When a certificate of that life was issued, if its renewal is due in so many seconds.
fn due_in(seconds: i64, life: time::Duration) -> OffsetDateTime {
    OffsetDateTime::now_utc() + time::Duration::seconds(seconds) - life + (life + BACKDATE) / 3
}

/// Waits until the Secret passes the check and both replicas serve it.
fn served(what: &str, check: impl Fn(&Bundle) -> bool) -> Result<Bundle> {
    eventually(what, || {
        let (bundle, webhooks) = (stored()?, operator::webhooks()?);
        ensure!(check(&bundle) && webhooks.len() == 2, "the Secret has another");
        for webhook in webhooks {
            ensure!(
                Connection::open(webhook, &bundle.trusted)?.presents(&bundle.certificate),
                "{webhook} serves another"
            );
        }
        Ok(bundle)
    })
}

#[test]
fn no_request_fails_through_renewals_repairs_and_an_external_secret() -> Result<()> {
    Space::run("renewal", |space| {
        // The API server keeps its connections, and would not notice a bad certificate. This is one that has none, and
        // whose caBundle is a moment behind.
        let webhooks = operator::webhooks()?;
        let shake_hands = || {
            let trusted = operator::ca_bundle(CONFIGURATIONS[1])?;
            std::thread::sleep(Duration::from_millis(200));
            webhooks.iter().try_for_each(|webhook| Connection::open(*webhook, &trusted).map(drop))
        };
        without_a_failure(&[&|| admit(space), &|| admit(space), &shake_hands], || {
            // A CA that is due soon, with a leaf that is due before it.
            let ageing = issued(&issued(&Bundle::default(), due_in(25, CA_LIFE))?, due_in(4, LEAF_LIFE))?;
            store(&ageing, json!({}))?;
            served("the leaf is renewed", |next| {
                next.trusted == ageing.trusted && next.certificate != ageing.certificate
            })?;
            let renewed = served("the CA is renewed", |next| next.trusted != ageing.trusted)?;

            space::send("DELETE", SECRET, &Value::Null)?.ok()?;
            served("a deleted Secret is replaced", |next| *next != renewed)?;
            let expired = issued(&Bundle::default(), OffsetDateTime::now_utc() - CA_LIFE * 2)?;
            store(&expired, json!({}))?;
            let mut before = served("an expired Secret is replaced", |next| next.trusted != expired.trusted)?;

            // As cert-manager writes it, without the CA's key.
            let by_cert_manager = json!({"cert-manager.io/certificate-name": "redisop-webhook"});
            let _ours_again = Afterwards(|| space::send("DELETE", SECRET, &Value::Null)?.ok().map(drop));
            for age in [time::Duration::ZERO, LEAF_LIFE * 0.9] {
                let at = OffsetDateTime::now_utc() - age;
                let external = Bundle { ca_key: String::new(), ..issued(&Bundle::default(), at)? };
                store(&external, by_cert_manager.clone())?;
                before = served("an external Secret is served as it is", |next| *next == external)?;
            }
            doctor(space, &[])?.expect(1, &["certificate expires at", "has not been renewed"])?;
            store(&expired, by_cert_manager)?;
            eventually("an expired external Secret is reported", || {
                operator::kubectl(&["logs", "-l", "app.kubernetes.io/component=webhook"])?.expect(0, &["is not used"])
            })?;
            ensure!(
                stored()? == expired && Connection::open(webhooks[0], &before.trusted)?.presents(&before.certificate)
            );
            Ok(())
        })?;
        let last = served("the Secret is ours again", |next| !next.ca_key.is_empty())?;
        eventually("the old CAs are no longer trusted", || {
            for configuration in CONFIGURATIONS {
                ensure!(operator::ca_bundle(configuration)? == last.trusted);
            }
            admit(space)
        })
    })
}

#[test]
fn a_blanked_ca_bundle_is_filled_in_again() -> Result<()> {
    Space::run("ca-bundle", |space| {
        for configuration in CONFIGURATIONS {
            let blank = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
            space.kubectl(&["patch", configuration, "redisop", "--type=json", "-p", blank])?.ok()?;
            eventually("the caBundle is back", || {
                ensure!(operator::ca_bundle(configuration)?.contains(&stored()?.trusted));
                Ok(())
            })?;
        }
        eventually("admission works", || admit(space))
    })
}

#[test]
fn no_request_fails_through_a_rolling_restart_whose_new_pod_waits_for_the_policies() -> Result<()> {
    Space::run("restart", |space| {
        let probe = || admit(space);
        without_a_failure(&[&probe, &probe, &probe], || {
            let before = operator::webhooks()?;
            let let_read = |resource: &str| {
                let patch = json!([{"op": "replace", "path": "/rules/1/resources", "value": [resource]}]).to_string();
                operator::kubectl(&["patch", "clusterrole/redisop-webhook", "--type=json", "-p", &patch])?
                    .ok()
                    .map(drop)
            };
            let rights = Afterwards(|| let_read("redisoppolicies"));
            let_read("nothing")?;
            operator::kubectl(&["rollout", "restart", "deployment/redisop-webhook"])?.ok()?;
            eventually("the new pod has its certificate, and no policies", || {
                let pod = operator::pods("webhook")?
                    .into_iter()
                    .find(|pod| !operator::is_ready(pod))
                    .context("no new pod")?;
                let name = pod["metadata"]["name"].as_str().unwrap_or_default();
                operator::kubectl(&["logs", name])?.expect(0, &["serving its certificate", "a watch failed"])
            })?;
            std::thread::sleep(Duration::from_secs(3));
            assert_eq!(operator::webhooks()?, before);
            drop(rights);

            operator::kubectl(&["rollout", "status", "deployment/redisop-webhook", "--timeout=2m"])?.ok()?;
            operator::wait_for_pods("webhook", 2)?;
            assert!(operator::webhooks()?.iter().all(|webhook| !before.contains(webhook)));
            Ok(())
        })
    })
}
