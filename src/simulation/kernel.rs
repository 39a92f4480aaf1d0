//! The simulated machine: its mount table, its tools, its clock, and the faults that a test can ask for.

use super::disks::CloudVolume;
use super::units::Units;
use crate::sys::Host;
use crate::sys::machine::{Machine, Protection, Tool, Unmount};
use crate::sys::systemd::Systemd;
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

/// What unwinds a process that is killed. Like SIGKILL, it runs no code of ours but the release of its locks.
struct Killed;

#[derive(Debug)]
pub struct Kernel {
    world: Mutex<World>,
    own: Weak<Self>,
}

#[derive(Debug, Default)]
pub struct World {
    pub root: PathBuf,
    pub now: Duration,
    /// In the order in which they were made, so that a later one covers an earlier.
    pub mounts: Vec<Mount>,
    pub volumes: BTreeMap<u32, CloudVolume>,
    pub units: Units,
    /// The directories that are immutable, by where they really are.
    pub protected: BTreeSet<PathBuf>,
    /// How many more times each of "mkfs", "end of mkfs", "e2fsck", "resize2fs", "mount", "protect" and "start" fails.
    pub failures: BTreeMap<&'static str, u32>,
    /// The running process is killed after this many more steps.
    pub steps_until_kill: Option<u32>,
    is_in_a_process: bool,
    last_mount_id: u32,
}

#[derive(Clone, Debug)]
pub struct Mount {
    id: u32,
    parent: u32,
    pub target: PathBuf,
    /// The device's minor number. The root disk has 0.
    pub minor: u32,
    /// The volume that it shows.
    pub volume: Option<u32>,
    /// The directory of the filesystem that shows, and where that really is.
    directory: PathBuf,
    pub backing: PathBuf,
    pub health: Health,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Sound,
    ReadOnly,
    ShutDown,
}

impl Kernel {
    pub fn new(root: &Path) -> Arc<Self> {
        let mut world = World { root: root.into(), ..World::default() };
        world.start_kernel();

        Arc::new_cyclic(|own| Self { world: Mutex::new(world), own: own.clone() })
    }

