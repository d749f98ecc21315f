//! Each of the rig's faults really does what it says, and ends when it is dropped.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use redis::{Commands, Connection};
use redisop_protocol::names::{AGENT_PORT, REDIS_PORT};
use redisop_tests::instance::{ask, info};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Damage, Host, Pod, Rig, RigInstance, Stop, Traffic, Verdict};
use redisop_tests::{Database, agents, eventually};
use serde_json::json;

const POD: &str = "cache-redis-0";
/// After this long without an answer, none is coming.
const SILENCE: Duration = Duration::from_millis(1500);

/// What an attempt to connect meets.
#[derive(Debug, PartialEq, Eq)]
enum Met {
    Answer,
    Refusal,
    Silence,
}

/// A lone data pod, and a host on which something listens.
struct Scene {
    instance: RigInstance,
    pod: Arc<Pod>,
    peer: Host,
    listener: TcpListener,
}

impl Scene {
    fn new() -> Result<Self> {
        let rig = Rig::new()?;
        let instance = rig.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        let peer = rig.add_host()?;
        let listener = inside(&peer, || TcpListener::bind((peer.ip, 7000)))??;
        Ok(Self { pod: instance.pod(POD)?, instance, peer, listener })
    }

    /// What a connection to the server meets, one to the agent, and one from the pod to the other host.
    fn probe(&self) -> Result<[Met; 3]> {
        let port = self.listener.local_addr()?.port();
        let outgoing = inside(&self.pod.host, || dial(self.peer.ip, port))?;
        Ok([dial(self.pod.host.ip, REDIS_PORT)?, dial(self.pod.host.ip, AGENT_PORT)?, outgoing?])
    }

    /// Blocks the traffic for one probe, and checks that all is well afterwards.
    fn probe_under(&self, traffic: Traffic<'_>, verdict: Verdict) -> Result<[Met; 3]> {
        let fault = self.pod.block(traffic, verdict)?;
        let met = self.probe()?;
        drop(fault);
        assert_eq!(self.probe()?, [Met::Answer, Met::Answer, Met::Answer]);
        Ok(met)
    }

    fn server(&self) -> Result<Connection> {
        self.instance.admin(POD)
    }

    /// A connection on which a fault is expected to leave requests unanswered.
    fn client_with_timeout(&self) -> Result<Connection> {
        let connection = self.instance.admin(POD)?;
        connection.set_read_timeout(Some(SILENCE))?;
        Ok(connection)
    }

    fn run_id(&self) -> Result<String> {
        eventually("the server answers", || info(&mut self.server()?, "run_id"))
    }
}

fn inside<T: Send>(host: &Host, work: impl FnOnce() -> T + Send) -> Result<T> {
    let namespace = host.namespace()?;
    let outcome =
        thread::scope(|scope| scope.spawn(|| setns(namespace, CloneFlags::CLONE_NEWNET).map(|()| work())).join());
    Ok(outcome.ok().context("the thread has panicked")??)
}

fn dial(ip: IpAddr, port: u16) -> io::Result<Met> {
    match TcpStream::connect_timeout(&(ip, port).into(), SILENCE) {
        Ok(_) => Ok(Met::Answer),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(Met::Refusal),
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(Met::Silence),
        Err(error) => Err(error),
    }
}

/// How many ICMP "destination unreachable" messages have come to the test's own network namespace.
fn icmp_refusals() -> Result<u64> {
    let table = std::fs::read_to_string("/proc/self/net/snmp")?;
    let mut rows = table.lines().filter(|line| line.starts_with("Icmp:")).map(str::split_whitespace);
    let (names, values) = rows.next().zip(rows.next()).context("there are no ICMP counters")?;
    Ok(names.zip(values).find(|(name, _)| *name == "InDestUnreachs").context("the counter is missing")?.1.parse()?)
}

fn time_of(work: impl FnOnce() -> redis::RedisResult<()>) -> Result<Duration> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed())
}

