//! From `INFO` to metrics under the names that redis_exporter gives them, so that its dashboards work.

use std::collections::HashMap;

use redisop_telemetry::metrics::Readings;

/// The fields of `INFO` that are exported under their own name.
const GAUGES: &str = "uptime_in_seconds connected_clients blocked_clients mem_fragmentation_ratio pubsub_channels \
    pubsub_patterns connected_slaves master_repl_offset slave_repl_offset master_sync_in_progress \
    rdb_changes_since_last_save rdb_bgsave_in_progress rdb_last_bgsave_status aof_enabled aof_rewrite_in_progress \
    aof_last_write_status aof_last_bgrewrite_status cluster_enabled cluster_state cluster_slots_assigned \
    cluster_slots_ok cluster_slots_pfail cluster_slots_fail cluster_known_nodes cluster_size cluster_current_epoch \
    sentinel_masters sentinel_tilt";

/// Fields of `INFO` with the names of their metrics. A metric whose name ends in `_total` is a counter.
const RENAMED: [(&str, &str); 23] = [
    ("maxclients", "max_clients"),
    ("maxclients", "config_maxclients"),
    ("used_memory", "memory_used_bytes"),
    ("used_memory_rss", "memory_used_rss_bytes"),
    ("used_memory_peak", "memory_used_peak_bytes"),
    ("used_memory_dataset", "memory_used_dataset_bytes"),
    ("maxmemory", "memory_max_bytes"),
    ("maxmemory", "config_maxmemory"),
    ("loading", "loading_dump_file"),
    ("rdb_last_save_time", "rdb_last_save_timestamp_seconds"),
    ("aof_current_size", "aof_current_size_bytes"),
    ("master_last_io_seconds_ago", "master_last_io_seconds_ago"),
    ("total_connections_received", "connections_received_total"),
    ("rejected_connections", "rejected_connections_total"),
    ("total_commands_processed", "commands_processed_total"),
    ("total_net_input_bytes", "net_input_bytes_total"),
    ("total_net_output_bytes", "net_output_bytes_total"),
    ("expired_keys", "expired_keys_total"),
    ("evicted_keys", "evicted_keys_total"),
    ("keyspace_hits", "keyspace_hits_total"),
    ("keyspace_misses", "keyspace_misses_total"),
    ("used_cpu_sys", "cpu_sys_seconds_total"),
    ("used_cpu_user", "cpu_user_seconds_total"),
];

struct Exporter<'a>(&'a mut Readings);

/// Adds the metrics from the reply to `INFO`. `text` is `None` if the server does not answer.
pub fn read(text: Option<&str>, readings: &mut Readings) {
    readings.flag("redis_up", "Whether the server answers", &[], text.is_some());
    let Some(text) = text else { return };
    let fields: HashMap<&str, &str> = text.lines().filter_map(|line| line.split_once(':')).collect();
    let (field, mut exporter) = (|name: &str| fields.get(name).copied(), Exporter(readings));
    for (from, name) in GAUGES.split_whitespace().map(|name| (name, name)).chain(RENAMED) {
        exporter.add(name, &[], field(from).and_then(number));
    }
    let labelled = |names: &[&'static str]| -> Vec<(&str, &str)> {
        names.iter().map(|name| (*name, field(name).unwrap_or_default())).collect()
    };
    let about = labelled(&["role", "redis_version", "valkey_version", "redis_mode", "maxmemory_policy", "run_id"]);
    exporter.add("instance_info", &about, Some(1.0));
    let link = field("master_link_status").and_then(number);
    exporter.add("master_link_up", &labelled(&["master_host", "master_port"]), link);
    exporter.add("latest_fork_seconds", &[], field("latest_fork_usec").and_then(seconds));
    for (name, value) in fields.iter().filter(|(_, value)| value.contains('=')) {
        exporter.add_record(name, &value.split(',').filter_map(|pair| pair.split_once('=')).collect());
    }
}

