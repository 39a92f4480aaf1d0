//! `boot`, the main job. A step that fails holds back only what depends on it.

pub mod apply_config;
mod identity_steps;
mod kubelet_steps;
mod node_ip_step;
mod report;
mod volume_steps;
mod wait;

pub use report::{Report, Status, Step};
pub use wait::wait_until_ready;

use super::{Context, event};
use crate::identity::{Overrides, Search};
use crate::services::own_units::SERVICE;
use crate::services::start_held::start_what_may_run;
use crate::state::lock::{Lock, LockName};
use crate::step_report::log_if_failed;
use crate::storage::select::tags::Tags;
use crate::storage::status::Caller;
use crate::sys::write::RunMode;
use crate::sys::{Host, threads};
use anyhow::Result;
use identity_steps::Identified;
use std::path::Path;
use volume_steps::Turn;

/// One run of `boot`, with its flags.
pub struct Run<'a> {
    pub host: &'a Host,
    pub config_file: Option<&'a Path>,
    pub overrides: Overrides,
    pub caller: Caller,
    pub mode: RunMode,
    pub accept_new_identity: bool,
    pub accept_new_volumes: &'a [String],
}

impl<'a> Run<'a> {
    /// A run by hand with no flags.
    pub fn plain(context: &'a Context) -> Self {
        Self {
            host: &context.host,
            config_file: context.config_file.as_deref(),
            overrides: Overrides::default(),
            caller: Caller::Operator,
            mode: RunMode::Act,
            accept_new_identity: false,
            accept_new_volumes: &[],
        }
    }

    /// Only the first step, which has to come before the gated services start.
    pub fn config_only(&self) -> Result<Report> {
        let (step, _) = apply_config::apply(self)?;

        Ok(Report { steps: vec![step], lacks_identity: false })
    }

    pub fn all(&self) -> Result<Report> {
        let host = self.host;
        let (config_step, in_force) = apply_config::apply(self)?;
        let mut steps = vec![config_step];
        let Some(in_force) = in_force else { return Ok(Report { steps, lacks_identity: false }) };

        let running = if self.mode.is_dry_run() { None } else { Some(Lock::shared(host, LockName::Boot)?) };
        let config = &in_force.applied.config;
        let search = Search { shares_pace: !self.mode.is_dry_run(), ..Search::new(&config.identity, &self.overrides) };

        let (identified, volume_steps, tags) = match self.mode {
            RunMode::Act => {
                // Side by side, so that a volume named by its ID does not wait for the metadata service.
                let identify_and_mount = || {
                    let identified = identity_steps::identify(self, &in_force, &search);
                    (identified, volume_steps::mount(self, &in_force, &search, Turn::AfterIdentity))
                };
                let ((identified, local), others) = threads::both(host, identify_and_mount, || {
                    volume_steps::mount(self, &in_force, &search, Turn::AtOnce)
                });
                (identified, volume_steps::conclude(self, &in_force, [others, local]), Tags::load(host))
            }
            RunMode::DryRun => {
                // A dry run saves no tags, so its volumes need those that came with the identity.
                let identified = identity_steps::identify(self, &in_force, &search);
                let tags = identified.tags.clone();
                (identified, volume_steps::describe(self, &in_force, &tags), tags)
            }
        };

        let Identified { found, steps: identity_steps, .. } = identified;
        steps.extend(identity_steps);
        steps.extend(volume_steps);
        if config.grow_root {
            steps.push(volume_steps::grow_root(self));
        }
        steps.push(volume_steps::links(self, config, tags.clone()));

        let (node_ip_step, node_ip) =
            found.as_ref().map(|found| node_ip_step::choose(self, found, &search, &tags)).unwrap_or_default();
        steps.extend(node_ip_step);
        steps.extend(kubelet_steps::hand_off(self, &in_force, found.as_ref(), node_ip));
        drop(running);

        let report = Report { steps, lacks_identity: found.is_none() };
        if self.mode == RunMode::Act {
            log_if_failed(self.leave_the_rest_to_systemd(&report));
        }
        Ok(report)
    }

    /// Whether this run mounts and protects, which neither a dry run nor one under `--root` does.
    fn acts(&self) -> bool {
        self.mode == RunMode::Act && self.host.can_act()
    }

    fn leave_the_rest_to_systemd(&self, report: &Report) -> Result<()> {
        start_what_may_run(self.host);
        let Some(systemd) = self.host.systemd() else { return Ok(()) };

        if report.lacks_identity && self.caller == Caller::Operator {
            log::info!("{SERVICE} keeps trying in the background");
            systemd.start(SERVICE)?;
        }
        event::catch_up(self.host)
    }
}
