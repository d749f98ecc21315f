//! The webhook's certificate, and the caBundles that trust it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use redisop_certs::issue::{BACKDATE, Bundle, CA_LIFE, LEAF_LIFE};
use redisop_tests::operator::{self, CONFIGURATIONS};
use redisop_tests::probes::{admit, without_a_failure};
use redisop_tests::space::{self, Space};
use redisop_tests::webhook::{Connection, DNS_NAME};
use redisop_tests::{Cleanup, eventually};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::harness::{ControlPlane, plugin};

const SECRET: &str = "/api/v1/namespaces/redisop-system/secrets/redisop-webhook-tls";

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
    let plane = ControlPlane::start()?;
    Space::run("renewal", |space| {
        // The API server keeps its connections, and would not notice a bad certificate. This is one that has none, and
        // whose caBundle is a moment behind.
        let webhooks = operator::webhooks()?;
        let shake_hands = || {
            let trusted = operator::ca_bundle(CONFIGURATIONS[1])?;
            std::thread::sleep(Duration::from_millis(200));
            webhooks.iter().try_for_each(|webhook| Connection::open(*webhook, &trusted).map(drop))
        };
        // The steps take over a minute, and without a rest these requests would keep a core busy throughout.
        let request = || admit(space).map(|()| std::thread::sleep(Duration::from_millis(200)));
        without_a_failure(&[&request, &request, &shake_hands], || {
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
            let _ours_again = Cleanup(|| space::send("DELETE", SECRET, &Value::Null)?.ok().map(drop));
            for age in [time::Duration::ZERO, LEAF_LIFE * 0.9] {
                let at = OffsetDateTime::now_utc() - age;
                let external = Bundle { ca_key: String::new(), ..issued(&Bundle::default(), at)? };
                store(&external, by_cert_manager.clone())?;
                before = served("an external Secret is served as it is", |next| *next == external)?;
            }
            // The doctor must find no other reason to fail, and without nodes the Deployment has no ready pod.
            let ready = json!({"status": {"replicas": 1, "readyReplicas": 1}});
            space::send(
                "PATCH",
                "/apis/apps/v1/namespaces/redisop-system/deployments/redisop-controller/status",
                &ready,
            )?
            .ok()?;
            plugin(space, &["doctor"])?.expect(1, &["certificate expires at", "has not been renewed"])?;
            store(&expired, by_cert_manager)?;
            eventually("an expired external Secret is reported", || {
                for webhook in &plane.webhooks {
                    ensure!(webhook.process.log()?.contains("is not used"));
                }
                Ok(())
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
    let _plane = ControlPlane::start()?;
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
