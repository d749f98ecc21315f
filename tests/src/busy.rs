//! Keeping a server busy.

use std::time::Duration;

use redis::{Connection, RedisResult};

/// Runs a script that writes the key, and then keeps the server busy.
pub fn write_slowly(server: &mut Connection, key: &str, time: Duration) -> RedisResult<()> {
    // Servers after 7.0 stop their clock during a script, so there it goes by the CPU time.
    const SCRIPT: &str = "redis.call('SET', KEYS[1], 'written')
        local function wall() local time = redis.call('TIME') return time[1] + time[2] / 1e6 end
        local function cpu() return tonumber(string.match(redis.call('INFO', 'cpu'), 'used_cpu_user:([%d.]+)')) end
        local by_wall, by_cpu = wall() + ARGV[1], cpu() + ARGV[1]
        while wall() < by_wall and cpu() < by_cpu do for _ = 1, 100000 do end end";
    server.set_read_timeout(Some(time + Duration::from_secs(60)))?;
    redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key).arg(time.as_secs_f64()).exec(server)
}
