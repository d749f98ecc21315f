//! The gateway as a component: its objects, its place in the plugin, TLS, and the operator's own planned work.

use anyhow::{Result, ensure};
use redisop_tests::instance::ask;
use redisop_tests::mixed_load::MixedLoad;
use redisop_tests::space::Space;
use redisop_tests::{Database, eventually, tls};
use serde_json::json;

#[test]
fn with_tls_its_clients_notice_no_failover_rotation_or_restart() -> Result<()> {
    Space::run("gateway", |space| {
        let spec = json!({
            "replicas": 2, "tls": {"enabled": true}, "auth": {"rotationOverlap": "1s"},
            "gateway": {"enabled": true}, "haproxy": {"enabled": true, "replicas": 1},
        });
        let instance = space.start("cache", spec)?;
        assert_eq!(space.secret("cache-connection", "host")?, format!("cache-gateway.{}.svc", space.name));
        let _trust = tls::trust(&space.secret("cache-connection", "ca.crt")?);
        let (mut load, gateways) = (MixedLoad::start(&instance)?, instance.uids(&["gateway"])?);
        ask::<()>(&mut tls::connect_as_told(&instance.connection_secret()?)?, "PING")?;
        space.kubectl(&["redisop", "status", "cache"])?.expect(0, &["Gateways: 2 of 2 route to", "HAProxy: 1 of 1"])?;
        space.kubectl(&["redisop", "top", "cache"])?.expect(0, &["cache-gateway-", " gateway "])?;
        instance.failover(&[])?.expect(0, &["waited until the gateways"])?;
        load.expect_progress()?;

        let first = space.secret("cache-tls", "tls.crt")?;
        for (secret, patch) in [
            ("cache-tls", json!({"data": {"tls.crt": ""}})),
            ("cache-auth", json!({"stringData": {"password": "next"}})),
            ("cache-internal", json!({"stringData": {"operator": "another-password-for-the-operator"}})),
        ] {
            space.kubectl(&["patch", "secret", secret, "-p", &patch.to_string()])?.ok()?;
        }
        instance.wait_event("PasswordRetired")?;
        instance.wait_event("InternalPasswordsRotated")?;
        eventually("the gateways serve the renewed certificate", || {
            let renewed = space.secret("cache-tls", "tls.crt")?;
            for pod in instance.pod_names("gateway")? {
                ensure!(renewed != first && tls::served((instance.ip(&pod)?, 6379).into())? == renewed);
            }
            Ok(())
        })?;

        instance.restart(&[])?.expect(0, &["handing over from", "restarted 6 pods"])?;
        load.finish()?;
        assert_eq!(instance.uids(&["gateway"])?, gateways);
        instance.restart(&["--component=gateway"])?.expect(0, &["replacing the gateway pods", "restarted 2 pods"])?;
        assert!(instance.uids(&["gateway"])?.is_disjoint(&gateways));
        instance.client("gateway").map(drop)
    })
}
