//! Which disks and paths the declared volumes lead to.
//!
//! Each volume is checked against all the others. So that is worked out once, and shared by the tries of one round.

use crate::config::applied::AppliedConfig;
use crate::config::{Config, Volumes};
use crate::storage::block::VolumeId;
use crate::storage::mount::DeclaredPaths;
use crate::storage::select::VolumeResolver;
use crate::storage::select::tags::Tags;
use crate::sys::Host;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// A round can be long, as when it formats many disks, and nothing announces a new symlink or CSI record.
const LONGEST_SHARED: Duration = Duration::from_secs(10);

/// It is for one config, which its users pass along with it.
pub struct Lookup {
    pub resolver: VolumeResolver,
    /// Each volume's name and ID, where that is known.
    ids: Vec<(String, VolumeId)>,
    paths: OnceLock<DeclaredPaths>,
}

impl Lookup {
    pub fn new(config: &Config, resolver: VolumeResolver) -> Self {
        let mut ids = Vec::new();
        for (name, volume) in &config.volumes {
            if let Ok(id) = resolver.resolve(&volume.selector) {
                ids.push((name.clone(), id));
            }
        }

        Self { resolver, ids, paths: OnceLock::new() }
    }

    /// The same, with the stored tags.
    pub fn gather(host: &Host, config: &Config) -> Self {
        Self::new(config, VolumeResolver::gather(host, Some(config)))
    }

    /// The names of the volumes that stand for this disk.
    pub fn claimants(&self, id: &VolumeId) -> impl Iterator<Item = &str> {
        self.ids.iter().filter(|(_, own)| own.matches(id)).map(|(name, _)| name.as_str())
    }

    /// They are resolved only when asked for, since one of them may lie on a disk that has stalled.
    pub fn paths(&self, host: &Host, volumes: &Volumes) -> &DeclaredPaths {
        self.paths.get_or_init(|| DeclaredPaths::resolve(host, volumes))
    }
}

/// The lookup of one round. It is made anew if the config in force or the tags change.
#[derive(Default)]
pub struct SharedLookup(Mutex<Option<Made>>);

struct Made {
    lookup: Arc<Lookup>,
    from: Arc<AppliedConfig>,
    /// In uptime.
    at: Duration,
}

impl SharedLookup {
    pub fn get(&self, host: &Host, applied: &Arc<AppliedConfig>) -> Arc<Lookup> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let tags = Tags::load(host);

        if let Some(made) = &*last
            && Arc::ptr_eq(&made.from, applied)
            && made.lookup.resolver.tags == tags
            && host.uptime() < made.at + LONGEST_SHARED
        {
            return Arc::clone(&made.lookup);
        }

        let config = &applied.config;
        let lookup = Arc::new(Lookup::new(config, VolumeResolver::with_tags(host, Some(config), tags)));
        *last = Some(Made { lookup: Arc::clone(&lookup), from: Arc::clone(applied), at: host.uptime() });
        lookup
    }
}
