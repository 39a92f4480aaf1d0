//! Whether the cloud still has the tags that this node has saved.
//!
//! Nova forgets a volume's tag at a detach. The node goes on by the saved one, so nothing fails until the server is
//! rebuilt, and the saved tags go with its root disk.

use super::openstack;
use crate::config::{Selector, Source, Tag};
use crate::doctor::Views;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::storage::block::VolumeId;

/// The tags of this server's volumes, as the cloud has them now.
struct CloudTags<'a> {
    /// What a message calls the service that gave them.
    witness: &'static str,
    tagged: Vec<(VolumeId, &'a Tag)>,
}

impl<'a> CloudTags<'a> {
    /// Nova's word comes first, since the metadata service lags behind an attach. A config drive never follows one.
    fn of(views: &'a Views) -> Option<Self> {
        Self::from_nova(views).or_else(|| Self::from_metadata_service(views))
    }

    fn from_nova(views: &'a Views) -> Option<Self> {
        let cloud = views.cloud.as_ref().ok().filter(|cloud| cloud.has_tags)?;

        let mut tagged = Vec::new();
        for volume in &cloud.volumes {
            if let Some(tag) = volume.nova.as_ref().and_then(|nova| nova.tag.as_ref()) {
                tagged.push((volume.id.clone(), tag));
            }
        }
        Some(Self { witness: "Nova", tagged })
    }

    fn from_metadata_service(views: &'a Views) -> Option<Self> {
        let own = &views.setup.instance.as_ref()?.uuid;
        let from_service = views.setup.statements.iter().filter(|said| said.source == Source::MetadataService);
        let instance =
            from_service.filter_map(|statement| statement.said.as_ref().ok()).find(|said| said.uuid == *own)?;

        let mut tagged = Vec::new();
        for disk in &instance.disks {
            if let Some(volume) = disk.volume {
                tagged.extend(disk.tags.iter().map(|tag| (volume.into(), tag)));
            }
        }
        Some(Self { witness: "the metadata service", tagged })
    }

    fn tags_of(&self, id: &VolumeId) -> Vec<&'a Tag> {
        self.tagged.iter().filter(|(volume, _)| volume.matches(id)).map(|&(_, tag)| tag).collect()
    }

    fn volume_with(&self, wanted: &Tag) -> Option<&VolumeId> {
        self.tagged.iter().find(|(_, tag)| *tag == wanted).map(|(volume, _)| volume)
    }
}

/// Finds a volume that is here without a tag that the node has saved for it.
pub fn check(volume: &VolumeViews) -> Option<Finding> {
    // Nothing goes by the tag of a volume that the config or Kubernetes names by its ID.
    let is_named_by_id = volume.cluster.is_some()
        || volume.record.is_some()
        || volume.declared.is_some_and(|declared| matches!(declared.selector, Selector::Id(_)));
    if is_named_by_id || volume.on_node() != Presence::Present || volume.in_cloud() == Presence::Absent {
        return None;
    }

    let cloud = CloudTags::of(volume.views)?;
    let in_cloud = cloud.tags_of(&volume.id);
    let tag = saved_tags(volume).into_iter().find(|saved| !in_cloud.contains(saved))?;

    let message = format!("the cloud no longer has the tag {tag} on {}; only this node remembers it", volume.title());
    let finding = Finding::new(Kind::TagLost, message);
    let name_it_by_id = format!("name it by `id: {}` in the config, here and in the server's user-data", volume.id);

    if let Some(other) = cloud.volume_with(tag) {
        let finding = finding.with_evidence(format!("{} has that tag on volume {other}", cloud.witness));
        return Some(finding.with_fix(format!("if this is still the volume you mean, {name_it_by_id}")));
    }
    if let Some(other) = in_cloud.first() {
        let finding = finding.with_evidence(format!("{} gives it the tag {other}", cloud.witness));
        return Some(finding.with_fix(format!("name it by that tag, or {name_it_by_id}")));
    }

    let finding = finding
        .with_evidence(format!("{} gives it no tag, as after an attach without --tag", cloud.witness))
        .with_evidence("it works for now, and would not be found after a rebuild of the server")
        .with_fix(format!("{name_it_by_id}; or give it its tag back:"))
        .with_fix_steps(openstack::attach_again(volume));
    Some(finding)
}

/// The tag to attach a volume with: the one that it has, or else the saved one, unless another volume has that now.
pub fn to_attach_with<'a>(volume: &'a VolumeViews) -> Option<&'a Tag> {
    let saved = saved_tags(volume);
    let Some(cloud) = CloudTags::of(volume.views) else {
        return saved.first().copied();
    };

    let current = cloud.tags_of(&volume.id).first().copied();
    current.or_else(|| saved.into_iter().find(|tag| cloud.volume_with(tag).is_none()))
}

fn saved_tags<'a>(volume: &'a VolumeViews) -> Vec<&'a Tag> {
    match &volume.views.storage {
        Ok(storage) => storage.tags.of(&volume.id).collect(),
        Err(_) => Vec::new(),
    }
}
