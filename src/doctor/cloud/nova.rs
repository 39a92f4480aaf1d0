//! The two questions for Nova: what this server is, and what is attached to it.

use super::keystone::Session;
use super::{content_of, request_failed};
use crate::doctor::View;
use crate::doctor::forgiving::non_empty;
use crate::storage::block::VolumeId;
use crate::uuid::Uuid;
use serde::Deserialize;
use std::collections::BTreeMap;

/// A server, as Nova sends it.
#[derive(Default, Deserialize)]
pub struct Server {
    pub name: String,
    pub status: String,
}

/// One of a server's volumes, as Nova sends it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeAttachment {
    volume_id: String,
    device: String,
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

/// Asks for a server's volumes, each with the device name that Nova gives it.
pub fn attached_volumes(session: &Session, server: &Uuid) -> View<BTreeMap<VolumeId, Option<String>>> {
    let url = format!("{}/servers/{server}/os-volume_attachments", session.nova_url);
    let answer = session.api.get(&url).map_err(|failure| request_failed("Nova", &failure))?;
    let attachments: Vec<VolumeAttachment> = content_of(&url, &answer, "volumeAttachments")?;

    let mut devices = BTreeMap::new();
    for attachment in attachments {
        if let Ok(id) = attachment.volume_id.parse() {
            devices.insert(id, non_empty(&attachment.device));
        }
    }
    Ok(devices)
}
