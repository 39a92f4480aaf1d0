//! The table in docs/volumes.md: from what a disk holds to a mount, a format or a refusal.

use super::{Case, DiskUser, fresh, past};
use crate::config::{Filesystem, FormatPolicy};
use crate::reason::{Obstacle, Reason};
use crate::storage::block::probe::{Content, Foreign};
use crate::storage::layer::Layer;
use crate::storage::select::csi::CsiUse;
use crate::text::{printable, size};
use std::path::Path;

const TAKE_A_SNAPSHOT: &str = "take a snapshot before any repair";
const MOUNT_IT_YOURSELF: &str = "to keep that stack, mount it from /etc/fstab, and novanode only checks it";
const CLOUD_INIT_MOUNTS_IT: &str = "cloud-init mounts the first ephemeral disk at /mnt; \
    this line in the user-data turns that off: mounts: [[ephemeral0]]\n\
    on this server, unmount the disk and remove its line from /etc/fstab";

/// What the disk needs before it can be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Mount(Filesystem),
    /// Our mkfs got as far as the superblock, and the steps after it did not finish.
    Finish(Filesystem),
    Format(Filesystem),
}

impl Action {
    pub fn filesystem(self) -> Filesystem {
        let (Self::Mount(filesystem) | Self::Finish(filesystem) | Self::Format(filesystem)) = self;
        filesystem
    }

    /// Whether the filesystem is one that nothing has used yet.
    pub fn is_new(self) -> bool {
        !matches!(self, Self::Mount(_))
    }
}

/// Decides about a disk that is at none of its paths.
pub fn decide(case: Case) -> Result<Action, Obstacle> {
    let disk = &case.facts.disk;
    refuse_if_in_use(case)?;

    if fresh::holds_nothing(case)? {
        return may_format(case);
    }
    let decision = match &disk.content {
        Content::Filesystem { kind, .. } => may_mount(case, kind),
        content => Err(refuse_content(case, content)),
    };
    decision.map_err(|obstacle| with_advice_on_chance(case, obstacle))
}

/// Adds the way out for a signature that noise may have formed. Some are only two bytes long, so among many new
/// encrypted volumes one is bound to show one.
fn with_advice_on_chance(case: Case, obstacle: Obstacle) -> Obstacle {
    let Obstacle { reason, message } = &obstacle;
    let is_about_signature =
        matches!(reason, Reason::ForeignSignature | Reason::OtherFilesystem | Reason::FilesystemDamaged);
    let is_whole_disk = case.facts.top_layer.is_none() && !case.facts.is_local;
    if !is_about_signature || !is_whole_disk || !case.facts.disk.is_signature_amid_noise || past::has_been_mounted(case)
    {
        return obstacle;
    }

    // The device's name may be another disk's by the time that this is read.
    reason.because(format!(
        "{message}\n\
         both ends of the disk read as noise, in which a short signature can turn up by chance\n\
         only if the volume is new and has never held data, clear it: wipefs --all \"$(novanode volume path {})\"",
        case.facts.id
    ))
}

pub fn refuse_if_in_use(case: Case) -> Result<(), Obstacle> {
    let advice = match &case.facts.disk.user {
        Some(DiskUser::Mount { path, .. } | DiskUser::Fstab(path))
            if path == Path::new("/mnt") && case.facts.disk.novas_filesystem.is_some() =>
        {
            CLOUD_INIT_MOUNTS_IT.into()
        }
        Some(DiskUser::Fstab(path)) if case.facts.targets().iter().any(|target| target.path == *path) => {
            fresh::HOW_TO_KEEP_IT.into()
        }
        _ => format!("{}, and release it first", case.is_it_right()),
    };

    match &case.facts.disk.user {
        None => Ok(()),
        Some(DiskUser::Mount { node, path }) => {
            let why = printable(&format!("it is in use: {} is mounted at {}", node.display(), path.display()));
            Err(case.refuse(Reason::DiskInUse, why, advice))
        }
        Some(DiskUser::Fstab(path)) => {
            let why = printable(&format!("it is in use: /etc/fstab mounts it at {}", path.display()));
            Err(case.refuse(Reason::DiskInUse, why, advice))
        }
        Some(DiskUser::Held { what, way_out }) => {
            let advice = format!("{}; {MOUNT_IT_YOURSELF}\n{way_out}", case.is_it_right());
            Err(case.refuse(Reason::DiskInUse, format!("it is in use: {what}"), advice))
        }
        // systemd's own check for a line in fstab claims the disk, and its mount waits for that.
        Some(DiskUser::Claim) if is_left_to_fstab(case) => Ok(()),
        Some(DiskUser::Claim) => {
            let why = "it is in use: a program, swap or a mount in another namespace has it open exclusively";
            Err(case.refuse(Reason::DiskBusy, why, advice))
        }
    }
}

fn is_left_to_fstab(case: Case) -> bool {
    let paths = &case.facts.paths;

    case.facts.disk.superblock.is_some() && !paths.is_empty() && paths.iter().all(|path| path.fstab.is_some())
}

