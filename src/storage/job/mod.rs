//! Takes one attached volume to mounted. Everything that can refuse does so before the first write.

mod act;
mod plan;

use crate::config::{ExistingData, Filesystem, Selector, Tag, Volume};
use crate::done::Done;
use crate::exit::{Exit, stop};
use crate::storage::Target;
use crate::storage::block::device::{Device, block_of};
use crate::storage::block::probe::Superblock;
use crate::storage::decide::Refusal;
use crate::storage::fs::marker::{self, Marker};
use crate::storage::history::Ledger;
use crate::storage::mount::copy::UNFINISHED;
use crate::storage::mount::kernel;
use crate::storage::mount::mount_point::Survey;
use crate::storage::observe::csi_owner;
use crate::storage::select::Attached;
use crate::storage::staging_dir;
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::write::Writer;
use crate::text::{joined, printable};
use anyhow::Result;
use std::path::Path;

pub struct Job<'a> {
    pub host: &'a Host,
    pub name: &'a str,
    pub volume: &'a Volume,
    pub attached: &'a Attached,
    pub dry_run: bool,
    /// It will be mounted at every boot, so its mount points are ours to protect.
    pub is_declared: bool,
    /// Forget what this node knows of the volume's past.
    pub accept_new: bool,
}

impl Job<'_> {
    pub fn run(&self) -> Result<Done> {
        let block = block_of(self.host, self.attached, self.volume.partition)?;
        let place = format!("{} at {}", block.node().display(), joined(self.volume.paths().map(Path::display), ", "));
        if self.acts() {
            kernel::require_host_namespace()?;
        }
        self.consult_ledger()?;
        if let Some(owner) = csi_owner(self.host, self.attached) {
            return Err(self.refuse(&Refusal::Csi(owner)));
        }
        let (number, mounts) = (block.number(self.host).unwrap_or_default(), Mounts::read(self.host)?);
        let (present, absent): (Vec<Target>, Vec<Target>) =
            Target::all(self.host, self.volume).into_iter().partition(|target| target.is_mounted(&mounts, &number));
        let mounted = present.first().and_then(|target| mounts.at(&target.path));
        let mounted = mounted.map(|mount| self.accept_mounted(mount)).transpose()?;
        if absent.is_empty() {
            let mut done = Done::saying(format!("{place} is mounted"));
            if self.acts() {
                self.record(&mut done);
                for target in present.iter().filter(|_| self.is_declared) {
                    done.warnings
                        .extend(self.hidden_files(&target.path).unwrap_or_else(|error| Some(format!("{error:#}"))));
                }
                let erased = mounted.map(|filesystem| self.erase_stale_marker(filesystem));
                done.warnings.extend(erased.and_then(Result::err).map(|error| format!("{error:#}")));
                self.release_staging(false)?;
            }
            return Ok(done);
        }
        if self.acts() && mounted.is_none() {
            // A run that was killed may have left it there.
            self.release_staging(true)?;
        }
        let plan = self.plan(absent, mounted)?;
        if self.acts() { self.carry_out(&plan, &place) } else { Ok(self.foretell(&plan, &place)) }
    }

    fn acts(&self) -> bool {
        !self.dry_run && self.host.is_live()
    }

    fn tag(&self) -> Option<&Tag> {
        if let Selector::Tag(tag) = &self.volume.selector { Some(tag) } else { None }
    }

    fn subject(&self) -> String {
        format!("volume {} ({})", self.name, self.attached.disk.block.node().display())
    }

    fn refuse(&self, refusal: &Refusal) -> anyhow::Error {
        Exit::Refused.because(format!(
            "refusing to use {}: {refusal}\n{}",
            self.subject(),
            refusal.advice(self.name, self.volume)
        ))
    }

    fn consult_ledger(&self) -> Result<()> {
        let id = &self.attached.id;
        if self.accept_new {
            return if self.acts() { Ledger::forget(self.host, id, self.tag()) } else { Ok(()) };
        }
        if let Some(tag) = self.tag().filter(|_| self.is_declared) {
            Ledger::refuse_moved_tag(self.host, self.name, tag, id)?;
        }
        Ledger::refuse_moved_data(self.host, self.name, id, &self.declared_targets())
    }

    fn declared_targets(&self) -> Vec<Target<'_>> {
        if self.is_declared { Target::all(self.host, self.volume) } else { Vec::new() }
    }

    /// Under a mount that someone else made. They would be a refusal at the next boot, with nobody there to see it.
    fn hidden_files(&self, path: &Path) -> Result<Option<String>> {
        if self.volume.existing_data != ExistingData::Refuse {
            return Ok(None);
        }
        let (_lock, mounts) = (Writer::locked(self.host, false)?, Mounts::parse(b""));
        let survey = kernel::under_mount(path, |covered| Survey::take(self.host, covered, &mounts, false))?;
        Ok(survey.data.map(|file| {
            format!(
                "files such as {} are hidden under the mount at {}, and novanode would refuse to mount over them itself\n\
                 before the next reboot, set `existing-data: hide` for volume {}, which moves them aside then",
                printable(&file.to_string_lossy()),
                path.display(),
                self.name
            )
        }))
    }

    /// Someone mounted it after our run was killed, so it is in use now, and the marker must not outlive that.
    fn erase_stale_marker(&self, filesystem: Filesystem) -> Result<()> {
        let device = Device::open(self.host, self.attached, self.volume.partition)?;
        if Marker::read(&device, &self.attached.id).is_some()
            && Superblock::read(&device.file, filesystem)?.size <= marker::offset(device.length)
        {
            Marker::erase_beside_a_mount(&device)?;
        }
        Ok(())
    }

    /// A root disk that is full must not keep a volume from being mounted.
    fn record(&self, done: &mut Done) {
        if let Err(error) = Ledger::record(
            self.host,
            &self.attached.id,
            self.tag().filter(|_| self.is_declared),
            &self.declared_targets(),
        ) {
            done.warnings.push(format!("cannot record that volume {} holds a filesystem: {error:#}", self.name));
        }
    }

    fn accept_mounted(&self, mount: &Mount) -> Result<Filesystem> {
        self.refuse_unfinished_copy(&self.host.path(&mount.target))?;
        self.volume.accepts(&mount.filesystem).ok_or_else(|| {
            self.refuse(&Refusal::OtherFilesystem {
                found: printable(&mount.filesystem),
                wanted: self.volume.filesystem,
            })
        })
    }

    fn refuse_unfinished_copy(&self, root: &Path) -> Result<()> {
        if root.join(UNFINISHED).exists() {
            stop!(
                Refused,
                "refusing to use {}: it holds an interrupted copy in {UNFINISHED}\nthe originals were not touched; use a new volume",
                self.subject()
            );
        }
        Ok(())
    }

    /// A volume with only binds keeps it, unless `always`.
    fn release_staging(&self, always: bool) -> Result<()> {
        let staging = staging_dir(self.host, self.name);
        if (always || self.volume.mount.is_some()) && Mounts::read(self.host)?.at(&staging).is_some() {
            kernel::unmount(&staging)?;
        }
        Ok(())
    }
}
