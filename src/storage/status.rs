//! What became of a declared volume's present disk since the kernel started.
//!
//! It tells a disk that has just arrived from one that an operator unmounted, and lets a gate decide without
//! asking a disk anything.

use crate::config::Volume;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::storage::Target;
use crate::storage::block::Block;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The disk's directory in sysfs.
    pub disk: PathBuf,
    pub arrival: u64,
    /// `major:minor` of the disk or partition that was mounted.
    pub device: String,
    /// The disk's size when growing was last considered, and 0 until then.
    pub size: u64,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Mounted,
    Unmounted,
    Failed(String),
}

fn path(name: &str) -> String {
    format!("/run/novanode/volumes/{name}.json")
}

impl Attempt {
    pub fn load(host: &Host, name: &str) -> Option<Self> {
        StateFile::new(catalog::volume_status(name)).load_if_readable(host)
    }

    /// Callers hold the volume's lock.
    pub fn save(&self, host: &Host, name: &str) -> Result<()> {
        StateFile::new(catalog::volume_status(name)).save(&mut Writer::new(host, RunMode::Act), self).map(drop)
    }

    pub fn forget(host: &Host, name: &str) -> Result<()> {
        Writer::new(host, RunMode::Act).remove(path(name)).map(drop)
    }

    pub fn block(&self) -> Block {
        Block::at(self.disk.clone())
    }

    pub fn is_still_attached(&self, host: &Host) -> bool {
        self.block().arrival(host) == Some(self.arrival)
    }

    pub fn was_pulled(&self, host: &Host) -> bool {
        self.outcome == Outcome::Mounted && !self.is_still_attached(host)
    }

    pub fn was_resized(&self, host: &Host) -> bool {
        self.outcome == Outcome::Mounted && self.is_still_attached(host) && self.block().size(host) != self.size
    }

    /// Whether any of the volume's paths still shows it.
    pub fn is_in_use(&self, host: &Host, volume: &Volume, mounts: &Mounts) -> bool {
        Target::all(host, volume).iter().any(|target| target.is_mounted(mounts, &self.device))
    }
}

/// Why a volume is not in place, if it is not.
pub fn absence(host: &Host, name: &str, volume: &Volume, mounts: &Mounts) -> Option<String> {
    let targets = Target::all(host, volume);
    let first = targets.first()?.path.display().to_string();
    let Some(attempt) = Attempt::load(host, name).filter(|attempt| attempt.is_still_attached(host)) else {
        return Some(format!("volume {name} ({}) is not mounted at {first} yet", volume.selector));
    };
    let missing = targets
        .iter()
        .find(|target| attempt.outcome != Outcome::Mounted || !target.is_mounted(mounts, &attempt.device))?;
    Some(match attempt.outcome {
        Outcome::Failed(why) => format!("{why}\nonce that is mended, run `novanode volume mount {name}`"),
        _ => format!(
            "volume {name} was unmounted from {}; `novanode volume mount {name}` brings it back",
            missing.path.display()
        ),
    })
}
