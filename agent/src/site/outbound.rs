//! Asks the other site for its status, and carries the server's replication there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use redisop_client::site::Link;
use redisop_protocol::site::{SiteMessage, SiteRequest, SiteRole};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::{News, Shared, View};

const INTERVAL: Duration = Duration::from_secs(1);
/// A site that is to have a master, or whose pod has not answered, is asked again this soon.
const SHORT_INTERVAL: Duration = Duration::from_millis(250);
/// The other site's Service can lead to a pod that is gone, so one failure says nothing about the site.
const UNREACHABLE_AFTER: Duration = Duration::from_secs(7);

/// Exchanges the sites' statuses for as long as the agent runs.
pub async fn keep_asking(shared: Arc<Shared>) {
    let (mut link, mut answered_at): (Option<Link>, Instant) = (None, Instant::now());
    loop {
        let outcome = match shared.view().ok().filter(|view| view.address.is_some()) {
            Some(view) => exchange(&shared, &view, link.take()).await.map(|kept| link = kept),
            None => Ok(()),
        };
        if outcome.is_ok() {
            answered_at = Instant::now();
        }
        let cause =
            outcome.err().filter(|_| answered_at.elapsed() > UNREACHABLE_AFTER).map(|error| format!("{error:#}"));
        shared.news.send_if_modified(|news| std::mem::replace(&mut news.unreachable, cause.clone()) != cause);
        let is_settled = link.is_some() || answered_at.elapsed() > UNREACHABLE_AFTER;
        sleep(if is_settled { INTERVAL } else { SHORT_INTERVAL }).await;
    }
}

/// Returns the connection if it is worth keeping. A pod that lacks its site's master may be cut off from the others.
async fn exchange(shared: &Shared, view: &View, link: Option<Link>) -> Result<Option<Link>> {
    let mut link = match link {
        Some(link) => link,
        None => view.connect().await?,
    };
    let theirs = link.ask(&SiteMessage { status: view.status.clone(), request: SiteRequest::Status }).await?;
    let is_informed = theirs.master.is_some() || theirs.starts_as.in_term(theirs.term) == SiteRole::Standby;
    shared.note(theirs)?;
    Ok(is_informed.then_some(link))
}

/// Passes a connection of the pod's own server on to a server of the other site.
pub async fn carry(shared: Arc<Shared>, mut server: TcpStream) {
    let connect = async {
        let view = shared.view()?;
        let mut link = view.connect().await?;
        shared.note(link.ask(&SiteMessage { status: view.status, request: SiteRequest::Feed }).await?)?;
        anyhow::Ok(link)
    };
    let outcome = connect.await;
    shared.news.send_modify(|news| news.unfed = outcome.as_ref().err().map(|error| format!("{error:#}")));
    let Ok(mut link) = outcome else { return };
    // The server would wait for its `repl-timeout` on a link that has gone silent.
    let mut news = shared.news.subscribe();
    let has_failed = async {
        let _ = news.wait_for(|news: &News| news.unreachable.is_none()).await;
        let _ = news.wait_for(|news: &News| news.unreachable.is_some()).await;
    };
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut server, &mut link.0) => {}
        () = has_failed => {}
    }
}