    pub fn host(&self) -> Host {
        Host::simulated(&self.world().root, self.own.upgrade().unwrap())
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs one of novanode's processes. None if it was killed.
    pub fn run_process<T>(&self, process: impl FnOnce() -> T) -> Option<T> {
        let was_in_one = std::mem::replace(&mut self.world().is_in_a_process, true);
        let result = catch_unwind(AssertUnwindSafe(process));
        self.world().is_in_a_process = was_in_one;

        match result {
            Ok(value) => Some(value),
            Err(payload) if payload.is::<Killed>() => None,
            Err(panic) => resume_unwind(panic),
        }
    }

    /// A moment at which the running process can be killed.
    pub fn step(&self) {
        let mut world = self.world();
        let Some(steps) = world.steps_until_kill.filter(|_| world.is_in_a_process) else { return };

        world.steps_until_kill = steps.checked_sub(1);
        if steps == 0 {
            drop(world);
            resume_unwind(Box::new(Killed));
        }
    }

    /// A step that also fails, if the test has asked for that.
    pub fn attempt(&self, what: &'static str) -> Result<MutexGuard<'_, World>> {
        self.step();
        let mut world = self.world();

        let failures = world.failures.entry(what).or_default();
        if *failures > 0 {
            *failures -= 1;
            bail!("{what} was made to fail");
        }
        Ok(world)
    }

    fn run_tool(&self, tool: &Tool) -> Result<()> {
        let words: Vec<&str> = tool.arguments.iter().map(|word| word.to_str().unwrap()).collect();

        match (tool.program, &words[..]) {
            ("mkfs.ext4", [.., "-U", uuid, device, size]) => {
                let bytes = size.trim_end_matches('k').parse::<u64>()? << 10;
                self.attempt("mkfs")?.volume_open_as(device.as_ref())?.make_filesystem(uuid, bytes);
                drop(self.attempt("end of mkfs")?);
            }
            ("e2fsck", [_, device]) => self.attempt("e2fsck")?.volume_open_as(device.as_ref())?.set_clean(true),
            ("resize2fs", [node]) => self.attempt("resize2fs")?.volume_at(node.as_ref())?.fill_the_disk(),
            ("cp", _) => ensure!(Command::new("cp").args(&words).status()?.success()),
            _ => panic!("{} {words:?} is not simulated", tool.program),
        }
        Ok(())
    }
}

impl World {
    /// All that a reboot takes away.
    pub fn start_kernel(&mut self) {
        let _ = fs::remove_dir_all(self.root.join("run"));
        fs::create_dir_all(self.root.join("proc/self")).unwrap();
        self.now = Duration::from_secs(1);

        self.mounts.clear();
        self.add_mount("/".as_ref(), 0, None, "/".into(), self.root.clone());
    }

    /// The mount that a path is on.
    pub fn mount_under(&self, path: &Path) -> &Mount {
        self.mounts.iter().rfind(|mount| path.starts_with(&mount.target)).unwrap()
    }

    pub fn locate(&self, path: &Path) -> PathBuf {
        let mount = self.mount_under(path);

        mount.backing.join(path.strip_prefix(&mount.target).unwrap()).components().collect()
    }

    pub fn add_mount(&mut self, target: &Path, minor: u32, volume: Option<u32>, directory: PathBuf, backing: PathBuf) {
        let parent = if self.mounts.is_empty() { 0 } else { self.mount_under(target).id };
        let same_filesystem = self.mounts.iter().find(|mount| mount.minor == minor);
        let health = same_filesystem.map_or(Health::Sound, |mount| mount.health);
        self.last_mount_id += 1;

        let id = self.last_mount_id;
        self.mounts.push(Mount { id, parent, target: target.into(), minor, volume, directory, backing, health });
        self.write_mount_table();
    }

    pub fn remove_mount(&mut self, target: &Path, how: Unmount) -> Result<()> {
        let top = self.mount_under(target).clone();
        ensure!(top.target == target, "{} is not mounted", target.display());

        let mut gone = vec![top.id];
        for mount in &self.mounts {
            if gone.contains(&mount.parent) {
                ensure!(how == Unmount::Lazily, "{} is busy", target.display());
                gone.push(mount.id);
            }
        }
        self.mounts.retain(|mount| !gone.contains(&mount.id));
        self.write_mount_table();
        Ok(())
    }

    pub fn write_mount_table(&self) {
        let mut table = String::new();

        for Mount { id, parent, target, minor, directory, health, .. } in &self.mounts {
            let (directory, target) = (directory.display(), target.display());
            let state = if *health == Health::ReadOnly { "ro" } else { "rw" };
            table += &format!("{id} {parent} 254:{minor} {directory} {target} rw - ext4 /dev/disk{minor} {state}\n");
        }
        fs::write(self.root.join("proc/self/mountinfo"), table).unwrap();
    }
}

impl Machine for Kernel {
    fn systemd(&self) -> Option<&dyn Systemd> {
        Some(self)
    }

    fn uptime(&self) -> Duration {
        let mut world = self.world();

        world.now += Duration::from_micros(1);
        world.now
    }

    fn sleep(&self, duration: Duration) {
        self.world().now += duration;
        self.run_own_units_beside_a_gate();
    }

    fn has_program(&self, _program: &str) -> bool {
        true
    }

    fn run(&self, tool: &Tool) -> Result<Output> {
        // 8 is e2fsck's status for an error of its own.
        let (status, stderr) = self.run_tool(tool).map_or_else(|error| (8, error.to_string()), |()| (0, String::new()));
        self.step();

        Ok(Output { status: ExitStatus::from_raw(status << 8), stdout: Vec::new(), stderr: stderr.into() })
    }

    fn shares_mounts_with_init(&self) -> bool {
        true
    }

    fn mount(&self, device: &Path, _filesystem: &str, _options: &str, target: &Path) -> Result<()> {
        let mut world = self.attempt("mount")?;
        let volume = world.volume_at(device)?;
        ensure!(volume.has_filesystem() && volume.is_readable, "cannot read the superblock");

        let (number, minor, files) = (volume.number, volume.minor.context("it is detached")?, volume.files());
        world.add_mount(target, minor, Some(number), "/".into(), files);
        Ok(())
    }

    fn mount_from_fstab(&self, target: &Path) -> Result<()> {
        panic!("fstab's line for {} is not simulated", target.display())
    }

    fn bind(&self, source: &Path, target: &Path) -> Result<()> {
        let mut world = self.attempt("mount")?;
        let backing = world.locate(source);
        ensure!(backing.is_dir() && world.locate(target).is_dir(), "no such directory");

        let under = world.mount_under(source).clone();
        let directory = under.directory.join(source.strip_prefix(&under.target)?).components().collect();
        world.add_mount(target, under.minor, under.volume, directory, backing);
        Ok(())
    }

    fn make_private(&self, _target: &Path) -> Result<()> {
        self.step();
        Ok(())
    }

    fn unmount(&self, target: &Path, how: Unmount) -> Result<()> {
        self.step();
        self.world().remove_mount(target, how)
    }

    fn is_shut_down(&self, target: &Path) -> bool {
        self.world().mount_under(target).health == Health::ShutDown
    }

    fn refuses_writes(&self, target: &Path) -> bool {
        self.world().mount_under(target).health != Health::Sound
    }

    fn protect(&self, dir: &Path, wanted: Protection) -> Result<bool> {
        let mut world = self.attempt("protect")?;
        let real = world.locate(dir);
        if !real.exists() || world.mount_under(dir).target == dir {
            return Ok(false);
        }

        Ok(if wanted == Protection::Immutable { world.protected.insert(real) } else { world.protected.remove(&real) })
    }

    fn backing_path(&self, path: &Path) -> Option<PathBuf> {
        // Our own files and those on a volume, but not each of the many looks at sysfs and at units.
        if path.starts_with("/run/novanode") && path.iter().count() > 4
            || path.extension().is_some_and(|end| end == "json")
        {
            self.step();
        }

        Some(self.world().locate(path))
    }

    fn allows_threads(&self) -> bool {
        false
    }
}
