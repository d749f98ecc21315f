//! The connection to the API server, set up the way kubectl does it.

mod transport;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use redisop_api::api_resource;
use redisop_api::findings::Findings;
use redisop_api::nfs::NfsServer;
use redisop_api::problem::{Problem, Reason};
use redisop_api::target::Target;
use redisop_protocol::names::{
    AGENT_PATH, CONTROLLER_DEPLOYMENT, Component, InstanceName, OPERATOR_NAMESPACE, TargetKind, is_object_name,
    selector_text,
};
use redisop_rollout::external::set::name_of;
use redisop_rollout::external::settings::{SWITCH, SWITCHED_OFF, has_opted_in, not_opted_in};
use redisop_topology::pod_set::PodView;
use serde_json::Value;

#[derive(Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_parser = object_name)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true)]
    kubeconfig: Option<PathBuf>,
    /// The user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to act as. It can be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
    /// How long to wait for each answer of the API server
    #[arg(long, global = true, default_value = "10s", value_parser = redisop_api::duration::parse)]
    request_timeout: Duration,
    /// Where the controller runs
    #[arg(long, global = true, default_value = OPERATOR_NAMESPACE, value_parser = object_name)]
    pub operator_namespace: String,
}

impl ConnectionFlags {
    /// Returns these flags for a context that the subcommand names itself.
    pub fn in_context(&self, context: &str) -> anyhow::Result<Self> {
        ensure!(self.context.is_none(), "--context does not apply here; --from and --to name the contexts");
        Ok(Self { context: Some(context.to_owned()), ..self.clone() })
    }

    /// Returns the flags that make kubectl reach the same cluster as the same user.
    fn for_kubectl(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        let context = self.context.iter().map(|context| format!("--context={context}"));
        let user = self.as_user.iter().map(|user| format!("--as={user}"));
        kubeconfig
            .chain(context)
            .chain(user)
            .chain(self.as_group.iter().map(|group| format!("--as-group={group}")))
            .collect()
    }
}

/// A connection to the Kubernetes cluster (not to a Redis Cluster).
pub struct Kubernetes {
    pub client: Client,
    time_limit: Duration,
    kubectl_flags: Vec<String>,
    pub operator_namespace: String,
}

