//! Grows a mounted volume to its disk: first its partition, then its mapping, and then its filesystem.

use super::block::Block;
use super::block::device::Device;
use super::fs::grow::{self as filesystem, room::Room};
use super::layer::partition::{self, Extension};
use super::layer::{Layer, Stack, luks};
use super::select::csi::CsiUse;
use crate::config::{Filesystem, Growth};
use crate::exit::stop;
use crate::reason::blocked;
use crate::step_report::StepReport;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::write::RunMode;
use crate::text::{printable, size};
use anyhow::{Context, Result};

/// One volume that is to grow.
pub struct Growing<'a> {
    /// What messages call it, such as "volume etcd".
    pub title: &'a str,
    pub stack: &'a Stack,
    pub growth: Growth,
}

/// What has room to grow below the filesystem.
struct Below<'a> {
    partition: Option<&'a Block>,
    has_mapping_room: bool,
    /// The size of the filesystem's device once both have grown.
    length: u64,
}

/// Has the kernel read a disk's size again, since some controllers do not announce an extend. A new size is a disk
/// event, on which a declared volume grows, so a dry run must not call this.
pub fn rescan(host: &Host, disk: &Block) -> Result<()> {
    for name in ["device/rescan", "device/rescan_controller"] {
        let file = host.path(disk.sys().join(name));
        if host.can_act() && file.exists() {
            fs_err::write(file, "1")?;
        }
    }
    Ok(())
}

impl Growing<'_> {
    pub fn run(&self, host: &Host, mode: RunMode) -> Result<StepReport> {
        let subject = format!("{} ({})", self.title, self.stack.top().known_node(host).display());
        let device = Device::open(host, self.stack)?;
        let (mount, kind) = self.mounted(host, &device, &subject)?;

        let before = filesystem::current_size(host, &device, kind, &mount.target)?;
        let below = self.below(host).with_context(|| format!("cannot grow {subject}"))?;
        let sizes = |now: u64| format!("the filesystem has {} and the device {}", size(now), size(below.length));
        if below.partition.is_none() && !(Room { filesystem: before, device: below.length }).is_worth_growing() {
            let finished = filesystem::finish_earlier_grow(host, &device, kind, &mount, &subject, mode)?;
            return Ok(finished.unwrap_or_else(|| {
                let hint = self.hint_at_partition(host);
                let hint = hint.as_deref().unwrap_or("\nit fills its device already; for more room, extend the volume");
                StepReport::saying(format!("{subject} has nothing to grow into: {}{hint}", sizes(before)))
            }));
        }

        if mount.read_only {
            blocked!(DiskReadOnly, "refusing to grow {subject}: it is mounted read-only");
        }
        let with = if below.partition.is_some() { ", with its partition," } else { "" };
        if mode.is_dry_run() || !host.can_act() {
            let message = format!("would grow {subject}{}: {}", with.trim_end_matches(','), sizes(before));
            return Ok(StepReport { changed: mode.is_dry_run(), ..StepReport::saying(message) });
        }

        require_programs(host, &below, kind, &subject)?;
        self.grow_below(host, &below).with_context(|| format!("cannot grow {subject}"))?;
        filesystem::fill(host, &device, kind, &mount).with_context(|| format!("cannot grow {subject}"))?;

        let after = filesystem::current_size(host, &device, kind, &mount.target)?;
        let message = format!("grew {subject}{with} from {}: {}", size(before), sizes(after));
        Ok(StepReport { changed: after != before, ..StepReport::saying(message) })
    }

    /// A further line, if there is room that only a larger partition would take.
    fn hint_at_partition(&self, host: &Host) -> Option<String> {
        let last = partition::last(host, self.stack.disk())?;
        let room = partition::room_behind(host, &last)?;
        let is_on_it = self.stack.opened.iter().any(|(_, device)| device.name == last.name);

        is_on_it.then(|| format!("\n{} lie behind its partition, and `--partition` extends that too", size(room)))
    }

    /// A mount of the filesystem that nothing covers, and a writable one if there is any.
    fn mounted(&self, host: &Host, device: &Device, subject: &str) -> Result<(Mount, Filesystem)> {
        if let CsiUse::Staged(owner) = CsiUse::of(host, &self.stack.base.id) {
            blocked!(
                StagedByCsi,
                "refusing to grow {subject}: CSI has staged it ({owner})\nresize its PersistentVolumeClaim instead"
            );
        }

        let mounts = Mounts::read(host)?;
        let visible = device.block.mounts(host, &mounts).filter(|mount| mounts.at(&mount.target) == Some(mount));
        let Some(mount) = visible.min_by_key(|mount| mount.read_only).filter(|_| self.stack.pending.is_empty()) else {
            stop!(NotYet, "{subject} is not mounted, and is grown only while it is")
        };

        let Ok(kind) = mount.filesystem.parse() else {
            let found = printable(&mount.filesystem);
            blocked!(OtherFilesystem, "refusing to grow {subject}: it holds {found}, not ext4 or xfs")
        };
        Ok((mount.clone(), kind))
    }

    fn below(&self, host: &Host) -> Result<Below<'_>> {
        let mut below = Below { partition: None, has_mapping_room: false, length: self.stack.disk().size(host) };

        for (layer, device) in &self.stack.opened {
            let now = device.size(host);
            below.length = match layer {
                Layer::Partition(_) if self.growth == Growth::Partition => {
                    let disk = Device::open(host, &Stack::bare(self.stack.base.clone()))?;
                    let extension = Extension::of(host, &disk, device)?;
                    below.partition = extension.is_needed(host, device).then_some(device);
                    extension.size()
                }
                Layer::Partition(_) | Layer::Stripe => now,
                Layer::Luks => {
                    let room = Room { filesystem: now, device: below.length.saturating_sub(luks::HEADER) };
                    below.has_mapping_room = room.is_worth_growing();
                    if below.has_mapping_room { room.device } else { now }
                }
            };
        }
        Ok(below)
    }

    fn grow_below(&self, host: &Host, below: &Below) -> Result<()> {
        if let Some(partition) = below.partition {
            partition::extend(host, self.stack, partition)?;
        }
        if below.has_mapping_room {
            luks::grow(host, self.stack.top())?;
        }
        Ok(())
    }
}

/// Stops at a missing program now, and not halfway through.
fn require_programs(host: &Host, below: &Below, kind: Filesystem, subject: &str) -> Result<()> {
    let mut programs = vec![filesystem::grower(kind)];
    if below.partition.is_some() {
        programs.push(partition::PROGRAM);
    }
    if below.has_mapping_room {
        programs.push(luks::PROGRAM);
    }

    let machine = host.machine()?;
    if let Some(missing) = programs.into_iter().find(|program| !machine.has_program(program)) {
        blocked!(ProgramMissing, "cannot grow {subject}, so it was not touched: {missing} is not installed");
    }
    Ok(())
}