impl Exporter<'_> {
    fn add(&mut self, name: &str, labels: &[(&str, &str)], value: Option<f64>) {
        let (name, help) = (format!("redis_{name}"), "From the server's INFO");
        match value {
            Some(value) if name.ends_with("_total") => self.0.counter(&name, help, labels, value),
            Some(value) => self.0.gauge(&name, help, labels, value),
            None => {}
        }
    }

    /// Adds the metrics from a line such as `db0:keys=1,expires=0`.
    fn add_record(&mut self, name: &str, parts: &HashMap<&str, &str>) {
        let text = |part: &str| parts.get(part).copied().unwrap_or_default();
        let is_numbered = |stem: &str| name.strip_prefix(stem).is_some_and(|rest| rest.parse::<u32>().is_ok());
        let mut add_all = |labels: &[(&str, &str)], metrics: &[(&str, &str)]| {
            metrics.iter().for_each(|(part, metric)| self.add(metric, labels, number(text(part))));
        };
        if let Some(command) = name.strip_prefix("cmdstat_") {
            let counts = [
                ("calls", "commands_total"),
                ("failed_calls", "commands_failed_calls_total"),
                ("rejected_calls", "commands_rejected_calls_total"),
            ];
            add_all(&[("cmd", command)], &counts);
            self.add("commands_duration_seconds_total", &[("cmd", command)], seconds(text("usec")));
        } else if let Some(error) = name.strip_prefix("errorstat_") {
            add_all(&[("err", error)], &[("count", "errors_total")]);
        } else if is_numbered("db") {
            add_all(&[("db", name)], &[("keys", "db_keys"), ("expires", "db_keys_expiring")]);
        } else if is_numbered("slave") {
            let replica = [("slave_ip", text("ip")), ("slave_port", text("port")), ("slave_state", text("state"))];
            add_all(&replica, &[("offset", "connected_slave_offset_bytes"), ("lag", "connected_slave_lag_seconds")]);
        } else if is_numbered("master") {
            let master = [("master_name", text("name")), ("master_address", text("address"))];
            add_all(&master, &[("slaves", "sentinel_master_slaves"), ("sentinels", "sentinel_master_sentinels")]);
            let with_status = [master[0], master[1], ("master_status", text("status"))];
            self.add("sentinel_master_status", &with_status, Some(u8::from(text("status") == "ok").into()));
        }
    }
}

fn number(text: &str) -> Option<f64> {
    match text {
        "ok" | "up" => Some(1.0),
        "err" | "fail" | "down" => Some(0.0),
        _ => text.parse().ok(),
    }
}

fn seconds(microseconds: &str) -> Option<f64> {
    Some(number(microseconds)? / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(text: Option<&str>) -> Vec<String> {
        let mut readings = Readings::default();
        read(text, &mut readings);
        readings.text().lines().filter(|line| line.starts_with("redis_")).map(str::to_owned).collect()
    }

    #[test]
    fn a_silent_server_is_only_down() {
        assert_eq!(samples(None), ["redis_up 0"]);
    }

    #[test]
    fn fields_and_records_become_samples() {
        let info = "role:slave\r\nused_memory:1024\r\nmaster_link_status:down\r\nmaster_host:fd00::1\r\n\
                    aof_last_write_status:err\r\ndb3:keys=7,expires=2\r\ncmdstat_acl|setuser:calls=2,usec=500000\r\n\
                    slave0:ip=fd00::2,port=6379,state=online,offset=9,lag=1\r\nerrorstat_\"x\\:count=1\r\n";
        let samples = samples(Some(info));
        for expected in [
            "redis_memory_used_bytes 1024",
            "redis_aof_last_write_status 0",
            r#"redis_master_link_up{master_host="fd00::1",master_port=""} 0"#,
            r#"redis_db_keys{db="db3"} 7"#,
            r#"redis_commands_duration_seconds_total{cmd="acl|setuser"} 0.5"#,
            r#"redis_connected_slave_lag_seconds{slave_ip="fd00::2",slave_port="6379",slave_state="online"} 1"#,
            r#"redis_errors_total{err="\"x\\"} 1"#,
        ] {
            assert!(samples.iter().any(|sample| sample == expected), "{expected} is not in {samples:#?}");
        }
    }
}