impl Kubernetes {
    /// Builds the client from the kubeconfig and the flags. Sends no request to the API server yet.
    pub async fn connect(flags: ConnectionFlags) -> anyhow::Result<Self> {
        let kubectl_flags = flags.for_kubectl();
        let options = KubeConfigOptions { context: flags.context, ..Default::default() };
        let config = async {
            anyhow::Ok(match flags.kubeconfig {
                Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await?,
            })
        };
        // These errors already include their causes, so keep only the text and avoid printing the causes twice.
        let mut config = config.await.map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?;
        config.default_namespace = flags.namespace.unwrap_or(config.default_namespace);
        if flags.as_user.is_some() {
            (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (flags.as_user, Some(flags.as_group));
        }
        // The API server answers 503 for a pod that refuses connections. Show that answer instead of retrying.
        config.default_retry = false;
        let time_limit = if flags.request_timeout.is_zero() { Duration::MAX } else { flags.request_timeout };
        Ok(Self {
            client: transport::client(config)?,
            time_limit,
            kubectl_flags,
            operator_namespace: flags.operator_namespace,
        })
    }

    /// Runs a request with `--request-timeout`, and turns a failure into a message like kubectl's.
    pub async fn ask<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        match tokio::time::timeout(self.time_limit, request).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(kube::Error::Api(status))) if status.is_not_found() && status.details.is_none() => {
                bail!("the cluster does not know redisop's resources; is redisop installed?")
            }
            Ok(Err(kube::Error::Api(status))) => bail!("{}", status.message),
            Ok(Err(error)) => bail!("cannot reach the API server: {}", anyhow!(error).root_cause()),
            Err(_) => bail!("the API server did not answer within {}", redisop_api::duration::format(self.time_limit)),
        }
    }

    /// Returns the named resource or, without a name, all that match the selector. `everywhere` means all namespaces.
    pub async fn select(
        &self,
        name: Option<&Named>,
        everywhere: bool,
        selector: Option<&str>,
    ) -> anyhow::Result<Selection> {
        match name {
            Some(name) => self.find(name).await,
            None => self.list(&TargetKind::ALL, everywhere, selector).await,
        }
    }

    /// Fetches the named Redis or RedisCluster. Fails if the name belongs to another kind.
    pub async fn database(&self, name: &Named) -> anyhow::Result<Target> {
        self.find(name).await?.databases.pop().context("this is no Redis or RedisCluster")
    }

    /// Builds a `kubectl exec` command that runs the agent in a data pod. The caller appends the agent's arguments.
    pub fn agent_command(&self, name: &InstanceName, pod: &str, flags: &[&str]) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.arg("exec").args(&self.kubectl_flags).args(["--namespace", &name.namespace]).args(flags);
        kubectl.args([pod, "--container", Component::Redis.as_str(), "--", AGENT_PATH]);
        kubectl
    }

    /// Fetches one resource. A name without a kind resolves to the first kind that has a resource of that name.
    async fn find(&self, Named { kinds, name }: &Named) -> anyhow::Result<Selection> {
        let (mut found, mut errors) = (Selection::default(), vec![]);
        for kind in kinds {
            let api = Api::<DynamicObject>::default_namespaced_with(self.client.clone(), &api_resource(*kind));
            match self.ask(api.get(name)).await {
                Ok(set) if *kind == TargetKind::StatefulSet && !has_opted_in(&set.metadata) => {
                    errors.push(anyhow!(not_opted_in(name)));
                }
                Ok(object) => return found.add(*kind, object).map(|()| found),
                Err(error) if is_absence(&error) => errors.push(error),
                Err(error) => return Err(error),
            }
        }
        let error = errors.into_iter().next().unwrap_or(anyhow!("there is no {name}"));
        Err(error).with_context(|| format!("in the namespace {}", self.client.default_namespace()))
    }

    /// Lists the resources of these kinds. Skips any kind but Redis if it is not installed or listing it is forbidden.
    pub async fn list(
        &self,
        kinds: &[TargetKind],
        everywhere: bool,
        selector: Option<&str>,
    ) -> anyhow::Result<Selection> {
        let params = ListParams { label_selector: selector.map(str::to_owned), ..Default::default() };
        let mut found = Selection::default();
        for kind in kinds {
            let (client, resource) = (self.client.clone(), api_resource(*kind));
            let api = if everywhere {
                Api::all_with(client, &resource)
            } else {
                Api::default_namespaced_with(client, &resource)
            };
            let objects: Vec<DynamicObject> = match self.ask(api.list(&params)).await {
                // Most installations have no external StatefulSets, and grant no permission to list them.
                Err(error) if *kind == TargetKind::StatefulSet && is_absence(&error) => vec![],
                // The installed operator, or the user's role, may be older than this kind.
                Err(error) if !kind.is_redis() && is_absence(&error) => {
                    eprintln!("note: no {kind} was looked at: {}", crate::terminal::plain(&error.to_string()));
                    if error.to_string().contains("is forbidden") {
                        found.forbidden.push((*kind, error.to_string()));
                    }
                    vec![]
                }
                list => list?.items,
            };
            objects.into_iter().try_for_each(|object| found.add(*kind, object))?;
        }
        Ok(found)
    }

    /// Lists an instance's pods without asking their agents for reports.
    pub async fn pods(&self, name: &InstanceName) -> anyhow::Result<Vec<PodView>> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &name.namespace);
        let pods = self.ask(api.list(&ListParams::default().labels(&selector_text(&name.selector())))).await?;
        Ok(pods.iter().filter_map(|pod| PodView::new(name, pod)).collect())
    }

    /// Returns a problem if the controller is known to be down, and `None` if the user may not read its Deployment.
    pub async fn controller_problem(&self) -> Option<Problem> {
        self.look_at_controller().await.ok()?
    }

    /// Returns a problem if the controller's support for external StatefulSets is known to be switched off.
    pub async fn external_problem(&self) -> Option<Problem> {
        let pod = self.controller().await.ok()?.spec?.template.spec?;
        // The setting may come from a source that is not visible here, such as `envFrom`, so any mention counts as on.
        let text = serde_json::to_string(&pod.containers).ok()?;
        let is_on = [SWITCH, "--statefulsets", "envFrom"].iter().any(|word| text.contains(word));
        (!is_on).then(|| {
            Problem::new(
                Reason::SwitchedOff,
                SWITCHED_OFF,
                "Install the operator again with that part, as docs/install.md shows",
            )
        })
    }

    async fn controller(&self) -> anyhow::Result<Deployment> {
        self.ask(Api::namespaced(self.client.clone(), &self.operator_namespace).get(CONTROLLER_DEPLOYMENT)).await
    }

    /// Returns a problem if the controller is down, or an error if its Deployment cannot be read.
    pub async fn look_at_controller(&self) -> Result<Option<Problem>, String> {
        let namespace = &self.operator_namespace;
        let deployment = self.controller().await.map_err(|error| format!("{error:#}"))?;
        let is_scaled_down = deployment.spec.is_some_and(|spec| spec.replicas == Some(0));
        let is_down = is_scaled_down || deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0) == 0;
        Ok(is_down.then(|| {
            Problem::new(
                Reason::ControllerDown,
                "no controller is running: operations, repairs and the master Service wait for it, while Sentinels and HAProxy work on",
                format!("kubectl -n {namespace} describe deployment {CONTROLLER_DEPLOYMENT}"),
            )
        }))
    }
}

