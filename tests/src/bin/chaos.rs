//! `make chaos`: random faults on a real cluster under load.

use anyhow::{Context, Result, bail};
use redisop_api::duration;
use redisop_protocol::names::TargetKind;
use redisop_tests::chaos::{self, Options};

fn main() -> Result<()> {
    let [kind, time, seed, timeline] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("usage: chaos KIND TIME SEED|random FILE.svg");
    };
    let kind = kind.parse().ok().filter(|kind| TargetKind::DATABASES.contains(kind));
    let kind = kind.with_context(|| format!("KIND is {kind:?}; use Redis or RedisCluster"))?;
    let time = duration::parse(time).with_context(|| format!("TIME is {time:?}"))?;
    let seed = match seed.as_str() {
        "random" => fastrand::u32(..).into(),
        text => text.parse().with_context(|| format!("SEED is {text:?}; give a whole number"))?,
    };
    println!("The seed is {seed}");
    chaos::run(&Options { kind, seed, time, timeline: timeline.into() })
}
