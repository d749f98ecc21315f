//! `install` and `uninstall`: the manifests of `deploy/`, applied without Helm or kustomize.

mod manifests;

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use redisop_api::names::{CONTROLLER_DEPLOYMENT, MANAGED_BY_LABEL, OPERATOR_SELECTOR, WEBHOOK_DEPLOYMENT};

use self::manifests::{CHOICES_ANNOTATION, Choices, Extra, INSTALLER};
use crate::cluster::Cluster;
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
    #[arg(long, value_delimiter = ',', num_args = 0.., value_parser = redisop_api::names::namespace_list_entry)]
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

fn setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some(("REDISOP_NAMESPACES", _)) => Err("use --namespaces, which sets the roles too"),
        Some(("REDISOP_NFS_VOLUMES" | "REDISOP_STATEFULSETS", _)) => Err("use --with, which sets the roles too"),
        Some(("REDISOP_POD_NAME", _)) => Err("Kubernetes sets this one; leave it out"),
        Some((name, value)) if name.starts_with("REDISOP_") => Ok((name.to_owned(), value.to_owned())),
        _ => Err("write it like REDISOP_LOG_FORMAT=json"),
    }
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

pub fn print(args: &Args, namespace: &str) -> anyhow::Result<bool> {
    let objects = manifests::render(&args.image, namespace, &args.over(Choices::default()))?;
    terminal::print(&serde_saphyr::to_string_multiple(&objects)?);
    Ok(true)
}

pub async fn install(cluster: &Cluster, args: &Args) -> anyhow::Result<bool> {
    let installed = controller(cluster).await?;
    ensure!(installer_of(installed.as_ref()) != Some("Helm"), "Helm has installed redisop; use helm upgrade");
    let earlier = match &installed {
        Some(deployment) => deployment.annotations().get(CHOICES_ANNOTATION).context(
            "redisop was installed from manifests, whose settings would be lost; apply the new ones, or uninstall it first",
        )?,
        None => "{}",
    };
    let earlier = serde_json::from_str(earlier)
        .with_context(|| format!("the controller's annotation {CHOICES_ANNOTATION} is damaged"))?;
    let wanted = manifests::render(&args.image, &cluster.operator_namespace, &args.over(earlier))?;
    for object in &wanted {
        let (api, params) = (api_of(cluster, object)?, PatchParams::apply(INSTALLER).force());
        let outcome = cluster.ask(api.patch(&object.name_any(), &params, &Patch::Apply(object))).await;
        outcome.with_context(|| format!("cannot apply {}; mend that, and install again", title(object)))?;
    }
    terminal::print(&format!("Applied {} objects.\n", wanted.len()));
    remove_all_but(cluster, &wanted).await?;

    let started = Instant::now();
    while let Some(awaited) = awaited(cluster).await? {
        if started.elapsed() > args.timeout {
            eprintln!("{}; see: kubectl -n {} describe pods", terminal::plain(&awaited), cluster.operator_namespace);
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    terminal::print(&format!("redisop runs in the namespace {}.\n", cluster.operator_namespace));
    Ok(true)
}

pub async fn uninstall(cluster: &Cluster) -> anyhow::Result<bool> {
    match controller(cluster).await?.as_ref().map(|installed| installer_of(Some(installed))) {
        None | Some(Some(INSTALLER)) => {}
        Some(Some("Helm")) => bail!("Helm has installed redisop; use helm uninstall"),
        Some(_) => bail!("redisop was installed from manifests; use: kubectl delete -k deploy -l {OPERATOR_SELECTOR}"),
    }
    remove_all_but(cluster, &[]).await?;
    terminal::print("redisop is not installed now. Its definitions, its namespace and every database stay.\n");
    Ok(true)
}

/// There is one installation in a cluster, since its roles and webhooks have fixed names.
async fn controller(cluster: &Cluster) -> anyhow::Result<Option<Deployment>> {
    let named = ListParams::default().fields(&format!("metadata.name={CONTROLLER_DEPLOYMENT}"));
    let found = cluster.ask(Api::<Deployment>::all(cluster.client.clone()).list(&named)).await?.items.pop();
    match found.as_ref().and_then(ResourceExt::namespace) {
        Some(other) if other != cluster.operator_namespace => {
            bail!("redisop is installed in {other}; add --operator-namespace {other}")
        }
        _ => Ok(found),
    }
}

fn installer_of(controller: Option<&Deployment>) -> Option<&str> {
    controller?.labels().get(MANAGED_BY_LABEL).map(String::as_str)
}

/// Neither the definitions nor the namespace have the label that this goes by.
async fn remove_all_but(cluster: &Cluster, wanted: &[DynamicObject]) -> anyhow::Result<()> {
    let ours = ListParams::default().labels(&format!("{OPERATOR_SELECTOR},{MANAGED_BY_LABEL}={INSTALLER}"));
    for example in manifests::one_of_each_kind()? {
        let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &resource_of(&example)?);
        let listed = async {
            match api.list(&ours).await {
                // Another operator defines that kind.
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(vec![]),
                list => Ok(list?.items),
            }
        };
        for mut object in cluster.ask(listed).await? {
            object.types.clone_from(&example.types);
            if !wanted.iter().any(|kept| title(kept) == title(&object)) {
                cluster.ask(api_of(cluster, &object)?.delete(&object.name_any(), &DeleteParams::background())).await?;
                terminal::print(&format!("Removed {}\n", title(&object)));
            }
        }
    }
    Ok(())
}

async fn awaited(cluster: &Cluster) -> anyhow::Result<Option<String>> {
    let api = Api::<Deployment>::namespaced(cluster.client.clone(), &cluster.operator_namespace);
    for name in [CONTROLLER_DEPLOYMENT, WEBHOOK_DEPLOYMENT] {
        let Deployment { metadata, spec, status } = cluster.ask(api.get(name)).await?;
        let (wanted, status) = (spec.and_then(|spec| spec.replicas), status.unwrap_or_default());
        if status.observed_generation != metadata.generation
            || [status.replicas, status.updated_replicas, status.ready_replicas] != [wanted; 3]
        {
            return Ok(Some(format!("the pods of {name} are not ready")));
        }
    }
    Ok(doctor::call_webhook(cluster).await?.map(|cause| format!("the API server cannot call the webhook: {cause}")))
}

fn resource_of(object: &DynamicObject) -> anyhow::Result<ApiResource> {
    Ok(ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().context("a manifest has no kind")?)?))
}

fn api_of(cluster: &Cluster, object: &DynamicObject) -> anyhow::Result<Api<DynamicObject>> {
    let (client, resource) = (cluster.client.clone(), resource_of(object)?);
    Ok(match object.namespace() {
        Some(namespace) => Api::namespaced_with(client, &namespace, &resource),
        None => Api::all_with(client, &resource),
    })
}

fn title(object: &DynamicObject) -> String {
    let place = object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
    format!("{} {place}{}", manifests::kind(object), object.name_any())
}
