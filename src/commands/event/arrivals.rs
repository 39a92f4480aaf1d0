//! The volumes that a unit has looked at, so that udev can tell news from routine.

use crate::duration::uptime;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::storage::block::Block;
use crate::storage::select::Names;
use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FILE: StateFile<Arrivals> = StateFile::new(catalog::ARRIVALS);

#[derive(Default, Serialize, Deserialize)]
pub struct Arrivals {
    /// Each disk's size, by its arrival.
    seen: BTreeMap<u64, u64>,
    /// Seconds of uptime when a volume last came whose tag may be still to come, until that is settled.
    pub tag_due_since: Option<f64>,
}

impl Arrivals {
    pub fn load(host: &Host) -> Self {
        FILE.load_if_readable(host).unwrap_or_default()
    }

    /// Whether the disk has come, or changed its size, since it was last noted.
    pub fn is_news(&self, host: &Host, disk: &Block) -> bool {
        disk.arrival(host).is_some_and(|arrival| self.seen.get(&arrival) != Some(&disk.size(host)))
    }

    pub fn note(host: &Host) -> Result<()> {
        Self::change(host, |arrivals| {
            let disks = Names::gather(host, None).attached(host)?.into_iter().map(|volume| volume.disk.block);
            let present: BTreeMap<u64, u64> =
                disks.filter_map(|disk| Some((disk.arrival(host)?, disk.size(host)))).collect();
            if present.keys().any(|arrival| !arrivals.seen.contains_key(arrival)) {
                arrivals.tag_due_since = Some(uptime());
            }
            arrivals.seen = present;
            Ok(())
        })
    }

    /// Unless another volume has come since `since`.
    pub fn settle_tags(host: &Host, since: f64) -> Result<()> {
        Self::change(host, |arrivals| {
            arrivals.tag_due_since.take_if(|due| *due <= since);
            Ok(())
        })
    }

    fn change(host: &Host, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (_lock, mut writer) = Writer::locked(host, false)?;
        let mut arrivals = Self::load(host);
        change(&mut arrivals)?;
        FILE.save(&mut writer, &arrivals).map(drop)
    }
}
