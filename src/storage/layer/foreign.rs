//! Somebody else's stack: LVM, LUKS, md or multipath on a declared volume, mounted by fstab or a mount unit.
//!
//! novanode checks that each path shows a device that rests on the volume's disk. It locks, writes, opens and grows
//! nothing.

use crate::config::{FormatPolicy, Volume};
use crate::reason::{Obstacle, Reason};
use crate::storage::block::probe::labels_of;
use crate::storage::block::{Block, Holders};
use crate::storage::mount::Target;
use crate::storage::mount::provider::Provider;
use crate::storage::select::local::stamp;
use crate::storage::select::{Base, BaseKind};
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::text::{joined, printable};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// A volume whose paths are all someone else's to mount, from a stack of theirs.
#[derive(Clone, Debug)]
pub struct ForeignStack {
    /// For multipath, one of its paths.
    pub base: Base,
    /// The device whose loss is that of the volume: its disk, or the multipath device over its paths.
    pub anchor: Block,
    /// That of the filesystem for its first path, once the device is there.
    pub filesystem_uuid: Option<String>,
    paths: Vec<(Provider, Standing)>,
}

/// How one of the paths is.
#[derive(Clone, Debug)]
enum Standing {
    /// This is mounted there, and rests on the volume.
    Mounted(Mount),
    /// What is to be mounted there is ready, and rests on the volume.
    Ready,
    /// It is not there yet.
    Absent,
    /// This is mounted there, and does not rest on the volume.
    Occupied(Mount),
    /// What is to be mounted there does not rest on the volume.
    LeadsElsewhere,
}

/// Who mounts each of a volume's paths, if someone else may have built on it and provides for them all.
pub fn providers(host: &Host, mounts: &Mounts, volume: &Volume) -> Result<Option<Vec<Provider>>> {
    if volume.encryption.is_some() || volume.stripe || !volume.is_to_be_mounted() {
        return Ok(None);
    }

    let mut providers = Vec::new();
    for Target { path, .. } in Target::all(host, volume) {
        let Some(provider) = Provider::of(host, mounts, &path)? else { return Ok(None) };
        providers.push(provider);
    }
    Ok(Some(providers))
}

/// Refuses a path that still shows a stack whose disk was pulled. Only its owner may take that down.
pub fn refuse_if_dead(host: &Host, mounts: &Mounts, name: &str, providers: &[Provider]) -> Result<(), Obstacle> {
    for Provider { path, .. } in providers {
        if let Some(mount) = mounts.at(path)
            && Block::with_number(host, &mount.device).has_lost_a_disk(host)
        {
            return Err(Reason::DiskGone.because(
                printable(&format!(
                    "volume {name} was detached from under {}, which is still mounted at {}",
                    mount.source.display(),
                    path.display()
                )) + "\nunmount that and take its stack down; then attach the volume again, and bring the stack up",
            ));
        }
    }
    Ok(())
}

