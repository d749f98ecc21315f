//! What the CEL rules of an operation and `kubectl redisop check` have in common: the fixed fields and the messages.

pub const FIXED: [&str; 5] = ["target", "failover", "restart", "backup", "startWithin"];
pub const UNCHANGEABLE: &str = "an operation cannot be changed, apart from setting cancel to true; create another one";
pub const NOTHING_TO_DO: &str = "there is nothing to do; add failover: {}, restart: {} or backup: {}";
pub const TOO_MUCH_TO_DO: &str = "failover and restart are both set; create an operation for each";
pub const BACKUP_GOES_ALONE: &str = "a backup is set beside a failover or a restart; create an operation for each";
pub const HAS_NO_BACKUPS: &str = "only a Redis or a RedisCluster can be backed up; target one of those";
pub const FULL_IS_WHOLE: &str = "a full restart takes every pod; remove pod and component, or use Rolling";
pub const FORCE_NEEDS_A_POD: &str = "a forced failover is your choice of a pod; name it in to";
pub const HAS_NO_SHARDS: &str = "a Redis has no shards; remove failover.shard, or target a RedisCluster";
pub const NEEDS_A_SHARD: &str =
    "a RedisCluster has a master in each shard; set failover.shard, or name a pod in failover.to";
pub const HAS_NO_MASTER: &str = "an NFSServer has no master to fail over; restart it instead";
pub const ONLY_HANDS_OVER: &str =
    "the leader of a StatefulSet can only hand over; remove failover.shard and failover.force";
pub const NO_DURATION: &str = "this is not a duration; write it like 30s, 1m30s, or as a number of seconds";
pub const SWITCHOVER_GOES_ALONE: &str =
    "only a Redis has another site, which chooses its own pod; remove failover.to, or failover.toPeerSite";
