//! Passwords, ACL users, and what the plugin shows of an instance without showing those.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use redis::RedisConnectionInfo;
use redisop_tests::instance::{ALL, Instance, ask, connect, info};
use redisop_tests::nodes::Victim;
use redisop_tests::on_each_server;
use redisop_tests::space::Space;
use redisop_tests::{Cleanup, Database, eventually, http, shell, tls};
use serde_json::json;

const ODD: &str = "#a$b%c \"d\" 'e' \\f éж";
const IN_TEMPLATE: &str = "written-into-the-spec";

fn login(user: &str, password: &str) -> RedisConnectionInfo {
    RedisConnectionInfo::default().set_username(user).set_password(password)
}

on_each_server!(any_password_works_everywhere_and_is_shown_nowhere);
fn any_password_works_everywhere_and_is_shown_nowhere(image: &str) -> Result<()> {
    Space::run("users", |space| {
        let (as_saved, shops) = (format!("{ODD}\n"), format!("shop{ODD}"));
        let data = json!({"password": as_saved, "shop": shops});
        space
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "stringData": data}))?
            .ok()?;
        let shop = json!({"name": "shop", "rules": "~shop:* +@read +@write", "secretName": "mine", "key": "shop"});
        let instance = space.start("cache", json!({
            "image": image, "replicas": 2, "auth": {"secretName": "mine"}, "haproxy": {"enabled": true, "replicas": 1},
            "users": [shop, {"name": "all", "rules": "allkeys +@all"}],
            "podTemplate": {"spec": {"containers": [{"name": "redis", "env": [{"name": "X", "value": IN_TEMPLATE}]}]}},
        }))?;
        let (before, generated) = (instance.uids(ALL)?, space.secret("cache-user-all", "password")?);
        instance.failover(&[])?.ok()?;
        for service in ["master", "replicas", "haproxy", "sentinel"] {
            for login in
                [login("default", ODD), login("default", &as_saved), login("shop", &shops), login("all", &generated)]
            {
                eventually(&format!("{service} lets in"), || {
                    Ok(ask::<()>(&mut connect(instance.service(service)?, &login)?, "ROLE")?)
                })?;
            }
        }
        let users_secret = serde_json::from_value(space.get("v1", "secrets/cache-user-all")?)?;
        for (secret, user) in [(instance.connection_secret()?, "default"), (users_secret, "all")] {
            assert_eq!(ask::<String>(&mut tls::connect_as_told(&secret)?, "ACL WHOAMI")?, user);
        }

        let proxy = instance.service("haproxy")?;
        let run = |login: &RedisConnectionInfo, words: &str| {
            connect(proxy, login).and_then(|mut server| ask::<()>(&mut server, words))
        };
        run(&login("shop", &shops), "SET shop:a 1")?;
        for (login, words) in [(login("shop", &shops), "SET other 1"), (login("all", &generated), "SLOWLOG GET")] {
            assert!(run(&login, words).is_err_and(|error| error.code() == Some("NOPERM")), "{words}");
        }
        nothing_changes_without_a_login(&instance)?;
        the_client_is_logged_in(space)?;

        instance.patch(json!({"users": [shop, {"name": "all", "rules": "+no-such-command"}]}))?;
        instance.wait_problem("SettingRejected", "spec.users[all].rules")?;
        let replica = instance.others("cache-redis-1")?.remove(0);
        let run_id = |pod: &str| info(&mut instance.admin(pod)?, "run_id");
        let first_run = run_id(&replica)?;
        instance.signal(&replica, "KILL", Victim::Server)?;
        eventually("a new server gives it the earlier rules", || {
            ensure!(run_id(&replica)? != first_run);
            Ok(ask::<()>(&mut connect((instance.ip(&replica)?, 6379).into(), &login("all", &generated))?, "GET a")?)
        })?;
        instance.patch(json!({"users": [shop]}))?;
        instance.wait_ready()?;
        assert!(
            run(&login("all", &generated), "PING")
                .is_err_and(|error| error.kind() == redis::ErrorKind::AuthenticationFailed)
        );
        assert_eq!(instance.uids(ALL)?, before);

        let mut visible = report(space)? + &space.kubectl(&["redisop", "logs", "cache"])?.ok()?;
        assert!(!visible.contains(IN_TEMPLATE));
        visible += &space.kubectl(&["get", "redis,events", "-o", "yaml"])?.ok()?;
        for secret in ["#a$b%c", "%23a%24b", &generated, &space.secret("cache-internal", "operator")?] {
            assert!(!visible.contains(secret), "{secret} is visible");
        }
        logs_are_merged_and_follow_a_new_pod(&instance)
    })
}

