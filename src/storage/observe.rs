//! Gathers the facts about one attached volume. Nothing here writes.

use super::block::Holders;
use super::block::device::Device;
use super::block::probe::{self, Content, Emptiness, Foreign, Superblock};
use super::fs::marker::Marker;
use super::fs::{check, format};
use super::history::MountHistory;
use super::layer::note::{Note, Place};
use super::layer::{Layer, Stack, Unfinished, key, luks, stripe};
use super::mount::fstab::{self, FstabSource};
use super::mount::mount_point::{Depth, Occupant};
use super::mount::{Target, copy, prepare, staging_dir};
use super::plan::{DiskFacts, DiskUser, Facts, PathFacts, Request};
use super::select::csi::CsiUse;
use super::select::local::stamp;
use crate::config::{ExistingData, Filesystem, Volume};
use crate::identity::current_instance;
use crate::sys::Host;
use crate::sys::mounts::{Mounts, read_fstab};
use crate::sys::write::RunMode;
use anyhow::Result;
use std::os::unix::fs::FileExt;

/// The facts, with the open devices that they are true of.
pub struct Observation {
    /// The stack's highest device, or each member of a pending stripe.
    pub devices: Vec<Device>,
    pub facts: Facts,
}

impl Observation {
    /// For a run that will act, a disk that is not mounted stays locked against udev until its device is unlocked.
    pub fn take(host: &Host, request: Request, stack: &Stack, mode: RunMode) -> Result<Self> {
        let mounts = Mounts::read(host)?;
        let paths = path_facts(host, &mounts, request.volume, stack)?;
        // Before the disk is locked, since the records may be on another volume, and that may be slow.
        let csi = CsiUse::of(host, &stack.base.id);

        let tops: Vec<Stack> = match stack.pending.first() {
            Some(Layer::Stripe) => {
                (0..stack.base.disks.len()).map(|index| Stack::of_member(&stack.base, index)).collect()
            }
            _ => vec![stack.clone()],
        };
        let is_mounted = paths.iter().any(|path| matches!(path.occupant, Occupant::TheVolume { .. }));
        let mut devices = Vec::new();
        for top in &tops {
            let device = Device::open(host, top)?;
            if mode == RunMode::Act && !is_mounted {
                device.lock()?;
            }
            devices.push(device);
        }

        let mut members = Vec::new();
        for (top, device) in tops.iter().zip(&devices) {
            members.push(disk_facts(host, request, top, device)?);
        }

        let facts = Facts {
            id: stack.base.id.clone(),
            is_local: stack.base.is_local(),
            disk: members.remove(0),
            other_members: members,
            top_layer: stack.top_layer(),
            pending: stack.pending.clone(),
            unfinished: Unfinished::read(host, stack)?,
            key: request.volume.encryption.as_ref().map_or(Ok(None), |source| key::inspect(host, source)),
            paths,
            history: MountHistory::load(host).map_err(|error| format!("{error:#}")),
            instance: current_instance(host),
            csi,
            wants_selinux_labels: prepare::wants_labels(host, request.volume),
            missing_programs: missing_programs(host),
            owner_error: owner_error(host, request.volume),
        };
        Ok(Self { devices, facts })
    }
}

fn path_facts(host: &Host, mounts: &Mounts, volume: &Volume, stack: &Stack) -> Result<Vec<PathFacts>> {
    let targets = Target::all(host, volume);
    if targets.is_empty() {
        return Ok(Vec::new());
    }

    let fstab = read_fstab(host, mounts)?;
    let number = stack.number(host);
    let depth = Depth::for_policy(volume.existing_data);

    let mut paths = Vec::new();
    for target in targets {
        let line = fstab.iter().find(|line| line.target == target.path);
        paths.push(PathFacts {
            occupant: Occupant::of(host, mounts, &target, &number, depth)?,
            fstab: line.map(|line| FstabSource::read(host, line, &stack.top().node())),
            target,
        });
    }
    Ok(paths)
}

impl Depth {
    /// Files that may not be there at all need not be counted.
    pub fn for_policy(policy: ExistingData) -> Self {
        if policy == ExistingData::Refuse { Self::UntilData } else { Self::Whole }
    }
}