#[test]
fn a_drop_silences_new_and_open_connections_but_none_within_the_pod() -> Result<()> {
    let scene = Scene::new()?;
    assert_eq!(scene.probe_under(Traffic::All, Verdict::Drop)?, [Met::Silence, Met::Silence, Met::Silence]);
    let mut open = scene.client_with_timeout()?;
    let _fault = scene.pod.block(Traffic::All, Verdict::Drop)?;
    assert!(ask::<()>(&mut open, "PING").is_err_and(|error| error.is_timeout()));
    assert_eq!(inside(&scene.pod.host, || dial(scene.pod.host.ip, REDIS_PORT))??, Met::Answer);
    Ok(())
}

#[test]
fn a_reset_refuses_new_connections_and_ends_open_ones() -> Result<()> {
    let scene = Scene::new()?;
    assert_eq!(scene.probe_under(Traffic::All, Verdict::Reset)?, [Met::Refusal, Met::Refusal, Met::Refusal]);
    let mut open = scene.server()?;
    let _fault = scene.pod.block(Traffic::All, Verdict::Reset)?;
    assert!(ask::<()>(&mut open, "PING").is_err_and(|error| error.is_connection_dropped() && !error.is_timeout()));
    assert_eq!(icmp_refusals()?, 0);
    Ok(())
}

#[test]
fn an_icmp_reject_refuses_connections_with_icmp() -> Result<()> {
    let scene = Scene::new()?;
    assert_eq!(icmp_refusals()?, 0);
    assert_eq!(scene.probe_under(Traffic::All, Verdict::Icmp)?, [Met::Refusal, Met::Refusal, Met::Refusal]);
    assert!(icmp_refusals()? >= 2);
    Ok(())
}

#[test]
fn one_direction_leaves_the_other_open() -> Result<()> {
    let scene = Scene::new()?;
    assert_eq!(scene.probe_under(Traffic::Incoming, Verdict::Drop)?, [Met::Silence, Met::Silence, Met::Answer]);
    assert_eq!(scene.probe_under(Traffic::Outgoing, Verdict::Drop)?, [Met::Answer, Met::Answer, Met::Silence]);

    let mut open = scene.client_with_timeout()?;
    let fault = scene.pod.block(Traffic::SentPackets, Verdict::Drop)?;
    assert!(ask::<()>(&mut open, "SET unanswered 1").is_err_and(|error| error.is_timeout()));
    // Asked from within, before the test's kernel could send the request again.
    let exists = inside(&scene.pod.host, || anyhow::Ok(scene.server()?.exists::<_, bool>("unanswered")?))??;
    assert!(exists, "the request has not arrived");
    drop(fault);
    Ok(())
}

#[test]
fn one_port_leaves_the_others_open() -> Result<()> {
    let scene = Scene::new()?;
    assert_eq!(scene.probe_under(Traffic::Port(AGENT_PORT), Verdict::Icmp)?, [Met::Answer, Met::Refusal, Met::Answer]);
    assert_eq!(scene.probe_under(Traffic::Port(REDIS_PORT), Verdict::Drop)?, [Met::Silence, Met::Answer, Met::Answer]);
    Ok(())
}

#[test]
fn a_partition_spares_the_pods_on_its_own_side() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 2, "sentinel": {"replicas": 1}}))?;
    let [cut, near, far] = [POD, "cache-redis-1", "cache-sentinel-0"].map(|name| instance.pod(name));
    let (cut, near, far) = (cut?, near?, far?);
    let _fault = cut.block(Traffic::AllExcept(&[near.host.ip]), Verdict::Drop)?;
    let from = |pod: &Pod| inside(&pod.host, || dial(cut.host.ip, AGENT_PORT));
    assert_eq!([from(&near)??, from(&far)??], [Met::Answer, Met::Silence]);
    Ok(())
}

