//! Has a cluster's node give clients host names in place of addresses. The bus and replication keep to addresses.

use redis::cmd;
use redisop_client::server::ServerError;

use crate::local::LocalServer;
use crate::pod::Pod;

const OWN_NAME: &str = "cluster-announce-hostname";
const ENDPOINT_TYPE: &str = "cluster-preferred-endpoint-type";

/// Remembers whether the running server gives host names.
pub struct Hostname {
    /// `None` until the server has been given both settings.
    is_preferred: Option<bool>,
}

/// Returns the settings of a server that starts now.
pub fn settings(pod: &Pod) -> [[String; 2]; 2] {
    let (name, kind) = match pod.settings.announces_hostnames {
        true => (pod.settings.instance.dns_name(&pod.name), "hostname"),
        false => (String::new(), "ip"),
    };
    [[OWN_NAME.to_owned(), name], [ENDPOINT_TYPE.to_owned(), kind.to_owned()]]
}

impl Hostname {
    /// Returns the state of a server that has been started with [`settings`].
    pub fn at_start(pod: &Pod) -> Self {
        Self { is_preferred: Some(pod.settings.announces_hostnames) }
    }

    /// Follows a change of `spec.announce`. A node would give `?` for another whose name it has not heard yet, so it
    /// gives addresses until it knows every name.
    pub async fn reconcile(&mut self, pod: &Pod, server: &mut LocalServer) -> Result<(), ServerError> {
        let is_wanted = pod.settings.announces_hostnames;
        if self.is_preferred == Some(is_wanted) {
            return Ok(());
        }
        self.is_preferred = None;
        let (server, [own_name, endpoint_type]) = (server.connection().await?, settings(pod));
        server.query::<()>(cmd("CONFIG").arg("SET").arg(&own_name)).await?;
        if !is_wanted || are_all_named(&server.query::<String>(cmd("CLUSTER").arg("NODES")).await?) {
            server.query::<()>(cmd("CONFIG").arg("SET").arg(&endpoint_type)).await?;
            self.is_preferred = Some(is_wanted);
        }
        Ok(())
    }
}

/// Returns true if each connected node in this reply to `CLUSTER NODES` has a host name after its address.
fn are_all_named(nodes: &str) -> bool {
    let name = |line: &str| line.split(' ').nth(1)?.split(',').nth(1).map(str::len);
    nodes.lines().filter(|line| line.contains(" connected")).all(|line| name(line) > Some(0))
}
