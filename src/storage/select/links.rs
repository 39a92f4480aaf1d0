//! The udev properties that the links under /dev/disk/openstack are made of.

use super::local::{self, Evidence};
use super::tags::Tags;
use super::{Attached, VolumeResolver, array_volume, cloud_claims, csi, current_claims};
use crate::config::{Config, Selector, Tag};
use crate::duration::Wait;
use crate::state::lock::{Lock, LockName};
use crate::state::udev_copies;
use crate::step_report::log_if_failed;
use crate::storage::block::probe::{Labels, labels_of};
use crate::storage::block::{Block, Claim, Disk, KnownIds, Serial, VolumeId, Witness, events};
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const DIR: &str = "/dev/disk/openstack";
pub const LOCAL_RULES: &str = "/etc/udev/rules.d";
/// The socket that is there while udev runs.
pub const UDEV_SOCKET: &str = "/run/udev/control";
const RULES: &str = "udev/rules.d/62-novanode.rules";
/// Nova gives a disk one tag. The rules have a line for each of these.
const TAG_PROPERTIES: [&str; 2] = ["OPENSTACK_VOLUME_TAG", "OPENSTACK_VOLUME_TAG_2"];

/// A disk's properties, or none if it is not a volume. `before` is the ID that udev had for it. `written` finds the
/// IDs in the config that agree with the disk's, and is called only where nothing cheaper has all of it.
pub fn properties(
    host: &Host,
    block: &Block,
    before: Option<VolumeId>,
    written: impl FnOnce(&VolumeId) -> Vec<VolumeId>,
) -> Vec<(&'static str, String)> {
    let Disk { serial, .. } = Disk::read(host, block.whole_disk(host));
    let Some(shown) = serial.id.clone().or(serial.unproven_ids().next().map(Into::into)) else { return Vec::new() };
    let tags = Tags::load_if_any(host);

    let before = before.filter(|before| shown.matches(before));
    let Some(id) = whole_id(host, &serial, &tags, || written(&shown)).or(before).or(serial.id) else {
        return Vec::new();
    };

    let mut properties = vec![("OPENSTACK_VOLUME_SERIAL", id.short().to_owned())];
    if let Some(full) = id.full() {
        properties.push(("OPENSTACK_VOLUME_ID", full.to_string()));
    }
    properties.extend(TAG_PROPERTIES.into_iter().zip(tag_links(&tags, &id)));
    properties
}

/// The properties of a disk that is no Cinder volume. `labels` are those that udev saw on it.
pub fn local_properties(host: &Host, block: &Block, labels: &Labels) -> Vec<(&'static str, String)> {
    let tags = Tags::load(host);
    let Some((tag, evidence)) = local::tag_of(&tags, &block.whole_disk(host), labels) else { return Vec::new() };

    let mut properties = vec![(TAG_PROPERTIES[0], escape(tag))];
    // Another disk may have come to its old address, and must not get the link.
    if evidence == Evidence::Stamp {
        properties.push((".NOVANODE_STAMPED", "1".into()));
    }
    properties
}

/// A disk's whole ID from the cheapest source that has it, since this runs for every disk on every event.
fn whole_id(host: &Host, serial: &Serial, tags: &Tags, written: impl FnOnce() -> Vec<VolumeId>) -> Option<VolumeId> {
    let known_to = |ids: &KnownIds| ids.identify(serial).filter(|id| id.full().is_some());
    if let Some(id) = known_to(&KnownIds::default()) {
        return Some(id);
    }

    // An ID that was only typed may be wrong, so the config and the cloud still get their say.
    let mut ids = KnownIds::load_for(host, serial);
    if let Some(id) = known_to(&ids)
        && ids.starting_as(&id).is_some_and(|claim| claim.from > Witness::CommandLine)
    {
        return Some(id);
    }

    let written = written();
    let mut claims: Vec<Claim> =
        written.iter().filter_map(VolumeId::full).map(|id| Claim { id, from: Witness::Config }).collect();

    // CSI's records are the slowest source. If one contradicts the config, novanode-links.service finds that out.
    let staged = if claims.len() == 1 { Vec::new() } else { csi::records_for_udev(host) };
    claims.extend(cloud_claims(&staged, tags));
    ids.learn(&claims);
    known_to(&ids).or_else(|| array_volume(serial, &written))
}

