//! Real client libraries on the gateway: applications with their retries off, and redis-py's own test suite.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use redisop_client::credential::Credential;
use redisop_gateway::{Config, Gateway};
use redisop_protocol::gateway::{GatewayTuning, Route};
use redisop_protocol::names::{AGENT_PORT, REDIS_PORT};
use redisop_protocol::peer_reports::Master;
use redisop_tests::libraries::{Applications, Library, example_users};
use redisop_tests::{Cleanup, Database, REDIS_8, eventually, http, sandbox, shell};
use serde_json::json;
use tokio::sync::watch;

use super::{GATEWAY, OTHER_GATEWAY, hand_over, restart, start};

/// The files that need a cluster, Sentinels, Redis Enterprise or a cloud's login, and those that open no connection.
const LEFT_OUT: [&str; 7] = [
    "*cluster*",
    "*sentinel*",
    "*test_scenario*",
    "*test_multidb*",
    "*test_auth*",
    "*test_observability*",
    "*test_http*",
];

#[test]
#[ignore = "it needs the extra tools, and takes minutes"]
fn with_their_retries_off_they_notice_none_of_100_handovers_and_10_restarts() -> Result<()> {
    let instance = start(REDIS_8, json!({"users": example_users()?}))?;
    let password = instance.client_login()?.password().context("there is no password")?.to_owned();
    let (mut applications, route) = (Applications::new()?, instance.route("gateway")?);
    for library in Library::ALL {
        for user in ["default", library.example_user()] {
            applications.start(library, "gateway", route(), user, &password)?;
        }
    }
    applications.expect_no_error().context("at the start")?;
    (0..100).try_for_each(|_| hand_over(&instance))?;
    applications.expect_no_error().context("after the handovers")?;
    (0..10).try_for_each(|_| restart(&instance))?;
    applications.expect_no_error().context("after the restarts")?;
    applications.expect_each_job_done_once()?;
    for pod in [GATEWAY, OTHER_GATEWAY] {
        let metrics = http::send((instance.ip(pod)?, AGENT_PORT), "GET /metrics", "")?.1;
        let mut closed = metrics.lines().filter(|line| line.starts_with("redisop_gateway_closed_connections_total"));
        assert!(closed.all(|line| line.ends_with(" 0")) && !metrics.contains("cause=\"crash\""), "{metrics}");
    }
    Ok(())
}

/// Returns each test's outcome. The suite needs every right and expects `localhost:6379`, so it gets a plain server and
/// the gateway's library, in a network namespace that only this thread and its children have.
fn run_suite(through_gateway: bool) -> Result<BTreeMap<String, String>> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    shell::run(Command::new("ip").args(["link", "set", "lo", "up"]), "")?.ok()?;
    let (directory, ip) = (tempfile::tempdir()?, Ipv4Addr::new(127, 0, 0, 1 + u8::from(through_gateway)));
    let mut command = Command::new(sandbox::tools()?.join("redis-8.8/bin/redis-server"));
    command.args(["--bind", &ip.to_string(), "--protected-mode", "no", "--enable-debug-command", "yes"]);
    let mut server = command.current_dir(&directory).stdout(Stdio::null()).spawn()?;
    let _stop = Cleanup(|| Ok(server.kill().and_then(|()| server.wait()).map(drop)?));
    eventually("the server listens", || Ok(TcpStream::connect((ip, REDIS_PORT))?))?;

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (_context, tuning) =
        (runtime.enter(), GatewayTuning { hold_timeout: Duration::from_secs(10), max_connections: 1000 });
    let config = Config {
        server_port: REDIS_PORT,
        credential: Credential::new(""),
        tls: watch::channel(None).1,
        tuning: watch::channel(tuning).1,
    };
    let gateway =
        through_gateway.then(|| Gateway::start((Ipv4Addr::LOCALHOST, REDIS_PORT).into(), config)).transpose()?;
    let route = Route { master: Some(Master { ip: ip.into(), epoch: 1 }), ..Route::default() };
    gateway.iter().for_each(|gateway| gateway.steer(route));

    let (suite, log) = (sandbox::extra_tools()?.join("redis-py-suite"), sandbox::logs()?.join(format!("{ip}.log")));
    let mut pytest = Command::new("python3");
    pytest.args(["-m", "pytest", "-rA", "--capture=fd", "--show-capture=no", "--tb=short", "-p", "no:cacheprovider"]);
    pytest.args(["-m", "not onlycluster and not redismod and not ssl and not replica and not cp_integration"]);
    pytest.args(LEFT_OUT.map(|glob| format!("--ignore-glob={glob}"))).current_dir(suite.join("source"));
    pytest.env("PYTHONPATH", suite.join("packages")).stdout(File::create(&log)?).status()?;
    let outcome = |line: &str| {
        let (outcome, test) = line.split_once(" tests/")?;
        Some((test.split(" - ").next()?.to_owned(), outcome.to_owned()))
            .filter(|_| ["PASSED", "FAILED", "ERROR"].contains(&outcome))
    };
    Ok(String::from_utf8_lossy(&fs::read(log)?).lines().filter_map(outcome).collect())
}

#[test]
#[ignore = "it needs the extra tools, and takes minutes"]
fn the_suite_of_redis_py_passes_as_it_does_without_the_gateway() -> Result<()> {
    sandbox::require()?;
    let [direct, proxied] = [false, true].map(|through_gateway| std::thread::spawn(move || run_suite(through_gateway)));
    let (direct, proxied) = (direct.join().expect("no panic")?, proxied.join().expect("no panic")?);
    let passed = Vec::from_iter(direct.iter().filter(|(_, outcome)| *outcome == "PASSED").map(|(test, _)| test));
    let different = Vec::from_iter(passed.iter().filter(|test| proxied.get(**test) != direct.get(**test)));
    println!("{} of {} pass without the gateway", passed.len(), direct.len());
    ensure!(passed.len() > 2000, "the suite has not run");
    ensure!(different.is_empty(), "these do not pass through the gateway: {different:#?}");
    Ok(())
}
