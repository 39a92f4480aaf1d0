//! The main job: applies the config. A step that fails holds back only what depends on it.

mod apply_config;
mod report;
mod steps;

pub use report::{Status, Step};

use crate::commands::event;
use crate::config::{Config, Volumes};
use crate::exit::{Exit, stop};
use crate::identity::{Identity, Overrides, Search};
use crate::services::gate;
use crate::services::start_held::release;
use crate::state::lock::{Lock, LockName};
use crate::storage::declared::{self, Caller};
use crate::storage::select::Names;
use crate::storage::select::tags::Tags;
use crate::sys::Host;
use crate::sys::systemd::Systemd;
use anyhow::Result;
use std::path::Path;

pub struct Run<'a> {
    pub host: &'a Host,
    pub config_file: Option<&'a Path>,
    pub overrides: Overrides,
    pub caller: Caller,
    pub dry_run: bool,
    pub accept_new_identity: bool,
    pub accept_new_volumes: &'a [String],
}

pub struct Report {
    pub steps: Vec<Step>,
    pub lacks_identity: bool,
}

struct Armed {
    plan: Config,
    /// None if the config is broken, and the plan stands in for it.
    declared: Option<Volumes>,
}

impl Run<'_> {
    /// The part that has to come before the gated services start.
    pub fn gates_only(&self) -> Result<Report> {
        Ok(Report { steps: vec![self.arm()?.0], lacks_identity: false })
    }

    pub fn all(&self) -> Result<Report> {
        let (first, armed) = self.arm()?;
        let Some(Armed { plan, declared }) = armed else {
            return Ok(Report { steps: vec![first], lacks_identity: false });
        };
        let running = (!self.dry_run).then(|| Lock::shared(self.host, LockName::Boot)).transpose()?;
        let search = Search { shares_pace: !self.dry_run, ..Search::new(&plan.identity, &self.overrides) };
        // A one-off config leaves the lasting one's volumes gated, but does not wait for them.
        let is_ours = |name: &&str| {
            self.config_file.is_none() || declared.as_ref().is_some_and(|declared| declared.contains_key(*name))
        };
        let volumes: Vec<&str> = to_be_mounted(&plan).into_iter().filter(is_ours).collect();
        let mut tags = Tags::load(self.host);
        // Side by side, so that a volume named by its ID does not wait for the metadata service.
        let ((identity, identity_steps), mut volume_steps) = std::thread::scope(|scope| {
            let volumes =
                scope.spawn(|| if self.dry_run { Vec::new() } else { self.mount_volumes(&plan, &volumes, &search) });
            (
                self.identify(&plan, declared.is_none(), &search, &mut tags),
                volumes.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        if self.dry_run {
            volume_steps = self.foretell_volumes(&plan, &volumes, &tags);
        } else {
            tags = Tags::load(self.host);
        }
        for deferred in declared.iter().flat_map(|declared| apply_config::deferred(declared, &plan.volumes)) {
            volume_steps.retain(|step| step.name != deferred.name || step.exit.is_some());
            volume_steps.push(deferred);
        }
        let mut steps = vec![first];
        steps.extend(identity_steps);
        steps.extend(volume_steps);
        steps.push(steps::links(self, &plan, tags));
        match &identity {
            Some((identity, latest)) => steps.extend(steps::kubelets(
                self,
                &Config { volumes: plan.volumes.clone(), ..latest.clone() },
                identity,
            )),
            None => steps.push(Step::skipped(
                "kubelet",
                "it gets no provider ID, and its gate stays shut, until there is an identity",
            )),
        }
        drop(running);
        if !self.dry_run {
            self.hand_over(identity.is_some()).unwrap_or_else(|error| log::warn!("{error:#}"));
        }
        Ok(Report { steps, lacks_identity: identity.is_none() })
    }

    fn arm(&self) -> Result<(Step, Option<Armed>)> {
        match Config::load(self.host, self.config_file)
            .and_then(|config| apply_config::refuse_if_gates_at_risk(self, config))
        {
            Ok(config) => {
                if let Some(unknown) = self.accept_new_volumes.iter().find(|name| !config.volumes.contains_key(*name)) {
                    stop!(
                        BadInput,
                        "--accept-new-volume: the config has no volume named {}",
                        crate::text::quoted(unknown)
                    );
                }
                let (mut step, plan) = apply_config::arm(self, &config);
                if self.config_file.is_some() && self.host.is_live() {
                    step.warnings
                        .push("--config is for this run only; at the next boot, /etc/novanode applies instead".into());
                }
                Ok((step, Some(Armed { plan, declared: Some(config.volumes) })))
            }
            Err(error) if self.config_file.is_some() => Ok((Step::new("config", Err(error)), None)),
            Err(error) => {
                let (consequence, plan) = apply_config::fall_back(self);
                let step = Step::new("config", Err(Exit::BadInput.because(format!("{error:#}\n{consequence}"))));
                Ok((step, plan.map(|plan| Armed { plan, declared: None })))
            }
        }
    }

    /// Also returns the config as it is after the wait, which another run may have applied meanwhile.
    fn identify(
        &self,
        plan: &Config,
        is_stand_in: bool,
        search: &Search,
        tags: &mut Tags,
    ) -> (Option<(Identity, Config)>, Vec<Step>) {
        let identity = match search.run(self.host) {
            Ok(identity) => identity,
            Err(error) => return (None, vec![Step::new("identity", Err(error))]),
        };
        let may_reload = !is_stand_in && self.config_file.is_none();
        let config = may_reload.then(|| Config::load(self.host, None).ok()).flatten().unwrap_or_else(|| plan.clone());
        // Before the gates open, so that it is there for the first pod.
        let mut steps = match is_stand_in {
            true => vec![Step::skipped("cloud-config", "left as it is until the config is mended")],
            false => steps::cloud_config(self, &config, &identity),
        };
        steps.insert(0, steps::publish_identity(self, &config, &identity, tags));
        // With volumes to wait for, a service that needs none of them should not wait too.
        if !self.dry_run && !plan.volumes.is_empty() && !self.accept_new_identity {
            release(self.host);
        }
        (Some((identity, config)), steps)
    }

    fn mount_volumes(&self, plan: &Config, volumes: &[&str], search: &Search) -> Vec<Step> {
        let on_mount = || release(self.host);
        let run = declared::Run {
            accept_new: self.accept_new_volumes,
            ..declared::Run::new(self.host, self.caller, search, &on_mount)
        };
        let step = |(name, result): (String, Result<_>)| {
            let later = |error: anyhow::Error| match Exit::of(&error) {
                Exit::NotYet if self.host.is_live() => {
                    Exit::NotYet.because(format!("{error:#}\nit is mounted when it arrives"))
                }
                _ => error,
            };
            let step = Step::new(&format!("volume {name}"), result.map_err(later));
            if self.host.is_live() { step } else { step.but_skipped() }
        };
        run.all(plan, volumes).into_iter().map(step).collect()
    }

    fn foretell_volumes(&self, plan: &Config, volumes: &[&str], tags: &Tags) -> Vec<Step> {
        let names = Names::with_tags(self.host, Some(plan), tags.clone());
        let step = |name: &str| match declared::foretell(
            self.host,
            plan,
            &names,
            name,
            self.accept_new_volumes.iter().any(|accepted| accepted == name),
        ) {
            Err(error) if Exit::of(&error) == Exit::NotYet => {
                Step::skipped(&format!("volume {name}"), format!("would wait: {error:#}"))
            }
            result => Step::new(&format!("volume {name}"), result),
        };
        volumes.iter().copied().map(step).collect()
    }

    /// Leaves to systemd what is still to be done.
    fn hand_over(&self, has_identity: bool) -> Result<()> {
        release(self.host);
        let Some(systemd) = Systemd::of(self.host) else { return Ok(()) };
        if !has_identity && self.caller == Caller::Operator {
            log::info!("{} keeps trying in the background", gate::SERVICE);
            systemd.start(gate::SERVICE)?;
        }
        event::catch_up(self.host, &systemd)
    }
}

pub fn to_be_mounted(plan: &Config) -> Vec<&str> {
    plan.volumes.iter().filter(|(_, volume)| volume.is_to_be_mounted()).map(|(name, _)| name.as_str()).collect()
}