/// The names of a volume's links by tag. A tag that two disks share gets none.
fn tag_links(tags: &Tags, id: &VolumeId) -> Vec<String> {
    tags.of(id).filter(|tag| tags.find(tag).is_ok()).take(TAG_PROPERTIES.len()).map(escape).collect()
}

/// The volume that a link below `DIR` leads to.
pub fn volume_behind(tags: &Tags, link: &str) -> Option<VolumeId> {
    match link.split_once('/')? {
        ("by-volume", id) => VolumeId::from_serial(id),
        ("by-tag", name) => {
            tags.volumes().map(|id| (*id).into()).find(|id| tag_links(tags, id).iter().any(|own| own == name))
        }
        _ => None,
    }
}

/// A tag as a link's name. It is escaped as udev escapes labels, and so are `.` and `..`, which would name the
/// directory or its parent.
fn escape(tag: &Tag) -> String {
    let is_only_dots = matches!(tag.as_str(), "." | "..");

    let mut name = String::new();
    for c in tag.as_str().chars() {
        if is_safe_in_a_link(c) && !is_only_dots {
            name.push(c);
        } else {
            name.extend(c.to_string().bytes().map(|byte| format!("\\x{byte:02x}")));
        }
    }

    match without_partition(&name) {
        // It would be the link of another disk's partition too.
        Some(stem) => format!("{stem}\\x2d{}", &name[stem.len() + 1..]),
        None => name,
    }
}

fn is_safe_in_a_link(c: char) -> bool {
    if c.is_ascii() {
        c.is_ascii_alphanumeric() || "#+-.:=@_".contains(c)
    } else {
        c.is_alphanumeric() || c.escape_debug().len() == 1
    }
}

/// The disk's link, if this is that of a partition.
pub fn without_partition(link: &str) -> Option<&str> {
    let (disk, number) = link.rsplit_once("-part")?;
    let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());

    if is_number { Some(disk) } else { None }
}

/// Stores the whole IDs that are known now, and has udev redo the disks whose links differ from them. Returns those
/// disks. `typed` is an ID from the command line.
pub fn refresh(
    writer: &mut Writer,
    config: Option<&Config>,
    tags: Tags,
    typed: Option<&VolumeId>,
) -> Result<Vec<Attached>> {
    let host = writer.host;
    // Disks and volumes are read before the lock is taken, since they can be slow.
    let mut claims = current_claims(host, config, &tags);
    if let Some(id) = typed.and_then(VolumeId::full) {
        claims.push(Claim { id, from: Witness::CommandLine });
    }
    let disks = Disk::all(host)?;

    let lock = Lock::unless_dry_run(host, LockName::Files, writer.mode)?;
    let stored = KnownIds::load(host);
    let mut resolver = VolumeResolver::new(stored.clone(), tags, config);
    resolver.ids.learn(&claims);
    let attached: Vec<Attached> = disks.iter().filter_map(|disk| resolver.identify(disk.clone())).collect();
    resolver
        .ids
        .forget_oldest(|id| attached.iter().any(|volume| volume.id.short_number() == VolumeId::short_number_of(id)));
    // udev also looks the IDs up by itself, so the links are renewed even if they cannot be stored.
    let saved = if resolver.ids == stored { Ok(false) } else { resolver.ids.save(writer) };
    log_if_failed(udev_copies::renew_all(writer));
    drop(lock);

    let has_udev = has_udev(host);
    let outdated = if has_udev { outdated(host, &resolver.tags, &attached) } else { Vec::new() };
    if !writer.mode.is_dry_run() {
        for volume in &outdated {
            events::announce_change(host, &volume.disk.block)?;
        }
    }

    if has_udev && !writer.mode.is_dry_run() && lacks_a_local_link(host, &resolver.tags) {
        for disk in disks.iter().filter(|disk| disk.serial.id.is_none() && disk.block.pci_address().is_some()) {
            events::announce_change(host, &disk.block)?;
        }
    }

    saved?;
    Ok(outdated)
}

