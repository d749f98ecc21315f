//! The source of a migration: finds an external master, its replicas and its Sentinels, and logs in to them.

pub mod redirect;
pub mod seal;

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use redis::cmd;
use redisop_client::server::{Server, ServerError};
use redisop_client::tls::Trust;
use redisop_protocol::access::SourceLogin;
use redisop_protocol::info::Info;

const TIMEOUT: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// The address and the credentials of a migration's source.
#[derive(Clone)]
pub struct Source {
    pub login: SourceLogin,
    pub trust: Option<Trust>,
}

/// The source's master, with an open connection.
pub struct Master {
    pub address: SocketAddr,
    pub server: Server,
    pub info: Info,
    /// The host and the port that each of its replicas announces.
    pub replicas: Vec<(String, u16)>,
}

type Entry = HashMap<String, String>;

/// Resolves a host name. The list is never empty.
pub async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host, port))).await;
    let found: BTreeSet<SocketAddr> = found.ok().and_then(Result::ok).into_iter().flatten().collect();
    ensure!(!found.is_empty(), "the name {host} is not known");
    Ok(found.into_iter().collect())
}

/// Turns a failed login into a short message, without what the Redis library adds to it.
fn plainly(error: ServerError) -> anyhow::Error {
    match &error {
        ServerError::Redis(error) if error.code() == Some("NOAUTH") => anyhow!("it asks for a password"),
        ServerError::Redis(error) if error.kind() == redis::ErrorKind::AuthenticationFailed => {
            anyhow!("it rejects the password")
        }
        _ => anyhow!("{error}"),
    }
}

impl Source {
    async fn connect(&self, address: SocketAddr, login: (Option<&str>, Option<&str>)) -> Result<Server, ServerError> {
        let mut server =
            Server::connect_foreign(address, self.trust.clone().filter(|_| self.login.tls), login, TIMEOUT).await?;
        server.run(&["PING"]).await.map(|()| server)
    }

    /// Connects to one of the source's servers.
    pub async fn server(&self, address: SocketAddr) -> Result<Server> {
        let login = (self.login.username.as_deref(), self.login.password.as_deref());
        self.connect(address, login).await.map_err(plainly).with_context(|| format!("the server at {address}"))
    }

    /// Connects to one of the source's Sentinels. It tries without a password first: many Sentinels have none though
    /// their servers do, and reject one.
    pub async fn sentinel(&self, address: SocketAddr) -> Result<Server> {
        let password = self.login.sentinel_password.as_deref().or(self.login.password.as_deref());
        let connected = match self.connect(address, (None, None)).await {
            Err(ServerError::Redis(error)) if error.code() == Some("NOAUTH") => {
                self.connect(address, (None, password)).await
            }
            other => other,
        };
        connected.map_err(plainly).with_context(|| format!("the Sentinel at {address}"))
    }

    /// Finds the source's master. A server that a cutover has made a replica of `successor` counts as the master too.
    pub async fn master(&self, successor: Option<IpAddr>) -> Result<Master> {
        let mut outcome = Err(anyhow!("there is no address"));
        for address in resolve(&self.login.host, self.login.port).await? {
            outcome = self.master_by(address, successor).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn master_by(&self, mut address: SocketAddr, successor: Option<IpAddr>) -> Result<Master> {
        if let Some(name) = &self.login.master_name {
            address = named_by(&mut self.sentinel(address).await?, name).await?;
        }
        let mut server = self.server(address).await?;
        // Releases before 7.0 take one section at most.
        let text: String = server.query(&cmd("INFO")).await?;
        for (line, fault) in [
            ("cluster_enabled:1", "is part of a cluster, which cannot be followed"),
            ("_mode:sentinel", "is a Sentinel; give the name of its master too"),
        ] {
            ensure!(!text.contains(line), "{address} {fault}");
        }
        let info = Info::parse(&text)?;
        let is_demoted = successor.is_some_and(|ip| info.points_at(ip));
        ensure!(info.is_master() || is_demoted, "{address} is a replica; name its master, or the Sentinels");
        Ok(Master { address, server, info, replicas: text.lines().filter_map(replica).collect() })
    }

    /// Connects to the source's Sentinels. Returns those that answer, and an error for each known one that does not.
    pub async fn sentinels(&self) -> Result<(Vec<(SocketAddr, Server)>, Vec<anyhow::Error>)> {
        let Some(name) = &self.login.master_name else { return Ok(Default::default()) };
        let mut open = resolve(&self.login.host, self.login.port).await?;
        let (mut asked, mut ids, mut found, mut failures) = (BTreeSet::new(), BTreeSet::new(), vec![], vec![]);
        while let Some(address) = open.pop() {
            if !asked.insert(address) {
                continue;
            }
            match self.sentinel_and_peers(address, name).await {
                // A Sentinel can be reached both through a Service and at its own address, and counts once.
                Ok((server, id, peers)) => {
                    found.extend(ids.insert(id).then_some((address, server)));
                    open.extend(peers);
                }
                Err(error) => failures.push(error),
            }
        }
        Ok((found, failures))
    }

    async fn sentinel_and_peers(&self, address: SocketAddr, name: &str) -> Result<(Server, String, Vec<SocketAddr>)> {
        let mut server = self.sentinel(address).await?;
        let text: String = server.query(cmd("INFO").arg("server")).await?;
        let id = text.lines().find_map(|line| line.strip_prefix("run_id:")).context("it has no id")?.to_owned();
        let peers = members(&mut server, "SENTINELS", name).await?;
        Ok((server, id, peers))
    }
}

/// Returns the `SLAVES` or the `SENTINELS` that a Sentinel knows. It never forgets one that is gone, so those that are
/// down are left out.
async fn members(sentinel: &mut Server, kind: &str, name: &str) -> Result<Vec<SocketAddr>> {
    let mut found = vec![];
    for member in sentinel.query::<Vec<Entry>>(cmd("SENTINEL").arg(kind).arg(name)).await? {
        let is_up = member.get("flags").is_some_and(|flags| !flags.contains("s_down"));
        if let Some((host, port)) = member.get("ip").zip(member.get("port")).filter(|_| is_up) {
            found.push(resolve(host, port.parse()?).await?[0]);
        }
    }
    Ok(found)
}

async fn entry(sentinel: &mut Server, name: &str) -> Result<Entry> {
    Ok(sentinel.query(cmd("SENTINEL").arg("MASTER").arg(name)).await?)
}

async fn named_by(sentinel: &mut Server, name: &str) -> Result<SocketAddr> {
    let named: Option<(String, u16)> = sentinel.query(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name)).await?;
    let Some((host, port)) = named else { bail!("the Sentinels know no master called {name}") };
    Ok(resolve(&host, port).await?[0])
}

fn replica(line: &str) -> Option<(String, u16)> {
    let (_, fields) = line.strip_prefix("slave")?.split_once(':')?;
    let field = |name: &str| fields.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    Some((field("ip")?.to_owned(), field("port")?.parse().ok().filter(|port| *port > 0)?))
}
