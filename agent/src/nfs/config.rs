//! Ganesha's config file.

use std::collections::BTreeMap;
use std::ops::Range;

use redisop_protocol::nfs::{Access, EXPORTS_DIR, Export, NfsSettings, RECOVERY_DIR};

use super::probe;

/// Where Ganesha records its clients, within the recovery volume.
pub const CLIENTS_DIR: &str = "clients";

/// The text of the config file, and where each export is in it.
pub struct Config {
    pub text: String,
    /// The lines of each export by PVC name, counted from 1 as in Ganesha's errors.
    pub exports: BTreeMap<String, Range<usize>>,
}

/// Returns the config for these exports, which are keyed by their id.
pub fn render(settings: &NfsSettings, exports: BTreeMap<u16, &Export>) -> Config {
    let grace = settings.grace.as_secs();
    // Lease and grace period have the same ratio as in Ganesha's defaults.
    let lease = grace * 2 / 3;
    // Linux clients treat two servers with the same owner as one. The default owner, the pod's name, repeats across
    // namespaces.
    let owner = quoted(&settings.instance.to_string());
    // Without NLM, the grace period ends as soon as every known client has reclaimed its locks.
    // Ganesha 6 exits unless it may do without the I/O flusher flag, which would take CAP_SYS_RESOURCE.
    let mut text = format!(
        r#"NFS_CORE_PARAM {{ Protocols = 4; Enable_UDP = false; Enable_NLM = false; Enable_RQUOTA = false; fsid_device = false; Allow_Set_Io_Flusher_Fail = true; }}
NFS_KRB5 {{ Active_krb5 = false; }}
NFSv4 {{
  Grace_Period = {grace}; Lease_Lifetime = {lease}; RecoveryBackend = fs; RecoveryRoot = "{RECOVERY_DIR}/{CLIENTS_DIR}";
  Server_Owner = {owner}; Server_Scope = {owner}; Only_Numeric_Owners = true; UseGetpwnam = true;
}}
"#
    );
    let mut lines = BTreeMap::new();
    for (id, export) in exports {
        let first = text.lines().count() + 1;
        text += &block(id, export);
        lines.insert(export.claim.clone(), first..text.lines().count() + 1);
    }
    Config { text, exports: lines }
}

fn block(id: u16, export: &Export) -> String {
    let (path, pseudo) = (quoted(&format!("{EXPORTS_DIR}/{}", export.claim)), quoted(&export.path()));
    let client = |clients: &str, access: &str| {
        format!(
            "  CLIENT {{ Clients = {clients}; Protocols = 4; {access} }}
"
        )
    };
    // Ganesha refuses quoted entries. Admission has checked that each is one token.
    let groups: String =
        export.groups.iter().map(|each| client(&each.clients.join(", "), &access(&each.access))).collect();
    format!(
        "EXPORT {{
  Export_Id = {id}; Path = {path}; Pseudo = {pseudo}; FSAL {{ Name = VFS; }}
  Protocols = 4; Transports = TCP; SecType = sys; Anonymous_uid = 65534; Anonymous_gid = 65534; {}
{}{groups}}}
",
        access(&export.access),
        client(&probe::SOURCE.to_string(), "Access_Type = MDONLY_RO; Squash = all;"),
    )
}

fn access(Access { mode, squash }: &Access) -> String {
    let mode = match mode.as_str() {
        "ReadWrite" => "RW",
        "ReadOnly" => "RO",
        _ => "None",
    };
    let squash = ["none", "rootid", "root"].into_iter().find(|known| known == squash).unwrap_or("all");
    format!("Access_Type = {mode}; Squash = {squash};")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use redisop_api::findings::Findings;
    use redisop_api::nfs::Server;
    use redisop_protocol::names::InstanceName;
    use serde_json::json;

    use super::*;

    #[test]
    fn groups_come_after_the_probe_and_take_what_they_omit_from_the_export() {
        let groups = json!([
            {"clients": ["10.0.0.0/8", "*.example.com"], "accessMode": "rw"},
            {"clients": ["ALL"], "squash": "all"},
        ]);
        let spec = json!({"exports": [
            {"name": "a", "persistentVolumeClaim": {"claimName": "0.etc"}},
            {"name": "b", "persistentVolumeClaim": {"claimName": "true"}, "server": {"accessMode": "ro", "squash": "none", "allowedClients": groups}},
        ]});
        let server = Server::resolve(None, &serde_json::from_value(spec).unwrap(), &mut Findings::default());
        let instance = InstanceName::new("shop", "files");
        let settings = NfsSettings { revision: String::new(), instance, grace: server.grace, exports: server.exports };
        let config = render(&settings, [9, 7].into_iter().zip(&settings.exports).collect());
        assert_eq!(config.exports, [("true".into(), 7..14), ("0.etc".into(), 14..19)].into());
        insta::assert_snapshot!(config.text);
    }
}
