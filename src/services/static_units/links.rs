//! Names for disks that outlast novanode. They go by the serial: a filesystem's UUID is also that of its clones.

use crate::config::Selector;
use crate::step_report::StepReport;
use crate::storage::block::{Bus, VolumeId};
use crate::storage::select::VolumeResolver;
use crate::storage::select::links::{DIR, LOCAL_RULES, volume_behind, without_partition};
use crate::storage::select::tags::Tags;
use crate::sys::Host;
use crate::sys::systemd::LOCAL_UNITS;
use crate::sys::write::Writer;
use crate::text::printable;
use anyhow::Result;
use std::collections::BTreeSet;

const BANNER: &str = "# Left at novanode's removal, since a mount names this link.\n";

/// The link that a mount unit names. On virtio that is systemd's own. Those of SCSI change with libvirt's version, and
/// may name the slot and not the disk.
pub fn source(host: &Host, resolver: &VolumeResolver, id: &VolumeId, partition: Option<u32>) -> String {
    let stock = format!("/dev/disk/by-id/virtio-{}", id.short());
    let has_stock_link = resolver
        .locate(host, &Selector::Id(id.clone()))
        .is_ok_and(|volume| volume.disk.serial.bus == Bus::Virtio && host.resolve(&stock) == volume.disk.block.node());

    let disk = if has_stock_link { stock } else { format!("{DIR}/by-volume/{id}") };
    match partition {
        Some(number) => format!("{disk}-part{number}"),
        None => disk,
    }
}

/// Leaves a rule for each of our links that a mount names, and for no other. Without it, the next boot would hang.
pub fn keep_those_in_use(writer: &mut Writer, report: &mut StepReport) -> Result<()> {
    let host = writer.host;
    let tags = Tags::last_known(host);

    for named in named_links(host)? {
        match readings(&named).into_iter().find_map(|link| Some((link, volume_behind(&tags, link)?))) {
            Some((link, id)) => {
                writer.write(rule_file(link), rule(link, &id).as_str())?;
                report.add(&printable(&format!("{DIR}/{link} stays by {}, since a mount names it", rule_file(link))));
            }
            // The tag is no longer known, and its rule from an earlier removal stays as it is.
            None if readings(&named).iter().any(|link| host.exists(rule_file(link))) => {}
            None => report.warnings.push(printable(&format!("a mount names {DIR}/{named}, which will not exist"))),
        }
    }
    remove_unused(writer)
}

/// Removes the rules whose link no mount names. The others stay even beside novanode's own rules, since a link that
/// blinks can take a mount from fstab with it.
pub fn remove_unused(writer: &mut Writer) -> Result<()> {
    let host = writer.host;
    let used: BTreeSet<String> = named_links(host)?.iter().flat_map(|named| readings(named).map(rule_file)).collect();

    for name in host.list(LOCAL_RULES)? {
        let path = format!("{LOCAL_RULES}/{name}");
        if !used.contains(&path) && host.starts_with(&path, BANNER) {
            writer.remove(path)?;
        }
    }
    Ok(())
}

/// The disk's link, if a name is read as a disk's link and if it is read as that of a partition.
fn readings(link: &str) -> [&str; 2] {
    [link, without_partition(link).unwrap_or(link)]
}

fn rule_file(link: &str) -> String {
    format!("{LOCAL_RULES}/62-novanode-{}.rules", link.replace('/', "-"))
}

/// The links below `DIR` that fstab, crypttab, a mount unit or a swap unit names.
fn named_links(host: &Host) -> Result<BTreeSet<String>> {
    let mut files = vec!["/etc/fstab".to_owned(), "/etc/crypttab".to_owned()];
    for name in host.list(LOCAL_UNITS)? {
        if name.ends_with(".mount") || name.ends_with(".swap") {
            files.push(format!("{LOCAL_UNITS}/{name}"));
        }
    }

    let mut links = BTreeSet::new();
    for file in files {
        let text = host.read_text(file)?.unwrap_or_default();
        for word in text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace) {
            if let Some((_, link)) = word.split_once(&format!("{DIR}/")) {
                links.insert(link.trim_end_matches('"').to_owned());
            }
        }
    }
    Ok(links)
}

/// A rule that makes the link from what systemd's own rules have found out: the serial on virtio, on SCSI and on the
/// other buses, and VMware's WWN.
fn rule(link: &str, id: &VolumeId) -> String {
    let serial = match id.full() {
        Some(full) => format!("{}|{full}", id.short()),
        None => format!("{id}*"),
    };
    let mut matches = Vec::from(["ID_SERIAL", "ID_SCSI_SERIAL", "ID_SERIAL_SHORT"].map(|key| (key, serial.clone())));
    if let Some(full) = id.full() {
        matches.push(("ID_WWN_WITH_EXTENSION", format!("0x{}", full.to_string().replace('-', ""))));
    }

    let mut text = format!(
        "{BANNER}SUBSYSTEM!=\"block\", GOTO=\"end\"\nACTION==\"remove\", GOTO=\"end\"\n\
         KERNEL!=\"vd*|sd*|hd*|nvme*\", GOTO=\"end\"\nENV{{DEVTYPE}}==\"partition\", ENV{{.PART}}=\"-part%n\"\n"
    );
    for (key, value) in matches {
        text += &format!("ENV{{{key}}}==\"{value}\", SYMLINK+=\"disk/openstack/{link}$env{{.PART}}\"\n");
    }
    text + "LABEL=\"end\"\n"
}
