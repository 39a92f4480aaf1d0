//! What libblkid recognises.

use anyhow::{Context, Result};
use blkid::prober::{ProbeState, Prober};
use blkid::{PartitionsFlags, SuperblocksFlags};
use std::fs::File;
use std::os::fd::AsRawFd;

pub enum Signature {
    Filesystem { kind: String, uuid: Option<String> },
    Other { kind: String, description: String },
}

pub fn look_up(device: &File) -> Result<Option<Signature>> {
    let mut prober = Prober::new()?;
    prober.set_device(device.as_raw_fd(), 0, None).context("libblkid cannot use it")?;
    prober.enable_superblocks(true)?;
    // Without BADCSUM a damaged superblock would count as none, and without FORCE_GPT so would a backup GPT.
    prober.set_superblocks_flags(
        SuperblocksFlags::TYPE | SuperblocksFlags::UUID | SuperblocksFlags::USAGE | SuperblocksFlags::BADCSUM,
    )?;
    prober.enable_partitions(true)?;
    prober.set_partitions_flags(PartitionsFlags::FORCE_GPT)?;
    let other = |kind: &str, description: String| Ok(Some(Signature::Other { kind: kind.into(), description }));
    match prober.do_safe_probe().context("libblkid failed")? {
        ProbeState::NothingDetected => return Ok(None),
        ProbeState::Ambivalent => return other("several", "the signatures of several filesystems at once".into()),
        _ => {}
    }
    let value = |name: &str| prober.lookup_value(name).ok();
    match (value("TYPE"), value("PTTYPE")) {
        (Some(kind), _) if value("SBBADCSUM").is_some() => other(&kind, format!("a damaged {kind} superblock")),
        (Some(kind), None) if value("USAGE").as_deref() == Some("filesystem") => {
            Ok(Some(Signature::Filesystem { kind, uuid: value("UUID") }))
        }
        (Some(kind), None) => other(&kind, describe(&kind)),
        (Some(kind), Some(table)) => {
            other("several", format!("both {} and {}", describe(&kind), describe_table(&table)))
        }
        (None, Some(table)) => other(&table, describe_table(&table)),
        (None, None) => other("unknown", "a signature that libblkid does not name".into()),
    }
}

fn describe(kind: &str) -> String {
    match kind {
        "LVM2_member" => "an LVM physical volume".into(),
        "crypto_LUKS" => "a LUKS container".into(),
        "linux_raid_member" => "a member of a RAID array".into(),
        "swap" => "swap space".into(),
        _ => format!("the signature of {kind}"),
    }
}

fn describe_table(kind: &str) -> String {
    match kind {
        "gpt" | "PMBR" => "a GPT partition table".into(),
        "dos" => "an MBR partition table".into(),
        _ => format!("a partition table of type {kind}"),
    }
}
