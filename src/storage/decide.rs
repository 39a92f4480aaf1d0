//! The decision table in docs/volumes.md: from facts about a disk to an action or a refusal.

use crate::config::{Filesystem, FormatPolicy, Volume};
use crate::storage::block::probe::{Content, Remnant, Superblock, Table};
use crate::storage::fs::marker::Marker;
use crate::text::size;
use std::fmt;

#[derive(Clone, Debug)]
pub struct Facts {
    pub content: Content,
    pub superblock: Option<Superblock>,
    pub marker: Option<Marker>,
    pub starts_with_zeros: bool,
    pub length: u64,
    pub read_only: bool,
    pub user: Option<String>,
    pub csi_owner: Option<String>,
    /// Or why that cannot be told.
    pub mounted_before: Result<bool, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Mount(Filesystem),
    /// Our mkfs finished, and the steps after it did not.
    Finish(Filesystem),
    Format(Filesystem),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Csi(String),
    InUse(String),
    Occupied(Content),
    OtherFilesystem { found: String, wanted: Option<Filesystem> },
    HalfMade,
    Truncated { filesystem: u64, device: u64 },
    FormatNotAllowed(Content),
    Emptied,
    HistoryUnknown(String),
    ReadOnly,
    TooSmall(Filesystem),
}

impl Action {
    pub fn filesystem(self) -> Filesystem {
        let (Self::Mount(filesystem) | Self::Finish(filesystem) | Self::Format(filesystem)) = self;
        filesystem
    }
}

pub fn decide(facts: &Facts, volume: &Volume) -> Result<Action, Refusal> {
    if let Some(owner) = &facts.csi_owner {
        return Err(Refusal::Csi(owner.clone()));
    }
    if let Some(user) = &facts.user {
        return Err(Refusal::InUse(user.clone()));
    }
    match &facts.content {
        content if is_our_killed_mkfs(facts) => may_format(facts, volume, content),
        Content::Filesystem { kind, .. } => may_mount(facts, volume, kind),
        content @ Content::Blank => may_format(facts, volume, content),
        content @ Content::Data { .. } if volume.format == FormatPolicy::IfNoSignature => {
            may_format(facts, volume, content)
        }
        content => Err(Refusal::Occupied(content.clone())),
    }
}

fn has_our_uuid(facts: &Facts) -> bool {
    matches!((&facts.content, &facts.marker), (Content::Filesystem { uuid: Some(uuid), .. }, Some(marker)) if uuid == marker.uuid.as_str())
}

/// mkfs.ext4 writes its first superblock last, and mkfs.xfs marks its own until the end. Neither can have been mounted.
pub fn is_our_killed_mkfs(facts: &Facts) -> bool {
    facts.marker.as_ref().is_some_and(|marker| match &facts.content {
        Content::Filesystem { .. } => {
            has_our_uuid(facts) && facts.superblock.as_ref().is_some_and(|block| block.is_half_made)
        }
        Content::Data { .. } => facts.starts_with_zeros,
        Content::Remnant { what, .. } => facts.starts_with_zeros && *what == Remnant::Superblock(marker.filesystem),
        Content::Blank | Content::Signature(_) | Content::Unreadable(_) => false,
    })
}

fn may_mount(facts: &Facts, volume: &Volume, kind: &str) -> Result<Action, Refusal> {
    let filesystem = volume
        .accepts(kind)
        .ok_or_else(|| Refusal::OtherFilesystem { found: kind.into(), wanted: volume.filesystem })?;
    match &facts.superblock {
        None => Err(Refusal::Occupied(Content::Unreadable("its superblock".into()))),
        Some(block) if block.is_half_made => Err(Refusal::HalfMade),
        Some(block) if block.size > facts.length => {
            Err(Refusal::Truncated { filesystem: block.size, device: facts.length })
        }
        Some(_) if !has_our_uuid(facts) => Ok(Action::Mount(filesystem)),
        Some(_) if facts.read_only => Err(Refusal::ReadOnly),
        Some(_) => Ok(Action::Finish(filesystem)),
    }
}

