//! The plugin against an API server that gives scripted replies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Output};
use std::sync::mpsc;

use anyhow::Result;
use serde_json::{Value, json};

fn redis(version: &str, cut_over: bool) -> (u16, Value) {
    let metadata = json!({"name": "cache", "namespace": "shop", "uid": "1", "resourceVersion": version});
    let spec = json!({"replicaOf": {"host": "old", "cutOver": cut_over}});
    (200, json!({"apiVersion": "redisop.dev/v1alpha1", "kind": "Redis", "metadata": metadata, "spec": spec}))
}

fn conflict() -> (u16, Value) {
    (409, json!({"kind": "Status", "status": "Failure", "reason": "Conflict", "code": 409, "message": "modified"}))
}

const ABANDON: &[&str] = &["migrate", "cache", "--abandon"];

struct Request {
    /// The request line and the headers.
    head: Vec<String>,
    body: Vec<u8>,
}

/// Runs `migrate --abandon`, whose Redis may change between the plugin's read and its deletion.
/// Returns its output, and the resourceVersion that each of its deletions demanded.
fn abandon(replies: Vec<(u16, Value)>) -> Result<(Output, Vec<Value>)> {
    let (output, requests) = run(ABANDON, json!({}), replies)?;
    let mut versions = vec![];
    for deletion in requests.iter().filter(|request| request.head[0].starts_with("DELETE")) {
        versions.push(serde_json::from_slice::<Value>(&deletion.body)?["preconditions"]["resourceVersion"].take());
    }
    Ok((output, versions))
}

/// Runs the command as this user of a kubeconfig, against a server that gives these replies in turn.
fn run(arguments: &[&str], user: Value, replies: Vec<(u16, Value)>) -> Result<(Output, Vec<Request>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let kubeconfig = tempfile::NamedTempFile::new()?;
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "shop"}}],
        "users": [{"name": "test", "user": user}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
    });
    std::fs::write(&kubeconfig, config.to_string())?;

    let (requests, received) = mpsc::channel();
    std::thread::spawn(move || -> Result<()> {
        for (code, reply) in replies {
            let mut stream = BufReader::new(listener.accept()?.0);
            let head: Vec<String> =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body)?;
            requests.send(Request { head, body })?;
            write!(stream.get_mut(), "HTTP/1.1 {code} -\r\nConnection: close\r\n\r\n{reply}")?;
        }
        Ok(())
    });

    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-redisop"));
    let output = command.args(arguments).env("KUBECONFIG", kubeconfig.path()).output()?;
    Ok((output, received.try_iter().collect()))
}

#[test]
fn a_status_update_does_not_fail_the_command() -> Result<()> {
    let (output, deletions) = abandon(vec![redis("7", false), conflict(), redis("8", false), redis("8", false)])?;
    assert!(String::from_utf8_lossy(&output.stdout).contains("redis/cache deleted"), "{output:?}");
    assert_eq!((output.status.code(), deletions), (Some(0), vec![json!("7"), json!("8")]));
    Ok(())
}

#[test]
fn a_cutover_that_was_requested_meanwhile_keeps_the_redis() -> Result<()> {
    let (output, deletions) = abandon(vec![redis("7", false), conflict(), redis("8", true)])?;
    assert!(String::from_utf8_lossy(&output.stderr).contains("Nothing was deleted"), "{output:?}");
    assert_eq!((output.status.code(), deletions), (Some(1), vec![json!("7")]));
    Ok(())
}

#[test]
fn a_node_is_not_called_safe_to_drain_by_one_who_may_not_list_every_kind() -> Result<()> {
    let empty = (200, json!({"metadata": {}, "items": []}));
    let refusal = json!({"kind": "Status", "status": "Failure", "code": 403, "message": "redisclusters is forbidden"});
    let node = (200, json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node1"}}));
    let (output, _) = run(
        &["doctor", "--node", "node1"],
        json!({}),
        vec![empty.clone(), (403, refusal), empty.clone(), empty, node],
    )?;
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("RedisCluster\n  Fragile: its resources not checked"), "{output:?}");
    assert!(text.contains("node1 is not safe to drain"), "{output:?}");
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}

#[test]
fn a_credential_plugin_runs_once_and_again_only_for_a_token_that_has_expired() -> Result<()> {
    for (expiry, tokens) in [("2999-01-01T00:00:00Z", [1, 1]), ("2000-01-01T00:00:00Z", [2, 3])] {
        // The token is the number of times that the plugin has run.
        let runs = tempfile::NamedTempFile::new()?;
        let credential = json!({"status": {"token": "%d", "expirationTimestamp": expiry}});
        let script = format!(r#"echo >>"$0"; printf '{credential}' $(wc -l <"$0")"#);
        let user = json!({"exec": {"command": "sh", "args": ["-c", script, runs.path()]}});

        let (output, requests) = run(ABANDON, user, vec![redis("7", false), redis("7", false)])?;
        let headers = requests.iter().flat_map(|request| &request.head);
        let sent = headers.filter_map(|line| line.strip_prefix("authorization: Bearer ")?.parse::<usize>().ok());
        assert_eq!(Vec::from_iter(sent), tokens, "{output:?}");
        assert_eq!(std::fs::read_to_string(&runs)?.lines().count(), tokens[1]);
    }
    Ok(())
}
