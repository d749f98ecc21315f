use std::io::Write;

use anyhow::Result;
use redisop_tests::space::{self, Space};
use redisop_tests::{REDIS_7, REDIS_8, VALKEY_9};
use serde_json::json;

#[test]
fn an_image_goes_back_only_until_it_has_led() -> Result<()> {
    Space::run("downgrade", |space| {
        let instance = space.start("cache", json!({"image": REDIS_7, "replicas": 1, "storage": {"size": "1Gi"}}))?;
        for image in [REDIS_8, REDIS_7, REDIS_8] {
            instance.patch(json!({"image": image, "paused": true}))?;
            instance.wait_for("the image is accepted", |status| {
                status.accepted.as_ref().is_some_and(|spec| spec.image == image)
            })?;
        }
        instance.patch(json!({"paused": false}))?;
        instance.wait_for("Redis 8 leads", |status| {
            status.led_version.as_ref().is_some_and(|led| led.starts_with("Redis 8.8"))
        })?;

        let mut stored = tempfile::NamedTempFile::new()?;
        write!(stored, "{}", space.kubectl(&["get", "redis", "-o", "yaml"])?.ok()?)?;
        for image in [REDIS_7, VALKEY_9] {
            let manifest =
                space::redis("cache", json!({"image": image, "replicas": 1, "storage": {"size": "1Gi"}})).to_string();
            for command in [&["apply"][..], &["redisop", "check", "--stored", &stored.path().to_string_lossy()]] {
                let output = space.kubectl_with(&[command, &["-f", "-"]].concat(), &manifest)?;
                output.expect(1, &["spec.image: Redis 8.8 has been the master", "use Redis 8.8 or later"])?;
            }
        }
        Ok(())
    })
}
