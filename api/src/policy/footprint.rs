//! The images, memory and storage that a resource asks for, collected once for all the policies that limit it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as RawQuantity;
use redisop_protocol::names::Component;

use super::images::Image;
use crate::nfs::Server;
use crate::quantity::Quantity;
use crate::redis::Instance;

/// Everything in a resource that a policy can limit. The agent's init container is not counted: its image is the
/// operator's, and its resources are the server's.
pub struct Footprint<'a> {
    /// Absent for an NFS server.
    pub(super) instance: Option<&'a Instance>,
    pub(super) images: Vec<(Place, Image<'a>)>,
    pub(super) memory: Vec<(Place, Size<'a>)>,
    pub(super) claims: Vec<(Place, Size<'a>)>,
}

pub(super) struct Place {
    pub field: String,
    /// The path with names in place of list indexes, so that it stays the same when a list is reordered.
    pub id: String,
}

pub(super) struct Size<'a> {
    pub bytes: u64,
    pub as_written: &'a str,
}

impl Place {
    /// Returns the place of a field that is not inside a list.
    pub fn of(field: &str) -> Self {
        Self { field: field.to_owned(), id: field.to_owned() }
    }

    fn child(&self, path: &str) -> Self {
        Self { field: [&self.field, ".", path].concat(), id: [&self.id, ".", path].concat() }
    }

    fn item(&self, list: &str, index: usize, name: &str) -> Self {
        Self { field: format!("{}.{list}[{index}]", self.field), id: format!("{}.{list}[{name}]", self.id) }
    }
}

impl<'a> Footprint<'a> {
    /// Returns the footprint of a `Redis` or a `RedisCluster`, including what its pod templates add.
    pub fn of(instance: &'a Instance) -> Self {
        let mut footprint = Self { instance: Some(instance), images: vec![], memory: vec![], claims: vec![] };
        if let Some(storage) = &instance.storage {
            let size = Size { bytes: storage.size.units(), as_written: &storage.size_as_written };
            footprint.claims.push((Place::of("spec.storage.size"), size));
        }
        for (component, pods) in Component::ALL.into_iter().filter_map(|each| Some((each, instance.pods(each)?))) {
            let at = Place::of(component.field());
            // The gateway's image is the operator's, and the Sentinels' is usually that of the data pods.
            let is_inherited = component == Component::Gateway
                || (component == Component::Sentinel && pods.image == instance.data.image);
            footprint.add_container(&at, Some(&pods.image).filter(|_| !is_inherited), Some(&pods.resources));
            if let Some(pod) = &pods.template.spec {
                footprint.add_template(&at.child("podTemplate.spec"), pod);
            }
        }
        footprint
    }

    /// Returns the footprint of an NFS server. The default image is the operator's, and does not count.
    pub fn of_nfs(server: &'a Server) -> Self {
        let (mut footprint, at) =
            (Self { instance: None, images: vec![], memory: vec![], claims: vec![] }, Place::of("spec"));
        footprint.add_container(&at, server.image.as_ref(), Some(&server.resources));
        if let Some(pod) = &server.template.spec {
            footprint.add_template(&at.child("podTemplate.spec"), pod);
        }
        footprint
    }

    fn add_container(&mut self, at: &Place, image: Option<&'a String>, resources: Option<&'a ResourceRequirements>) {
        self.images.extend(image.map(|image| (at.child("image"), Image::new(image))));
        let Some(resources) = resources else { return };
        // A request cannot be above its limit, so it matters only where there is none.
        let limit = size(&resources.limits, "memory").map(|size| (at.child("resources.limits.memory"), size));
        let request = || size(&resources.requests, "memory").map(|size| (at.child("resources.requests.memory"), size));
        self.memory.extend(limit.or_else(request));
    }

    fn add_template(&mut self, at: &Place, pod: &'a PodSpec) {
        self.add_container(at, None, pod.resources.as_ref());
        for (list, containers) in
            [("containers", &*pod.containers), ("initContainers", pod.init_containers.as_deref().unwrap_or_default())]
        {
            for (index, container) in containers.iter().enumerate() {
                self.add_container(
                    &at.item(list, index, &container.name),
                    container.image.as_ref(),
                    container.resources.as_ref(),
                );
            }
        }
        for (index, volume) in pod.volumes.iter().flatten().enumerate() {
            let at = at.item("volumes", index, &volume.name);
            let image = volume.image.as_ref().and_then(|source| source.reference.as_ref());
            self.images.extend(image.map(|image| (at.child("image.reference"), Image::new(image))));
            let claim = volume
                .ephemeral
                .as_ref()
                .and_then(|source| source.volume_claim_template.as_ref()?.spec.resources.as_ref());
            let field = "ephemeral.volumeClaimTemplate.spec.resources.requests.storage";
            self.claims
                .extend(claim.and_then(|claim| size(&claim.requests, "storage")).map(|size| (at.child(field), size)));
        }
    }
}

/// Returns the amount called `name`. Kubernetes treats 0 as unset, and so does this.
fn size<'a>(amounts: &'a Option<BTreeMap<String, RawQuantity>>, name: &str) -> Option<Size<'a>> {
    let as_written = &amounts.as_ref()?.get(name)?.0;
    let bytes = as_written.parse::<Quantity>().ok()?.units();
    (bytes > 0).then_some(Size { bytes, as_written })
}
