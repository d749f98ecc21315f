//! What the users of `spec.users` may do on a real server.

use anyhow::Result;
use redis::{Connection, RedisConnectionInfo};
use redisop_protocol::names::REDIS_PORT;
use redisop_tests::instance::{ask, connect};
use redisop_tests::rig::Rig;
use redisop_tests::{Database, eventually, on_each_server};
use serde_json::{Value, json};

/// Each user's rules, the commands that it may run, and those that it may not.
const USERS: [(&str, &[&str], &[&str]); 8] = [
    (
        "~shop:* +@read +@write",
        &["SET shop:a 1", "INFO", "TIME", "MODULE LIST", "WATCH shop:a", "MULTI", "EXEC"],
        &["SET other 1", "WATCH other", "FLUSHALL", "FLUSHDB", "SWAPDB 0 1", "FUNCTION FLUSH", "PUBLISH news x"],
    ),
    ("~shop:* +@all -info +flushdb", &["FLUSHDB"], &["FLUSHALL", "FUNCTION DELETE other", "INFO", "SLOWLOG GET"]),
    ("allkeys +@write", &["FLUSHALL"], &[]),
    ("%R~* ~shop:* +@all", &["GET other"], &["FLUSHALL"]),
    ("allkeys resetkeys ~shop:* +@all", &[], &["FLUSHALL"]),
    ("~* &* +@all", &["PUBLISH news x", "PUBLISH __keys x", "PSUBSCRIBE *"], &["PUBLISH __sentinel__:hello x"]),
    ("&*:hello &news +publish", &["PUBLISH news x"], &["PUBLISH __sentinel__:hello x", "PUBLISH other x"]),
    ("&* +@all -@pubsub", &[], &["PUBLISH news x"]),
];

on_each_server!(a_user_can_start_a_client_and_cannot_harm_the_others);
fn a_user_can_start_a_client_and_cannot_harm_the_others(image: &str) -> Result<()> {
    let name = |number: usize| format!("user-{number}");
    let users = USERS.iter().enumerate().map(|(number, (rules, ..))| json!({"name": name(number), "rules": rules}));
    let instance =
        Rig::new()?.start("cache", json!({"image": image, "replicas": 1, "users": Value::from_iter(users)}))?;
    let (master, everyones) = (instance.ip(&instance.wait_master()?)?, instance.client_login()?);

    let mut surprises = vec![];
    for (number, (rules, allowed, denied)) in USERS.into_iter().enumerate() {
        let login: RedisConnectionInfo = everyones.clone().set_username(name(number));
        let mut server: Connection =
            eventually("the user exists", || Ok(connect((master, REDIS_PORT).into(), &login)?))?;
        for command in denied {
            let outcome = ask::<()>(&mut server, command);
            if !outcome.as_ref().is_err_and(|error| error.code() == Some("NOPERM")) {
                surprises.push(format!("{rules} is not denied {command}: {outcome:?}"));
            }
        }
        for command in allowed {
            surprises.extend(ask::<()>(&mut server, command).err().map(|error| format!("{rules}: {command}: {error}")));
        }
    }
    assert_eq!(surprises, [""; 0]);
    Ok(())
}
