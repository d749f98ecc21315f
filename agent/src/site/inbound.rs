//! Answers the pods of the other site.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use redisop_client::server::{self, Stream};
use redisop_client::site::{Link, TIMEOUT, connect_watched};
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::site::{SiteMessage, SiteReply, SiteRequest, SiteStatus, SwitchoverStep};
use redisop_protocol::version::cannot_read;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::{Shared, StepCall, View};

/// The other site asks each second.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// Anyone may open a connection, and must not use up the agent's files that way.
static HANDSHAKES: Semaphore = Semaphore::const_new(128);

/// Serves one connection until it ends.
pub async fn serve(shared: Arc<Shared>, stream: TcpStream) {
    let (Ok(turn), Ok(view)) = (HANDSHAKES.try_acquire(), shared.view()) else { return };
    let accepted = async { view.keys.accept(redisop_gateway::keep_alive(&stream).map(|()| stream)?).await };
    let Ok(mut link) = accepted.await else { return };
    drop(turn);
    while let Ok(Ok(SiteMessage { status, request })) = timeout(IDLE_LIMIT, link.receive()).await {
        let outcome = match (shared.note(status.clone()), request) {
            (Err(error), _) => Err(error),
            (Ok(()), SiteRequest::Status) => shared.view().map(|view| view.status),
            (Ok(()), SiteRequest::Switchover(step)) => take_step(&shared, step).await,
            (Ok(()), SiteRequest::Feed) => match connect_feeder(&shared, &status).await {
                Ok((own, feeder, server)) => return feed(&shared, link, own, feeder, server).await,
                Err(error) => Err(error),
            },
        };
        let reply: SiteReply = outcome.map_err(|error| format!("{error:#}"));
        if link.send(&reply).await.is_err() {
            return;
        }
    }
}

async fn take_step(shared: &Shared, step: SwitchoverStep) -> Result<SiteStatus> {
    let (reply, outcome) = oneshot::channel();
    shared.steps.try_send(StepCall { step, reply }).ok().context("its agent is busy")?;
    timeout(TIMEOUT, outcome)
        .await
        .context("its agent is busy")?
        .context("its pod is stopping")?
        .map_err(|refusal| anyhow!(refusal))
}

/// A sync replaces the other site's data, so that must be no newer than this site's, and must be able to load it.
async fn connect_feeder(shared: &Shared, theirs: &SiteStatus) -> Result<(SiteStatus, IpAddr, Box<dyn Stream>)> {
    let View { status: own, feeder, .. } = shared.view()?;
    let (master, feeder) = (own.master.as_ref().context("it has no master")?, feeder.map_err(|cause| anyhow!(cause))?);
    let is_newer = theirs.term > own.term || theirs.furthest.is_some_and(|furthest| furthest.epoch > master.epoch);
    ensure!(!is_newer, "its data is older than this site's");
    let (version, asking) = (&own.version, &theirs.version);
    ensure!(!cannot_read(asking, version), "it has {version}, which is too new for {asking}; upgrade this site");
    let dial = async { server::secure(connect_watched((feeder, REDIS_PORT)).await?, &shared.token).await };
    let server = timeout(TIMEOUT / 2, dial).await;
    Ok((own, feeder, server.context("its replica does not answer")??))
}

/// Relays the replication until either end closes, or the feeder becomes the master.
async fn feed(shared: &Shared, mut link: Link, own: SiteStatus, feeder: IpAddr, mut server: Box<dyn Stream>) {
    if link.send(&SiteReply::Ok(own)).await.is_err() {
        return;
    }
    let mut view = shared.view.clone();
    let must_end = |view: &Option<View>| view.as_ref().is_none_or(|view| view.spared_master == Some(feeder));
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut link.0, &mut server) => {}
        _ = async { view.wait_for(must_end).await.is_ok() } => {}
    }
}
