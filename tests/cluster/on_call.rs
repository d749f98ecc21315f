//! What someone who was paged sees, with the role `redisop-on-call`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use redisop_protocol::history::{Cause, MasterChange};
use redisop_tests::instance::{Instance, ask};
use redisop_tests::shell::Output;
use redisop_tests::{Database, eventually};
use serde_json::Value;

fn as_on_call(instance: &Instance<'_>, args: &[&str]) -> Result<Output> {
    instance.space.kubectl(&[&["redisop"], args, &["--as=night"]].concat())
}

/// Comes after failovers, a deletion, a kill, another failover and a restart that has replaced every pod.
pub fn the_history_and_the_events_tell_crashes_from_planned_work(instance: &Instance<'_>) -> Result<()> {
    let space = instance.space;
    space.kubectl(&["create", "rolebinding", "night", "--clusterrole=redisop-on-call", "--user=night"])?.ok()?;
    let listed = eventually("the role is in effect", || as_on_call(instance, &["history", "cache", "-o=json"])?.ok())?;
    let changes: Vec<MasterChange> = serde_json::from_str(&listed)?;
    let mut causes = Vec::from_iter(changes.iter().map(|change| (change.cause, change.planned)));
    // The restart begins with a failover to the first pod, unless the last crash has made that the master.
    let last_crash = changes.iter().rfind(|change| !change.planned).map(|change| change.to.as_str());
    let to_first_pod = (last_crash != Some("cache-redis-0")).then_some(Cause::Failover);
    causes.dedup();
    let expected = [Cause::Failover, Cause::PodDeleted, Cause::PodUnreachable].into_iter().chain(to_first_pod);
    let expected =
        Vec::from_iter(expected.chain([Cause::Restart]).map(|cause| (cause, cause != Cause::PodUnreachable)));
    assert_eq!(causes, expected, "{listed}");
    assert!(changes.windows(2).all(|pair| pair[1].from.as_ref() == Some(&pair[0].to)), "{listed}");
    assert_eq!(changes, instance.target()?.status.history);
    as_on_call(instance, &["history", "cache"])?.expect(0, &["may be lost  UNPLANNED: the master's container"])?;

    let events = space.list("v1", "events?fieldSelector=reason=MasterLost,type=Warning")?;
    let crashes = Vec::from_iter(changes.iter().filter(|change| !change.planned));
    assert_eq!(events.len(), crashes.len(), "{events:?}");
    for MasterChange { epoch, cause, .. } in crashes {
        instance.wait_event_saying("MasterLost", &format!("in epoch {epoch}, because {}", cause.explanation()))?;
    }
    Ok(())
}

/// Needs the role binding of the step above.
pub fn top_shows_the_load_and_the_slow_log(instance: &Instance<'_>) -> Result<()> {
    let mut server = instance.admin(&instance.wait_ready()?)?;
    ask::<()>(&mut server, "CLIENT SETNAME reports")?;
    let script = "local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end \
                  local start = now() while now() - start < 0.3 do end";
    redis::cmd("EVAL").arg(script).arg(1).arg("\x1b[2Jsecret").exec(&mut server)?;
    let piped = as_on_call(instance, &["top", "cache"])?;
    piped.expect(0, &["OPS/S", "master", "replica", " MiB", " ms  EVAL", " reports"])?;
    assert!(!piped.stdout.contains('\x1b') && !piped.stdout.contains("secret"), "{piped:?}");
    let all: Value = serde_json::from_str(&as_on_call(instance, &["top", "-o=json"])?.ok()?)?;
    assert!(all[0]["pods"][2]["clients"].as_u64() > Some(0), "{all}");

    // `script` gives the command a pseudo-terminal, and `stty` shows in what state the command has left it.
    let command =
        format!("stty rows 30 cols 150; kubectl redisop top cache -n {} --as=night && stty", instance.space.name);
    let mut terminal = Command::new("timeout")
        .args(["120", "script", "--quiet", "--return", "--command", &command, "/dev/null"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut keys, screen) = terminal.stdin.take().zip(terminal.stdout.take()).context("there are no pipes")?;
    let (mut screen, mut shown) = (BufReader::new(screen), vec![]);
    while String::from_utf8_lossy(&shown).matches("Slowest commands").count() < 2 {
        ensure!(screen.read_until(b'K', &mut shown)? > 0, "no second frame: {}", String::from_utf8_lossy(&shown));
    }
    keys.write_all(b"q")?;
    screen.read_to_end(&mut shown)?;
    assert!(terminal.wait()?.success());
    let shown = String::from_utf8(shown)?;
    let (frames, after) = shown.split_once("\x1b[?25h\x1b[?1049l").context("the screen was not given back")?;
    assert!(frames.starts_with("\x1b[?1049h") && frames.contains(" ms  EVAL"), "{frames:?}");
    assert!(after.contains("speed") && !after.contains("-icanon"), "{after:?}");
    Ok(())
}
