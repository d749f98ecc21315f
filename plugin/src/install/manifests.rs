//! Renders the plain manifests, which are generated from the chart, with the user's choices. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use kube::ResourceExt;
use kube::api::DynamicObject;
use redisop_protocol::names::{CONTROLLER_DEPLOYMENT, MANAGED_BY_LABEL, OPERATOR_NAMESPACE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The field manager and the `managed-by` label value of what `install` applies.
pub const INSTALLER: &str = "kubectl-redisop";
/// The annotation on the controller's Deployment that stores the [`Choices`], so that an upgrade keeps them.
pub const CHOICES_ANNOTATION: &str = "redisop.dev/installed-with";

macro_rules! deploy {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../../deploy/", $file)), "\n---\n"),+) };
}

/// The manifests that `uninstall` leaves in place.
const LASTING: &str = deploy!("crds.yaml", "namespace.yaml");
const BASE: &str = deploy!("confinement.yaml", "on-call.yaml", "roles.yaml", "controller.yaml", "webhook.yaml");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Extra {
    NfsVolumes,
    Statefulsets,
    Monitoring,
    CertManager,
}

impl Extra {
    fn manifests(self) -> &'static str {
        match self {
            Self::NfsVolumes => deploy!("nfs-volumes/role.yaml", "nfs-volumes/warning.yaml"),
            Self::Statefulsets => deploy!("statefulsets/role.yaml"),
            Self::Monitoring => deploy!("monitoring/objects.yaml"),
            Self::CertManager => deploy!("cert-manager.yaml"),
        }
    }

    fn switch(self) -> Option<&'static str> {
        match self {
            Self::NfsVolumes => Some("REDISOP_NFS_VOLUMES"),
            Self::Statefulsets => Some(redisop_rollout::external::settings::SWITCH),
            Self::Monitoring | Self::CertManager => None,
        }
    }
}

/// The options of an installation, from `--with`, `--namespaces` and `--env`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    pub with: BTreeSet<Extra>,
    pub namespaces: BTreeSet<String>,
    pub env: BTreeMap<String, String>,
}

/// Returns the objects of an installation, in the order in which to apply them.
pub fn render(image: &str, namespace: &str, choices: &Choices) -> anyhow::Result<Vec<DynamicObject>> {
    let mut objects = parse(LASTING, namespace)?;
    let extras: String = choices.with.iter().map(|extra| extra.manifests()).collect();
    for mut object in parse(&(extras + BASE), namespace)? {
        object.labels_mut().insert(MANAGED_BY_LABEL.into(), INSTALLER.into());
        match (kind(&object), object.name_any() == CONTROLLER_DEPLOYMENT) {
            ("ClusterRoleBinding", true) if !choices.namespaces.is_empty() => {
                object.types.iter_mut().for_each(|types| types.kind = "RoleBinding".into());
                objects.extend(choices.namespaces.iter().map(|namespace| object.clone().within(namespace)));
                continue;
            }
            ("Deployment", is_controller) => configure(&mut object, is_controller, image, choices)?,
            _ => {}
        }
        objects.push(object);
    }
    Ok(objects)
}

/// Returns one object of each kind that `uninstall` removes, in the order of removal: webhook configurations before
/// their pods, and the objects of `confinement.yaml` after the controller's permissions.
pub fn one_of_each_kind() -> anyhow::Result<Vec<DynamicObject>> {
    let extras: String = <Extra as clap::ValueEnum>::value_variants().iter().map(|extra| extra.manifests()).collect();
    let (mut objects, mut seen) = (parse(&(BASE.to_owned() + &extras), OPERATOR_NAMESPACE)?, BTreeSet::new());
    objects.retain(|object| seen.insert(kind(object).to_owned()));
    objects.reverse();
    Ok(objects)
}

/// Returns the object's kind, or an empty string if it has none.
pub fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

fn parse(text: &str, namespace: &str) -> anyhow::Result<Vec<DynamicObject>> {
    let named = |mut value: Value| {
        move_to(namespace, &mut value);
        Ok(serde_json::from_value(value)?)
    };
    serde_saphyr::from_multiple::<Value>(text)?.into_iter().map(named).collect()
}

fn move_to(namespace: &str, value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace(OPERATOR_NAMESPACE, namespace),
        Value::Array(items) => items.iter_mut().for_each(|item| move_to(namespace, item)),
        Value::Object(fields) => fields.values_mut().for_each(|field| move_to(namespace, field)),
        _ => {}
    }
}

fn configure(
    deployment: &mut DynamicObject,
    is_controller: bool,
    image: &str,
    choices: &Choices,
) -> anyhow::Result<()> {
    let mut env = choices.env.clone();
    if !choices.namespaces.is_empty() {
        env.insert("REDISOP_NAMESPACES".into(), Vec::from_iter(choices.namespaces.clone()).join(","));
    }
    if is_controller {
        env.extend(choices.with.iter().filter_map(|extra| Some((extra.switch()?.to_owned(), "true".to_owned()))));
        deployment.annotations_mut().insert(CHOICES_ANNOTATION.into(), serde_json::to_string(choices)?);
    }
    let container = &mut deployment.data["spec"]["template"]["spec"]["containers"][0];
    container["image"] = image.into();
    let given = env.into_iter().map(|(name, value)| json!({"name": name, "value": value}));
    container["env"].as_array_mut().context("a container has no env")?.extend(given);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_holds_data_can_be_uninstalled() {
        let kinds = one_of_each_kind().unwrap();
        for object in render("redisop:1", "ops", &Choices::default()).unwrap() {
            let is_lasting = ["CustomResourceDefinition", "Namespace"].contains(&kind(&object));
            assert_eq!(object.labels().contains_key(MANAGED_BY_LABEL), !is_lasting, "{}", object.name_any());
            assert_eq!(kinds.iter().any(|example| kind(example) == kind(&object)), !is_lasting, "{}", kind(&object));
        }
    }
}
