//! The status of an NFS server, taken from the status that the controller stores. These types are also the JSON and
//! YAML output, so keep their fields stable.

use redisop_api::findings::Findings;
use redisop_api::nfs::{MOUNT_OPTION, NfsServer};
use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::TargetKind;
use redisop_protocol::nfs::{Access, Export};
use serde::Serialize;

use super::render;
use super::summary::Verdict;
use crate::terminal::{Style, plain, table};

/// What `status` shows for an NFS server.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NfsSummary {
    kind: TargetKind,
    namespace: String,
    name: String,
    pub verdict: Verdict,
    state: Option<String>,
    address: Option<String>,
    pub node: Option<String>,
    exports: Vec<ExportSummary>,
    pub problems: Vec<Problem>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct ExportSummary {
    #[serde(flatten)]
    export: Export,
    served: bool,
    /// The command that mounts the export on a machine that can reach Services, such as a node.
    mount: Option<String>,
}

impl NfsSummary {
    /// Summarizes the stored status, and flags it as stale if the controller is down or has not seen the current spec.
    pub fn new(resource: &NfsServer, controller: Option<Problem>) -> Self {
        let (name, server) = (resource.instance_name(), resource.resolve(&mut Findings::default()));
        let status = resource.status.clone().unwrap_or_default();
        let behind =
            || Problem::new(Reason::NotReconciled, "the controller has not seen this spec yet", "It takes a moment");
        let stale = controller.or_else(|| (status.observed_generation != resource.metadata.generation).then(behind));
        let verdict = if server.is_stopped {
            Verdict::Stopped
        } else if status.served.is_empty() {
            Verdict::Down
        } else if status.is_ready() && stale.is_none() {
            Verdict::Healthy
        } else {
            Verdict::Degraded
        };
        let summarise = |export: Export| ExportSummary {
            served: status.served.contains(&export.name),
            mount: status.address.as_ref().map(|address| {
                let host = if address.contains(':') { format!("[{address}]") } else { address.clone() };
                format!("mount -t nfs4 -o {MOUNT_OPTION} {host}:{} /mnt/{}", export.path(), export.name)
            }),
            export,
        };
        let notes = [
            stale.is_some().then(|| "This is the stored status, which may be out of date".to_owned()),
            (status.in_grace == Some(true))
                .then(|| "Until earlier clients have reclaimed their locks, no file is opened".into()),
            status.volumes.filter(|count| *count > 0).map(|count| format!("Provisioned volumes in use: {count}")),
        ];
        let warnings = status.warnings.iter().map(|warning| format!("Note: {}", warning.message));
        Self {
            exports: server.exports.into_iter().map(summarise).collect(),
            notes: notes.into_iter().flatten().chain(warnings).collect(),
            problems: stale.into_iter().chain(status.problems).collect(),
            kind: name.kind,
            namespace: name.namespace,
            name: name.name,
            verdict,
            state: status.state,
            address: status.address,
            node: status.node,
        }
    }

    /// Renders a headline, each export with its clients, the problems and the notes.
    pub fn render(&self, style: Style) -> String {
        let served = self.exports.iter().filter(|export| export.served).count();
        let place = self.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let facts = plain(&format!("{served} of {} exports served{place}", self.exports.len()));
        let head = format!(
            "{} {}/{}: {}, {facts}\n",
            self.kind,
            self.namespace,
            self.name,
            render::verdict(self.verdict, style)
        );
        let problems = render::problems(&self.problems, self.verdict, style);
        let notes = self.notes.iter().map(|note| format!("{}.\n", plain(note)));
        let sections =
            [head].into_iter().chain(self.exports.iter().map(ExportSummary::render)).chain(problems).chain(notes);
        sections.collect::<Vec<_>>().join("\n")
    }
}

impl ExportSummary {
    fn render(&self) -> String {
        let Export { name, access, groups, .. } = &self.export;
        let row = |clients: String, access: &Access| vec![clients, access.mode.clone(), access.squash.clone()];
        let listed = groups.iter().map(|group| row(group.clients.join(", "), &group.access));
        let rest = row(if groups.is_empty() { "all" } else { "all others" }.into(), access);
        let rows: Vec<Vec<String>> = [["CLIENTS", "ACCESS", "SQUASH"].map(String::from).into()]
            .into_iter()
            .chain(listed)
            .chain([rest])
            .collect();
        let head = plain(&format!("Export {name}: {}", if self.served { "served" } else { "not served" }));
        let mount = self.mount.as_ref().map(|command| format!("  {}\n", plain(command)));
        format!("{head}\n{}{}", table(&rows), mount.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_export_has_its_clients_and_a_line_to_mount_it() {
        let office = json!({"accessMode": "None", "allowedClients": [{"clients": ["10.2.0.0/16", "*.office"], "accessMode": "ro"}]});
        let resource = json!({
            "metadata": {"name": "files", "namespace": "shop"},
            "spec": {"exports": [
                {"name": "reports", "persistentVolumeClaim": {"claimName": "data"}, "server": office},
                {"name": "scans", "persistentVolumeClaim": {"claimName": "scans"}},
            ]},
            "status": {
                "address": "fd00::7", "node": "node1", "served": ["reports"], "volumes": 2,
                "problems": [{"reason": "ClaimMissing", "message": "the claim \u{1b}[2J does not exist", "nextStep": "Create it"}],
            },
        });
        let summary = NfsSummary::new(&serde_json::from_value(resource).unwrap(), None);
        insta::assert_snapshot!(summary.render(Style { is_coloured: false }));
    }
}
