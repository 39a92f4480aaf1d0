//! The one question for Cinder: what state a volume is in, and where it is attached.

use super::keystone::Session;
use super::{content_of, request_failed};
use crate::doctor::View;
use crate::doctor::forgiving::non_empty;
use crate::storage::block::VolumeId;
use crate::uuid::Uuid;
use serde::Deserialize;

/// What Cinder says of a volume, seen from this server.
pub struct CinderVolume {
    /// Such as `available`, `in-use` or `attaching`.
    pub status: String,
    pub gibibytes: u64,
    /// Its availability zone, by Cinder's name for that.
    pub zone: Option<String>,
    /// Whether its type allows several servers at once.
    pub is_multiattach: bool,
    /// Whether it is attached to this server.
    pub is_here: bool,
    /// The IDs of the other servers that it is attached to.
    pub other_servers: Vec<String>,
}

/// A volume, as Cinder sends it.
#[derive(Default, Deserialize)]
struct Volume {
    status: String,
    size: u64,
    availability_zone: String,
    multiattach: bool,
    attachments: Vec<Attachment>,
}

/// One of a volume's attachments, as Cinder sends it.
#[derive(Deserialize)]
struct Attachment {
    server_id: String,
}

/// Asks for a volume. None if this project has no such one.
pub fn volume(session: &Session, id: &VolumeId, this_server: &Uuid) -> View<Option<CinderVolume>> {
    let url = format!("{}/volumes/{id}", session.cinder_url);
    let answer = session.api.get_unless(&url, &[404]).map_err(|failure| request_failed("Cinder", &failure))?;
    let Some(answer) = answer else {
        return Ok(None);
    };
    let volume: Volume = content_of(&url, &answer, "volume")?;

    let mut is_here = false;
    let mut other_servers = Vec::new();
    for Attachment { server_id } in volume.attachments {
        if this_server.is_written_as(&server_id) {
            is_here = true;
        } else if !server_id.is_empty() {
            other_servers.push(server_id);
        }
    }

    Ok(Some(CinderVolume {
        status: volume.status,
        gibibytes: volume.size,
        zone: non_empty(&volume.availability_zone),
        is_multiattach: volume.multiattach,
        is_here,
        other_servers,
    }))
}
