//! What an agent tells `top`.

use anyhow::Result;
use redisop_protocol::activity::{Activity, PATH};
use redisop_protocol::names::AGENT_PORT;
use redisop_tests::instance::ask;
use redisop_tests::rig::Rig;
use redisop_tests::{Database, http, on_each_server};
use serde_json::json;

on_each_server!(the_slow_log_is_served_without_keys_and_values);
fn the_slow_log_is_served_without_keys_and_values(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image, "replicas": 1}))?;
    let mut server = instance.admin("cache-redis-0")?;
    ask::<()>(&mut server, "CLIENT SETNAME reports")?;
    ask::<()>(&mut server, "SLOWLOG RESET")?;
    // One transaction, so that the log gets these commands and none of the agent's.
    let mut commands = redis::pipe();
    for command in ["CONFIG SET slowlog-log-slower-than 0", "set secret-key secret-value", "OBJECT ENCODING secret-key"]
    {
        commands.add_command(redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).clone());
    }
    commands.atomic().cmd("CONFIG").arg(&["SET", "slowlog-log-slower-than", "-1"]).exec(&mut server)?;

    let (status, body) = http::send((instance.ip("cache-redis-0")?, AGENT_PORT), &format!("GET {PATH}"), "")?;
    assert!(status == 200 && !body.to_lowercase().contains("secret"), "{status} {body}");
    let activity: Activity = serde_json::from_str(&body)?;
    let own = activity.slow_commands.iter().filter(|entry| entry.client_name == "reports");
    let mut commands = Vec::from_iter(own.map(|entry| entry.command.as_str()));
    commands.sort_unstable();
    assert_eq!(commands, ["CONFIG SET", "OBJECT ENCODING", "SET"]);
    assert!(activity.clients >= 2, "{activity:?}");
    Ok(())
}
