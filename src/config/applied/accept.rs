//! Whether a config may be applied at all, and what stands in for one that may not.

use super::{AppliedConfig, Before, Offer, Origin, Saved};
use crate::config::{Config, Presence};

/// Why a config is not applied, and what happens instead.
#[derive(Debug)]
pub struct Rejection {
    pub why: String,
    pub fallback: Fallback,
}

/// What is in force after a rejection.
#[derive(Debug)]
pub enum Fallback {
    /// The config was a one-off, so the run ends with nothing changed.
    DoNothing,
    /// The config in force stays.
    Keep(Box<AppliedConfig>),
    /// The config of an earlier boot is put in force.
    Restore(Box<AppliedConfig>),
    /// There is none. The rejected config may well name a volume, so nothing that runs etcd can be let go.
    HoldServices,
}

/// The config to apply, unless it is broken or could lift a gate by mistake.
pub fn accept(before: &Before, offer: Offer) -> Result<AppliedConfig, Rejection> {
    let why = match offer {
        Offer::OneOff(config) => return accept_one_off(before, config),
        Offer::Broken(why) => why,
        Offer::Files(config, presence) => match accidental_loss(before, &config, &presence) {
            Some(why) => why,
            None if presence.has_main_file => return Ok(AppliedConfig::new(config, Origin::MainFile)),
            None => return Ok(AppliedConfig::new(config, Origin::DropIns)),
        },
    };

    let fallback = match (&before.active, &before.saved) {
        (Some(active), _) => Fallback::Keep(Box::new(active.clone())),
        (None, Saved::Own(saved)) => Fallback::Restore(saved.clone()),
        (None, _) => Fallback::HoldServices,
    };
    Err(Rejection { why, fallback })
}

/// The same, for a caller that needs nothing else of the node. Its past cannot speak against files that are whole, so
/// for those it is not observed.
pub fn accept_observing(
    offer: Offer,
    observe: impl FnOnce() -> anyhow::Result<Before>,
) -> anyhow::Result<Result<AppliedConfig, Rejection>> {
    Ok(match offer {
        Offer::Files(config, presence) if presence.is_whole() => Ok(AppliedConfig::new(config, Origin::MainFile)),
        offer => accept(&observe()?, offer),
    })
}

fn accept_one_off(before: &Before, config: Config) -> Result<AppliedConfig, Rejection> {
    match before.lasting() {
        Ok(_) => Ok(AppliedConfig::new(config, Origin::OneOff)),
        Err(why) => Err(Rejection {
            why: format!(
                "--config could lift the gates of the config in /etc/novanode: {why}\nrun `novanode boot` without it first"
            ),
            fallback: Fallback::DoNothing,
        }),
    }
}

/// Says so if a file is blank or gone and a volume would go with it. A power cut or an unfilled template leaves a
/// config that parses, and a gate that is lifted by mistake lets etcd start on an empty directory.
fn accidental_loss(before: &Before, config: &Config, presence: &Presence) -> Option<String> {
    let mut had_main_file = false;
    let loss = match before.lasting() {
        // A node that has no config and no gate on a volume has nothing to lose.
        Err(_) if before.installed_gates.is_empty() && presence.blank_file.is_none() => return None,
        Err(why) => format!("a volume may be dropped ({why})"),
        Ok(None) => return None,
        Ok(Some(lasting)) => {
            had_main_file = lasting.origin == Origin::MainFile;
            let mut volumes = lasting.config.volumes.iter();
            let (name, _) =
                volumes.find(|(name, old)| old.is_to_be_mounted() && !config.volumes.contains_key(*name))?;
            format!("volume {name} would be dropped")
        }
    };

    let accident = match &presence.blank_file {
        Some(file) => format!("{file} looks cut short"),
        None if presence.has_main_file => return None,
        None if presence.has_drop_ins && !had_main_file => return None,
        None => "/etc/novanode/config.yaml is missing".into(),
    };
    Some(format!("{accident}, and {loss}\nif that is meant, write `volumes: {{}}` there"))
}