fn nothing_changes_without_a_login(instance: &Instance<'_>) -> Result<()> {
    for component in ALL {
        for pod in instance.pod_names(component)? {
            let ip = instance.ip(&pod)?;
            let ports: &[u16] = if *component == "sentinel" { &[26379, 26380] } else { &[6379] };
            for port in ports {
                let anonymous = ask::<()>(&mut connect((ip, *port).into(), &Default::default())?, "PUBLISH a b");
                assert!(anonymous.is_err_and(|error| error.code() == Some("NOAUTH")), "{pod}:{port}");
            }
            assert!([401, 404].contains(&http::send((ip, 8379), "POST /handover", "")?.0), "{pod}");
            let sockets = instance.space.kubectl(&["exec", &pod, "--", "busybox", "netstat", "-ltn"])?.ok()?;
            let listening =
                sockets.lines().filter_map(|line| line.split_whitespace().nth(3)?.rsplit_once(':')?.1.parse().ok());
            let others = listening.filter(|open| !ports.contains(open) && ![8379, 9000].contains(open));
            assert_eq!(Vec::from_iter(others), [0u16; 0], "{pod}");
        }
    }
    let statistics = (instance.service("haproxy")?.ip(), 9000);
    http::send(statistics, "POST /haproxy_stats", "s=master&action=maint&b=redis")?;
    let page = http::send(statistics, "GET /haproxy_stats;csv", "")?.1;
    assert!(page.lines().any(|line| line.starts_with("redis,master,") && !line.contains("MAINT")), "{page}");
    Ok(())
}

fn the_client_is_logged_in(space: &Space) -> Result<()> {
    let cli = |words: &[&str], input: &str| space.kubectl_with(&[&["redisop", "cli", "cache"], words].concat(), input);
    cli(&["SET", "a b", "$(c); d"], "")?.expect(0, &["OK"])?;
    cli(&[], "GET 'a b'\nROLE\n")?.expect(0, &["$(c); d", "master"])?;
    cli(&["--", "--scan", "--pattern", "shop*"], "")?.expect(0, &["shop:a"])?;
    cli(&["GETRANGE", "a b", "-1", "-1"], "")?.expect(0, &["d"])?;
    cli(&["CONFIG", "GET", "hz"], "")?.expect(1, &["NOPERM"])?;
    cli(&["--admin", "CONFIG", "GET", "hz"], "")?.expect(0, &["hz\n10"])?;
    cli(&["--pod", "cache-sentinel-0"], "")?.expect(2, &["--pod", "no data pod"])?;
    cli(&["--as", "nobody"], "")?.expect(2, &["forbidden"])?;
    // What is typed before the prompt is there gets lost.
    let typing = r#"while printf 'quit\r'; do sleep 1; done | timeout 100 script -qec "stty cols 80 rows 24; kubectl redisop cli cache -n $0" /dev/null"#;
    shell::run(Command::new("sh").args(["-c", typing, &space.name]), "")?.expect(0, &["127.0.0.1:6379> "])
}

/// All the text in it.
fn report(space: &Space) -> Result<String> {
    let directory = tempfile::tempdir()?;
    let file = directory.path().join("report.tar.gz").to_string_lossy().into_owned();
    let write = || space.kubectl(&["redisop", "report", "--file", &file]);
    assert_eq!(write()?.stderr, "");
    write()?.expect(2, &["--file", "name a new file"])?;
    let parts = [
        "/status.yaml",
        "/doctor.yaml",
        "/redis-cache/resource.yaml",
        "/events.yaml",
        "/logs/cache-redis-0.log",
        "/operator/logs/redisop-controller",
    ];
    shell::run(Command::new("tar").args(["-tf", &file]), "")?.expect(0, &parts)?;
    shell::run(Command::new("tar").args(["-xOf", &file]), "")?.ok()
}

fn logs_are_merged_and_follow_a_new_pod(instance: &Instance<'_>) -> Result<()> {
    let space = instance.space;
    let merged = space.kubectl(&["redisop", "logs", "cache"])?;
    merged.expect(0, &[" cache-redis-0 ", " cache-redis-1 ", " cache-sentinel-2 ", " cache-haproxy-"])?;
    assert!(merged.stdout.lines().map(|line| &line[..24]).is_sorted());

    let mut follower = Command::new("timeout");
    follower.args([
        "150",
        "kubectl",
        "redisop",
        "logs",
        "cache",
        "-f",
        "--tail=1",
        "--component=sentinel",
        "-n",
        &space.name,
    ]);
    let mut follower = follower.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(follower.stdout.take().expect("it is piped")).lines().map_while(Result::ok);
    let _end = Cleanup(|| {
        shell::run(Command::new("kill").arg(follower.id().to_string()), "")?;
        Ok(follower.wait().map(drop)?)
    });
    lines.next();
    space.delete_pods(&["cache-sentinel-1"])?;
    ensure!(
        lines.any(|line| line.contains(" cache-sentinel-1 ") && line.contains("Sentinel ID is")),
        "the new pod is not followed"
    );
    Ok(())
}