/// Gives udev a moment to make these volumes' links, so that a script can use them on its next line.
pub fn await_udev(host: &Host, volumes: &[Attached]) {
    let deadline = Wait::seconds(10).start();
    let tags = Tags::load(host);

    let is_local_link_due = || has_udev(host) && lacks_a_local_link(host, &tags);
    let is_due = || !volumes.is_empty() && !outdated(host, &tags, volumes).is_empty() || is_local_link_due();
    while !deadline.has_passed() && is_due() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a tag's local disk is at its address, and there is no link by that tag.
fn lacks_a_local_link(host: &Host, tags: &Tags) -> bool {
    let is_linked = |tag: &Tag| host.exists(Path::new(DIR).join("by-tag").join(escape(tag)));
    let mut unlinked = tags.on_local_disks().filter(|(tag, _)| !is_linked(tag)).filter_map(|(_, address)| address);

    unlinked.any(|address| {
        let taken = links_by_node(host);
        let is_free = |disk: &Block| disk.pci_address() == Some(address) && !taken.contains_key(&disk.node());
        let has_a_tag = |disk: &Block| local::tag_of(tags, disk, &labels_of(host, &disk.node())).is_some();
        Block::disks(host).unwrap_or_default().iter().any(|disk| is_free(disk) && has_a_tag(disk))
    })
}

/// Whether udev runs, with novanode's rules.
fn has_udev(host: &Host) -> bool {
    host.is_live() && has_rules(host) && host.exists(UDEV_SOCKET)
}

/// Whether novanode's udev rules are installed.
pub fn has_rules(host: &Host) -> bool {
    ["/etc", "/usr/lib", "/lib", "/run"].iter().any(|dir| host.exists(Path::new(dir).join(RULES)))
}

/// The device that udev's link for a volume leads to. That asks no disk, and is for showing, never for acting on.
pub fn linked_device(host: &Host, selector: &Selector) -> Option<PathBuf> {
    let resolver = VolumeResolver::new(KnownIds::default(), Tags::load(host), None);
    let link = match selector {
        Selector::Tag(tag) if resolver.tags.is_local(selector) => Path::new(DIR).join("by-tag").join(escape(tag)),
        _ => Path::new(DIR).join("by-volume").join(resolver.resolve(selector).ok()?.short()),
    };

    if host.exists(&link) { Some(host.resolve(link)) } else { None }
}

/// The devices that udev has linked as Cinder volumes. It keeps such a link while a disk fails to give its serial.
pub fn linked_volumes(host: &Host) -> Vec<PathBuf> {
    let is_volume = |links: &BTreeSet<String>| links.iter().any(|link| link.starts_with("by-volume/"));

    links_by_node(host).into_iter().filter(|(_, links)| is_volume(links)).map(|(node, _)| node).collect()
}

pub fn is_linked(host: &Host, id: &VolumeId) -> bool {
    host.exists(Path::new(DIR).join("by-volume").join(id.short()))
}

/// The volumes whose links are not exactly those that they should have.
fn outdated(host: &Host, tags: &Tags, attached: &[Attached]) -> Vec<Attached> {
    let actual = links_by_node(host);
    let mut outdated = Vec::new();

    for volume @ Attached { disk, id } in attached {
        let mut wanted = BTreeSet::from([format!("by-volume/{}", id.short()), format!("by-volume/{id}")]);
        wanted.extend(tag_links(tags, id).iter().map(|name| format!("by-tag/{name}")));

        // Two disks with one serial cannot both have the link, however often udev runs.
        let is_contested = attached.iter().filter(|other| other.id.short() == id.short()).count() > 1;
        let mut present = actual.get(&disk.block.node()).cloned().unwrap_or_default();
        // udev may know more of the ID than is on record, and then keeps that link.
        present.retain(|link| wanted.contains(link) || !link.starts_with(&format!("by-volume/{id}")));

        if !is_contested && present != wanted {
            outdated.push(volume.clone());
        }
    }
    outdated
}

/// The links that there are, by the device that each leads to.
fn links_by_node(host: &Host) -> BTreeMap<PathBuf, BTreeSet<String>> {
    let mut links: BTreeMap<PathBuf, BTreeSet<String>> = BTreeMap::new();

    for kind in ["by-volume", "by-tag"] {
        for name in host.list(Path::new(DIR).join(kind)).unwrap_or_default() {
            let link = format!("{kind}/{name}");
            links.entry(host.resolve(Path::new(DIR).join(&link))).or_default().insert(link);
        }
    }
    links
}
