//! The questions for Cinder: what state a volume is in, and which servers it is attached to or reserved for.

use super::keystone::Session;
use super::{content_of, nova, request_failed};
use crate::doctor::View;
use crate::doctor::forgiving::{self, non_empty};
use crate::storage::block::VolumeId;
use crate::uuid::Uuid;
use serde::Deserialize;

/// The first microversion that lists attachments which are not complete.
const WITH_ATTACHMENTS: &str = "volume 3.27";

/// What Cinder says of a volume, seen from this server.
pub struct CinderVolume {
    /// Such as `available`, `in-use` or `attaching`.
    pub status: String,
    /// When its record last changed, in UTC.
    pub updated_at: Option<String>,
    pub gibibytes: u64,
    /// Its availability zone, by Cinder's name for that.
    pub zone: Option<String>,
    /// Whether its type allows several servers at once.
    pub is_multiattach: bool,
    /// Its attachment to this server.
    pub here: Option<CinderAttachment>,
    /// Its attachments to other servers.
    pub elsewhere: Vec<CinderAttachment>,
    /// The attachments that were begun and not completed, if it is `reserved`.
    pub reservations: Vec<CinderAttachment>,
}

/// Cinder's record that a server has a volume, or is to get it.
pub struct CinderAttachment {
    pub id: Option<Uuid>,
    /// The server's ID, as Cinder gives it.
    pub server: String,
    pub in_nova: InNova,
}

/// What Nova says of the server in one of Cinder's attachments. It decides which command can undo the attachment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InNova {
    /// Nova was not asked, or gave no answer.
    Unknown,
    NoSuchServer,
    ServerLacksVolume,
    ServerHasVolume,
    ServerBootsFromVolume,
}

/// A volume, as Cinder sends it.
#[derive(Default, Deserialize)]
struct Volume {
    status: String,
    updated_at: String,
    size: u64,
    availability_zone: String,
    multiattach: bool,
    attachments: Vec<Attachment>,
}

/// A complete attachment, as Cinder sends it within a volume.
#[derive(Deserialize)]
struct Attachment {
    attachment_id: String,
    server_id: String,
    device: String,
}

/// An attachment in any state, as Cinder lists it.
#[derive(Deserialize)]
struct ListedAttachment {
    id: String,
    volume_id: String,
    instance: String,
    status: String,
}

/// Asks the Cinder at `cinder_url` for a volume. None if this project has no such one.
pub fn volume(session: &Session, cinder_url: &str, id: &VolumeId, this_server: &Uuid) -> View<Option<CinderVolume>> {
    let url = format!("{cinder_url}/volumes/{id}");
    let answer = session.api.get_unless(&url, &[404]).map_err(|failure| request_failed("Cinder", &failure))?;
    let Some(answer) = answer else {
        return Ok(None);
    };
    let volume: Volume = content_of(&url, &answer, "volume")?;

    let mut here = None;
    let mut elsewhere = Vec::new();
    for Attachment { attachment_id, server_id, device } in volume.attachments {
        let attachment_id = Uuid::parse(&attachment_id);
        if this_server.is_written_as(&server_id) {
            here = Some(CinderAttachment { id: attachment_id, server: server_id, in_nova: InNova::Unknown });
        } else if !server_id.is_empty() {
            let in_nova = ask_nova(session, &server_id, id, &device);
            elsewhere.push(CinderAttachment { id: attachment_id, server: server_id, in_nova });
        }
    }

    Ok(Some(CinderVolume {
        reservations: if volume.status == "reserved" { reservations(session, cinder_url, id) } else { Vec::new() },
        status: volume.status,
        updated_at: non_empty(&volume.updated_at),
        gibibytes: volume.size,
        zone: non_empty(&volume.availability_zone),
        is_multiattach: volume.multiattach,
        here,
        elsewhere,
    }))
}

/// Asks whom a volume is reserved for. That only adds to the advice, so a Cinder that will not say is no failure.
fn reservations(session: &Session, cinder_url: &str, id: &VolumeId) -> Vec<CinderAttachment> {
    let url = format!("{cinder_url}/attachments?volume_id={id}");
    let answer = session.api.get_in_version(&url, WITH_ATTACHMENTS).unwrap_or_else(|failure| {
        log::debug!("cannot tell whom volume {id} is reserved for: {failure}");
        Default::default()
    });

    let mut reservations = Vec::new();
    for listed in forgiving::read::<Vec<ListedAttachment>>(&answer["attachments"]) {
        // A cloud can be set up to ignore the filter.
        if listed.volume_id.parse().as_ref() == Ok(id) && listed.status == "reserved" {
            let in_nova = ask_nova(session, &listed.instance, id, "");
            reservations.push(CinderAttachment { id: Uuid::parse(&listed.id), server: listed.instance, in_nova });
        }
    }
    reservations
}

/// Asks Nova whether a server has the volume that Cinder says it has as `device`.
fn ask_nova(session: &Session, server_id: &str, id: &VolumeId, device: &str) -> InNova {
    let Some(server_id) = Uuid::parse(server_id) else { return InNova::Unknown };

    match nova::server(session, &server_id) {
        Err(_) => InNova::Unknown,
        Ok(None) => InNova::NoSuchServer,
        Ok(Some(server)) if !server.may_have(id) => InNova::ServerLacksVolume,
        Ok(Some(server)) if server.boots_from(device) => InNova::ServerBootsFromVolume,
        Ok(Some(_)) => InNova::ServerHasVolume,
    }
}
