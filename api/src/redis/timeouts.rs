//! `spec.haproxy.timeouts`: which of them closes an idle connection, and what a 0 means.

use std::time::Duration;

use redisop_protocol::settings::LONGEST_TIMEOUT;

use super::{RedisSpec, TimeoutsSpec};
use crate::defaults::{self};
use crate::duration::DurationText;
use crate::findings::Findings;

const CONNECT: &str = "spec.haproxy.timeouts.connect";
const CLIENT: &str = "spec.haproxy.timeouts.client";
const SERVER: &str = "spec.haproxy.timeouts.server";
const TUNNEL: &str = "spec.haproxy.timeouts.tunnel";

/// The timeouts that a spec sets.
pub(super) struct Timeouts {
    pub connect: Option<Duration>,
    pub client: Option<Duration>,
    pub server: Option<Duration>,
    /// How long an established connection may be idle. `None` means for ever.
    pub idle: Option<Duration>,
}

impl Timeouts {
    /// Validates the timeouts. One that is absent, 0 or faulty becomes `None`.
    pub fn resolve(spec: &TimeoutsSpec, findings: &mut Findings) -> Self {
        let mut check = |field: &str, given: &Option<DurationText>| {
            let given = given.as_ref().filter(|given| given.parse() != Ok(Duration::ZERO));
            findings.duration(field, given, Duration::from_millis(1)..=LONGEST_TIMEOUT)
        };
        let connect = check(CONNECT, &spec.connect);
        let client = check(CLIENT, &spec.client);
        let server = check(SERVER, &spec.server);
        let idle = match spec.tunnel {
            Some(_) => check(TUNNEL, &spec.tunnel),
            // Both sides of an idle connection are silent, so the shorter timeout ends it.
            None => client.into_iter().chain(server).min(),
        };
        Self { connect, client, server, idle }
    }
}

/// Removes the values of `client` and `server` that admission has filled in from the built-in defaults. Only a timeout
/// that a user or a policy chose may close an idle connection. `listed` is the resource's annotation of its defaults.
pub(crate) fn without_built_in_timeouts(spec: &RedisSpec, listed: Option<&str>) -> RedisSpec {
    let mut spec = spec.clone();
    let built_in = defaults::built_in_fields(listed);
    if let Some(timeouts) = spec.haproxy.as_mut().and_then(|haproxy| haproxy.timeouts.as_mut()) {
        for (field, timeout) in [(CLIENT, &mut timeouts.client), (SERVER, &mut timeouts.server)] {
            // Compare the value too: an edit that bypassed the webhook has not updated the annotation.
            timeout.take_if(|text| built_in.contains(field) && text.parse() == Ok(super::built_in::IDLE_TIMEOUT));
        }
    }
    spec
}
