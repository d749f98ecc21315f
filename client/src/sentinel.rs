//! The commands that read a Sentinel's view and ask for its vote.

use std::collections::HashMap;
use std::net::IpAddr;

use redis::{cmd, pipe};
use redisop_protocol::info::MissingField;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::sentinel::{KnownPeer, KnownReplica, SentinelTuning, SentinelView, Vote};

use crate::server::{Server, ServerError};

struct Fields(HashMap<String, String>);

impl Fields {
    fn get<T: std::str::FromStr>(&self, name: &'static str) -> Result<T, MissingField> {
        self.0.get(name).and_then(|value| value.parse().ok()).ok_or(MissingField(name))
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.0.get("flags").is_some_and(|flags| flags.split(',').any(|each| each == flag))
    }

    fn is_up(&self) -> bool {
        !self.has_flag("s_down") && !self.has_flag("disconnected")
    }
}

impl Server {
    /// Returns what this Sentinel believes about the master, its replicas and the other Sentinels.
    pub async fn sentinel_view(&mut self, master_name: &str) -> Result<SentinelView, ServerError> {
        type Address = (String, String);
        type Map = HashMap<String, String>;
        // While a Sentinel runs a failover, `SENTINEL MASTER` lists the new epoch beside the old address. Only
        // `GET-MASTER-ADDR-BY-NAME` gives the new address. We ask it first and last, to be sure that address and epoch
        // belong together.
        let mut questions = pipe();
        for question in ["GET-MASTER-ADDR-BY-NAME", "MASTER", "REPLICAS", "SENTINELS", "GET-MASTER-ADDR-BY-NAME"] {
            questions.cmd("SENTINEL").arg(question).arg(master_name);
        }
        let (before, master, replicas, peers, after): (Address, Map, Vec<Map>, Vec<Map>, Address) =
            self.pipeline(&questions).await?;
        if before != after {
            return Box::pin(self.sentinel_view(master_name)).await;
        }

        let master = Fields(master);
        let millis = |name: &'static str| master.get(name).map(std::time::Duration::from_millis);
        let replica = |fields: Fields| {
            let promotable = fields.is_up() && fields.get::<u32>("slave-priority").ok()? > 0;
            Some(KnownReplica { ip: fields.get("ip").ok()?, promotable })
        };
        let peer = |fields: Fields| {
            Some(KnownPeer { ip: fields.get("ip").ok()?, id: fields.get("runid").ok()?, reachable: fields.is_up() })
        };
        // Between a promotion and the end of the failover, the Sentinel's flags still refer to the previous master.
        let master_has = |flag: &str| master.has_flag(flag) && master.0.get("ip") == Some(&after.0);
        let mut view = SentinelView {
            master: after.0.parse().map_err(|_| MissingField("the master's address"))?,
            epoch: master.get("config-epoch")?,
            master_down: master_has("s_down"),
            failing_over: master.has_flag("failover_in_progress"),
            is_replacing_master: master_has("failover_in_progress"),
            replicas: replicas.into_iter().map(Fields).filter_map(replica).collect(),
            peers: peers.into_iter().map(Fields).filter_map(peer).collect(),
            tuning: SentinelTuning {
                master_name: master_name.to_owned(),
                quorum: master.get("quorum")?,
                down_after: millis("down-after-milliseconds")?,
                failover_timeout: millis("failover-timeout")?,
                parallel_syncs: master.get("parallel-syncs")?,
            },
        };
        view.replicas.sort_by_key(|replica| replica.ip);
        view.peers.sort_by_key(|peer| peer.ip);
        Ok(view)
    }

    /// Asks for a vote, the way Sentinels ask each other. Epoch 0 casts none and only reads the last one.
    pub async fn ask_for_vote(&mut self, master: IpAddr, epoch: u64, candidate: &str) -> Result<Vote, ServerError> {
        let mut request = cmd("SENTINEL");
        request.arg("IS-MASTER-DOWN-BY-ADDR").arg(master.to_string()).arg(REDIS_PORT).arg(epoch).arg(candidate);
        let (_down, candidate, epoch): (i64, String, u64) = self.query(&request).await?;
        Ok(Vote { candidate: (candidate != "*").then_some(candidate), epoch })
    }
}
