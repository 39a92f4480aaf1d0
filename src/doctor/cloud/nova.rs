//! The two questions for Nova: what a server is, and what is attached to it.

use super::keystone::Session;
use super::{content_of, request_failed};
use crate::config::Tag;
use crate::doctor::View;
use crate::doctor::api::{Cause, Failure};
use crate::doctor::forgiving::non_empty;
use crate::storage::block::VolumeId;
use crate::uuid::Uuid;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// The microversions that add to an attachment, best first: 2.79 has `delete_on_termination`, and 2.70 the tag.
const VERSIONS: [&str; 2] = ["compute 2.79", "compute 2.70"];
/// Nova's answer to a microversion that it does not have.
const NOT_ACCEPTABLE: u16 = 406;
/// The device names that Nova gives the volume that a server boots from.
const ROOT_DEVICES: [&str; 4] = ["/dev/vda", "/dev/sda", "/dev/xvda", "/dev/hda"];

/// A server, as Nova sends it.
#[derive(Default, Deserialize)]
pub struct Server {
    pub name: String,
    pub status: String,
    /// An object, or an empty string if the server boots from a volume.
    image: Value,
    #[serde(rename = "os-extended-volumes:volumes_attached")]
    volumes: Vec<ListedVolume>,
}

#[derive(Deserialize)]
struct ListedVolume {
    id: String,
}

impl Server {
    /// Whether it has this volume. One that is being built may have been promised any.
    pub fn may_have(&self, id: &VolumeId) -> bool {
        self.status == "BUILD" || self.volumes.iter().any(|listed| listed.id.parse().as_ref() == Ok(id))
    }

    /// Whether it boots from the volume that has this device name.
    pub fn boots_from(&self, device: &str) -> bool {
        self.image == "" && ROOT_DEVICES.contains(&device)
    }
}

/// How Nova has attached a volume to this server.
#[derive(Clone)]
pub struct NovaAttachment {
    /// Nova's guess at its device name.
    pub device: Option<String>,
    /// Whether the server boots from it.
    pub is_root: bool,
    pub tag: Option<Tag>,
    pub is_deleted_with_server: bool,
}

/// The volumes that Nova has on this server.
pub struct Attachments {
    pub by_volume: BTreeMap<VolumeId, NovaAttachment>,
    /// Whether this Nova is recent enough to give their tags.
    pub has_tags: bool,
}

/// One of a server's volumes, as Nova sends it.
#[derive(Deserialize)]
struct VolumeAttachment {
    #[serde(rename = "volumeId")]
    volume_id: String,
    device: String,
    tag: String,
    delete_on_termination: bool,
}

/// Asks for a server. None if this project and region have no such one.
pub fn server(session: &Session, id: &Uuid) -> View<Option<Server>> {
    let url = format!("{}/servers/{id}", session.nova_url);
    let answer = session.api.get_unless(&url, &[404]).map_err(|failure| request_failed("Nova", &failure))?;

    match answer {
        Some(answer) => Ok(Some(content_of(&url, &answer, "server")?)),
        None => Ok(None),
    }
}

/// Asks for the volumes of the server with this ID.
pub fn attachments(session: &Session, id: &Uuid, server: &Server) -> View<Attachments> {
    let url = format!("{}/servers/{id}/os-volume_attachments", session.nova_url);
    let answer = get_in_best_version(session, &url).map_err(|failure| request_failed("Nova", &failure))?;
    let listed: Vec<VolumeAttachment> = content_of(&url, &answer, "volumeAttachments")?;

    let mut by_volume = BTreeMap::new();
    for attachment in listed {
        let Ok(volume) = attachment.volume_id.parse() else { continue };
        let attachment = NovaAttachment {
            device: non_empty(&attachment.device),
            is_root: server.boots_from(&attachment.device),
            tag: attachment.tag.parse().ok(),
            is_deleted_with_server: attachment.delete_on_termination,
        };
        by_volume.insert(volume, attachment);
    }

    // The oldest releases ignore the microversion, so only the answer tells. An untagged volume has a null there.
    Ok(Attachments { by_volume, has_tags: answer["volumeAttachments"][0].get("tag").is_some() })
}

fn get_in_best_version(session: &Session, url: &str) -> Result<Value, Failure> {
    for version in VERSIONS {
        match session.api.get_in_version(url, version) {
            Err(Failure { cause: Cause::Status(NOT_ACCEPTABLE), .. }) => log::debug!("Nova does not have {version}"),
            answer => return answer,
        }
    }
    session.api.get(url)
}
