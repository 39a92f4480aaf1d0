//! Brings declared volumes into place: who may act on which, in what order, and for how long to wait.

use crate::config::{Config, Filesystem, FormatPolicy, Selector};
use crate::done::Done;
use crate::duration::{Reminder, Wait};
use crate::exit::{Exit, stop};
use crate::formats::unit_file::Service;
use crate::identity::Search;
use crate::services::dependents;
use crate::services::holds::{self, Hold};
use crate::state::applied_config::ACTIVE;
use crate::storage::Target;
use crate::storage::block::device::block_of;
use crate::storage::block::events::Events;
use crate::storage::block::{Block, Disk};
use crate::storage::fs::grow;
use crate::storage::job::Job;
use crate::storage::mount::protect;
use crate::storage::select::tags::Tags;
use crate::storage::select::{Attached, Names};
use crate::storage::status::{Attempt, Outcome, absence};
use crate::storage::unmount;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::systemd::Systemd;
use crate::sys::write::Writer;
use crate::text::joined;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Who is asking, and so what may be tried again.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// Anything.
    Operator,
    /// Anything but a volume that was mounted and then unmounted.
    Service,
    /// Only a disk that has newly arrived.
    Hook,
}

pub struct Run<'a> {
    pub host: &'a Host,
    pub caller: Caller,
    /// None waits as long as each volume's `wait` says.
    pub wait: Option<Wait>,
    pub filesystem: Option<Filesystem>,
    pub format: Option<FormatPolicy>,
    pub search: &'a Search,
    pub accept_new: &'a [String],
    /// Called after each new mount, so that its services need not wait for the other volumes.
    pub on_mount: &'a (dyn Fn() + Sync),
}

impl<'a> Run<'a> {
    pub fn new(host: &'a Host, caller: Caller, search: &'a Search, on_mount: &'a (dyn Fn() + Sync)) -> Self {
        Self { host, caller, wait: None, filesystem: None, format: None, search, accept_new: &[], on_mount }
    }