impl ForeignStack {
    /// None if the paths are mounted from the disk or the partition itself, which novanode can check as its own.
    pub fn observe(host: &Host, base: &Base, volume: &Volume, providers: Vec<Provider>) -> Result<Option<Self>> {
        let mounts = Mounts::read(host)?;
        let disk = base.first();
        let holders = Holders::of(host, &mounts, disk)?;
        let bottom = match volume.partition {
            Some(number) if holders.multipath().is_none() => super::partition::find(host, &base.id, disk, number)?,
            _ => disk.clone(),
        };

        let is_theirs = match base.kind {
            BaseKind::Cinder => is_built_on(host, &bottom)? || providers.iter().any(Provider::names_a_stack),
            // novanode takes no filesystem on a local disk for its own that it has not made.
            BaseKind::Local => volume.format == FormatPolicy::Never && !is_stamped(host, base),
            BaseKind::Stripe => false,
        };
        if !is_theirs {
            return Ok(None);
        }

        let carried = Holders::all_mounts(host, &mounts, &bottom)?;
        let nodes = Holders::all_nodes(host, &bottom)?;
        let mut paths = Vec::new();
        for provider in providers {
            let standing = match (mounts.at(&provider.path), provider.device(host)) {
                (Some(mount), _) if carried.contains(mount) => Standing::Mounted(mount.clone()),
                (Some(mount), _) if mount.filesystem != "autofs" => Standing::Occupied(mount.clone()),
                (_, Some(node)) if nodes.contains(&node) => Standing::Ready,
                (_, Some(_)) => Standing::LeadsElsewhere,
                // A bind of a directory on one of its other paths.
                (_, None) if carried.iter().any(|mount| Path::new(&provider.source).starts_with(&mount.target)) => {
                    Standing::Ready
                }
                (_, None) => Standing::Absent,
            };
            paths.push((provider, standing));
        }

        let filesystem_uuid = match paths.first() {
            Some((_, Standing::Mounted(mount))) => {
                labels_of(host, &Block::with_number(host, &mount.device).node()).uuid
            }
            Some((provider, Standing::Ready)) => provider.device(host).and_then(|node| labels_of(host, &node).uuid),
            _ => None,
        };
        let anchor = holders.multipath().map_or(disk, |multipath| &multipath.block).clone();
        Ok(Some(Self { base: base.clone(), anchor, filesystem_uuid, paths }))
    }

    /// The paths whose mount units systemd should start now. With none, the volume is in place.
    pub fn paths_to_start(&self, name: &str) -> Result<Vec<&Path>, Obstacle> {
        let subject = self.subject(name);
        let mut to_start = Vec::new();
        let mut wait = None;

        for (provider, standing) in &self.paths {
            let path = provider.path.display();
            match standing {
                Standing::Mounted(_) => {}
                Standing::Ready if provider.is_automatic => to_start.push(provider.path.as_path()),
                Standing::Ready | Standing::Absent => wait = wait.or(Some(provider)),
                Standing::Occupied(mount) => {
                    let what = printable(&format!("{} is mounted at {path}", mount.source.display()));
                    return Err(Reason::PathOccupied.because(format!(
                        "refusing to use {subject}: {what}, and does not rest on it\ncheck that it is the volume you meant"
                    )));
                }
                Standing::LeadsElsewhere => {
                    return Err(Reason::FstabConflict.because(format!(
                        "refusing to use {subject}: {provider}, and that does not rest on it\ncorrect or remove that line"
                    )));
                }
            }
        }

        match wait {
            Some(provider) if to_start.is_empty() => Err(Reason::StackNotMounted.because(format!(
                "{provider}, and has not done so yet\n\
                 that stack is not novanode's, so it only waits; `lsblk {}` shows how far it is",
                self.anchor.node().display()
            ))),
            _ => Ok(to_start),
        }
    }

    /// The volume as messages name it.
    pub fn subject(&self, name: &str) -> String {
        format!("volume {name} ({})", self.anchor.node().display())
    }

    /// The first of its mounts, if it has any.
    pub fn first_mount(&self) -> Option<&Mount> {
        self.paths
            .iter()
            .find_map(|(_, standing)| if let Standing::Mounted(mount) = standing { Some(mount) } else { None })
    }

    /// What is mounted where, as reports name it.
    pub fn place(&self) -> String {
        let places =
            self.paths.iter().map(|(provider, _)| format!("{} at {}", provider.source, provider.path.display()));

        printable(&joined(places, ", "))
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().map(|(provider, _)| &provider.path)
    }
}

/// Whether a device or a partition of it has a holder, or holds what would give it one.
fn is_built_on(host: &Host, device: &Block) -> Result<bool> {
    let has_holder = Holders::of(host, &Mounts::default(), device)?.lowest().is_some();

    Ok(has_holder || device.with_partitions(host).iter().any(|block| labels_of(host, &block.node()).is_container()))
}

fn is_stamped(host: &Host, base: &Base) -> bool {
    stamp::is_on(labels_of(host, &base.first().node()).uuid.as_deref(), &base.id)
}
