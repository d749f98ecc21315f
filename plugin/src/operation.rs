//! Creates a `RedisopOperation` and shows its progress until it finishes.

use std::time::{Duration, Instant};

use kube::api::PostParams;
use kube::{Api, ResourceExt};
use redisop_api::operation::{Phase, RedisopOperation, RedisopOperationSpec};
use redisop_api::target::owner_reference;
use redisop_protocol::names::InstanceName;

use crate::Format;
use crate::kubernetes::Kubernetes;
use crate::terminal::{self, Colour, Style, plain};

const POLL: Duration = Duration::from_millis(100);
/// How long to wait for the controller to pick up an operation. A running controller does so within milliseconds.
pub const UNCLAIMED: Duration = Duration::from_secs(3);

/// Creates and follows the operations of one subcommand.
pub struct Request<'a> {
    pub kubernetes: &'a Kubernetes,
    /// The subcommand, as a noun.
    pub verb: &'static str,
    pub format: Option<Format>,
}

/// Parses a duration between 1s and 24h into seconds.
pub fn whole_seconds(text: &str) -> Result<i32, String> {
    let seconds = redisop_api::duration::parse(text).map_err(|error| error.to_string())?.as_secs();
    i32::try_from(seconds)
        .ok()
        .filter(|seconds| (1..=86_400).contains(seconds))
        .ok_or_else(|| "use 1s to 24h".to_owned())
}

impl Request<'_> {
    /// Returns false, and prints why, if the controller is known to be down. The caller should then create no
    /// operation, because it would run at some later, unexpected time.
    pub async fn has_controller(&self) -> bool {
        let problem = self.kubernetes.controller_problem().await;
        if let Some(problem) = &problem {
            eprintln!("No {} was requested, because no controller is running. See: {}", self.verb, problem.next_step);
        }
        problem.is_none()
    }

    /// Creates an operation with a generated name. `uid` is that of its target, which becomes its owner.
    pub async fn create(
        &self,
        name: &InstanceName,
        uid: Option<String>,
        spec: RedisopOperationSpec,
    ) -> anyhow::Result<RedisopOperation> {
        let mut operation = RedisopOperation::new("", spec);
        (operation.metadata.name, operation.metadata.namespace) = (None, Some(name.namespace.clone()));
        operation.metadata.generate_name = Some(format!("{}-{}-", name.name, self.verb));
        // With this owner, Kubernetes deletes the operation together with its target.
        operation.metadata.owner_references = uid.map(|uid| vec![owner_reference(name, &uid)]);
        let operation = self.kubernetes.ask(self.api(&operation).create(&PostParams::default(), &operation)).await?;
        self.say(&format!("redisopoperation/{} created", operation.name_any()));
        Ok(operation)
    }

    /// Polls `operation` and prints its progress until it finishes or `time_limit` expires. A timeout is not an error,
    /// so the caller must check the phase.
    pub async fn follow(
        &self,
        operation: &mut RedisopOperation,
        time_limit: impl Fn(&RedisopOperation) -> Duration,
    ) -> anyhow::Result<()> {
        let (started, mut has_hinted) = (Instant::now(), false);
        while !operation.phase().is_final() {
            if operation.status.is_none() && started.elapsed() > UNCLAIMED && !std::mem::replace(&mut has_hinted, true)
            {
                eprintln!("No controller has taken it up yet. Is one running?");
            }
            let next = self.kubernetes.ask(self.api(operation).get(&operation.name_any())).await?;
            self.show_news(operation, &next);
            *operation = next;
            if !operation.phase().is_final() {
                if started.elapsed() > time_limit(operation) {
                    return Ok(());
                }
                tokio::time::sleep(POLL).await;
            }
        }

        let message = plain(operation.status.as_ref().and_then(|status| status.message.as_deref()).unwrap_or_default());
        match (self.format, operation.phase()) {
            (Some(Format::Json | Format::Yaml), _) => {}
            (_, Phase::Succeeded) => {
                terminal::print(&format!("{}: {message}\n", Style::detect().paint(Colour::Green, "Succeeded")));
            }
            (_, phase) => eprintln!("{phase:?}: {message}"),
        }
        Ok(())
    }

    fn api(&self, beside: &RedisopOperation) -> Api<RedisopOperation> {
        Api::namespaced(self.kubernetes.client.clone(), &beside.namespace().unwrap_or_default())
    }

    /// Prints a line of progress, unless the output format is JSON or YAML.
    pub fn say(&self, line: &str) {
        if matches!(self.format, None | Some(Format::Wide)) {
            terminal::print(&format!("{}\n", plain(line)));
        }
    }

    fn show_news(&self, before: &RedisopOperation, after: &RedisopOperation) {
        let (before, Some(status)) = (before.status.clone().unwrap_or_default(), &after.status) else { return };
        let message = status.message.as_ref().filter(|_| !status.phase.is_final() && status.message != before.message);
        let steps = status.steps.iter().skip(before.steps.len());
        let mut lines: Vec<String> =
            steps.map(|step| format!("  {:>7.1} ms  {}", step.milliseconds, step.description)).collect();
        // A failover's message announces the steps, so it comes first. A restart's message follows its finished steps.
        let place = if after.spec.failover.is_some() { 0 } else { lines.len() };
        lines.splice(place..place, message.cloned());
        let known = before.backup.map(|backup| backup.parts).unwrap_or_default();
        let moved = status.backup.iter().flat_map(|backup| &backup.parts).filter(|part| !known.contains(part));
        let progress = moved.filter_map(|part| {
            let (sent, end) =
                (terminal::bytes(part.bytes.unsigned_abs()), if part.sha256.is_some() { ", done" } else { "" });
            Some(format!("  {}: {sent}{end}", part.pod.as_ref()?))
        });
        lines.splice(..0, progress);
        lines.iter().for_each(|line| self.say(line));
    }
}
