//! The config in force, and the pure step from one to the next.
//!
//! Gates and disk events follow the applied config and never the files, so an edit alone changes nothing. The step
//! keeps two promises: a mounted volume stays as it was declared, and no gate goes without a warning.

mod accept;
mod gates;
#[cfg(test)]
mod tests;

pub use accept::{Fallback, Rejection, accept, accept_observing};
pub use gates::{Gates, Services};

use super::{Config, Presence, Roster, Volumes, is_declared_in};
use crate::text::joined;
use std::collections::BTreeSet;

/// A config as `boot` has put it in force.
#[derive(Clone, Debug)]
pub struct AppliedConfig {
    pub config: Config,
    pub origin: Origin,
    /// Gates that are still wanted, and that no volume of `config` puts up: one that is mounted or one-off has taken
    /// the place of theirs. Each opens only if some volume is ready at its path.
    pub kept_gates: Gates,
    /// Identifies the config as it was read, with its `cloud-config`, which is not stored.
    pub digest: Option<String>,
}

/// Where a config came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// /etc/novanode, with a main file.
    MainFile,
    /// /etc/novanode, with only drop-ins or with nothing.
    DropIns,
    /// `--config`, which lasts until the next `boot`.
    OneOff,
}

/// A config that is to be applied.
#[derive(Clone, Debug)]
pub enum Offer {
    Files(Config, Presence),
    OneOff(Config),
    /// /etc/novanode does not load, for this reason.
    Broken(String),
}

/// What the root disk remembers from earlier boots.
#[derive(Clone, Debug)]
pub enum Saved {
    Nothing,
    Own(Box<AppliedConfig>),
    /// It was applied on the server that this one's image was made from.
    Inherited,
    Damaged(String),
}

/// The node before a config is applied.
#[derive(Clone, Debug)]
pub struct Before {
    /// None until one has been applied since the kernel started.
    pub active: Option<AppliedConfig>,
    pub saved: Saved,
    /// The gates whose drop-ins are in place.
    pub installed_gates: Gates,
    /// The volumes that plain mount units guard, which a removal of novanode left.
    pub guarded_by_units: BTreeSet<String>,
}

/// The node after it.
#[derive(Debug)]
pub struct After {
    pub active: AppliedConfig,
    /// What to remember for later boots. None leaves that as it is.
    pub to_save: Option<AppliedConfig>,
    /// The drop-ins to have. They include those of edits that wait for a reboot, which then has them from its start.
    pub gates: Gates,
    pub warnings: Vec<String>,
}

impl AppliedConfig {
    pub fn new(config: Config, origin: Origin) -> Self {
        Self { digest: digest(&config), config, origin, kept_gates: Gates::default() }
    }

    /// Whether it was made from this very config.
    pub fn is_from(&self, config: &Config) -> bool {
        self.digest.is_some() && self.digest == digest(config)
    }

    /// The gates that its checks enforce.
    pub fn gates(&self, services: &impl Services) -> Gates {
        Gates::of(&self.config.volumes, services).and(&self.kept_gates)
    }
}

/// A config is serialised with its secrets masked, so the digest gives none away.
fn digest(config: &Config) -> Option<String> {
    serde_json::to_string(config).ok().map(|text| crate::text::sha256(&text))
}

impl Before {
    /// The config that was last applied from /etc/novanode on this server, or why that cannot be told.
    fn lasting(&self) -> Result<Option<&AppliedConfig>, String> {
        let known = match &self.saved {
            Saved::Own(saved) => Some(&**saved),
            Saved::Damaged(why) => return Err(why.clone()),
            Saved::Inherited => None,
            Saved::Nothing if self.installed_gates.is_empty() => None,
            // The config in force is no stand-in, since it lacks any edit that waits for a reboot.
            Saved::Nothing => {
                return Err("volumes have gates here, but the record of the config behind them is missing".into());
            }
        };

        Ok(known.filter(|applied| applied.origin != Origin::OneOff))
    }

    /// The volumes in force that `wanted` would change or drop. The caller has to find out which are in use.
    pub fn volumes_changed_by(&self, wanted: &Config) -> Volumes {
        let mut volumes = self.active.as_ref().map(|active| active.config.volumes.clone()).unwrap_or_default();

        volumes.retain(|name, volume| wanted.volumes.get(name) != Some(volume));
        volumes
    }
}

