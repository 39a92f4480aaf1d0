//! What each command does: it observes, decides and acts. Arguments and printing are in `cli`.

pub mod boot;
pub mod config_check;
pub mod event;
pub mod gate;
pub mod install;
pub mod status;
pub mod volume;

use crate::config::applied::{self, Offer};
use crate::config::{Config, Presence};
use crate::exit::stop;
use crate::state::applied_config;
use crate::sys::Host;
use anyhow::{Result, bail};
use std::path::PathBuf;

/// What the global options say.
pub struct Context {
    pub host: Host,
    /// From `--config`.
    pub config_file: Option<PathBuf>,
}

impl Context {
    /// The config as its files have it now.
    pub fn config(&self) -> Result<Config> {
        Config::load(&self.host, self.config_file.as_deref())
    }

    /// The same, or the applied config while `boot` would not take the files, when an operator needs these commands
    /// all the more.
    pub fn config_or_applied(&self) -> Result<Config> {
        if self.config_file.is_some() {
            return self.config();
        }

        match Config::load_with_presence(&self.host, None)
            .and_then(|(config, presence)| self.unless_cut_short(config, presence))
        {
            Ok(config) => Ok(config),
            Err(error) => {
                log::warn!("going on without the config: {error:#}");
                Ok(self.applied_config().unwrap_or_default())
            }
        }
    }

    /// Fails if a file is blank or gone, and a volume in force would go with it.
    fn unless_cut_short(&self, config: Config, presence: Presence) -> Result<Config> {
        if presence.is_whole() {
            return Ok(config);
        }

        let in_force = self.applied_config().unwrap_or_default();
        if in_force.volumes.keys().all(|name| config.volumes.contains_key(name)) {
            return Ok(config);
        }

        let offer = Offer::Files(config.clone(), presence);
        match applied::accept(&boot::apply_config::observe(&self.host)?, offer) {
            Ok(_) => Ok(config),
            Err(rejection) => bail!("{}", rejection.why),
        }
    }

    /// The config in force, if there is one that can be read.
    pub fn applied_config(&self) -> Option<Config> {
        applied_config::config_in_force(&self.host).ok()?
    }

    /// In a scratch root, whoever runs us plays root.
    pub fn is_root(&self) -> bool {
        !self.host.is_live() || nix::unistd::geteuid().is_root()
    }

    pub fn require_root(&self, what: &str) -> Result<()> {
        if !self.is_root() {
            stop!(Failed, "{what} needs root; run it with sudo");
        }
        Ok(())
    }
}
