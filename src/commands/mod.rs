//! What each command does: it observes, decides and acts. Arguments and printing are in `cli`.

pub mod boot;
pub mod event;
pub mod gate;
pub mod install;
pub mod status;
pub mod volume;

use crate::config::Config;
use crate::exit::stop;
use crate::state::applied_config;
use crate::sys::Host;
use anyhow::Result;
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

    /// The same, or the applied config while the files are broken, when an operator needs these commands all the more.
    pub fn config_or_applied(&self) -> Result<Config> {
        match self.config() {
            Err(error) if self.config_file.is_none() => {
                log::warn!("going on without the config: {error:#}");
                Ok(self.applied_config().unwrap_or_default())
            }
            result => result,
        }
    }

    /// The config in force, if there is one that can be read.
    pub fn applied_config(&self) -> Option<Config> {
        Some(applied_config::in_force(&self.host).ok()??.config)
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
