//! `report`: writes an archive of diagnostics for support. It never reads a Secret.

mod redact;

use std::fs::File;
use std::path::PathBuf;

use anyhow::Context;
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, ListParams, LogParams};
use kube::{Api, ResourceExt};
use redisop_api::api_resource;
use redisop_api::operation::RedisopOperation;
use redisop_protocol::names::{InstanceName, OPERATOR_SELECTOR, TargetKind, selector_text};
use serde::Serialize;

use crate::kubernetes::{Kubernetes, Which};
use crate::{doctor, logs, status, terminal, version};

/// The name segments that follow an instance's name in the names of its pods and workloads.
const OWN_PARTS: [&str; 6] = ["redis", "sentinel", "haproxy", "gateway", "shard", "0"];
const LOG_LINES: i64 = 5000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// The archive, which must not exist [default: redisop-report-TIME.tar.gz]
    #[arg(long)]
    file: Option<PathBuf>,
}

struct Archive<'a> {
    kubernetes: &'a Kubernetes,
    tar: tar::Builder<GzEncoder<File>>,
    /// What could not be read, and why.
    gaps: Vec<String>,
}

/// Runs `report`. Whatever cannot be read is listed in the archive's `left-out.txt`, and is not an error.
pub async fn run(kubernetes: &Kubernetes, args: &Args) -> anyhow::Result<bool> {
    let selection =
        kubernetes.select(args.which.name.as_ref(), args.which.all_namespaces, args.which.selector.as_deref()).await?;
    let by_time = || Timestamp::now().strftime("redisop-report-%Y%m%d-%H%M%S.tar.gz").to_string().into();
    let path: PathBuf = args.file.clone().unwrap_or_else(by_time);
    let file = File::create_new(&path)
        .with_context(|| format!("--file: cannot create {}; name a new file", path.display()))?;
    let mut archive =
        Archive { kubernetes, tar: tar::Builder::new(GzEncoder::new(file, Compression::default())), gaps: vec![] };

    archive.add_value("version", version::look(kubernetes).await)?;
    let controller = kubernetes.controller_problem().await;
    archive.add_value("status", Ok(status::entries(kubernetes, selection.clone(), controller, true).await))?;
    archive.add_value("doctor", doctor::examine(kubernetes, selection.clone(), None, true).await)?;
    // Skip external StatefulSets: their specs and logs may hold secrets that we cannot recognize.
    for (name, _) in selection.names().iter().filter(|(name, _)| name.kind != TargetKind::StatefulSet) {
        archive.add_instance(name).await?;
    }
    archive.add_labelled("operator", &kubernetes.operator_namespace, OPERATOR_SELECTOR).await?;

    let gaps = std::mem::take(&mut archive.gaps);
    archive.add("left-out.txt", &gaps.concat())?;
    archive.tar.into_inner()?.finish()?;
    terminal::print(&format!(
        "Wrote {}. It holds names, addresses and logs, and no Secret.\n",
        terminal::plain(&path.to_string_lossy())
    ));
    if !gaps.is_empty() {
        eprintln!("note: {} parts could not be read; left-out.txt lists them", gaps.len());
    }
    Ok(true)
}

impl Archive<'_> {
    async fn add_instance(&mut self, name: &InstanceName) -> anyhow::Result<()> {
        let (namespace, directory) =
            (&name.namespace, format!("{}/{}-{}", name.namespace, name.kind, name.name).to_lowercase());
        let by_name = ListParams::default().fields(&format!("metadata.name={}", name.name));
        let resource = self.list(namespace, &api_resource(name.kind), &by_name).await;
        self.add_objects(&format!("{directory}/resource"), resource)?;

        let is_related = |other: &serde_json::Value| {
            let part =
                |other: &str| Some(other.strip_prefix(&name.name)?.strip_prefix('-')?.split('-').next()?.to_owned());
            other
                .as_str()
                .is_some_and(|other| other == name.name || part(other).is_some_and(|part| OWN_PARTS.contains(&&*part)))
        };
        let about = [
            (ApiResource::erase::<Event>(&()), "/involvedObject/name"),
            (ApiResource::erase::<RedisopOperation>(&()), "/spec/target/name"),
        ];
        for (resource, subject) in about {
            let mut objects = self.list(namespace, &resource, &ListParams::default()).await;
            objects
                .iter_mut()
                .for_each(|objects| objects.retain(|object| object.data.pointer(subject).is_some_and(is_related)));
            self.add_objects(&format!("{directory}/{}", resource.plural), objects)?;
        }
        self.add_labelled(&directory, namespace, &selector_text(&name.selector())).await
    }

    async fn add_labelled(&mut self, directory: &str, namespace: &str, selector: &str) -> anyhow::Result<()> {
        let params = ListParams::default().labels(selector);
        for resource in [
            ApiResource::erase::<StatefulSet>(&()),
            ApiResource::erase::<Deployment>(&()),
            ApiResource::erase::<Service>(&()),
            ApiResource::erase::<ConfigMap>(&()),
            ApiResource::erase::<PersistentVolumeClaim>(&()),
            ApiResource::erase::<PodDisruptionBudget>(&()),
        ] {
            let objects = self.list(namespace, &resource, &params).await;
            self.add_objects(&format!("{directory}/{}", resource.plural), objects)?;
        }
        let pods = self.list(namespace, &ApiResource::erase::<Pod>(&()), &params).await;
        for pod in pods.iter().flatten().filter_map(|pod| pod.clone().try_parse::<Pod>().ok()) {
            self.add_logs(directory, &pod).await?;
        }
        self.add_objects(&format!("{directory}/pods"), pods)
    }

    async fn add_logs(&mut self, directory: &str, pod: &Pod) -> anyhow::Result<()> {
        let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let earlier = containers.any(|container| container.restart_count > 0).then_some((true, "previous.log"));
        for (previous, ending) in [(false, "log")].into_iter().chain(earlier) {
            let path = format!("{directory}/logs/{}.{ending}", pod.name_any());
            match logs::read(
                self.kubernetes,
                pod,
                &LogParams { previous, tail_lines: Some(LOG_LINES), ..Default::default() },
            )
            .await
            {
                Ok(text) => self.add(&path, &redact::log(&text))?,
                Err(error) => self.gaps.push(format!("{path}: {error:#}\n")),
            }
        }
        Ok(())
    }

    async fn list(
        &self,
        namespace: &str,
        resource: &ApiResource,
        params: &ListParams,
    ) -> anyhow::Result<Vec<DynamicObject>> {
        let api = Api::namespaced_with(self.kubernetes.client.clone(), namespace, resource);
        Ok(self.kubernetes.ask(api.list(params)).await?.items)
    }

    fn add_objects(&mut self, path: &str, objects: anyhow::Result<Vec<DynamicObject>>) -> anyhow::Result<()> {
        if objects.as_ref().is_ok_and(Vec::is_empty) { Ok(()) } else { self.add_value(path, objects) }
    }

    fn add_value(&mut self, path: &str, value: anyhow::Result<impl Serialize>) -> anyhow::Result<()> {
        match value {
            Ok(value) => {
                let mut value = serde_json::to_value(value)?;
                redact::object(&mut value);
                self.add(&format!("{path}.yaml"), &serde_saphyr::to_string(&value)?)?;
            }
            Err(error) => self.gaps.push(format!("{path}: {error:#}\n")),
        }
        Ok(())
    }

    fn add(&mut self, path: &str, text: &str) -> anyhow::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());
        self.tar
            .append_data(&mut header, format!("redisop-report/{path}"), text.as_bytes())
            .context("cannot write the archive")
    }
}
