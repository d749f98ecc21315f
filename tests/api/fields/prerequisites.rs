//! The objects that the cases' specs refer to.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use redisop_certs::issue::Bundle;
use redisop_tests::space::{self, Space};
use serde_json::json;
use time::OffsetDateTime;

use crate::harness::kubernetes::create;
use crate::harness::{CRDS, establish};

/// Creates the Secrets, the service account, the PVCs, their storage class and the kind PodMonitor.
pub fn create_all(space: &Space) -> Result<()> {
    let collection = |plural: &str| format!("/api/v1/namespaces/{}/{plural}", space.name);
    let names = ["mine.example.com".to_owned()];
    let certificate =
        Bundle::default().renewed_for(&names, OffsetDateTime::now_utc())?.context("nothing was issued")?;
    for (name, values) in [
        ("mine", json!({"password": "one", "other": "two"})),
        ("rotating", json!({"password": "one"})),
        ("pair", json!({"key": "a-key-that-has-thirty-two-letters\n"})),
        ("store", json!({"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"})),
        ("certificate", json!(BTreeMap::from(certificate.entries()))),
    ] {
        create(&collection("secrets"), &json!({"metadata": {"name": name}, "stringData": values}))?;
    }
    create(&collection("serviceaccounts"), &json!({"metadata": {"name": "mine"}}))?;

    // A PVC of such a class counts as usable while it is pending.
    let metadata = json!({"name": "late", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class =
        json!({"metadata": metadata, "provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"});
    create("/apis/storage.k8s.io/v1/storageclasses", &class)?;
    for name in ["first", "second", "records"] {
        let resources = json!({"requests": {"storage": "1Gi"}});
        let spec = json!({"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": resources});
        create(&collection("persistentvolumeclaims"), &json!({"metadata": {"name": name}, "spec": spec}))?;
    }
    define_pod_monitors()
}

/// Gives the Secret another password.
pub fn rotate_password(space: &Space, secret: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{}/secrets/{secret}", space.name);
    space::send("PATCH", &path, &json!({"stringData": {"password": "rotated"}}))?.ok().map(drop)
}

fn define_pod_monitors() -> Result<()> {
    const NAME: &str = "podmonitors.monitoring.coreos.com";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": "PodMonitor", "plural": "podmonitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    create(CRDS, &json!({"metadata": {"name": NAME}, "spec": spec}))?;
    establish(NAME)
}
