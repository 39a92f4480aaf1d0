//! What is built on a disk: multipath, LVM, LUKS, RAID and the like, stacked to any height. It reads only sysfs.
//!
//! The kernel calls such a device a *holder* of the one below it.

use super::Block;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::text::{joined, printable, shell_word};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// What a holder is. The names are public, in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HolderKind {
    Multipath,
    Lvm,
    Luks,
    /// dm-crypt without LUKS.
    Crypt,
    Raid,
    /// A map that stands for a partition of another map.
    Partition,
    /// Any other map of device-mapper.
    DeviceMapper,
    Other,
}

/// A device that is built on a disk, directly or through others.
#[derive(Clone, Debug)]
pub struct Holder {
    pub block: Block,
    pub kind: HolderKind,
    /// Its name in /dev/mapper, if it is device-mapper's.
    map_name: Option<String>,
    /// The node of the device that it lies on.
    below: PathBuf,
    /// Its own mounts and those of its partitions.
    pub mounts: Vec<Mount>,
}

/// All the holders of one disk. Each comes after those that are built on it, which is the order to remove them in.
#[derive(Clone, Debug, Default)]
pub struct Holders(Vec<Holder>);

/// A holder in JSON output.
#[derive(Serialize)]
pub struct HolderRow {
    pub device: String,
    pub kind: HolderKind,
}

impl HolderKind {
    /// Each program that makes maps starts their UUIDs with a word of its own.
    pub fn of(host: &Host, block: &Block) -> Self {
        if block.name.starts_with("md") {
            return Self::Raid;
        }
        if !block.name.starts_with("dm-") {
            return Self::Other;
        }

        let uuid = block.attribute(host, "dm/uuid").unwrap_or_default();
        match uuid.split_once('-').unwrap_or_default() {
            ("mpath", _) => Self::Multipath,
            ("LVM", _) => Self::Lvm,
            ("CRYPT", rest) if rest.starts_with("LUKS") => Self::Luks,
            ("CRYPT", _) => Self::Crypt,
            (word, _) if word.starts_with("part") => Self::Partition,
            _ => Self::DeviceMapper,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Multipath => "multipath device",
            Self::Lvm => "LVM volume",
            Self::Luks => "LUKS mapping",
            Self::Crypt => "dm-crypt mapping",
            Self::Raid => "RAID array",
            Self::Partition => "partition",
            Self::DeviceMapper => "device-mapper device",
            Self::Other => "device",
        }
    }
}

impl Holder {
    fn read(host: &Host, table: &Mounts, block: Block, below: &Block) -> Self {
        let kind = HolderKind::of(host, &block);
        let map_name = block.attribute(host, "dm/name").filter(|name| !name.is_empty());
        let mut holder = Self { block, kind, map_name, below: below.node(), mounts: Vec::new() };

        for block in holder.block.with_partitions(host) {
            holder.mounts.extend(block.mounts(host, table).cloned());
        }
        // Btrfs is listed by the name that it was mounted under.
        if holder.map_name.is_some() {
            holder.mounts.extend(table.of_device(None, holder.node()).cloned());
        }
        holder
    }

    /// The node that people know it by, such as /dev/mapper/mpatha or /dev/md127.
    pub fn node(&self) -> PathBuf {
        match &self.map_name {
            Some(name) => Path::new("/dev/mapper").join(name),
            None => self.block.node(),
        }
    }

    /// What a message calls it, such as "the multipath device /dev/mapper/mpatha".
    pub fn title(&self) -> String {
        printable(&format!("the {} {}", self.kind.noun(), self.node().display()))
    }

    /// The command that removes it and leaves its data as it is. None if there is none, or another's removal does it.
    fn removal(&self) -> Option<String> {
        let name = self.map_name.as_deref();

        Some(match self.kind {
            HolderKind::Multipath => format!("multipath -f {}", shell_word(name?)),
            HolderKind::Lvm => format!("vgchange -an {}", shell_word(&volume_group_in(name?))),
            HolderKind::Luks | HolderKind::Crypt => format!("cryptsetup close {}", shell_word(name?)),
            HolderKind::Raid => format!("mdadm --stop {}", self.node().display()),
            HolderKind::Partition | HolderKind::DeviceMapper => format!("dmsetup remove {}", shell_word(name?)),
            HolderKind::Other => return None,
        })
    }
}

/// The volume group in the name of one of LVM's maps. That is `GROUP-VOLUME`, with each hyphen in either doubled.
fn volume_group_in(map_name: &str) -> String {
    let marked = map_name.replace("--", "/");

    marked.split('-').next().unwrap_or_default().replace('/', "-")
}

