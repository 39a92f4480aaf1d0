//! The simulated systemd: services with their gates, `Requires=` and `Restart=`, and novanode's own units and timers.

use super::Node;
use super::kernel::{Kernel, World};
use crate::commands::boot::Run;
use crate::commands::{Context, event, gate};
use crate::services::own_units::SERVICE;
use crate::storage::status::Caller;
use crate::sys::systemd::{Phase, Systemd, UnitState};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

const EVENT: &str = "novanode-event@.service";
const OUR_RESTART_DELAY: Duration = Duration::from_secs(5);
const THEIR_RESTART_DELAY: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Units {
    pub services: BTreeMap<String, Service>,
    /// The starts that are queued.
    jobs: VecDeque<String>,
    /// When each unit is started next, by a timer or by its `Restart=`.
    pub timers: BTreeSet<(Duration, String)>,
    boot_phase: Phase,
    /// How often novanode-event@.service has run.
    pub event_runs: u32,
    is_own_unit_running: bool,
}

/// One of other people's services.
#[derive(Clone, Debug, Default)]
pub struct Service {
    /// Each path that it uses, with the volume that has to be there. This is the test's own account.
    pub uses: Vec<(&'static str, u32)>,
    pub requires: Option<&'static str>,
    pub restarts: bool,
    pub phase: Phase,
    pub starts: u32,
    pub failed_starts: u32,
    /// Its `StartLimitBurst=`, with an interval that never ends.
    pub start_limit: Option<u32>,
    pub counted_starts: u32,
}

impl Service {
    /// Counts a start against the limit, and fails the unit if that refuses it.
    fn is_refused_a_start(&mut self) -> bool {
        self.counted_starts += 1;

        let is_refused = self.start_limit.is_some_and(|limit| self.counted_starts > limit);
        if is_refused {
            self.phase = Phase::Failed;
        }
        is_refused
    }
}

impl Units {
    fn queue(&mut self, unit: &str) {
        if let Some(service) = self.services.get_mut(unit) {
            // A start waits for the restart delay to run out, though it is counted, and does nothing to a unit that is up.
            if service.phase == Phase::AwaitingRestart && service.is_refused_a_start() {
                self.timers.retain(|(_, timed)| timed != unit);
                return;
            }
            if !matches!(service.phase, Phase::Stopped | Phase::Failed) {
                return;
            }
            if let Some(required) = service.requires {
                self.queue(required);
            }
        }

        if unit == EVENT || !self.jobs.iter().any(|job| job == unit) {
            self.jobs.push_back(unit.into());
        }
    }

    /// The first job that is not waiting for a unit that it requires.
    fn next_job(&mut self) -> Option<String> {
        let is_coming =
            |unit: &str| self.jobs.iter().any(|job| job == unit) || self.services[unit].phase == Phase::AwaitingRestart;
        let may_run = |job: &String| {
            self.services.get(job).and_then(|service| service.requires).is_none_or(|unit| !is_coming(unit))
        };

        self.jobs.remove(self.jobs.iter().position(may_run)?)
    }

    fn followers(&self, unit: &str) -> Vec<String> {
        self.services
            .iter()
            .filter(|(_, service)| service.requires == Some(unit))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Stops a unit and those that require it, and returns the ones that were up.
    fn stop(&mut self, unit: &str) -> Vec<String> {
        let mut stopped: Vec<String> = self.followers(unit).iter().flat_map(|follower| self.stop(follower)).collect();
        self.jobs.retain(|job| job != unit);
        self.timers.retain(|(_, timed)| timed != unit);

        // A failed unit stays failed.
        let service = self.services.get_mut(unit).unwrap();
        if !matches!(service.phase, Phase::Failed | Phase::Stopped) {
            service.phase = Phase::Stopped;
            stopped.push(unit.into());
        }
        stopped
    }
}

impl World {
    fn service(&mut self, unit: &str) -> &mut Service {
        self.units.services.get_mut(unit).unwrap()
    }
}

impl Kernel {
    fn context(&self) -> Context {
        Context { host: self.host(), config_file: None }
    }