/// Puts `wanted` in force, as far as the volumes that are `in_use` allow.
pub fn apply(before: &Before, wanted: &AppliedConfig, in_use: &BTreeSet<String>, services: &impl Services) -> After {
    let mut warnings = Vec::new();
    let lasting = before.lasting().unwrap_or_else(|why| {
        warnings.push(format!("{why}; a volume that only it declares loses its gates"));
        None
    });
    let no_volumes = Volumes::new();
    let lasting_volumes = lasting.map_or(&no_volumes, |lasting| &lasting.config.volumes);
    // A one-off config is laid over the lasting one, and any other replaces it.
    let is_overlay = wanted.origin == Origin::OneOff && lasting.is_some();
    let underlying = if is_overlay { lasting_volumes } else { &no_volumes };

    let kept = keep_those_in_use(before, &wanted.config.volumes, underlying, in_use, &mut warnings);
    let volumes = add_the_rest(&kept, &wanted.config.volumes, underlying, &mut warnings);

    let wanted_gates = Gates::of(&wanted.config.volumes, services).and(&Gates::of(underlying, services));
    let mut earlier_gates = Gates::of(lasting_volumes, services);
    if let Some(active) = &before.active {
        earlier_gates = earlier_gates.and(&active.gates(services));
    }
    let active = AppliedConfig {
        kept_gates: wanted_gates.also_in(&earlier_gates).without(&Gates::of(&volumes, services)),
        config: Config { volumes, ..wanted.config.clone() },
        ..wanted.clone()
    };

    let mut still_guarded = wanted_gates.clone();
    for (name, volume) in lasting_volumes {
        if before.guarded_by_units.contains(name) {
            still_guarded.add(volume, services);
        } else if volume.is_to_be_mounted() && !is_overlay && !is_declared_in(&active.config.volumes, name, volume) {
            warnings.push(format!("volume {name} is no longer declared"));
        }
    }
    let lost_gates = earlier_gates.and(&before.installed_gates).without(&still_guarded);
    let active_gates = active.gates(services);
    warnings.extend(announce(&lost_gates.without(&active_gates), "now", services));
    warnings.extend(announce(&lost_gates.also_in(&active_gates), "after the next reboot", services));

    After {
        to_save: if is_overlay { None } else { Some(wanted.clone()) },
        gates: wanted_gates.and(&active_gates),
        active,
        warnings,
    }
}

/// The volumes in force that stay as they are: those that `wanted` does not change, and those that are in use.
fn keep_those_in_use(
    before: &Before,
    wanted: &Volumes,
    underlying: &Volumes,
    in_use: &BTreeSet<String>,
    warnings: &mut Vec<String>,
) -> Volumes {
    let mut kept = Volumes::new();
    let Some(active) = &before.active else { return kept };

    for (name, volume) in &active.config.volumes {
        let is_unchanged = wanted.get(name) == Some(volume);
        if !is_unchanged && !in_use.contains(name) {
            continue;
        }
        kept.insert(name.clone(), volume.clone());

        match wanted.get(name).or(underlying.get(name)) {
            Some(declared) if declared == volume => {}
            Some(_) => warnings.push(format!("volume {name} is in use, so its change waits for the next reboot")),
            None => {
                warnings.push(format!("volume {name} is no longer declared; it stays mounted until the next reboot"))
            }
        }
    }
    kept
}

/// Adds each other volume that can stand beside those that are there.
fn add_the_rest(kept: &Volumes, wanted: &Volumes, underlying: &Volumes, warnings: &mut Vec<String>) -> Volumes {
    let mut roster = Roster::of(kept);

    for (name, volume) in wanted {
        if !roster.has(name)
            && let Err(clash) = roster.admit(name, volume)
        {
            warnings.push(format!("volume {name} waits for the next reboot: until then, {clash}"));
        }
    }

    for (name, volume) in underlying {
        if volume.is_to_be_mounted()
            && !roster.has(name)
            && let Err(clash) = roster.admit(name, volume)
        {
            log::debug!("volume {name} gives way to the one-off config, and keeps its gates: {clash}");
        }
    }
    roster.to_volumes()
}

/// A warning for each path that loses a gate. It names the installed services, or all if none is installed.
fn announce(lost: &Gates, when: &str, services: &impl Services) -> Vec<String> {
    let mut warnings = Vec::new();

    for (path, mut units) in lost.by_path() {
        if units.iter().any(|unit| services.is_installed(unit)) {
            units.retain(|unit| services.is_installed(unit));
        }
        let units = joined(units, ", ");
        warnings.push(format!("{} loses its gate {when}, so {units} can start with no volume there", path.display()));
    }
    warnings
}
