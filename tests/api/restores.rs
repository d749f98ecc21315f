//! Objects that come back from a backup of the namespace, without their status, uid and owner.

use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

use crate::harness::ControlPlane;
use crate::harness::kubernetes::create;

/// Returns the object as Velero would create it again under this name.
fn restored(stored: &Value, name: &str) -> Value {
    let metadata = &stored["metadata"];
    json!({
        "apiVersion": stored["apiVersion"], "kind": stored["kind"], "spec": stored["spec"],
        "metadata": {"name": name, "labels": metadata["labels"], "annotations": metadata["annotations"]},
    })
}

#[test]
fn a_restored_operation_does_not_run_again_and_a_renamed_copy_does() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("restore", |space| {
        space.create("cache", json!({}))?;
        let operations = format!("/apis/redisop.dev/v1alpha1/namespaces/{}/redisopoperations", space.name);
        let wait_for_status = |name: &str| {
            eventually("the controller has taken it up", || {
                let operation = space::get(&format!("{operations}/{name}"))?;
                ensure!(operation["status"].is_object());
                Ok(operation)
            })
        };
        let spec = json!({"target": {"kind": "Redis", "name": "cache"}, "restart": {}});
        create(&operations, &space::resource("RedisopOperation", "restart", spec))?;
        let saved = wait_for_status("restart")?;
        space::send("DELETE", &format!("{operations}/restart"), &Value::Null)?.ok()?;

        create(&operations, &restored(&saved, "restart"))?;
        let status = wait_for_status("restart")?["status"].take();
        assert_eq!(status["phase"], "Cancelled", "{status}");
        assert!(status["message"].to_string().contains("it was restored"), "{status}");

        create(&operations, &restored(&saved, "again"))?;
        assert_ne!(wait_for_status("again")?["status"]["phase"], "Cancelled");
        Ok(())
    })
}