impl Holders {
    /// The holders of a device and of its partitions.
    pub fn of(host: &Host, table: &Mounts, device: &Block) -> io::Result<Self> {
        let mut holders = Self::default();

        holders.add_all_on(host, table, device, &mut BTreeSet::new())?;
        Ok(holders)
    }

    /// All that is mounted from a device, from its partitions, or through their holders.
    pub fn all_mounts(host: &Host, table: &Mounts, device: &Block) -> io::Result<Vec<Mount>> {
        Ok(Self::of(host, table, device)?.mounts_with_those_of(host, table, &device.with_partitions(host)))
    }

    /// The same where these are its holders, and `blocks` are the device and its partitions.
    pub fn mounts_with_those_of(&self, host: &Host, table: &Mounts, blocks: &[Block]) -> Vec<Mount> {
        blocks.iter().flat_map(|block| block.mounts(host, table)).chain(self.mounts()).cloned().collect()
    }

    /// The nodes of a device, of its partitions, and of all that is built on them.
    pub fn all_nodes(host: &Host, device: &Block) -> io::Result<Vec<PathBuf>> {
        let mut nodes: Vec<PathBuf> = device.with_partitions(host).iter().map(Block::node).collect();

        for holder in Self::of(host, &Mounts::default(), device)?.iter() {
            nodes.push(holder.node());
            nodes.extend(holder.block.with_partitions(host).iter().map(Block::node));
        }
        Ok(nodes)
    }

    /// `seen` has the names that were met before, since one holder can lie on several devices of the same disk.
    fn add_all_on(
        &mut self,
        host: &Host,
        table: &Mounts,
        device: &Block,
        seen: &mut BTreeSet<String>,
    ) -> io::Result<()> {
        for below in device.with_partitions(host) {
            for name in host.list(below.sys().join("holders"))? {
                let block = Block::named(host, &name);
                if seen.insert(name) {
                    self.add_all_on(host, table, &block, seen)?;
                    self.0.push(Holder::read(host, table, block, &below));
                }
            }
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Holder> {
        self.0.iter()
    }

    /// One that lies on the disk itself or on a partition of it. None if the disk has no holder.
    pub fn lowest(&self) -> Option<&Holder> {
        self.0.last()
    }

    /// All that is mounted through them.
    pub fn mounts(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter().flat_map(|holder| &holder.mounts)
    }

    /// The multipath device that the disk is one path of.
    pub fn multipath(&self) -> Option<&Holder> {
        self.lowest().filter(|holder| holder.kind == HolderKind::Multipath)
    }

    /// The multipath device that several disks, with these holders, are all paths of.
    pub fn shared_multipath<'a>(of_each_disk: impl IntoIterator<Item = &'a Self>) -> Option<&'a Holder> {
        let mut multipaths = of_each_disk.into_iter().map(Self::multipath);
        let first = multipaths.next()??;

        multipaths.all(|other| other.is_some_and(|other| other.block == first.block)).then_some(first)
    }

    /// For JSON output, from the disk upwards.
    pub fn rows(&self) -> Vec<HolderRow> {
        let row = |holder: &Holder| HolderRow { device: holder.node().display().to_string(), kind: holder.kind };

        self.0.iter().rev().map(row).collect()
    }

    /// A clause that says what holds the disk, and what is mounted through that. None if nothing holds it.
    pub fn describe(&self) -> Option<String> {
        let lowest = self.lowest()?;
        let mut text = format!("{} is held by {}, {}", lowest.below.display(), lowest.block.name, lowest.title());

        if let Some(mounted) = self.0.iter().rfind(|holder| !holder.mounts.is_empty()) {
            let subject = if mounted.block == lowest.block { "that".into() } else { mounted.title() };
            text += &format!(", and {subject} is mounted at {}", mounted.mounts[0].target.display());
        }
        Some(printable(&text))
    }

    /// The steps that free the disk, one on each line.
    pub fn way_out(&self) -> String {
        if self.mounts().any(|mount| mount.target == Path::new("/")) {
            return "this system runs from it, so it cannot be freed".into();
        }

        let mut commands: Vec<String> = Vec::new();
        for command in self.0.iter().filter_map(Holder::removal) {
            // One command ends a whole volume group, so it waits for all that lies on any of its volumes.
            commands.retain(|earlier| *earlier != command);
            commands.push(command);
        }

        let first = if self.mounts().next().is_some() { "unmount what is on it" } else { "see that nothing uses it" };
        let mut steps = if commands.is_empty() {
            format!("to free the disk, {first}, and remove that device")
        } else {
            format!("to free the disk, {first}, and run `{}`", printable(&joined(commands, " && ")))
        };

        if self.multipath().is_some() {
            steps += "\nmultipathd takes it again unless /etc/multipath.conf has it in `blacklist`, \
                      or has `find_multipaths yes` and /etc/multipath/wwids does not list it";
        }
        steps
    }
}
