//! The controller's flags. Each can also be set by an environment variable.

use std::num::NonZeroUsize;

use clap::builder::BoolishValueParser;
use redisop_protocol::names::namespace_list_entry;
use redisop_rollout::nodes::ReadinessLabel;
use redisop_telemetry::logs::LogOptions;

#[derive(Clone, clap::Parser)]
#[command(name = "redisop-controller", version, about)]
pub struct Options {
    /// The image that pods copy the agent from. Default: the controller's own.
    #[arg(long, env = "REDISOP_AGENT_IMAGE", required_unless_present = "pod_name")]
    pub agent_image: Option<String>,
    /// The name of the controller's pod.
    #[arg(long, env = "REDISOP_POD_NAME")]
    pub pod_name: Option<String>,
    /// The namespaces to serve, with commas between them. Default: all.
    #[arg(long, env = "REDISOP_NAMESPACES", value_delimiter = ',', value_parser = namespace_list_entry)]
    pub namespaces: Vec<String>,
    /// A registry prefix for each server, Sentinel or HAProxy image that names no registry.
    #[arg(long, env = "REDISOP_IMAGE_MIRROR", value_parser = mirror)]
    pub image_mirror: Option<String>,
    /// The DNS domain of Services, for certificates. Default: the one in /etc/resolv.conf.
    #[arg(long, env = "REDISOP_CLUSTER_DOMAIN", value_parser = domain)]
    pub cluster_domain: Option<String>,
    /// How many instances may have a rollout in progress at once.
    #[arg(long, env = "REDISOP_MAX_CONCURRENT_ROLLOUTS", default_value = "5")]
    pub max_concurrent_rollouts: NonZeroUsize,
    /// KEY or KEY=VALUE. A node without this label is retiring, and data pods are moved off it.
    #[arg(long, env = "REDISOP_NODE_READINESS_LABEL")]
    pub node_readiness_label: Option<ReadinessLabel>,
    /// The image for NFS servers whose spec names none. Default: the agent's image, with -nfs after its name.
    #[arg(long, env = "REDISOP_NFS_IMAGE")]
    pub nfs_image: Option<String>,
    /// Serve the storage classes of the provisioner redisop.dev/nfs. It needs the role in deploy/nfs-volumes.
    #[arg(long, env = "REDISOP_NFS_VOLUMES", value_parser = BoolishValueParser::new())]
    pub nfs_volumes: bool,
    /// Restart and move the pods of StatefulSets that opt in. It needs the role in deploy/statefulsets.
    #[arg(long, env = redisop_rollout::external::settings::SWITCH, value_parser = BoolishValueParser::new())]
    pub statefulsets: bool,
    /// The port of /metrics and /readyz.
    #[arg(long, env = "REDISOP_METRICS_PORT", default_value_t = redisop_telemetry::metrics::PORT)]
    pub metrics_port: u16,
    #[command(flatten)]
    pub logs: LogOptions,
}

impl Options {
    /// Returns the DNS domain from the flag, else from /etc/resolv.conf, else `cluster.local`.
    pub fn cluster_domain(&self) -> String {
        let of_resolver = || domain_in(&std::fs::read_to_string("/etc/resolv.conf").ok()?);
        self.cluster_domain.clone().or_else(of_resolver).unwrap_or_else(|| "cluster.local".to_owned())
    }
}

fn domain_in(resolver: &str) -> Option<String> {
    let searched = resolver.lines().filter_map(|line| line.strip_prefix("search")).flat_map(str::split_whitespace);
    searched.filter_map(|name| name.strip_prefix("svc.")).find_map(|name| domain(name).ok())
}

fn domain(text: &str) -> Result<String, &'static str> {
    Some(text.trim().trim_matches('.').to_ascii_lowercase())
        .filter(|name| redisop_protocol::names::is_object_name(name))
        .ok_or("this is no DNS name; write it like cluster.local")
}

fn mirror(text: &str) -> Result<String, &'static str> {
    let is_plain = |text: &&str| !text.contains("://") && text.bytes().all(|byte| byte.is_ascii_graphic());
    Some(text.trim().trim_end_matches('/'))
        .filter(is_plain)
        .map(str::to_owned)
        .ok_or("write it like HOST/PATH, without a scheme")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// `make reference` rewrites the page.
    #[test]
    fn the_reference_is_current() {
        let head = "# Controller reference\n\nThis page is generated from `redisop-controller --help`. \
            [Installation](install.md) says how to set these with the plugin, Helm or kustomize.";
        let help = Options::command().term_width(0).mut_args(|flag| flag.hide_env_values(true)).render_help();
        let help = Vec::from_iter(help.to_string().lines().map(|line| line.trim_end().to_owned())).join("\n");
        let page = format!("{head}\n\n```text\n{help}\n```\n");
        expect_test::expect_file!["../../docs/controller-reference.md"].assert_eq(&page);
    }

    #[test]
    fn the_domain_is_read_from_the_search_list() {
        assert_eq!(domain_in("search a.svc.k8s.test svc.k8s.test. k8s.test\r\n").as_deref(), Some("k8s.test"));
        assert_eq!(domain_in("nameserver ::1\nsearch example.com\n"), None);
    }
}