fn disk_facts(host: &Host, request: Request, stack: &Stack, device: &Device) -> Result<DiskFacts> {
    let id = &stack.base.id;
    let mut content = Content::read(&device.file, device.length);
    let labels = probe::labels(&device.file).unwrap_or_default();

    let is_unmarked_local =
        stack.base.is_local() && stack.opened.is_empty() && !stamp::is_on(labels.uuid.as_deref(), id);
    let mut novas_filesystem = None;
    if is_unmarked_local && labels.is_novas() && matches!(content, Content::Filesystem { .. }) {
        match Emptiness::of(&device.file, &labels) {
            Ok(emptiness) => novas_filesystem = Some(emptiness),
            Err(error) => content = Content::Unreadable(format!("{error:#}")),
        }
    }

    let mut superblock = None;
    if let Content::Filesystem { kind, .. } = &content
        && let Ok(filesystem) = kind.parse()
    {
        superblock = Superblock::read(&device.file, filesystem).ok();
    }

    // A partition is never formatted, so no marker there can be ours.
    let is_on_partition = stack.opened.iter().any(|(layer, _)| matches!(layer, Layer::Partition(_)));
    let marker = if is_on_partition { Ok(None) } else { Marker::read(device, id) };
    let has_note = |place: &Place| {
        Note::read(&device.file, device.length, *place)
            .is_ok_and(|note| note.is_some_and(|note| note.volume.matches(id)))
    };
    let mut head = [1; 2048];

    let has_signature = matches!(content, Content::Filesystem { .. } | Content::Signature(_));

    let mut user = disk_user(host, request, device)?;
    if content == Content::Signature(Foreign::Raid) && stamp::is_on(labels.uuid.as_deref(), id) {
        // That is what is left of our own array. A run that acts has stopped it by now, and a dry run should see the same.
        user.take_if(|user| matches!(user, DiskUser::Held { .. }));
    } else if is_unmarked_local && user.is_none() {
        user = fstab_user(host, device)?;
    }

    Ok(DiskFacts {
        node: device.block.known_node(host),
        disk_nodes: stack.base.nodes(),
        note: [Place::Head, Place::Tail].into_iter().find(has_note),
        luks_mark: luks::Mark::of(&labels, id),
        labels,
        novas_filesystem,
        is_signature_amid_noise: has_signature && probe::is_noise_at_both_ends(&device.file, device.length),
        content,
        superblock,
        marker: marker.map_err(|error| format!("its last MiB: {error}")),
        starts_with_zeros: device.file.read_exact_at(&mut head, 0).is_ok() && head == [0; 2048],
        length: device.length,
        read_only: device.block.attribute(host, "ro").as_deref() == Some("1"),
        user,
    })
}

fn disk_user(host: &Host, request: Request, device: &Device) -> Result<Option<DiskUser>> {
    let mounts = Mounts::read(host)?;
    // That is a killed run of ours. A run that acts has cleared it away by now, and a dry run should see the same.
    if mounts.shows(&staging_dir(host, request.name), &device.number) {
        return Ok(None);
    }
    // systemd can mount a line of fstab after the paths were looked at. That is the mount that is wanted.
    if Target::all(host, request.volume).iter().any(|target| target.is_mounted(&mounts, &device.number)) {
        return Ok(Some(DiskUser::Claim));
    }

    for block in device.block.with_partitions(host) {
        let node = block.node();
        if let Some(mount) = block.mounts(host, &mounts).next() {
            return Ok(Some(DiskUser::Mount { node, path: mount.target.clone() }));
        }
    }

    let holders = Holders::of(host, &mounts, &device.block)?;
    if let Some(what) = holders.describe() {
        return Ok(Some(DiskUser::Held { what, way_out: holders.way_out() }));
    }

    Ok(if device.is_claimed() { Some(DiskUser::Claim) } else { None })
}

/// A line in fstab that would mount a local disk which novanode is about to take.
fn fstab_user(host: &Host, device: &Device) -> Result<Option<DiskUser>> {
    let lines = read_fstab(host, &Mounts::read(host)?)?;
    let line =
        lines.into_iter().find(|line| fstab::node_of(host, &line.source.to_string_lossy()) == Some(device.node()));

    Ok(line.map(|line| DiskUser::Fstab(line.target)))
}

/// Under `--root` nothing is run, so nothing is missed.
fn missing_programs(host: &Host) -> Vec<&'static str> {
    let Ok(machine) = host.machine() else { return Vec::new() };
    let mut programs = vec!["mount", copy::COPIER, prepare::RELABELLER];
    programs.extend([stripe::PROGRAM, luks::PROGRAM, luks::CLOSER, key::TIMER]);
    programs.extend([Filesystem::Ext4, Filesystem::Xfs].map(format::maker));
    programs.extend([Filesystem::Ext4, Filesystem::Xfs].map(check::checker));

    programs.retain(|program| !machine.has_program(program));
    programs
}

fn owner_error(host: &Host, volume: &Volume) -> Option<String> {
    if !host.can_act() {
        return None;
    }

    let mut owners = volume.owner.iter().chain(volume.binds.values().flat_map(|bind| &bind.owner));
    let error = owners.find_map(|owner| owner.resolve(host).err())?;
    Some(format!("{error:#}"))
}
