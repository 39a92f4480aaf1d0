//! The volumes that a unit has looked at, so that udev can tell news from routine.

use crate::duration::uptime;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::with_files;
use crate::storage::block::Block;
use crate::storage::select::VolumeResolver;
use crate::sys::Host;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FILE: StateFile<Arrivals> = StateFile::new(catalog::ARRIVALS);

#[derive(Default, Serialize, Deserialize)]
pub struct Arrivals {
    /// Each disk's size, by its arrival.
    seen: BTreeMap<u64, u64>,
    /// Seconds of uptime when a volume last came whose tag may be still to come. None once that is settled.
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

    /// The same for udev, which asks about one disk and so need not parse the others.
    pub fn is_news_on_record(host: &Host, disk: &Block) -> bool {
        let (Some(arrival), Some(text)) = (disk.arrival(host), FILE.text_as_written(host)) else {
            return Self::load(host).is_news(host, disk);
        };

        let entry = format!("\"{arrival}\": {}", disk.size(host));
        !text.split_once(&entry).is_some_and(|(_, rest)| rest.starts_with([',', '\n']))
    }

    /// Notes the volumes that are attached now.
    pub fn note(host: &Host) -> Result<()> {
        // Before the lock is taken, since a disk can be slow to give its serial.
        let mut present = BTreeMap::new();
        for volume in VolumeResolver::gather(host, None).attached(host)? {
            if let Some(arrival) = volume.disk.block.arrival(host) {
                present.insert(arrival, volume.disk.block.size(host));
            }
        }

        Self::change(host, |arrivals| {
            if present.keys().any(|arrival| !arrivals.seen.contains_key(arrival)) {
                arrivals.tag_due_since = Some(uptime());
            }
            arrivals.seen = present;
        })
    }

    /// Notes that no more tags are to come, unless another volume has arrived after `since`.
    pub fn settle_tags(host: &Host, since: f64) -> Result<()> {
        Self::change(host, |arrivals| {
            arrivals.tag_due_since.take_if(|due| *due <= since);
        })
    }

    fn change(host: &Host, change: impl FnOnce(&mut Self)) -> Result<()> {
        with_files(host, |writer| {
            let mut arrivals = Self::load(host);
            change(&mut arrivals);

            FILE.save(writer, &arrivals)?;
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_of_the_record_says_what_parsing_it_would() {
        let (_dir, host) = crate::testing::host_with(&[("/sys/devices/vdb/size", "8")]);
        let disk = Block::at("/sys/devices/vdb".into());
        let own = disk.arrival(&host).unwrap();

        for (seen, is_news) in [
            (vec![(own, 4096)], false),
            (vec![(own - 1, 1), (own, 4096), (own + 1, 1)], false),
            (vec![(own, 40960)], true),
            (vec![(own, 409)], true),
            (vec![(own * 10, 4096), (format!("1{own}").parse().unwrap(), 4096)], true),
            (vec![], true),
        ] {
            Arrivals::change(&host, |arrivals| arrivals.seen = seen.iter().copied().collect()).unwrap();

            assert_eq!(Arrivals::is_news_on_record(&host, &disk), is_news, "{seen:?}");
            assert_eq!(Arrivals::load(&host).is_news(&host, &disk), is_news, "{seen:?}");
        }
    }
}