    /// Runs the queued jobs until there are none that can run now.
    pub fn run_jobs(&self) {
        for _ in 0..200 {
            let Some(unit) = self.world().units.next_job() else { return };

            if unit.starts_with("novanode") {
                self.run_own_unit(&unit);
            } else {
                self.start_service(&unit);
            }
        }
        panic!("the jobs keep setting each other off");
    }

    /// While a gate sleeps, novanode's units get on with their work.
    pub fn run_own_units_beside_a_gate(&self) {
        let mut world = self.world();
        let units = &mut world.units;
        if units.is_own_unit_running || !units.services.values().any(|service| service.phase == Phase::AtGate) {
            return;
        }
        let Some(at) = units.jobs.iter().position(|job| job.starts_with("novanode")) else { return };

        let unit = units.jobs.remove(at).unwrap();
        drop(world);
        self.run_own_unit(&unit);
    }

    fn run_own_unit(&self, unit: &str) {
        let context = self.context();
        self.world().units.is_own_unit_running = true;

        let ended = if unit == SERVICE {
            self.world().units.boot_phase = Phase::Running;
            let run = Run { caller: Caller::Service, ..Run::plain(&context) };
            let ended = self.run_process(|| drop(run.all().unwrap()));
            self.world().units.boot_phase = if ended.is_some() { Phase::Active } else { Phase::AwaitingRestart };
            ended
        } else {
            self.world().units.event_runs += 1;
            self.run_process(|| event::handle(&context.host).unwrap())
        };

        let mut world = self.world();
        world.units.is_own_unit_running = false;
        if ended.is_none() {
            let due = world.now + OUR_RESTART_DELAY;
            world.units.timers.insert((due, unit.into()));
        }
    }

    fn start_service(&self, unit: &str) {
        let host = self.host();
        let required = self.world().service(unit).requires;
        if required.is_some_and(|required| self.world().service(required).phase != Phase::Running) {
            return;
        }

        if self.world().service(unit).is_refused_a_start() {
            return;
        }

        self.world().service(unit).phase = Phase::AtGate;
        let has_gate = host.exists(format!("/etc/systemd/system/{unit}.d/zz-novanode.conf"));
        let has_passed = !has_gate || gate::check(&host, unit).is_ok();
        if self.world().service(unit).phase != Phase::AtGate {
            // It was stopped while its gate waited.
            return;
        }
        if has_passed {
            let mut world = self.world();
            for (path, number) in world.service(unit).uses.clone() {
                assert!(world.shows(path, number), "{unit} has started without volume {number} at {path}");
            }
            world.service(unit).phase = Phase::Running;
            world.service(unit).starts += 1;
            return;
        }

        self.world().service(unit).phase = Phase::Stopping;
        gate::note_stop(&host, unit, "exit-code").unwrap();

        let mut world = self.world();
        let followers = world.units.followers(unit);
        world.units.jobs.retain(|job| !followers.contains(job));
        world.service(unit).failed_starts += 1;
        if world.service(unit).restarts {
            let due = world.now + THEIR_RESTART_DELAY;
            world.service(unit).phase = Phase::AwaitingRestart;
            world.units.timers.insert((due, unit.into()));
        } else {
            world.service(unit).phase = Phase::Failed;
        }
    }
}

impl Systemd for Kernel {
    fn reload(&self) -> Result<()> {
        self.step();
        Ok(())
    }

    fn start(&self, unit: &str) -> Result<()> {
        self.step();

        if let Some(second) = unit.strip_prefix("novanode-retry@").and_then(|rest| rest.strip_suffix(".timer")) {
            self.world().units.timers.insert((Duration::from_secs(second.parse()?), EVENT.into()));
        } else if unit.starts_with("novanode-event@") {
            self.world().units.queue(EVENT);
        } else if unit == SERVICE {
            self.world().units.queue(SERVICE);
        } else if !unit.starts_with("novanode") {
            self.attempt("start")?.units.queue(unit);
        }

        self.step();
        Ok(())
    }

    fn reset_failed(&self, unit: &str) -> Result<()> {
        self.step();
        let mut world = self.world();

        world.service(unit).counted_starts = 0;
        if world.service(unit).phase == Phase::Failed {
            world.service(unit).phase = Phase::Stopped;
        }
        Ok(())
    }

