//! `install` and `uninstall`: the manifests of `deploy/`, applied without Helm or kustomize.

mod manifests;

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use redisop_protocol::names::{CONTROLLER_DEPLOYMENT, MANAGED_BY_LABEL, OPERATOR_SELECTOR, WEBHOOK_DEPLOYMENT};

use self::manifests::{CHOICES_ANNOTATION, Choices, Extra, INSTALLER};
use crate::kubernetes::Kubernetes;
use crate::{doctor, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The operator's image, where your nodes can pull it
    #[arg(long, value_parser = image)]
    image: String,
    /// Optional parts, with commas between them. Alone, it means none [default: as installed]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', num_args = 0..)]
    with: Option<Vec<Extra>>,
    /// Serve only these namespaces, with commas between them. Alone, it means all [default: as installed]
    #[arg(long, value_delimiter = ',', num_args = 0.., value_parser = redisop_protocol::names::namespace_list_entry)]
    namespaces: Option<Vec<String>>,
    /// A setting of the operator, such as REDISOP_LOG_FORMAT=json. An empty value removes it. It can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    env: Vec<(String, String)>,
    /// Print the manifests of a first installation, which needs no cluster
    #[arg(long)]
    pub dry_run: bool,
    /// How long to wait until the operator runs
    #[arg(long, default_value = "5m", value_parser = redisop_api::duration::parse)]
    timeout: Duration,
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && !text.contains("://") && text.bytes().all(|byte| byte.is_ascii_graphic());
    is_plain.then(|| text.to_owned()).ok_or("write it like HOST/PATH/redisop:TAG")
}

/// Parses and validates `--env NAME=VALUE`. A value that the operator refuses would keep it from starting.
fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it like REDISOP_LOG_FORMAT=json")?;
    let (key, label) = value.split_once('=').unwrap_or((value, ""));
    let (is_valid, fix) = match name {
        "REDISOP_NAMESPACES" => return Err("use --namespaces, which sets the roles too"),
        "REDISOP_NFS_VOLUMES" | "REDISOP_STATEFULSETS" => return Err("use --with, which sets the roles too"),
        "REDISOP_LOG_FORMAT" => (["text", "json"].contains(&&*value.to_lowercase()), "use text or json"),
        "REDISOP_MAX_CONCURRENT_ROLLOUTS" => {
            (value.parse::<std::num::NonZeroUsize>().is_ok(), "use a number from 1 up")
        }
        "REDISOP_IMAGE_MIRROR" | "REDISOP_NFS_IMAGE" | "REDISOP_AGENT_IMAGE" => {
            (image(value).is_ok(), "write it like HOST/PATH")
        }
        "REDISOP_CLUSTER_DOMAIN" => (redisop_protocol::names::is_object_name(value), "write it like cluster.local"),
        "REDISOP_NODE_READINESS_LABEL" => (redisop_api::is_label(key, label), "write it like KEY or KEY=VALUE"),
        _ => return Err("there is no such setting; docs/install.md lists them"),
    };
    (is_valid || value.is_empty()).then(|| (name.to_owned(), value.to_owned())).ok_or(fix)
}

impl Args {
    fn over(&self, earlier: Choices) -> Choices {
        let (mut env, mut namespaces) =
            (earlier.env, self.namespaces.clone().map_or(earlier.namespaces, FromIterator::from_iter));
        env.extend(self.env.clone());
        env.retain(|_, value| !value.is_empty());
        namespaces.remove("");
        Choices { with: self.with.clone().map_or(earlier.with, FromIterator::from_iter), namespaces, env }
    }
}

/// Runs `install --dry-run`: prints the manifests of a first installation.
pub fn print(args: &Args, namespace: &str) -> anyhow::Result<bool> {
    let objects = manifests::render(&args.image, namespace, &args.over(Choices::default()))?;
    terminal::print(&serde_saphyr::to_string_multiple(&objects)?);
    Ok(true)
}

