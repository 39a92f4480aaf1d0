//! The udev properties that the links under /dev/disk/openstack are made of.

use super::tags::Tags;
use super::{Attached, Names};
use crate::config::{Config, Tag};
use crate::duration::Wait;
use crate::storage::block::{Block, Claim, Disk, KnownIds, VolumeId, Witness, events};
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub const DIR: &str = "/dev/disk/openstack";
pub const LOCAL_RULES: &str = "/etc/udev/rules.d";
/// There while udev runs.
pub const UDEV_SOCKET: &str = "/run/udev/control";
const RULES: &str = "udev/rules.d/62-novanode.rules";
/// Nova gives a disk one tag. The rules have a line for each of these.
const TAG_PROPERTIES: [&str; 2] = ["OPENSTACK_VOLUME_TAG", "OPENSTACK_VOLUME_TAG_2"];

/// A disk's properties, or none if it is not a volume. `before` is the ID that udev had for it.
pub fn properties(
    host: &Host,
    block: &Block,
    before: Option<VolumeId>,
    config: impl FnOnce(&VolumeId) -> Option<Config>,
) -> Vec<(&'static str, String)> {
    let Disk { serial, .. } = Disk::read(host, block.whole_disk(host));
    let Some(shown) = serial.id.clone().or(serial.wwn.clone().map(Into::into)) else { return Vec::new() };
    let whole = |ids: &KnownIds| ids.identify(&serial).filter(|id| id.full().is_some());
    let tags = Tags::load(host);
    let looked_up = || {
        let ids = KnownIds::load(host);
        // An ID that was only typed may be wrong, so the config and the cloud still get their say.
        let stored =
            whole(&ids).filter(|id| ids.starting_as(id).is_some_and(|claim| claim.from > Witness::CommandLine));
        stored.or_else(|| whole(&Names::adding_to(ids, host, config(&shown).as_ref(), tags.clone()).ids))
    };
    // Cheapest first, since this runs for every disk on every event.
    let id = whole(&KnownIds::default())
        .or_else(looked_up)
        .or(before.filter(|before| shown.matches(before)))
        .or(serial.id.clone());
    let Some(id) = id else { return Vec::new() };
    let mut properties = vec![("OPENSTACK_VOLUME_SERIAL", id.short().to_owned())];
    properties.extend(id.full().map(|full| ("OPENSTACK_VOLUME_ID", full.to_string())));
    properties.extend(TAG_PROPERTIES.into_iter().zip(tag_links(&tags, &id)));
    properties
}

/// A tag that two disks share gets no link.
fn tag_links(tags: &Tags, id: &VolumeId) -> Vec<String> {
    tags.of(id).filter(|tag| tags.volume(tag).is_ok()).take(TAG_PROPERTIES.len()).map(escape).collect()
}

/// The volume that a link below `DIR` leads to.
pub fn volume_behind(tags: &Tags, link: &str) -> Option<VolumeId> {
    match link.split_once('/')? {
        ("by-volume", id) => VolumeId::from_serial(id),
        ("by-tag", name) => {
            tags.volumes().map(|id| id.clone().into()).find(|id| tag_links(tags, id).iter().any(|own| own == name))
        }
        _ => None,
    }
}

/// As udev escapes labels, and `.` and `..` too, which would name the directory or its parent.
fn escape(tag: &Tag) -> String {
    let only_dots = matches!(tag.as_str(), "." | "..");
    let escape = |c: char| {
        let text = c.to_string();
        let is_safe = if c.is_ascii() {
            c.is_ascii_alphanumeric() || "#+-.:=@_".contains(c)
        } else {
            c.is_alphanumeric() || c.escape_debug().len() == 1
        };
        if is_safe && !only_dots { text } else { text.bytes().map(|byte| format!("\\x{byte:02x}")).collect() }
    };
    let name: String = tag.as_str().chars().map(escape).collect();
    // It would be the link of another disk's partition too.
    without_partition(&name).map_or_else(|| name.clone(), |stem| format!("{stem}\\x2d{}", &name[stem.len() + 1..]))
}

/// The disk's link, if this is that of a partition.
pub fn without_partition(link: &str) -> Option<&str> {
    let (disk, number) = link.rsplit_once("-part")?;
    (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(disk)
}

/// Stores what is known now, and has udev redo the disks whose links differ from it. Returns those disks.
pub fn refresh(writer: &mut Writer, mut names: Names, typed: Option<&VolumeId>) -> Result<Vec<Attached>> {
    let host = writer.host;
    names.ids.learn(&Vec::from_iter(typed.and_then(VolumeId::full).map(|id| Claim { id, from: Witness::CommandLine })));
    let attached = names.attached(host)?;
    names.ids.forget_oldest(|id| attached.iter().any(|volume| volume.id.short() == VolumeId::short_of(id)));
    let stored = if names.ids == KnownIds::load(host) { Ok(false) } else { names.ids.save(writer) };
    if !host.is_live() || !has_rules(host) || !host.exists(UDEV_SOCKET) {
        return stored.map(|_| Vec::new());
    }
    let outdated = outdated(host, &names, &attached);
    if !writer.mode.is_dry_run() {
        outdated.iter().try_for_each(|volume| events::announce_change(host, &volume.disk.block))?;
    }
    stored.map(|_| outdated)
}

/// Gives udev a moment, so that a script can use the link on its next line.
pub fn await_udev(host: &Host, volumes: &[Attached]) {
    let deadline = Wait::seconds(10).start();
    let names = Names { ids: KnownIds::default(), tags: Tags::load(host) };
    while !volumes.is_empty() && !deadline.has_passed() && !outdated(host, &names, volumes).is_empty() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

pub fn has_rules(host: &Host) -> bool {
    ["/etc", "/usr/lib", "/lib", "/run"].iter().any(|dir| host.exists(Path::new(dir).join(RULES)))
}

pub fn is_linked(host: &Host, id: &VolumeId) -> bool {
    host.exists(Path::new(DIR).join("by-volume").join(id.short()))
}

fn outdated(host: &Host, names: &Names, attached: &[Attached]) -> Vec<Attached> {
    let mut actual: BTreeMap<PathBuf, BTreeSet<String>> = BTreeMap::new();
    for kind in ["by-volume", "by-tag"] {
        for link in
            host.list(Path::new(DIR).join(kind)).unwrap_or_default().into_iter().map(|name| format!("{kind}/{name}"))
        {
            actual.entry(host.resolve(Path::new(DIR).join(&link))).or_default().insert(link);
        }
    }
    let differs = |Attached { disk, id }: &&Attached| {
        let by_volume = [id.short().to_owned(), id.to_string()].map(|name| format!("by-volume/{name}"));
        let wanted = by_volume
            .into_iter()
            .chain(tag_links(&names.tags, id).into_iter().map(|name| format!("by-tag/{name}")))
            .collect();
        // Two disks with one serial cannot both have the link, however often udev runs.
        let is_contested = attached.iter().filter(|other| other.id.short() == id.short()).count() > 1;
        !is_contested && actual.get(&disk.block.node()) != Some(&wanted)
    };
    attached.iter().filter(differs).cloned().collect()
}
