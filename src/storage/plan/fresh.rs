//! Whether a device holds nothing that could be lost, so that a filesystem, a container or an array may go on it.

use super::{Case, DiskFacts};
use crate::config::{FormatPolicy, LocalKind, Selector};
use crate::reason::{Obstacle, Reason};
use crate::storage::block::probe::{Content, Emptiness, Foreign, Remnant};
use crate::storage::layer::Layer;
use crate::storage::layer::note::Place;
use crate::storage::select::local::stamp;

pub const HOW_TO_KEEP_IT: &str = "to keep it as it is, set `format: never`, and mount it from /etc/fstab";

/// For a local disk that is mounted by hand, with a filesystem that would be refused once it is unmounted.
pub fn warn_of_strangers_filesystem(Case { request, facts }: Case) -> Option<String> {
    let is_mounted = facts.pending_paths().len() < facts.paths.len();
    let is_strangers =
        facts.is_local && facts.top_layer.is_none() && !stamp::is_on(facts.disk.labels.uuid.as_deref(), &facts.id);

    (is_mounted && is_strangers).then(|| {
        format!(
            "novanode did not make the filesystem of volume {}, and will not mount it after a reboot\n{HOW_TO_KEEP_IT}",
            request.name
        )
    })
}

/// False for a device whose content has to be opened, mounted or refused. Whether a format is allowed is asked later.
pub fn holds_nothing(case: Case) -> Result<bool, Obstacle> {
    let Case { request, facts } = case;
    let disk = &facts.disk;

    match facts.top_layer {
        // What is in a mapping or an array proves nothing, so the mark below it decides.
        Some(Layer::Luks | Layer::Stripe) if facts.unfinished.is_top_unused => {
            let is_noise = matches!(disk.content, Content::Blank | Content::Data { .. } | Content::Remnant { .. });
            return Ok(is_noise || disk.is_signature_amid_noise || is_our_unfinished_work(case));
        }
        Some(Layer::Luks) => return Ok(false),
        Some(Layer::Stripe) => return Ok(is_our_unfinished_work(case)),
        Some(Layer::Partition(_)) | None => {}
    }

    if is_our_unfinished_work(case) {
        return Ok(true);
    }
    if facts.is_local && !stamp::is_on(disk.labels.uuid.as_deref(), &facts.id) && holds_novas_filesystem(case)? {
        return Ok(true);
    }

    Ok(match disk.content {
        Content::Blank => true,
        Content::Data { .. } => request.volume.format == FormatPolicy::IfNoSignature,
        _ => false,
    })
}

/// For a local disk that novanode has not set up: whether it has Nova's empty filesystem. That is the second sign
/// beside an address. Beside a model, the second sign may also be that the disk is blank.
fn holds_novas_filesystem(case: Case) -> Result<bool, Obstacle> {
    let disk = &case.facts.disk;
    let is_by_model = matches!(case.request.volume.selector, Selector::Local(LocalKind::Model(_)));

    match (&disk.novas_filesystem, &disk.content) {
        (Some(Emptiness::Empty), _) if case.request.volume.format == FormatPolicy::IfEmpty => Ok(true),
        (Some(Emptiness::Empty), _) => Err(case.refuse(
            Reason::FormatNotAllowed,
            "it holds the empty filesystem that Nova made, and replacing that is not allowed",
            "allow it with `format: if-empty` in the config, or --format if-empty",
        )),
        (Some(Emptiness::NotProved(why)), _) => Err(case.refuse(
            Reason::NotEmpty,
            format!("the filesystem that Nova made on it {why}"),
            format!(
                "{HOW_TO_KEEP_IT}\nonly if its files are not needed, mount it by hand, delete them, and unmount it"
            ),
        )),

        (None, Content::Unreadable(_)) => Ok(false),
        (None, Content::Blank) if is_by_model => Ok(false),
        (None, content) if is_by_model => Err(case.refuse(
            Reason::LocalDiskInDoubt,
            format!("its model fits, but it {content}, which novanode did not make for this volume"),
            "narrow the model; or, if that data is not needed, erase the disk, as `blkdiscard --zeroout` does",
        )),
        (None, content) => Err(case.refuse(
            Reason::LocalDiskInDoubt,
            format!("it is at the address that Nova gives, but has not Nova's label: it {content}"),
            "Nova's addresses date from when the server was made, so this may be another disk\n\
             if it is the right one and its data is not needed, label it as Nova does: mkfs.ext4 -L ephemeral0 DEVICE",
        )),
    }
}

/// Whether all that the device holds is work of ours that was cut short, or whose key is gone.
pub fn is_our_unfinished_work(Case { facts, .. }: Case) -> bool {
    let disk = &facts.disk;
    // Only a local disk is written to without being blank, and so has remains of Nova's filesystem.
    let is_noise = match disk.content {
        Content::Data { .. } => true,
        Content::Remnant { what, .. } => facts.is_local || what == Remnant::LuksHeader && disk.note.is_some(),
        _ => false,
    };

    match (&disk.content, disk.note) {
        (Content::Signature(Foreign::Luks), note) => {
            disk.luks_mark.has_random_key || disk.luks_mark.is_new && note == Some(Place::Tail)
        }
        (Content::Signature(Foreign::Raid), Some(Place::Head)) => stamp::is_on(disk.labels.uuid.as_deref(), &facts.id),
        (_, Some(Place::Head)) => is_noise,
        (_, Some(Place::Tail)) => is_noise && disk.starts_with_zeros,
        (_, None) => is_our_killed_mkfs(disk) || disk.marker().is_some() && is_noise && disk.starts_with_zeros,
    }
}

/// Whether it is a mkfs of ours that was cut short. mkfs.ext4 writes its first superblock last, and mkfs.xfs marks its
/// own until the end, so neither can have been mounted.
fn is_our_killed_mkfs(disk: &DiskFacts) -> bool {
    let Some(marker) = disk.marker() else { return false };

    match &disk.content {
        Content::Filesystem { .. } => {
            disk.has_our_uuid() && disk.superblock.as_ref().is_some_and(|superblock| superblock.is_half_made)
        }
        Content::Remnant { what, .. } => disk.starts_with_zeros && *what == Remnant::Superblock(marker.filesystem),
        _ => false,
    }
}
