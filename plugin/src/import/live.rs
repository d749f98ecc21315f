//! Reads other operators' resources from the cluster.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};
use redisop_protocol::names::{NAME_LABEL, is_object_name};
use serde_json::json;

use super::origin::{KINDS, Origin};
use super::outcome::Taken;
use crate::kubernetes::Kubernetes;

const PLACE: &str = "in the cluster";

/// Returns the other operators' resources with the ConfigMaps that they name, and the Service and StatefulSet names
/// that are in use in their namespaces.
pub async fn read(kubernetes: &Kubernetes, everywhere: bool) -> anyhow::Result<(Vec<Origin>, Taken)> {
    let (client, all) = (&kubernetes.client, ListParams::default());
    let mut origins = vec![];
    for group in kubernetes.ask(client.list_api_groups()).await?.groups {
        let Some(version) = group.preferred_version.or(group.versions.into_iter().next()) else { continue };
        for (_, _, kind, plural) in KINDS.iter().filter(|known| known.1 == group.name) {
            let resource =
                ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(&group.name, &version.version, kind), plural);
            let api: Api<DynamicObject> = match everywhere {
                true => Api::all_with(client.clone(), &resource),
                false => Api::default_namespaced_with(client.clone(), &resource),
            };
            // Older releases of the other operator define fewer kinds.
            let listed = kubernetes.ask(async {
                match api.list(&all).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => Ok(vec![]),
                    listed => Ok(listed?.items),
                }
            });
            origins.extend(listed.await?.iter().map(|object| Origin::new(json!(object), PLACE.to_owned())));
        }
    }

    let config_maps: BTreeSet<(String, String)> = origins.iter().flat_map(named_config_maps).collect();
    let mut taken = Taken::default();
    for namespace in origins.iter().filter_map(Origin::namespace).collect::<BTreeSet<_>>() {
        for resource in [ApiResource::erase::<Service>(&()), ApiResource::erase::<StatefulSet>(&())] {
            let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource);
            for object in kubernetes.ask(api.list_metadata(&all)).await? {
                let name = format!("{}/{}", resource.kind, object.name_any());
                taken.in_cluster.insert((namespace.clone(), name), object.labels().get(NAME_LABEL).cloned());
            }
        }
    }
    for (namespace, name) in config_maps {
        let found = kubernetes.ask(Api::<ConfigMap>::namespaced(client.clone(), &namespace).get_opt(&name)).await?;
        origins.extend(found.map(|map| Origin::new(json!(map), PLACE.to_owned())));
    }
    Ok((origins, taken))
}

fn named_config_maps(origin: &Origin) -> impl Iterator<Item = (String, String)> {
    let named = |section: &str| origin.root().at(section).at("redisConfig.additionalRedisConfig").peek();
    let names = ["spec", "spec.redisLeader"].map(named).into_iter().filter(|name| is_object_name(name));
    names.filter_map(|name| Some((origin.namespace()?, name)))
}