pub fn refuse_content(case: Case, content: &Content) -> Obstacle {
    let is_it_right = case.is_it_right();

    let (reason, advice) = match content {
        Content::Unreadable(_) => {
            (Reason::DiskUnreadable, "see the kernel's log, and the volume's state in Cinder".into())
        }
        Content::Blank | Content::Data { .. } if matches!(case.facts.top_layer, Some(Layer::Luks | Layer::Stripe)) => {
            let why =
                format!("{} shows no filesystem, and nothing proves that it is new", case.facts.disk.node.display());
            let advice = "novanode formats only a container or a stripe that it has just made";
            return case.refuse(Reason::UnknownData, why, format!("{advice}; {TAKE_A_SNAPSHOT}"));
        }
        Content::Signature(Foreign::Luks) if case.request.volume.encryption.is_none() => {
            (Reason::ForeignSignature, format!("{is_it_right}; `encryption:` opens it"))
        }
        Content::Signature(Foreign::Lvm | Foreign::Raid) if !case.facts.is_local => {
            (Reason::ForeignSignature, format!("{is_it_right}; {MOUNT_IT_YOURSELF}"))
        }
        Content::Data { .. } => (
            Reason::UnknownData,
            format!(
                "{is_it_right}; where new volumes read as noise, as encrypted ones do, use `format: if-no-signature`"
            ),
        ),
        Content::Signature(foreign) if foreign.partition_table().is_some() => {
            (Reason::ForeignSignature, format!("{is_it_right}; `partition:` mounts one of its partitions"))
        }
        Content::Remnant { .. } => (Reason::ForeignSignature, format!("{is_it_right}; {TAKE_A_SNAPSHOT}")),
        _ => (Reason::ForeignSignature, is_it_right),
    };
    case.refuse(reason, format!("it {content}"), advice)
}

/// The filesystem of this name, if the volume may hold it.
pub fn accepted_filesystem(case: Case, kind: &str) -> Result<Filesystem, Obstacle> {
    let volume = case.request.volume;

    volume.accepts(kind).ok_or_else(|| {
        let wanted = volume.filesystem.map_or("ext4 or xfs".into(), |wanted| wanted.to_string());
        let why = format!("it holds a filesystem of type {}, not {wanted}", printable(kind));
        case.refuse(Reason::OtherFilesystem, why, case.is_it_right())
    })
}

fn may_mount(case: Case, kind: &str) -> Result<Action, Obstacle> {
    let disk = &case.facts.disk;
    let filesystem = accepted_filesystem(case, kind)?;

    let Some(superblock) = &disk.superblock else {
        return Err(refuse_content(case, &Content::Unreadable("its superblock".into())));
    };
    if superblock.is_half_made {
        let why = "it holds an unfinished XFS filesystem, and nothing proves that novanode began it";
        return Err(case.refuse(Reason::FilesystemDamaged, why, case.is_it_right()));
    }
    if superblock.size > disk.length {
        let why =
            format!("its filesystem takes {}, but the device has only {}", size(superblock.size), size(disk.length));
        return Err(case.refuse(Reason::FilesystemDamaged, why, format!("{}; {TAKE_A_SNAPSHOT}", case.is_it_right())));
    }

    // A marker that cannot be read may stand for a copy that is still to be made.
    if let Err(why) = &disk.marker
        && !past::has_been_mounted(case)
    {
        return Err(refuse_content(case, &Content::Unreadable(why.clone())));
    }
    if !disk.has_our_uuid() {
        return Ok(Action::Mount(filesystem));
    }

    refuse_if_read_only(case)?;
    Ok(Action::Finish(filesystem))
}

pub fn may_format(case: Case) -> Result<Action, Obstacle> {
    let filesystem = case.request.volume.filesystem.unwrap_or(Filesystem::Ext4);

    past::refuse_if_emptied(case)?;
    refuse_unless_allowed(case)?;
    past::refuse_if_unknown(case)?;
    if let CsiUse::Unknown(why) = &case.facts.csi {
        let why = format!("cannot tell whether CSI has staged it: {why}");
        let advice = "if the kubelet has left that record damaged, and no pod uses it, remove it";
        return Err(case.refuse(Reason::CsiRecordUnreadable, why, advice));
    }
    refuse_if_read_only(case)?;

    let smallest = smallest_disk_for(filesystem);
    if case.facts.capacity() < smallest {
        let header = if case.facts.pending.contains(&Layer::Luks) { " beside a LUKS header" } else { "" };
        let why = format!("it is smaller than the {} that {filesystem} needs{header}", size(smallest));
        return Err(case.refuse(Reason::DiskTooSmall, why, "extend the volume"));
    }
    Ok(Action::Format(filesystem))
}

fn refuse_unless_allowed(case: Case) -> Result<(), Obstacle> {
    let volume = case.request.volume;
    let advice = match volume.format {
        _ if volume.partition.is_some() => "a partition is never formatted; make its filesystem yourself",
        FormatPolicy::Never => "allow it with `format: if-blank` in the config, or --format if-blank",
        _ => return Ok(()),
    };

    let why = match case.facts.disk.content {
        Content::Blank => "it is blank, and formatting is not allowed",
        _ => "its format was interrupted, and formatting is no longer allowed",
    };
    Err(case.refuse(Reason::FormatNotAllowed, why, advice))
}

fn refuse_if_read_only(case: Case) -> Result<(), Obstacle> {
    if case.facts.disk.read_only {
        return Err(case.refuse(Reason::DiskReadOnly, "it needs formatting, and is read-only", "attach it read-write"));
    }
    Ok(())
}

/// mkfs.xfs wants 300 MiB. Both sizes leave room for the marker.
fn smallest_disk_for(filesystem: Filesystem) -> u64 {
    match filesystem {
        Filesystem::Ext4 => 16 << 20,
        Filesystem::Xfs => 302 << 20,
    }
}
