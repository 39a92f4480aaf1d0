//! A volume's status as the first release wrote it. An upgrade without a reboot finds these in /run.

use super::{Arrival, SeenDisk, State, VolumeStatus};
use crate::config::Volume;
use crate::reason::Reason;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    disk: PathBuf,
    arrival: u64,
    device: String,
    size: u64,
    outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    Mounted,
    Unmounted,
    Failed(String),
}

impl Attempt {
    /// It names no selector, so it is taken to be about the volume as that is declared.
    pub fn into_status(self, volume: &Volume) -> VolumeStatus {
        let disk = SeenDisk::plain(Arrival { sys: self.disk, arrival: self.arrival }, self.device);

        let state = match self.outcome {
            Outcome::Mounted => State::Mounted { disk, grown_to: self.size },
            Outcome::Unmounted => State::Released { disk },
            // It does not say what that try was allowed to do, so no event or timer makes another.
            Outcome::Failed(why) => {
                State::Blocked { obstacle: Reason::FailedBeforeUpgrade.because(why), disk: Some(disk) }
            }
        };
        VolumeStatus::new(volume, state)
    }
}
