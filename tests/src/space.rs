//! A namespace of one's own, which enforces the `restricted` Pod Security level.

mod evidence;

use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::eventually;
use crate::instance::Instance;
use crate::shell::{self, Output};

static API: LazyLock<Result<(Runtime, kube::Client)>> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let client = runtime.block_on(async {
        // A refused eviction is an answer, and a failed request must not be hidden.
        let mut config = kube::Config::infer().await?;
        config.default_retry = false;
        anyhow::Ok(config.try_into()?)
    })?;
    Ok((runtime, client))
});

fn api() -> Result<&'static (Runtime, kube::Client)> {
    API.as_ref().map_err(|error| anyhow!("there is no cluster: {error:#}"))
}

#[derive(Debug)]
pub struct Reply {
    pub is_success: bool,
    pub body: Value,
    pub warnings: Vec<String>,
}

/// Asks the API server. Polling with kubectl would take CPU from the servers under test.
pub fn send(method: &str, path: &str, body: &Value) -> Result<Reply> {
    let (runtime, client) = api()?;
    let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
    let request = request.body(if body.is_null() { vec![] } else { body.to_string().into_bytes() }.into())?;
    let exchange = async {
        let (head, body) = client.send(request).await?.into_parts();
        let warning =
            |header: &http::HeaderValue| serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok();
        Ok(Reply {
            is_success: head.status.is_success(),
            body: serde_json::from_slice(&body.collect_bytes().await?)?,
            warnings: head.headers.get_all("warning").iter().filter_map(warning).collect(),
        })
    };
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(20), exchange).await })?
}

pub fn get(path: &str) -> Result<Value> {
    send("GET", path, &Value::Null)?.ok()
}

impl Reply {
    pub fn ok(self) -> Result<Value> {
        ensure!(self.is_success, "{}", self.body["message"]);
        Ok(self.body)
    }
}

pub struct Space {
    pub name: String,
}

impl Space {
    /// Runs a scenario in a new namespace, and saves its pods' logs if it fails.
    pub fn run(name: &str, test: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let prefix = format!("{}-", name.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": prefix, "labels": labels}});
        let created = send("POST", "/api/v1/namespaces", &namespace)?.ok()?;
        let space = Self { name: created["metadata"]["name"].as_str().context("the namespace has no name")?.into() };

        let checked_test = || test(&space).and_then(|()| space.expect_nothing_erased());
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(checked_test));
        if !matches!(outcome, Ok(Ok(())))
            && let Err(error) = space.save_evidence()
        {
            eprintln!("cannot save the logs: {error:#}");
        }
        let deletion = space.delete();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(deletion)
    }

    /// Ends the scheduled pods at once. Left to the namespace controller, they would take processor time from the next scenarios.
    fn delete(&self) -> Result<()> {
        let namespace = format!("/api/v1/namespaces/{}", self.name);
        send("DELETE", &namespace, &Value::Null)?;
        send("DELETE", &format!("{namespace}/pods?gracePeriodSeconds=1&fieldSelector=spec.nodeName!%3D"), &Value::Null)
            .map(drop)
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<Output> {
        self.kubectl_with(args, "")
    }

    pub fn kubectl_with(&self, args: &[&str], input: &str) -> Result<Output> {
        // After the verb, since kubectl looks for a plugin only before the first flag.
        let (verb, rest) = args.split_first().context("there is no verb")?;
        shell::run(Command::new("kubectl").args([verb, "-n", &*self.name]).args(rest), input)
    }

    /// kubectl's own wait goes by name, and never ends if a StatefulSet has replaced the pod at the wrong moment.
    pub fn delete_pods(&self, args: &[&str]) -> Result<()> {
        let deleted = self.kubectl(&[&["delete", "pods", "--wait=false", "-o=name"], args].concat())?.ok()?;
        let is_going = |pod: &Value| {
            pod["metadata"]["deletionTimestamp"].is_string()
                && deleted.lines().any(|line| line.strip_prefix("pod/") == pod["metadata"]["name"].as_str())
        };
        eventually("the pods are gone", || {
            ensure!(!self.list("v1", "pods")?.iter().any(is_going));
            Ok(())
        })
    }

    pub fn apply(&self, object: &Value) -> Result<Output> {
        self.kubectl_with(&["apply", "-f", "-"], &object.to_string())
    }

    /// An object or a list in this namespace, such as `get("apps/v1", "statefulsets/cache-redis")`.
    pub fn get(&self, api_version: &str, path: &str) -> Result<Value> {
        let root = if api_version == "v1" { "api" } else { "apis" };
        get(&format!("/{root}/{api_version}/namespaces/{}/{path}", self.name))
    }

    pub fn list(&self, api_version: &str, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(api_version, path)?["items"].take())?)
    }

    pub fn secret(&self, name: &str, key: &str) -> Result<String> {
        let value: ByteString =
            serde_json::from_value(self.get("v1", &format!("secrets/{name}"))?["data"][key].take())?;
        Ok(String::from_utf8(value.0)?)
    }

    /// Where the objects of one of our kinds are, such as `collection("Redis")`.
    pub fn collection(&self, kind: &str) -> String {
        let (root, namespace) = ("/apis/redisop.dev/v1alpha1", &self.name);
        match kind {
            "RedisopPolicy" => format!("{root}/redisoppolicies"),
            "Redis" => format!("{root}/namespaces/{namespace}/redises"),
            _ => format!("{root}/namespaces/{namespace}/{}s", kind.to_lowercase()),
        }
    }

    /// Sends a creation as kubectl would, and stores nothing.
    pub fn dry_run(&self, object: &Value) -> Result<Reply> {
        let collection = self.collection(object["kind"].as_str().unwrap_or_default());
        send("POST", &format!("{collection}?dryRun=All&fieldValidation=Strict"), object)
    }

    /// A policy that selects this namespace alone, and is deleted with it. Its name starts with the namespace's.
    pub fn policy(&self, name: &str, mut spec: Value) -> Result<Value> {
        spec["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] = self.name.as_str().into();
        let uid = get(&format!("/api/v1/namespaces/{}", self.name))?["metadata"]["uid"].take();
        let mut policy = resource("RedisopPolicy", &format!("{}-{name}", self.name), spec);
        policy["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "Namespace", "name": self.name, "uid": uid}]);
        Ok(policy)
    }

    /// Applies a [`Self::policy`], and waits until every webhook knows it.
    pub fn enact(&self, name: &str, spec: Value) -> Result<Value> {
        let policy = self.policy(name, spec)?;
        self.apply(&policy)?.ok()?;
        crate::operator::wait_for_policies()?;
        Ok(policy)
    }

    /// Applies a Redis, without waiting for it.
    pub fn create(&self, name: &str, spec: Value) -> Result<Instance<'_>> {
        self.apply(&redis(name, spec))?.ok()?;
        Ok(Instance { space: self, name: name.to_owned(), kind: Default::default() })
    }

    pub fn start(&self, name: &str, spec: Value) -> Result<Instance<'_>> {
        let instance = self.create(name, spec)?;
        instance.wait_ready()?;
        Ok(instance)
    }
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "redisop.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn redis(name: &str, spec: Value) -> Value {
    resource("Redis", name, spec)
}
