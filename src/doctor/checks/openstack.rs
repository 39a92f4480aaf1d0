//! The steps of a fix that detach or attach a volume.
//!
//! People paste these. So each command has a line to itself, needs only a project member's rights, and holds no outside
//! text but IDs and a quoted tag. One that Nova is known to refuse is not printed.

use super::{UNMOUNT_FIRST, tags};
use crate::doctor::cloud::{CinderAttachment, InNova};
use crate::doctor::volume_views::VolumeViews;
use crate::text::shell_word;
use crate::uuid::Uuid;
use std::path::Path;

/// The step for records that no command of a project's member can mend.
pub const ASK_THE_OPERATOR: &str =
    "if this lasts, the cloud's operator has to mend the attachment; until then, attach it nowhere else";
/// The step before a volume is taken from another server.
const UNMOUNT_THERE: &str =
    "on that server, stop the pod and see that it is unmounted, since two writers destroy a filesystem; then:";
/// The step before that one, where the other server is most likely the volume's rightful user.
const FOR_A_CLONE: &str = "this server was made from that one's disk, so go on only if it is to replace that one; \
    if not, give it a volume of its own";

/// The steps that detach a volume from this server, and attach it again as it was.
pub fn attach_again(volume: &VolumeViews) -> Vec<String> {
    let (Some(instance), Some(id)) = (&volume.views.setup.instance, volume.id.full()) else {
        return vec![UNMOUNT_FIRST.into(), "then detach it, and attach it again once it is `available`".into()];
    };
    let server = &instance.uuid;

    if is_root_volume(volume) {
        return vec!["the server boots from it, so Nova will not detach it".into()];
    }
    if volume.is_unknown_to_cinder() {
        return vec![ASK_THE_OPERATOR.into()];
    }

    let detach = match volume.cinder().filter(|_| !volume.is_attached_in_nova()) {
        None => remove(server, &id),
        // Nova refuses to detach what it does not have.
        Some(cinder) => match cinder.here.as_ref().and_then(|attachment| attachment.id) {
            Some(attachment) if volume.disks.is_empty() => delete(&attachment),
            _ => return vec![ASK_THE_OPERATOR.into()],
        },
    };
    let is_shared = volume.cinder().is_some_and(|cinder| !cinder.elsewhere.is_empty());
    let condition = if is_shared { is_off_server(server, &id) } else { is_available(&id) };

    vec![
        UNMOUNT_FIRST.into(),
        "then detach it, wait for that to end, and attach it again:".into(),
        format!("{detach} && {} && {}", wait_until(&condition), add(server, &id, volume)),
    ]
}

/// The steps that take a volume from another server that has it, or has it reserved.
///
/// Cinder CSI attaches its own volumes, so only one from novanode's config is then attached here.
pub fn release(volume: &VolumeViews, attachment: &CinderAttachment) -> Vec<String> {
    let (Some(id), Some(other)) = (volume.id.full(), Uuid::parse(&attachment.server)) else {
        return vec![ASK_THE_OPERATOR.into()];
    };

    let (step, mut command) = match (attachment.in_nova, &attachment.id) {
        (InNova::ServerHasVolume | InNova::Unknown, _) => (UNMOUNT_THERE.into(), remove(&other, &id)),
        (InNova::NoSuchServer, Some(attachment)) => (
            format!("Nova has no server {other} in this project, so delete Cinder's record of it:"),
            delete(attachment),
        ),
        (InNova::ServerBootsFromVolume, _) => {
            return vec![format!("server {other} boots from it, so Nova will not detach it; check the volume's ID")];
        }
        // That server's hypervisor may still have the disk.
        (InNova::ServerLacksVolume | InNova::NoSuchServer, _) => return vec![ASK_THE_OPERATOR.into()],
    };

    let is_only_holder = volume.cinder().is_some_and(|cinder| cinder.here.is_none() && cinder.elsewhere.len() == 1);
    let is_missed_here = volume.declared.is_some() && volume.disks.is_empty() && !volume.is_attached_in_nova();
    if let Some(instance) = &volume.views.setup.instance
        && is_only_holder
        && is_missed_here
    {
        command = format!("{command} && {} && {}", wait_until(&is_available(&id)), add(&instance.uuid, &id, volume));
    }

    if attachment.in_nova != InNova::NoSuchServer && volume.views.setup.is_clone_of(&other) {
        return vec![FOR_A_CLONE.into(), step, command];
    }
    vec![step, command]
}

/// The steps that end a reservation.
pub fn end_reservation(volume: &VolumeViews, reservation: &CinderAttachment) -> Vec<String> {
    let server = &reservation.server;

    match (reservation.in_nova, &reservation.id) {
        (InNova::NoSuchServer | InNova::ServerLacksVolume, Some(attachment)) => {
            vec![
                "Nova has given up the attach that it was reserved for, so end the reservation:".into(),
                delete(attachment),
            ]
        }
        // To delete this one would leave a shelved server without its volume.
        (InNova::ServerHasVolume, _) if !volume.is_attached_in_nova() => {
            vec![format!("server {server} still has it, as one that is shelved does; detach it from that server first")]
        }
        _ => vec![ASK_THE_OPERATOR.into()],
    }
}

fn is_root_volume(volume: &VolumeViews) -> bool {
    let mut mounts = volume.disks.iter().flat_map(|disk| &disk.mounts);
    volume.nova().is_some_and(|nova| nova.is_root) || mounts.any(|mount| mount.target == Path::new("/"))
}

/// The command that starts a detach. It returns before the detach has ended.
fn remove(server: &Uuid, id: &Uuid) -> String {
    format!("openstack server remove volume {server} {id}")
}

/// The command that deletes Cinder's record of an attachment. Cinder refuses if Nova still uses that one.
fn delete(attachment: &Uuid) -> String {
    format!("openstack --os-volume-api-version 3.27 volume attachment delete {attachment}")
}

/// The command that attaches a volume, with the settings that Nova forgets at a detach.
fn add(server: &Uuid, id: &Uuid, volume: &VolumeViews) -> String {
    let mut version = "";
    let mut options = String::new();

    if let Some(tag) = tags::to_attach_with(volume) {
        // Without the `=`, the client would take such a tag for an option.
        let separator = if tag.as_str().starts_with('-') { '=' } else { ' ' };
        version = "--os-compute-api-version 2.49 ";
        options += &format!("--tag{separator}{} ", shell_word(tag.as_str()));
    }
    if volume.nova().is_some_and(|nova| nova.is_deleted_with_server) {
        version = "--os-compute-api-version 2.79 ";
        options += "--enable-delete-on-termination ";
    }
    format!("openstack {version}server add volume {options}{server} {id}")
}

fn is_available(id: &Uuid) -> String {
    format!("openstack volume show {id} -f value -c status | grep -qx available")
}

/// For a volume that other servers have too, and that so never becomes `available`.
fn is_off_server(server: &Uuid, id: &Uuid) -> String {
    format!("listed=$(openstack server volume list {server} -f value) && ! echo \"$listed\" | grep -q {id}")
}

/// A command that waits five minutes or more for `condition`, and then fails aloud. Its `exit` ends only a subshell.
fn wait_until(condition: &str) -> String {
    format!(
        "(for try in $(seq 100); do {condition} && exit 0; sleep 3; done; \
         echo 'the detach has not ended, so the volume was not attached' >&2; exit 1)"
    )
}