/// Installs or upgrades the operator, keeping earlier choices. Returns false if it is not ready within the timeout.
pub async fn install(kubernetes: &Kubernetes, args: &Args) -> anyhow::Result<bool> {
    let installed = controller(kubernetes).await?;
    ensure!(installer_of(installed.as_ref()) != Some("Helm"), "Helm has installed redisop; use helm upgrade");
    let earlier = match &installed {
        Some(deployment) => deployment.annotations().get(CHOICES_ANNOTATION).context(
            "redisop was installed from manifests, whose settings would be lost; apply the new ones, or uninstall it first",
        )?,
        None => "{}",
    };
    let earlier = serde_json::from_str(earlier)
        .with_context(|| format!("the controller's annotation {CHOICES_ANNOTATION} is damaged"))?;
    let wanted = manifests::render(&args.image, &kubernetes.operator_namespace, &args.over(earlier))?;
    for object in &wanted {
        apply(kubernetes, object)
            .await
            .with_context(|| format!("cannot apply {}; fix that, and install again", title(object)))?;
    }
    terminal::print(&format!("Applied {} objects.\n", wanted.len()));
    remove_all_but(kubernetes, &wanted).await?;

    let started = Instant::now();
    while let Some(awaited) = awaited(kubernetes).await? {
        if started.elapsed() > args.timeout {
            eprintln!("{}; see: kubectl -n {} describe pods", terminal::plain(&awaited), kubernetes.operator_namespace);
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    terminal::print(&format!("redisop runs in the namespace {}.\n", kubernetes.operator_namespace));
    Ok(true)
}

async fn apply(kubernetes: &Kubernetes, object: &DynamicObject) -> anyhow::Result<()> {
    let (api, name) = (api_of(kubernetes, object)?, object.name_any());
    // Leave an existing namespace alone: our Pod Security level could keep other pods in it from starting.
    if manifests::kind(object) == "Namespace" && kubernetes.ask(api.get_metadata_opt(&name)).await?.is_some() {
        return Ok(());
    }
    let applied = kubernetes
        .ask(unless_undefined(api.patch(&name, &PatchParams::apply(INSTALLER).force(), &Patch::Apply(object))))
        .await?;
    applied.map(drop).context("its namespace, or the operator that defines its kind, is missing")
}

async fn unless_undefined<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<Option<T>> {
    match request.await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => answer.map(Some),
    }
}

/// Removes what `install` applied, except the CRDs and the namespace. Refuses if redisop was installed another way.
pub async fn uninstall(kubernetes: &Kubernetes) -> anyhow::Result<bool> {
    match controller(kubernetes).await?.as_ref().map(|installed| installer_of(Some(installed))) {
        None | Some(Some(INSTALLER)) => {}
        Some(Some("Helm")) => bail!("Helm has installed redisop; use helm uninstall"),
        Some(_) => bail!("redisop was installed from manifests; use: kubectl delete -k deploy -l {OPERATOR_SELECTOR}"),
    }
    remove_all_but(kubernetes, &[]).await?;
    terminal::print("redisop is not installed now. Its definitions, its namespace and every database stay.\n");
    Ok(true)
}

/// Finds the controller's Deployment, and fails if it is in another namespace. A cluster can have only one
/// installation, because its roles and webhooks have fixed names.
async fn controller(kubernetes: &Kubernetes) -> anyhow::Result<Option<Deployment>> {
    let named = ListParams::default().fields(&format!("metadata.name={CONTROLLER_DEPLOYMENT}"));
    let found = kubernetes.ask(Api::<Deployment>::all(kubernetes.client.clone()).list(&named)).await?.items.pop();
    match found.as_ref().and_then(ResourceExt::namespace) {
        Some(other) if other != kubernetes.operator_namespace => {
            bail!("redisop is installed in {other}; add --operator-namespace {other}")
        }
        _ => Ok(found),
    }
}

fn installer_of(controller: Option<&Deployment>) -> Option<&str> {
    controller?.labels().get(MANAGED_BY_LABEL).map(String::as_str)
}

/// Deletes the objects labelled as the installer's, except `wanted`. The CRDs and the namespace lack that label.
async fn remove_all_but(kubernetes: &Kubernetes, wanted: &[DynamicObject]) -> anyhow::Result<()> {
    let ours = ListParams::default().labels(&format!("{OPERATOR_SELECTOR},{MANAGED_BY_LABEL}={INSTALLER}"));
    for example in manifests::one_of_each_kind()? {
        let api = Api::<DynamicObject>::all_with(kubernetes.client.clone(), &resource_of(&example)?);
        for mut object in kubernetes.ask(unless_undefined(api.list(&ours))).await?.into_iter().flatten() {
            object.types.clone_from(&example.types);
            if !wanted.iter().any(|kept| title(kept) == title(&object)) {
                kubernetes
                    .ask(api_of(kubernetes, &object)?.delete(&object.name_any(), &DeleteParams::background()))
                    .await?;
                terminal::print(&format!("Removed {}\n", title(&object)));
            }
        }
    }
    Ok(())
}

async fn awaited(kubernetes: &Kubernetes) -> anyhow::Result<Option<String>> {
    let api = Api::<Deployment>::namespaced(kubernetes.client.clone(), &kubernetes.operator_namespace);
    for name in [CONTROLLER_DEPLOYMENT, WEBHOOK_DEPLOYMENT] {
        let Deployment { metadata, spec, status } = kubernetes.ask(api.get(name)).await?;
        let (wanted, status) = (spec.and_then(|spec| spec.replicas), status.unwrap_or_default());
        if status.observed_generation != metadata.generation
            || [status.replicas, status.updated_replicas, status.ready_replicas] != [wanted; 3]
        {
            return Ok(Some(format!("the pods of {name} are not ready")));
        }
    }
    Ok(doctor::call_webhook(kubernetes).await?.map(|cause| format!("the API server cannot call the webhook: {cause}")))
}

fn resource_of(object: &DynamicObject) -> anyhow::Result<ApiResource> {
    Ok(ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?))
}

fn api_of(kubernetes: &Kubernetes, object: &DynamicObject) -> anyhow::Result<Api<DynamicObject>> {
    let (client, resource) = (kubernetes.client.clone(), resource_of(object)?);
    Ok(match object.namespace() {
        Some(namespace) => Api::namespaced_with(client, &namespace, &resource),
        None => Api::all_with(client, &resource),
    })
}

fn title(object: &DynamicObject) -> String {
    let place = object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
    format!("{} {place}{}", manifests::kind(object), object.name_any())
}