/// The resources that a command acts on, grouped by kind.
#[derive(Clone, Default)]
pub struct Selection {
    pub databases: Vec<Target>,
    pub servers: Vec<NfsServer>,
    /// The StatefulSets that have opted in.
    pub externals: Vec<StatefulSet>,
    /// The databases as they are stored.
    pub objects: HashMap<InstanceName, Value>,
    /// The kinds that the user may not list, each with the refusal.
    pub forbidden: Vec<(TargetKind, String)>,
}

impl Selection {
    /// Returns the name and uid of each selected resource.
    pub fn names(&self) -> Vec<(InstanceName, Option<String>)> {
        let databases = self.databases.iter().map(|target| (target.name.clone(), target.metadata.uid.clone()));
        let servers = self.servers.iter().map(|server| (server.instance_name(), server.uid()));
        databases.chain(servers).chain(self.externals.iter().map(|set| (name_of(set), set.uid()))).collect()
    }

    fn add(&mut self, kind: TargetKind, object: DynamicObject) -> anyhow::Result<()> {
        match kind {
            TargetKind::NfsServer => self.servers.push(object.try_parse()?),
            TargetKind::StatefulSet if has_opted_in(&object.metadata) => self.externals.push(object.try_parse()?),
            TargetKind::StatefulSet => {}
            _ => {
                let stored = serde_json::to_value(&object)?;
                let target = Target::decode(kind, object, &mut Findings::default())?;
                self.objects.insert(target.name.clone(), stored);
                self.databases.push(target);
            }
        }
        Ok(())
    }
}

/// Returns true if the error says that the resource or its kind is missing, or that the user may not read it.
fn is_absence(error: &anyhow::Error) -> bool {
    ["not found", "is forbidden", "does not know redisop"].iter().any(|words| error.to_string().contains(words))
}

#[derive(Args)]
pub struct Which {
    /// The instance, as NAME or KIND/NAME: redis, rediscluster, nfsserver or statefulset
    /// [default: all in the namespace]
    #[arg(value_parser = target_name, conflicts_with_all = ["all_namespaces", "selector"])]
    pub name: Option<Named>,
    /// Those of every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Those whose labels match, such as team=shop
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

/// A resource as the command line names it.
#[derive(Clone)]
pub struct Named {
    kinds: Vec<TargetKind>,
    name: String,
}

fn object_name(text: &str) -> Result<String, String> {
    if is_object_name(text) {
        Ok(text.to_owned())
    } else {
        Err("a name has lower-case letters, digits, '-' and '.'".into())
    }
}

/// Parses `NAME` or `KIND/NAME`. A bare name may refer to any kind.
pub fn target_name(text: &str) -> Result<Named, String> {
    let name_as = |kind: TargetKind| match kind {
        TargetKind::StatefulSet => name_of_kind(text, &["statefulset", "statefulsets", "sts"]),
        _ => name_of_kind(text, &[&kind.to_string().to_lowercase(), &api_resource(kind).plural]),
    };
    let name = name_as(TargetKind::StatefulSet)
        .or_else(|_| name_as(TargetKind::NfsServer))
        .or_else(|_| name_as(TargetKind::RedisCluster))
        .or_else(|_| name_as(TargetKind::Redis))?;
    Ok(Named { kinds: TargetKind::ALL.into_iter().filter(|kind| name_as(*kind).is_ok()).collect(), name })
}

/// Parses `NAME` or `pod/NAME`.
pub fn pod_name(text: &str) -> Result<String, String> {
    name_of_kind(text, &["pod", "pods", "po"])
}

/// Parses `NAME` or `KIND/NAME`, where `kinds` lists the accepted spellings of the kind, and returns the name.
pub fn name_of_kind(text: &str, kinds: &[&str]) -> Result<String, String> {
    let Some((kind, name)) = text.split_once('/') else { return object_name(text) };
    let without_group = kind.split('.').next().unwrap_or_default().to_lowercase();
    if kinds.contains(&&*without_group) {
        object_name(name)
    } else {
        Err(format!("write {}/NAME, or just NAME", kinds[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_come_with_its_kind() {
        let read = |text| target_name(text).map(|named| (named.kinds, named.name));
        assert_eq!(read("cache"), Ok((TargetKind::ALL.into(), "cache".into())));
        for text in ["redis/cache", "Redis/cache", "redises.redisop.dev/cache"] {
            assert_eq!(read(text), Ok((vec![TargetKind::Redis], "cache".into())));
        }
        assert_eq!(read("rediscluster/cache"), Ok((vec![TargetKind::RedisCluster], "cache".into())));
        assert_eq!(read("NFSServer/cache"), Ok((vec![TargetKind::NfsServer], "cache".into())));
        assert_eq!(read("sts/cache"), Ok((vec![TargetKind::StatefulSet], "cache".into())));
        assert_eq!(read("pod/cache"), Err("write redis/NAME, or just NAME".into()));
        assert!(read("redis/../secrets").unwrap_err().contains("lower-case letters"));
    }
}
