//! A simulated node, on which the real commands run in milliseconds.
//!
//! Its sysfs, disks and state are files in a scratch root, so the real probe, plan and stored formats are used. Only
//! what is behind the seam is simulated: the mount table, mkfs, the clock and systemd. It runs one process at a time.
//! What the kernel and systemd really do is for the guest tests to say.

mod disks;
mod histories;
mod kernel;
mod situations;
mod units;

use crate::commands::Context;
use crate::commands::boot::{Report, Run};
use crate::commands::status::NodeStatus;
use crate::commands::volume::lifecycle::MountFlags;
use crate::commands::volume::{self, Subject, mount};
use crate::exit::Exit;
use crate::identity::Overrides;
use crate::storage::plan::Tenure;
use crate::storage::status::Limits;
use crate::sys::Host;
use crate::sys::write::RunMode;
use kernel::{Kernel, World};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard};
use tempfile::TempDir;

const INSTANCE: &str = "8a6f1c3e-52b7-4d09-b1e4-7c9d0f2a6b35";

pub fn volume_id(number: u32) -> String {
    format!("c1de{number:04x}-4b6d-4f38-a5c0-91d2e3f4{number:04x}")
}

pub struct Node {
    kernel: Arc<Kernel>,
    context: Context,
    _root: TempDir,
}

impl Node {
    /// A running node with novanode installed, and no config, disks or services.
    pub fn new() -> Self {
        // In memory where that can be had, since every write of ours is synced.
        let root = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let kernel = Kernel::new(root.path());
        let node = Self { context: Context { host: kernel.host(), config_file: None }, kernel, _root: root };

        for (name, value) in [("name", "OpenStack Nova"), ("uuid", INSTANCE), ("serial", INSTANCE)] {
            node.write(&format!("/sys/class/dmi/id/product_{name}"), value);
        }
        node.write("/usr/lib/systemd/system/novanode.service", "[Service]\nExecStart=/usr/bin/novanode boot");
        node
    }

    /// A host that can act, on files that a test has put at `root`.
    pub fn host_at(root: &Path) -> Host {
        Kernel::new(root).host()
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.kernel.world()
    }

    /// Where a system path's file really is, through whatever is mounted.
    fn path(&self, system_path: &str) -> PathBuf {
        self.world().locate(system_path.as_ref())
    }

    fn write(&self, system_path: &str, text: &str) {
        let path = self.path(system_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, system_path: &str) -> Option<String> {
        fs::read_to_string(self.path(system_path)).ok()
    }

    /// Writes a config with these volumes, each as its name, its number and its other settings.
    fn declare(&self, volumes: &[(&str, u32, &str)]) {
        let mut text = "identity: {sources: dmi}\nkubelet: {flavor: none}\nvolumes: {\n".to_owned();
        for (name, number, settings) in volumes {
            text += &format!("  {name}: {{id: {}, wait: 0, {settings}}},\n", volume_id(*number));
        }

        self.write("/etc/novanode/config.yaml", &(text + "  }"));
    }

    /// Runs a command as an operator would, and then whatever it has set going. None if it was killed.
    fn by_hand<T>(&self, command: impl FnOnce(&Context) -> T) -> Option<T> {
        let result = self.kernel.run_process(|| command(&self.context));

        self.kernel.run_jobs();
        result
    }

    fn boot(&self) -> Report {
        self.boot_accepting(&[])
    }

    fn boot_accepting(&self, names: &[&str]) -> Report {
        let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();

        self.by_hand(|context| Run { accept_new_volumes: &names, ..Run::plain(context) }.all().unwrap()).unwrap()
    }

    /// `volume mount NAME`, with its exit status.
    fn mount_with(&self, name: &str, flags: Limits) -> Option<Result<(), Exit>> {
        let options = mount::Options {
            dir: None,
            flags: MountFlags { limits: flags, ..MountFlags::default() },
            wait: None,
            tenure: Tenure::UntilReboot,
            mode: RunMode::Act,
        };

        self.by_hand(|context| {
            let subject = Subject::as_configured(context, name, Overrides::default()).unwrap();
            mount::run(&subject, &options).map(drop).map_err(|error| Exit::of(&error))
        })
    }

    fn mount(&self, name: &str) -> Result<(), Exit> {
        self.mount_with(name, Limits::default()).unwrap()
    }

    fn unmount(&self, name: &str) -> Result<(), Exit> {
        let unmount =
            |context: &Context| volume::unmount::run(&Subject::as_mounted(context, name, Overrides::default())?);

        self.by_hand(unmount).unwrap().map(drop).map_err(|error| Exit::of(&error))
    }

    fn status(&self) -> NodeStatus {
        NodeStatus::observe(&self.context).unwrap()
    }

    /// A volume's state and reason as `status` gives them, such as "waiting disk-missing".
    fn state_of(&self, name: &str) -> String {
        let part = self.status().volumes.into_iter().find(|volume| volume.name == name).unwrap().part;

        part.reason.map_or(part.state.clone(), |reason| format!("{} {reason}", part.state))
    }
}