#[test]
fn a_delay_holds_each_packet_and_jitter_varies_that() -> Result<()> {
    let scene = Scene::new()?;
    let mut server = scene.instance.admin(POD)?;
    let mut fastest_of = |count: usize| -> Result<Duration> {
        let times: Result<Vec<Duration>> = (0..count).map(|_| time_of(|| ask(&mut server, "PING"))).collect();
        times?.into_iter().min().context("there are no samples")
    };
    // A busy machine can only add time, so the fastest round trip tells.
    let delay = Duration::from_millis(100);
    let steady = scene.pod.delay(delay, Duration::ZERO)?;
    let held = fastest_of(8)?;
    assert!(held >= delay * 2 - Duration::from_millis(5), "{held:?}");
    drop(steady);

    let jittery = scene.pod.delay(delay, delay * 9 / 10)?;
    eventually("jitter has made a round trip shorter", || {
        let fastest = fastest_of(1)?;
        assert!(fastest >= delay / 10, "{fastest:?}");
        ensure!(fastest < delay * 3 / 2, "{fastest:?}");
        Ok(())
    })?;
    drop(jittery);
    eventually("the delay has ended", || (fastest_of(1)? < delay / 10).then_some(()).context("it has not"))
}

#[test]
fn a_slow_link_limits_both_directions() -> Result<()> {
    const SECOND: Duration = Duration::from_secs(1);
    let scene = Scene::new()?;
    let (mut server, value) = (scene.instance.admin(POD)?, vec![b'x'; 250_000]);
    let mut times = || anyhow::Ok([time_of(|| server.set("large", &value))?, time_of(|| server.get("large"))?]);
    let fault = scene.pod.slow_link(200_000)?;
    let slow = times()?;
    assert!(slow.iter().all(|time| *time > SECOND), "{slow:?}");
    drop(fault);
    eventually("the link is fast again", || {
        times()?.iter().all(|time| *time < SECOND).then_some(()).context("it is not")
    })
}

#[test]
fn a_freeze_silences_its_victim_and_restarts_nothing() -> Result<()> {
    let scene = Scene::new()?;
    let run_id = scene.run_id()?;
    for (victim, agent_answers) in [(Victim::Server, true), (Victim::Container, false)] {
        let mut open = scene.client_with_timeout()?;
        let frozen = scene.pod.freeze(victim)?;
        assert!(ask::<()>(&mut open, "PING").is_err_and(|error| error.is_timeout()), "{victim:?}");
        eventually("the agent answers unless it is frozen too", || {
            ensure!(agents::report(scene.pod.host.ip, &scene.instance.full_name())?.is_ok() == agent_answers);
            Ok(())
        })?;
        drop(frozen);
        assert_eq!(scene.run_id()?, run_id);
    }
    Ok(())
}

#[test]
fn a_kill_ends_its_victim_which_comes_back_at_the_same_address() -> Result<()> {
    let scene = Scene::new()?;
    for (victim, agent_survives) in [(Victim::Server, true), (Victim::Container, false)] {
        let (run_id, agent, mut open) = (scene.run_id()?, scene.pod.agent_pid()?, scene.server()?);
        scene.pod.kill(victim)?;
        assert!(open.recv_response().is_err_and(|error| error.is_connection_dropped()), "{victim:?}");
        assert_ne!(scene.run_id()?, run_id);
        assert_eq!(scene.pod.agent_pid()? == agent, agent_survives, "{victim:?}");
    }
    Ok(())
}

#[test]
fn a_power_cut_closes_no_connection_and_keeps_the_volume() -> Result<()> {
    let scene = Scene::new()?;
    let mut open = scene.client_with_timeout()?;
    scene.server()?.set::<_, _, ()>("kept", 1)?;
    let power = scene.instance.cut_power(&[POD])?;
    assert!(scene.pod.agent_pid().is_err());
    assert!(ask::<()>(&mut open, "PING").is_err_and(|error| error.is_timeout()));
    drop(power);
    scene.instance.wait_converged()?;
    assert_ne!(scene.instance.ip(POD)?, scene.pod.host.ip);
    assert!(scene.server()?.exists::<_, bool>("kept")?);
    Ok(())
}

