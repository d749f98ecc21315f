//! The server settings that keep a server within its container's memory limit.

use crate::server_config::ServerConfig;

const MAXMEMORY: &str = "maxmemory";
/// The setting that limits the buffers of all clients together.
pub const MAXMEMORY_CLIENTS: &str = "maxmemory-clients";
const OUTPUT_BUFFER_LIMIT: &str = "client-output-buffer-limit";
/// Below this, the server would disconnect clients for ordinary pipelines and values.
const LEAST_FOR_CLIENTS: u64 = 8 << 20;

/// Returns the settings for a server whose container has this memory limit.
///
/// The data gets 75% of the limit. The replicas' buffer, which `maxmemory` does not count, gets 10%. The clients'
/// buffers are counted, and so would evict data: they get 5%. What the user has set takes precedence, except for a
/// `maxmemory` above the limit.
pub fn within_memory_limit(config: &ServerConfig, limit: Option<u64>) -> ServerConfig {
    let mut config = config.clone();
    if let Some(limit) = limit {
        if !config.contains_key(MAXMEMORY) || exceeds_memory_limit(&config, limit) {
            config.insert(MAXMEMORY.into(), vec![(limit / 4 * 3).to_string()]);
        }
        // One setting covers three classes of client, and the last line about a class counts.
        let for_replicas = format!("replica {} {} 60", limit / 10, limit / 20);
        config.entry(OUTPUT_BUFFER_LIMIT.into()).or_default().insert(0, for_replicas);
    }
    if let Some(total) = limit.or(maxmemory(&config)).filter(|bytes| *bytes > 0) {
        config.entry(MAXMEMORY_CLIENTS.into()).or_insert_with(|| vec![(total / 20).max(LEAST_FOR_CLIENTS).to_string()]);
    }
    config
}

/// Returns true if the settings have a `maxmemory` that a container with this limit cannot reach.
pub fn exceeds_memory_limit(config: &ServerConfig, limit: u64) -> bool {
    maxmemory(config) > Some(limit)
}

/// Reads `maxmemory` as the server does: `1k` is 1000 bytes, and `1kb` is 1024.
fn maxmemory(config: &ServerConfig) -> Option<u64> {
    let text = config.get(MAXMEMORY)?.last()?.trim().to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let factor: u64 = match unit {
        "" | "b" => 1,
        "k" => 1000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "kb" => 1 << 10,
        "mb" => 1 << 20,
        "gb" => 1 << 30,
        _ => return None,
    };
    Some(digits.parse::<u64>().ok()?.saturating_mul(factor))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn within(config: Value, limit: Option<u64>) -> Value {
        json!(within_memory_limit(&serde_json::from_value(config).unwrap(), limit))
    }

    #[test]
    fn a_limit_is_shared_among_the_data_the_replicas_and_the_clients() {
        let expected = json!({
            "maxmemory": ["750000000"],
            "client-output-buffer-limit": ["replica 100000000 50000000 60"],
            "maxmemory-clients": ["50000000"],
        });
        assert_eq!(within(json!({}), Some(1_000_000_000)), expected);
        assert_eq!(within(json!({"maxmemory": ["1GB"]}), Some(1_000_000_000)), expected);
        assert_eq!(within(json!({}), None), json!({}));
    }

    #[test]
    fn the_users_settings_take_precedence() {
        let given = json!({
            "maxmemory": ["1g"], "maxmemory-clients": ["0"], "client-output-buffer-limit": ["replica 0 0 0"],
        });
        let mut expected = given.clone();
        expected["client-output-buffer-limit"] = json!(["replica 100000000 50000000 60", "replica 0 0 0"]);
        assert_eq!(within(given, Some(1_000_000_000)), expected);
    }

    #[test]
    fn without_a_limit_the_clients_get_a_share_of_maxmemory() {
        let for_clients = |maxmemory: &str| within(json!({"maxmemory": [maxmemory]}), None)["maxmemory-clients"].take();
        assert_eq!(["2g", "20mb", "0"].map(for_clients), [json!(["100000000"]), json!(["8388608"]), Value::Null]);
    }
}
