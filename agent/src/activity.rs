//! `GET /activity`: how busy the server is, and its slowest commands.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use redis::{InfoDict, Value, cmd, from_redis_value_ref};
use redisop_client::credential::Credential;
use redisop_client::server::{Server, ServerError};
use redisop_protocol::activity::{Activity, PATH, SlowCommand};
use tokio::sync::Mutex;

const TIMEOUT: Duration = Duration::from_millis(1500);
/// How long an answer is cached. Anyone may ask, and must not be able to keep the server busy that way.
const FRESH_FOR: Duration = Duration::from_millis(500);
/// The default length of the slow log.
const ENTRIES_READ: usize = 128;
const ENTRIES_SHOWN: usize = 10;
const LONGEST_NAME: usize = 64;

/// When the server was last asked, and its answer if it gave one.
type Reading = (Instant, Option<Activity>);

/// Returns the route for the server at this address.
pub fn route(address: SocketAddr, token: Credential) -> Router {
    let last: Arc<Mutex<Option<Reading>>> = Arc::default();
    let answer = async move || {
        let mut last = last.lock().await;
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() > FRESH_FOR) {
            // A caller that hangs up cancels the reading, and that must count as one too.
            *last = Some((Instant::now(), None));
            let activity = read(address, &token).await.ok();
            *last = Some((Instant::now(), activity));
        }
        last.clone().and_then(|(_, activity)| activity).map(Json).ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    Router::new().route(PATH, get(move || async move { answer().await }))
}

async fn read(address: SocketAddr, token: &Credential) -> Result<Activity, ServerError> {
    let mut server = Server::connect(address, token, TIMEOUT).await?;
    let info: InfoDict = server.query(cmd("INFO").arg("all")).await?;
    let entries: Vec<Vec<Value>> = server.query(cmd("SLOWLOG").arg("GET").arg(ENTRIES_READ)).await?;
    let mut slow_commands: Vec<SlowCommand> = entries.iter().filter_map(|entry| slow_command(entry, &info)).collect();
    slow_commands.sort_by_key(|entry| std::cmp::Reverse(entry.microseconds));
    slow_commands.truncate(ENTRIES_SHOWN);
    let number = |field: &str| info.get(field).unwrap_or(0);
    Ok(Activity {
        operations_per_second: number("instantaneous_ops_per_sec"),
        clients: number("connected_clients"),
        evicted_keys: number("evicted_keys"),
        slow_commands,
    })
}

fn slow_command(entry: &[Value], info: &InfoDict) -> Option<SlowCommand> {
    let [_, time, microseconds, words, client_address, client_name, ..] = entry else { return None };
    let text = |value: &Value| match value {
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).chars().take(LONGEST_NAME).collect(),
        _ => String::new(),
    };
    let words: Vec<String> = words.as_sequence()?.iter().take(2).map(text).collect();
    // The second word is a key or a value, unless the server counts it as a subcommand.
    let has_subcommand = info.contains_key(&format!("cmdstat_{}", words.join("|").to_lowercase()).as_str());
    Some(SlowCommand {
        time: Timestamp::from_second(from_redis_value_ref(time).ok()?).ok()?,
        microseconds: from_redis_value_ref(microseconds).ok()?,
        command: if has_subcommand { words.join(" ") } else { words.first()?.clone() }.to_uppercase(),
        client_address: text(client_address),
        client_name: text(client_name),
    })
}