    /// Side by side. A volume inside another waits while that one is still being tried.
    pub fn all(&self, config: &Config, names: &[&str]) -> Vec<(String, Result<Done>)> {
        let busy: BTreeMap<&str, AtomicBool> = names.iter().map(|&name| (name, AtomicBool::new(true))).collect();
        let run = |name: &str| {
            let outer_is_busy = || {
                busy.iter().any(|(outer, busy)| {
                    busy.load(Ordering::SeqCst) && config.volumes[name].is_inside(&config.volumes[*outer])
                })
            };
            let result = self.wait_for(config, name, outer_is_busy);
            busy[name].store(false, Ordering::SeqCst);
            result
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = names.iter().map(|&name| (name.to_owned(), scope.spawn(move || run(name)))).collect();
            threads
                .into_iter()
                .map(|(name, thread)| (name, thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
                .collect()
        })
    }

    fn wait_for(&self, config: &Config, name: &str, outer_is_busy: impl Fn() -> bool) -> Result<Done> {
        let volume = &config.volumes[name];
        let (events, deadline, mut reminder) =
            (Events::listen(self.host), self.wait.unwrap_or(volume.wait).start(), Reminder::new());
        loop {
            let is_last_try = deadline.has_passed() && !outer_is_busy();
            let is_new_to_us = || {
                Attempt::load(self.host, name).is_none_or(|attempt| {
                    self.caller == Caller::Operator && attempt.outcome != Outcome::Mounted
                        || !attempt.is_still_attached(self.host)
                })
            };
            if matches!(volume.selector, Selector::Tag(_)) && is_new_to_us() {
                Tags::refresh(self.host, self.search).map(drop).unwrap_or_else(|error| log::warn!("{error:#}"));
            }
            match self.try_now(name) {
                Err(error) if Exit::of(&error) == Exit::NotYet && !is_last_try => {
                    if reminder.is_due() {
                        log::info!("waiting for volume {name} (limit: {}): {error:#}", deadline.limit);
                    }
                    events.wait(if outer_is_busy() { Duration::from_millis(50) } else { deadline.remaining() });
                }
                result => return result,
            }
        }
    }

    fn try_now(&self, name: &str) -> Result<Done> {
        let host = self.host;
        let _lock = crate::storage::lock(host, name)?;
        // Read under the lock, since another `boot` may have applied an edit during the wait.
        let config = ACTIVE
            .load(host)?
            .filter(|config| config.volumes.contains_key(name))
            .with_context(|| format!("volume {name} is no longer declared"))?;
        let volume = &config.volumes[name].with_policy(self.filesystem, self.format);
        let earlier = Attempt::load(host, name);
        if let Some(pulled) = earlier.as_ref().filter(|attempt| attempt.was_pulled(host) && host.is_live()) {
            unmount::clear_pulled(host, &config.volumes, name, pulled)?;
        }
        let earlier = earlier.filter(|attempt| attempt.is_still_attached(host));
        let names = Names::gather(host, Some(&config));
        if let Some(earlier) = &earlier {
            match absence(host, name, volume, &Mounts::read(host)?) {
                None => return self.keep(&config, &names, name, earlier),
                // Whoever tried has reported it.
                Some(why) if self.caller == Caller::Hook => stop!(NotYet, "{why}"),
                Some(why) if self.caller == Caller::Service && !matches!(earlier.outcome, Outcome::Failed(_)) => {
                    stop!(Refused, "{why}")
                }
                Some(_) => {}
            }
        }
        require_outer(host, &config, name)?;
        let attached = locate(host, &config, &names, name)?;
        let disk = &attached.disk.block;
        let arrival = disk.arrival(host).unwrap_or_default();
        let device = block_of(host, &attached, volume.partition)?.number(host).unwrap_or_default();
        let accept_new = self.accept_new.iter().any(|accepted| accepted == name);
        let result =
            Job { host, name, volume, attached: &attached, dry_run: false, is_declared: true, accept_new }.run();
        let outcome = match &result {
            _ if !host.is_live() => return result,
            Ok(_) => Outcome::Mounted,
            // An earlier mount keeps its record, or a pull would no longer stop its services.
            Err(error)
                if Exit::of(error) == Exit::NotYet
                    || earlier.is_some_and(|earlier| earlier.outcome == Outcome::Mounted) =>
            {
                return result;
            }
            Err(error) => Outcome::Failed(format!("{error:#}")),
        };
        let attempt = Attempt { disk: disk.sys().into(), arrival, device, size: 0, outcome };
        attempt.save(host, name)?;
        let mut done = result?;
        self.grow(&config, name, &attached, attempt, &mut done)?;
        self.welcome(&config, name).unwrap_or_else(|error| done.warnings.push(format!("{error:#}")));
        (self.on_mount)();
        Ok(done)
    }

    /// A volume that is in place may only grow.
    fn keep(&self, config: &Config, names: &Names, name: &str, attempt: &Attempt) -> Result<Done> {
        let (disk, volume) = (Disk::read(self.host, attempt.block()), &config.volumes[name]);
        let paths = joined(volume.paths().map(Path::display), ", ");
        let node = self.host.resolve(format!("/sys/dev/block/{}", attempt.device));
        let mut done = Done::saying(format!("{} at {paths} is mounted", Block::at(node).node().display()));
        if let Some(id) =
            names.ids.identify(&disk.serial).filter(|_| self.caller != Caller::Hook || attempt.was_resized(self.host))
        {
            if let Some(now) = names.resolve(&volume.selector).ok().filter(|now| !now.matches(&id)) {
                done.warnings.push(format!(
                    "{} is now on volume {now}; {id} stays mounted until the next reboot, which will refuse {now}\nto change over, unmount volume {name} and run `novanode boot --accept-new-volume {name}`",
                    volume.selector
                ));
            }
            self.grow(config, name, &Attached { disk, id }, attempt.clone(), &mut done)?;
        }
        Ok(done)
    }

    /// A volume that cannot grow is still mounted. The size is noted last, so that a run that is killed is made up for.
    fn grow(&self, config: &Config, name: &str, attached: &Attached, attempt: Attempt, done: &mut Done) -> Result<()> {
        let (volume, size) = (&config.volumes[name], attached.disk.block.size(self.host));
        match volume.grow.then(|| grow::grow(self.host, name, attached, volume.partition, false)) {
            Some(Ok(grown)) if grown.changed => done.add(&grown.message),
            Some(Err(error)) => done.warnings.push(format!("{error:#}")),
            _ => {}
        }
        Attempt { size, ..attempt }.save(self.host, name)
    }

    fn welcome(&self, config: &Config, name: &str) -> Result<()> {
        let volume = &config.volumes[name];
        let Some(systemd) = Systemd::of(self.host) else { return Ok(()) };
        // A service can fail on its protected directory before its gate has had a say.
        for unit in dependents::of(self.host, volume).into_iter().filter(|unit| holds::of(self.host, unit).is_none()) {
            let is_installed = Service::is_installed(self.host, &unit);
            if is_installed && systemd.state(&unit).is_ok_and(|state| state.active == "failed" && !state.has_run) {
                holds::mark(self.host, &unit, Hold::AtGate)?;
            }
        }
        // Its watches are on the directories that this mount has just covered.
        if volume.paths().any(|path| Path::new("/var/lib/kubelet/plugins").starts_with(path)) {
            systemd.restart_if_running("novanode-links.path")?;
            systemd.start("novanode-links.service")?;
        }
        for (inner, _) in config.volumes.iter().filter(|(_, inner)| inner.is_inside(volume)) {
            if let Some(_idle) = crate::storage::lock_if_free(self.host, inner)? {
                let (_lock, mut writer) = Writer::locked(self.host, false)?;
                protect::protect_if_bare(&mut writer, &config.volumes, inner)?;
            }
        }
        Ok(())
    }
}

/// What `boot` would do now, without waiting.
pub fn foretell(host: &Host, config: &Config, names: &Names, name: &str, accept_new: bool) -> Result<Done> {
    let attached = locate(host, config, names, name)?;
    Job { host, name, volume: &config.volumes[name], attached: &attached, dry_run: true, is_declared: true, accept_new }
        .run()
}

fn require_outer(host: &Host, config: &Config, name: &str) -> Result<()> {
    let mounts = Mounts::read(host)?;
    for (outer, volume) in
        config.volumes.iter().filter(|(_, outer)| host.is_live() && config.volumes[name].is_inside(outer))
    {
        if absence(host, outer, volume, &mounts).is_some() {
            stop!(NotYet, "its mount point is on volume {outer}, which is not mounted");
        }
    }
    Ok(())
}

/// Only here can an ID and a tag turn out to be one disk.
fn locate(host: &Host, config: &Config, names: &Names, name: &str) -> Result<Attached> {
    let attached = names.locate(host, &config.volumes[name].selector)?;
    let is_rival = |other: &&String| {
        *other != name && names.resolve(&config.volumes[*other].selector).is_ok_and(|id| id.matches(&attached.id))
    };
    if let Some(other) = config.volumes.keys().find(is_rival) {
        stop!(BadInput, "volumes {name} and {other} both claim the disk {}", attached.id);
    }
    // The config's own check cannot see through symlinks.
    let (volume, ours) = (&config.volumes[name], Target::all(host, &config.volumes[name]));
    for (other, theirs) in config
        .volumes
        .iter()
        .filter(|(other, theirs)| *other != name && !volume.is_inside(theirs) && !theirs.is_inside(volume))
    {
        let overlaps = |target: &Target| {
            ours.iter().any(|own| own.path.starts_with(&target.path) || target.path.starts_with(&own.path))
        };
        if let Some(target) = Target::all(host, theirs).into_iter().find(overlaps) {
            stop!(
                BadInput,
                "volumes {name} and {other} meet at {} through a symlink\nwrite their real paths in the config",
                target.path.display()
            );
        }
    }
    Ok(attached)
}