#[test]
fn a_full_disk_takes_no_more_bytes() -> Result<()> {
    let scene = Scene::new()?;
    let write = || scene.pod.exec("echo some bytes >/data/probe");
    let fault = scene.pod.fill_disk()?;
    assert!(write().is_err_and(|error| error.to_string().contains("No space left on device")));
    drop(fault);
    write()?;
    scene.pod.exec("dd if=/dev/zero of=/data/probe bs=1M count=20").map(drop)
}

#[test]
fn a_damaged_file_is_what_the_server_finds() -> Result<()> {
    const LOG: &str = "appendonlydir/appendonly.aof.1.incr.aof";
    let scene = Scene::new()?;
    ask::<()>(&mut scene.server()?, "SET first a")?;
    ask::<()>(&mut scene.server()?, "SET last b")?;
    scene.instance.stop_pods(&[POD], Stop::Gracefully)?;
    let whole = std::fs::read(scene.pod.volume()?.join(LOG))?;
    let value_of_first = whole.windows(3).position(|bytes| bytes == b"\na\r").context("the value is not there")? + 1;
    scene.pod.damage_file(LOG, Damage::FlipByte(value_of_first))?;
    scene.pod.damage_file(LOG, Damage::Truncate(3))?;

    scene.instance.start_pod(POD, None)?;
    scene.instance.wait_converged()?;
    let values: Vec<Option<Vec<u8>>> = ask(&mut scene.server()?, "MGET first last")?;
    assert_eq!(values, [Some(vec![!b'a']), None]);
    Ok(())
}

#[test]
fn a_restored_volume_has_its_earlier_content() -> Result<()> {
    let scene = Scene::new()?;
    ask::<()>(&mut scene.server()?, "SET early 1")?;
    let snapshot = scene.pod.snapshot_volume()?;
    ask::<()>(&mut scene.server()?, "SET late 1")?;
    scene.instance.stop_pods(&[POD], Stop::ByForce)?;
    scene.pod.restore_volume(&snapshot)?;
    scene.instance.start_pod(POD, None)?;
    scene.instance.wait_converged()?;
    assert_eq!(scene.server()?.keys::<_, Vec<String>>("*")?, ["early"]);
    Ok(())
}

#[test]
fn a_deleted_pod_returns_at_a_new_address_or_at_the_one_asked_for() -> Result<()> {
    let scene = Scene::new()?;
    scene.instance.delete_pods(&[POD], Stop::Gracefully)?;
    assert!(scene.pod.log()?.contains("ready to exit"), "the server has not shut down");
    scene.instance.wait_converged()?;
    let second = scene.instance.pod(POD)?;
    assert_ne!(second.host.ip, scene.pod.host.ip);

    scene.instance.stop_pods(&[POD], Stop::ByForce)?;
    assert!(!second.log()?.contains("ready to exit"), "the server was given time to shut down");
    scene.instance.start_pod(POD, Some(scene.pod.host.ip))?;
    scene.instance.wait_converged()?;
    assert_eq!(dial(scene.pod.host.ip, REDIS_PORT)?, Met::Answer);
    Ok(())
}

#[test]
fn a_stopped_controller_elects_nobody() -> Result<()> {
    let scene = Scene::new()?;
    let (stopped, elections) = (scene.instance.stop_controller(), scene.instance.elections_held());
    scene.instance.delete_pods(&[POD], Stop::Gracefully)?;
    scene.instance.wait_reasons(&["cache-redis-0 is to be elected"])?;
    thread::sleep(SILENCE);
    assert!(scene.instance.pod_set()?.master().is_none());
    drop(stopped);
    assert_eq!(scene.instance.wait_election(elections)?.member.pod, POD);
    Ok(())
}