    fn restart_if_running(&self, unit: &str) -> Result<()> {
        assert!(unit.starts_with("novanode"), "novanode has restarted {unit}");
        Ok(())
    }

    fn stop_and_wait(&self, units: &[String]) -> Result<()> {
        self.step();
        let mut world = self.world();

        for unit in units {
            let has_lost_a_disk = world.service(unit).uses.clone().iter().any(|(path, number)| {
                let mount = world.mount_under(path.as_ref());
                world.volumes.get(number).is_none_or(|volume| volume.minor != Some(mount.minor))
            });
            assert!(has_lost_a_disk, "novanode has stopped {unit}, whose disks are all there");
            world.units.stop(unit);
        }
        Ok(())
    }

    fn stop_alone(&self, pattern: &str) -> Result<()> {
        panic!("stopping {pattern} is not simulated")
    }

    fn states(&self, names: &[String]) -> Result<Vec<UnitState>> {
        self.step();
        let world = self.world();
        let units = &world.units;

        let state = |name: &String| {
            let service = units.services.get(name).cloned().unwrap_or_default();
            UnitState {
                name: name.clone(),
                phase: if name == SERVICE { units.boot_phase } else { service.phase },
                is_enabled: true,
                has_run: service.starts > 0,
                has_job: units.jobs.contains(name),
                required_by: units.followers(name),
                ..UnitState::default()
            }
        };
        Ok(names.iter().map(state).collect())
    }
}

impl Node {
    /// Installs and enables a service.
    pub(super) fn add_service(&self, unit: &str, service: Service) {
        self.write(&format!("/usr/lib/systemd/system/{unit}"), "[Service]\nExecStart=/bin/true");
        self.world().units.services.insert(unit.into(), service);
    }

    pub(super) fn service(&self, unit: &str) -> Service {
        self.world().service(unit).clone()
    }

    pub(super) fn is_running(&self, unit: &str) -> bool {
        self.service(unit).phase == Phase::Running
    }

    /// `systemctl start`.
    pub(super) fn start(&self, unit: &str) {
        self.world().units.queue(unit);
        self.kernel.run_jobs();
    }

    /// `systemctl stop`. Returns the units that it had an effect on.
    pub(super) fn stop(&self, unit: &str) -> Vec<String> {
        let stopped = self.world().units.stop(unit);

        for unit in &stopped {
            gate::note_stop(&self.context.host, unit, "success").unwrap();
        }
        stopped
    }

    /// Lets time pass, with no event.
    pub(super) fn pass(&self, seconds: u64) {
        let end = self.world().now + Duration::from_secs(seconds);

        loop {
            let mut world = self.world();
            if world.units.timers.first().is_none_or(|(due, _)| *due > end) {
                world.now = world.now.max(end);
                return;
            }

            let (due, unit) = world.units.timers.pop_first().unwrap();
            world.now = world.now.max(due);
            if let Some(service) = world.units.services.get_mut(&unit) {
                service.phase = Phase::Stopped;
            }
            drop(world);
            self.start(&unit);
        }
    }

    /// A power cut and a start, with the disks in the other order. The services are quicker than novanode.service.
    pub(super) fn reboot(&self) {
        let mut world = self.world();
        world.start_kernel();

        let mut attached: Vec<(u32, u32)> = world.volumes.values().filter_map(|v| Some((v.minor?, v.number))).collect();
        attached.sort();
        for (_, number) in &attached {
            world.unplug(*number);
        }
        for (_, number) in attached.iter().rev() {
            world.plug(*number);
        }

        let mut services = std::mem::take(&mut world.units).services;
        for service in services.values_mut() {
            service.phase = Phase::Stopped;
            (service.starts, service.failed_starts, service.counted_starts) = (0, 0, 0);
        }
        let names: Vec<String> = services.keys().cloned().collect();
        world.units.services = services;
        for unit in names.iter().map(String::as_str).chain([SERVICE]) {
            world.units.queue(unit);
        }
        drop(world);

        self.kernel.run_process(|| Run::plain(&self.context).config_only().unwrap());
        self.kernel.run_jobs();
    }
}