fn may_format(facts: &Facts, volume: &Volume, content: &Content) -> Result<Action, Refusal> {
    let filesystem = volume.filesystem.unwrap_or(Filesystem::Ext4);
    match &facts.mounted_before {
        Ok(true) => Err(Refusal::Emptied),
        _ if volume.format == FormatPolicy::Never || volume.partition.is_some() => {
            Err(Refusal::FormatNotAllowed(content.clone()))
        }
        Err(why) => Err(Refusal::HistoryUnknown(why.clone())),
        _ if facts.read_only => Err(Refusal::ReadOnly),
        _ if facts.length < smallest(filesystem) => Err(Refusal::TooSmall(filesystem)),
        Ok(false) => Ok(Action::Format(filesystem)),
    }
}

/// mkfs.xfs wants 300 MiB. Both leave room for the marker.
fn smallest(filesystem: Filesystem) -> u64 {
    (if filesystem == Filesystem::Xfs { 302 } else { 16 }) << 20
}

impl Refusal {
    /// What to do next.
    pub fn advice(&self, name: &str, volume: &Volume) -> String {
        let is_it_right = format!("check that {} is the volume you meant", volume.selector);
        match self {
            Self::Csi(_) => format!("Kubernetes manages this volume; {is_it_right}"),
            Self::InUse(_) => format!("{is_it_right}, and release it first"),
            Self::Occupied(Content::Unreadable(_)) => "see the kernel's log, and the volume's state in Cinder".into(),
            Self::Occupied(Content::Data { .. }) => {
                format!(
                    "{is_it_right}; where new volumes read as noise, as encrypted ones do, use `format: if-no-signature`"
                )
            }
            Self::Occupied(Content::Signature(what))
                if matches!(what.partition_table(), Some(Table::Gpt | Table::Mbr)) =>
            {
                format!("{is_it_right}; `partition:` mounts one of its partitions")
            }
            Self::Occupied(Content::Remnant { .. }) | Self::Truncated { .. } => {
                format!("{is_it_right}; take a snapshot before any repair")
            }
            Self::Occupied(_) | Self::OtherFilesystem { .. } | Self::HalfMade => is_it_right,
            Self::FormatNotAllowed(_) if volume.partition.is_some() => {
                "a partition is never formatted; make its filesystem yourself".into()
            }
            Self::FormatNotAllowed(_) => "allow it with `format: if-blank` in the config, or --format if-blank".into(),
            Self::Emptied | Self::HistoryUnknown(_) => {
                format!("if it is meant to start empty, declare it and run `novanode boot --accept-new-volume {name}`")
            }
            Self::ReadOnly => "attach it read-write".into(),
            Self::TooSmall(_) => "extend the volume".into(),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Csi(owner) => write!(f, "CSI has staged it ({owner})"),
            Self::InUse(user) => write!(f, "it is in use: {user}"),
            Self::Occupied(content) => write!(f, "it {content}"),
            Self::OtherFilesystem { found, wanted: Some(wanted) } => {
                write!(f, "it holds a filesystem of type {found}, not {wanted}")
            }
            Self::OtherFilesystem { found, wanted: None } => {
                write!(f, "it holds a filesystem of type {found}, not ext4 or xfs")
            }
            Self::HalfMade => {
                f.write_str("it holds an unfinished XFS filesystem, and nothing proves that novanode began it")
            }
            Self::Truncated { filesystem, device } => {
                write!(f, "its filesystem takes {}, but the device has only {}", size(*filesystem), size(*device))
            }
            Self::FormatNotAllowed(Content::Blank) => f.write_str("it is blank, and formatting is not allowed"),
            Self::FormatNotAllowed(_) => f.write_str("its format was interrupted, and formatting is no longer allowed"),
            Self::Emptied => f.write_str("it held a filesystem when it was last mounted here, and now shows none"),
            Self::HistoryUnknown(why) => write!(f, "cannot tell whether it has held a filesystem: {why}"),
            Self::ReadOnly => f.write_str("it needs formatting, and is read-only"),
            Self::TooSmall(filesystem) => {
                write!(f, "it is smaller than the {} that {filesystem} needs", size(smallest(*filesystem)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Selector;
    use crate::formats::yaml::Choice;
    use crate::storage::block::probe::Foreign;
    use crate::uuid::Uuid;

    const ID: &str = "17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6";

    fn filesystem(kind: &str, uuid: &str) -> Content {
        Content::Filesystem { kind: kind.into(), uuid: Some(uuid.into()) }
    }

    /// Every combination of the facts that matter.
    fn cases() -> Vec<(Facts, Volume)> {
        let contents = [
            Content::Blank,
            Content::Data { offset: 0 },
            Content::Remnant { what: Remnant::Superblock(Filesystem::Xfs), offset: 1 },
            Content::Remnant { what: Remnant::LuksHeader, offset: 1 },
            Content::Signature(Foreign::Swap),
            Content::Unreadable("EIO".into()),
            filesystem("xfs", ID),
            filesystem("xfs", "another"),
            filesystem("btrfs", ID),
        ];
        let mut cases = Vec::new();
        for (content, &format, bits) in
            contents.iter().flat_map(|c| FormatPolicy::ALL.iter().flat_map(move |f| (0..512).map(move |b| (c, f, b))))
        {
            let bit = |n: u32| bits >> n & 1 == 1;
            let facts = Facts {
                content: content.clone(),
                superblock: matches!(content, Content::Filesystem { kind, .. } if kind == "xfs")
                    .then(|| Superblock { is_half_made: bit(0), ..Superblock::default() }),
                marker: bit(1).then(|| Marker {
                    volume: ID.parse().unwrap(),
                    filesystem: Filesystem::Xfs,
                    uuid: Uuid::parse(ID).unwrap(),
                }),
                starts_with_zeros: bit(2),
                length: 1 << 30,
                read_only: bit(3),
                user: bit(4).then(String::new),
                csi_owner: bit(5).then(String::new),
                mounted_before: if bit(6) { Err(String::new()) } else { Ok(bit(7)) },
            };
            cases.push((
                facts,
                Volume { format, partition: bit(8).then_some(1), ..Volume::new(Selector::Id(ID.parse().unwrap())) },
            ));
        }
        cases
    }

    #[test]
    fn exactly_these_disks_are_formatted() {
        for (facts, volume) in cases() {
            let is_free = !facts.read_only
                && facts.user.is_none()
                && facts.csi_owner.is_none()
                && facts.mounted_before == Ok(false);
            let is_marked = facts.marker.is_some();
            let is_expendable = match &facts.content {
                Content::Blank => true,
                Content::Data { .. } => {
                    volume.format == FormatPolicy::IfNoSignature || is_marked && facts.starts_with_zeros
                }
                Content::Remnant { what, .. } => {
                    what.to_string().contains("XFS") && is_marked && facts.starts_with_zeros
                }
                content => {
                    *content == filesystem("xfs", ID) && is_marked && facts.superblock.as_ref().unwrap().is_half_made
                }
            };
            let expected =
                is_free && is_expendable && volume.format != FormatPolicy::Never && volume.partition.is_none();
            assert_eq!(matches!(decide(&facts, &volume), Ok(Action::Format(_))), expected, "{facts:?} {volume:?}");
        }
    }

    #[test]
    fn a_whole_filesystem_is_mounted_unless_someone_else_has_it() {
        for (facts, volume) in cases().into_iter().filter(|(facts, _)| facts.content == filesystem("xfs", "another")) {
            let is_usable =
                facts.user.is_none() && facts.csi_owner.is_none() && !facts.superblock.as_ref().unwrap().is_half_made;
            assert_eq!(decide(&facts, &volume).ok(), is_usable.then_some(Action::Mount(Filesystem::Xfs)), "{facts:?}");
        }
    }
}
