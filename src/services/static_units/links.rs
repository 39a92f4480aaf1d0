//! Names for disks that outlast novanode. They go by the serial: a filesystem's UUID is also that of its clones.

use crate::config::Selector;
use crate::done::Done;
use crate::storage::block::{Bus, VolumeId};
use crate::storage::select::Names;
use crate::storage::select::links::{DIR, LOCAL_RULES, volume_behind, without_partition};
use crate::storage::select::tags::Tags;
use crate::sys::Host;
use crate::sys::systemd::LOCAL_UNITS;
use crate::sys::write::Writer;
use crate::text::printable;
use anyhow::Result;
use std::collections::BTreeSet;

const BANNER: &str = "# Left at novanode's removal, since a mount names this link.\n";

/// systemd's own link on virtio. Those of SCSI change with libvirt's version, and may name the slot and not the disk.
pub fn source(host: &Host, names: &Names, id: &VolumeId, partition: Option<u32>) -> String {
    let stock = format!("/dev/disk/by-id/virtio-{}", id.short());
    let has_stock_link = names
        .locate(host, &Selector::Id(id.clone()))
        .is_ok_and(|volume| volume.disk.serial.bus == Bus::Virtio && host.resolve(&stock) == volume.disk.block.node());
    let disk = if has_stock_link { stock } else { format!("{DIR}/by-volume/{id}") };
    partition.map_or_else(|| disk.clone(), |number| format!("{disk}-part{number}"))
}

/// Leaves a rule for each of our links that a mount names, and for no other. Without it, the next boot would hang.
pub fn keep_those_in_use(writer: &mut Writer, done: &mut Done) -> Result<()> {
    let (host, tags) = (writer.host, Tags::last_known(writer.host));
    for named in named_links(host)? {
        match readings(&named).into_iter().find_map(|link| Some((link, volume_behind(&tags, link)?))) {
            Some((link, id)) => {
                writer.write(file(link), rule(link, &id).as_str())?;
                done.add(&printable(&format!("{DIR}/{link} stays by {}, since a mount names it", file(link))));
            }
            // The tag is no longer known, and its rule from an earlier removal stays as it is.
            None if readings(&named).iter().any(|link| host.exists(file(link))) => {}
            None => done.warnings.push(printable(&format!("a mount names {DIR}/{named}, which will not exist"))),
        }
    }
    remove_unused(writer)
}

/// The others stay even beside novanode's own rules, since a link that blinks can take a mount from fstab with it.
pub fn remove_unused(writer: &mut Writer) -> Result<()> {
    let used: BTreeSet<String> = named_links(writer.host)?.iter().flat_map(|named| readings(named).map(file)).collect();
    for path in writer.host.list(LOCAL_RULES)?.into_iter().map(|name| format!("{LOCAL_RULES}/{name}")) {
        if !used.contains(&path) && writer.host.starts_with(&path, BANNER) {
            writer.remove(path)?;
        }
    }
    Ok(())
}

/// As a disk's link, and as that of one of its partitions.
fn readings(link: &str) -> [&str; 2] {
    [link, without_partition(link).unwrap_or(link)]
}

fn file(link: &str) -> String {
    format!("{LOCAL_RULES}/62-novanode-{}.rules", link.replace('/', "-"))
}

/// Without our directory.
fn named_links(host: &Host) -> Result<BTreeSet<String>> {
    let units = host.list(LOCAL_UNITS)?.into_iter().filter(|name| name.ends_with(".mount") || name.ends_with(".swap"));
    let files = units.map(|name| format!("{LOCAL_UNITS}/{name}")).chain(["/etc/fstab".into(), "/etc/crypttab".into()]);
    let (start, mut links) = (format!("{DIR}/"), BTreeSet::new());
    for file in files {
        let text = host.read_text(file)?.unwrap_or_default();
        let words = text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace);
        links.extend(words.filter_map(|word| Some(word.split_once(&start)?.1.trim_end_matches('"').to_owned())));
    }
    Ok(links)
}

/// From what systemd's own rules have found out: the serial on virtio, on SCSI and on the other buses, and VMware's WWN.
fn rule(link: &str, id: &VolumeId) -> String {
    let serial = id.full().map_or_else(|| format!("{id}*"), |full| format!("{}|{full}", id.short()));
    let serials = ["ID_SERIAL", "ID_SCSI_SERIAL", "ID_SERIAL_SHORT"].map(|key| (key, serial.clone()));
    let wwn = id.full().map(|full| ("ID_WWN_WITH_EXTENSION", format!("0x{}", full.as_str().replace('-', ""))));
    let line = |(key, value): (&str, String)| {
        format!("ENV{{{key}}}==\"{value}\", SYMLINK+=\"disk/openstack/{link}$env{{.PART}}\"\n")
    };
    format!(
        "{BANNER}SUBSYSTEM!=\"block\", GOTO=\"end\"\nACTION==\"remove\", GOTO=\"end\"\n\
         KERNEL!=\"vd*|sd*|hd*|nvme*\", GOTO=\"end\"\nENV{{DEVTYPE}}==\"partition\", ENV{{.PART}}=\"-part%n\"\n{}LABEL=\"end\"\n",
        serials.into_iter().chain(wwn).map(line).collect::<String>()
    )
}
