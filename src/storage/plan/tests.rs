//! The decision about a disk, over every combination of the facts that matter.

use super::*;
use crate::config::{FormatPolicy, Selector, Volume};
use crate::storage::block::probe::{Content, Foreign, Remnant, Superblock};
use crate::storage::fs::marker::Marker;
use crate::storage::history::MountHistory;
use crate::uuid::Uuid;

const ID: &str = "17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6";

fn filesystem(kind: &str, uuid: &str) -> Content {
    Content::Filesystem { kind: kind.into(), uuid: Some(uuid.into()) }
}

/// Each of the ten bits turns one fact on.
fn case(content: &Content, format: FormatPolicy, bits: u32) -> (Facts, Volume) {
    let bit = |n: u32| bits >> n & 1 == 1;
    let marker = Marker { volume: ID.parse().unwrap(), filesystem: Filesystem::Xfs, uuid: Uuid::parse(ID).unwrap() };
    let disk = DiskFacts {
        node: "/dev/vdb".into(),
        disk_nodes: "/dev/vdb".into(),
        content: content.clone(),
        labels: Default::default(),
        novas_filesystem: None,
        note: None,
        luks_mark: Default::default(),
        superblock: matches!(content, Content::Filesystem { kind, .. } if kind == "xfs")
            .then(|| Superblock { is_half_made: bit(0), ..Superblock::default() }),
        marker: Ok(bit(1).then_some(marker)),
        starts_with_zeros: bit(2),
        is_signature_amid_noise: true,
        length: 1 << 30,
        read_only: bit(3),
        user: bit(4).then_some(if bit(0) {
            DiskUser::Claim
        } else {
            DiskUser::Mount { node: "/dev/vdb".into(), path: "/other".into() }
        }),
    };

    let mounted: &[&str] = if bit(7) { &[ID] } else { &[] };
    let history: MountHistory = serde_json::from_value(serde_json::json!({"volumes": mounted, "tags": []})).unwrap();
    let facts = Facts {
        id: ID.parse().unwrap(),
        is_local: false,
        disk,
        other_members: Vec::new(),
        top_layer: None,
        pending: Vec::new(),
        unfinished: Default::default(),
        key: Ok(None),
        paths: Vec::new(),
        history: if bit(6) { Err(String::new()) } else { Ok(history.into()) },
        instance: None,
        csi: match (bit(5), bit(9)) {
            (true, _) => CsiUse::Staged(String::new()),
            (false, true) => CsiUse::Unknown(String::new()),
            (false, false) => CsiUse::None,
        },
        wants_selinux_labels: false,
        missing_programs: Vec::new(),
        owner_error: None,
    };
    (facts, Volume { format, partition: bit(8).then_some(1), ..Volume::new(Selector::Id(ID.parse().unwrap())) })
}

fn cases(content: &Content) -> impl Iterator<Item = (Facts, Volume)> {
    let policies = [FormatPolicy::Never, FormatPolicy::IfBlank, FormatPolicy::IfNoSignature];

    policies.into_iter().flat_map(move |format| (0..1024).map(move |bits| case(content, format, bits)))
}

fn action(facts: &Facts, volume: &Volume, past: Past) -> Option<Action> {
    let request = Request { name: "etcd", volume, tenure: Tenure::Declared, past };

    Case { request, facts }.plan().ok().map(|plan| plan.action)
}

#[test]
fn exactly_these_disks_are_formatted() {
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

    for (facts, volume) in contents.iter().flat_map(cases) {
        let disk = &facts.disk;
        let is_free = !disk.read_only && disk.user.is_none() && matches!(facts.csi, CsiUse::None);
        let is_new_here = facts.history.as_ref().is_ok_and(|history| !history.has_mounted(&facts.id));
        let is_marked = disk.marker().is_some();
        let is_expendable = match &disk.content {
            Content::Blank => true,
            Content::Data { .. } => volume.format == FormatPolicy::IfNoSignature || is_marked && disk.starts_with_zeros,
            Content::Remnant { what, .. } => {
                *what == Remnant::Superblock(Filesystem::Xfs) && is_marked && disk.starts_with_zeros
            }
            content => *content == filesystem("xfs", ID) && is_marked && disk.superblock.as_ref().unwrap().is_half_made,
        };
        let is_allowed = is_free && is_expendable && volume.format != FormatPolicy::Never && volume.partition.is_none();

        let formats = |past| matches!(action(&facts, &volume, past), Some(Action::Format(_)));
        let found = [Past::Counts, Past::Accepted, Past::HeldData].map(formats);
        assert_eq!(found, [is_allowed && is_new_here, is_allowed, false], "{facts:?} {volume:?}");
    }
}

#[test]
fn a_whole_filesystem_is_mounted_unless_someone_else_has_it() {
    for (facts, volume) in cases(&filesystem("xfs", "another")) {
        let is_free = facts.disk.user.is_none() && !matches!(facts.csi, CsiUse::Staged(_));
        let is_usable = is_free && !facts.disk.superblock.as_ref().unwrap().is_half_made;

        let expected = is_usable.then_some(Action::Mount(Filesystem::Xfs));
        assert_eq!(action(&facts, &volume, Past::Counts), expected, "{facts:?}");
    }
}

#[test]
fn a_marker_that_cannot_be_read_stops_only_a_first_mount() {
    for (bits, expected) in [(0, None), (1 << 7, Some(Action::Mount(Filesystem::Xfs)))] {
        let (mut facts, volume) = case(&filesystem("xfs", ID), FormatPolicy::IfBlank, bits);
        facts.disk.marker = Err("EIO".into());

        assert_eq!(action(&facts, &volume, Past::Counts), expected);
    }
}
