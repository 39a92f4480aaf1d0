//! Seeded random histories of a node's life, with the promises checked after every step.
//!
//! The simulated systemd checks two of them itself: no service starts without its volumes, and none is stopped while
//! its disks are there. `NOVANODE_HISTORIES` sets how many seeds run.

use super::Node;
use super::kernel::Health;
use super::units::Service;
use crate::commands::event::Action;
use crate::sys::systemd::Phase;
use std::collections::BTreeSet;

const STEPS: usize = 40;
/// Each declared volume's name, number and path. `wal` lies inside `etcd`.
const VOLUMES: [(&str, u32, &str); 3] =
    [("etcd", 1, "/var/lib/etcd"), ("data", 2, "/var/lib/containerd"), ("wal", 3, "/var/lib/etcd/wal")];
/// A blank volume that no config names.
const STRANGER: u32 = 4;
const SERVICES: [&str; 4] = ["containerd.service", "etcd.service", "join.service", "kubelet.service"];

struct History {
    node: Node,
    rng: fastrand::Rng,
    log: Vec<String>,
    /// The volumes that the test has written a file to.
    precious: BTreeSet<u32>,
    /// What an operator has stopped or unmounted, and not brought back.
    stopped: BTreeSet<String>,
    released: BTreeSet<u32>,
}

impl History {
    fn new(seed: u64) -> Self {
        let node = Node::new();
        node.declare(&[
            ("etcd", 1, "mount: /var/lib/etcd, format: if-blank"),
            ("data", 2, "binds: {images: /var/lib/containerd}, format: if-blank, existing-data: copy"),
            ("wal", 3, "mount: /var/lib/etcd/wal, format: if-blank"),
        ]);
        node.write("/var/lib/containerd/image", "from before");

        let [etcd, data, wal] = VOLUMES.map(|(_, number, path)| (path, number));
        node.add_service("etcd.service", Service { uses: vec![etcd, wal], ..Service::default() });
        node.add_service(
            "containerd.service",
            Service { uses: vec![data], restarts: seed.is_multiple_of(2), ..Service::default() },
        );
        node.add_service(
            "kubelet.service",
            Service { uses: vec![etcd, data, wal], restarts: true, ..Service::default() },
        );
        node.add_service("join.service", Service { requires: Some("containerd.service"), ..Service::default() });
        node.reboot();

        let rng = fastrand::Rng::with_seed(seed);
        Self {
            node,
            rng,
            log: Vec::new(),
            precious: BTreeSet::new(),
            stopped: BTreeSet::new(),
            released: BTreeSet::new(),
        }
    }

    fn take_a_step(&mut self) {
        let (name, number, _) = VOLUMES[self.rng.usize(..VOLUMES.len())];
        let unit = SERVICES[self.rng.usize(..SERVICES.len())];
        let kind = self.rng.u32(..22);

        // Only what systemd runs is killed, since a person who ends a command knows of it.
        let kill = if kind < 12 && self.rng.u32(..3) == 0 { Some(self.rng.u32(..300)) } else { None };
        self.log.push(format!("step {kind} with {name} and {unit}, killed after {kill:?}"));
        self.node.world().steps_until_kill = kill;

        let node = &self.node;
        match kind {
            0..4 if !node.is_attached(number) => node.attach(number),
            0..2 => {
                node.detach(number);
                self.released.remove(&number);
            }
            2..4 => node.trigger(number, [Action::Add, Action::Change][self.rng.usize(..2)]),
            4 if node.is_attached(STRANGER) => node.detach(STRANGER),
            4 => node.attach(STRANGER),
            5..7 => {
                VOLUMES.iter().filter(|volume| !node.is_attached(volume.1)).for_each(|volume| node.attach(volume.1))
            }
            7..10 => node.pass(self.rng.u64(1..40)),
            // A volume that is extended in the middle of its first format proves nothing, and is rightly refused.
            10 if self.precious.contains(&number) => node.extend(number),
            10 | 11 => {
                node.reboot();
                self.stopped.clear();
                self.released.clear();
            }
            12 => node.set_readable(number, false),
            13 => VOLUMES.iter().for_each(|volume| node.set_readable(volume.1, true)),
            14 => _ = node.world().failures.insert(["mkfs", "mount", "start", "resize2fs"][self.rng.usize(..4)], 2),
            15 => node.fail_filesystem(number, [Health::ReadOnly, Health::ShutDown][self.rng.usize(..2)]),
            16 => self.stop(unit),
            17 => self.start(unit),
            18 | 19 => self.release(name, number),
            20 => {
                self.released.remove(&number);
                let _ = node.mount(name);
            }
            _ => {
                self.released.clear();
                node.boot();
            }
        }
        self.node.world().steps_until_kill = None;
    }

    fn stop(&mut self, unit: &str) {
        let stopped = self.node.stop(unit);

        // A unit that requires it stays down too, whether it was running or still owed a start.
        if stopped.iter().any(|unit| unit == "containerd.service") {
            self.stopped.insert("join.service".into());
        }
        self.stopped.extend(stopped);
    }

    fn start(&mut self, unit: &str) {
        self.stopped.remove(unit);
        if unit == "join.service" {
            self.stopped.remove("containerd.service");
        }
        // Whether this brings back a unit that was owed a start depends on whether novanode has seen the stop.
        if unit == "containerd.service" && self.stopped.remove("join.service") {
            self.node.start("join.service");
        }

        self.node.start(unit);
    }

    fn release(&mut self, name: &str, number: u32) {
        for unit in SERVICES {
            if self.node.service(unit).uses.iter().any(|(_, used)| *used == number) {
                self.stop(unit);
            }
        }

        if self.node.unmount(name).is_ok() {
            self.released.insert(number);
        }
    }

    fn check_the_promises(&mut self) {
        let node = &self.node;
        let status = node.status();
        assert_eq!(node.formats(STRANGER), 0, "a volume that nobody named was formatted");

        for (name, number, path) in VOLUMES {
            let files = node.world().volume(number).files();
            let directory = if name == "data" { files.join("images") } else { files };
            assert!(
                !self.precious.contains(&number) || directory.join("precious").exists(),
                "{name} has lost its data"
            );

            let is_there = node.shows(path, number);
            let state = &status.volumes.iter().find(|volume| volume.name == name).map(|volume| &*volume.part.state);
            assert!(*state != Some("mounted") || is_there, "status calls {name} mounted");
            assert!(!is_there || !self.released.contains(&number), "{name} was mounted again after its release");

            if *state == Some("mounted") && self.precious.insert(number) {
                node.write(&format!("{path}/precious"), name);
            }
        }

        if node.shows("/var/lib/containerd", 2) {
            assert_eq!(node.read("/var/lib/containerd/image").as_deref(), Some("from before"));
        }
        for unit in &self.stopped {
            assert!(!node.is_running(unit), "{unit} was started after an operator had stopped it");
        }
    }

    /// With every fault gone and nobody's help, all comes back that nobody has taken down and that needs no repair.
    fn check_that_it_comes_back(&mut self) {
        self.log.push("every fault ends".into());
        let node = &self.node;
        node.world().failures.clear();
        for (_, number, _) in VOLUMES {
            node.set_readable(number, true);
            if !node.is_attached(number) {
                node.attach(number);
            }
        }
        node.pass(120);
        self.check_the_promises();

        let node = &self.node;
        let needs_a_person = |number: u32| {
            let has_failed = node.world().mounts.iter().any(|m| m.volume == Some(number) && m.health != Health::Sound);
            has_failed || self.released.contains(&number)
        };
        let is_excused = |number: u32| needs_a_person(number) || number == 3 && needs_a_person(1);
        for (name, number, _) in VOLUMES.into_iter().filter(|(_, number, _)| !is_excused(*number)) {
            assert_eq!(node.state_of(name), "mounted", "{name}");
            let mut world = node.world();
            let volume = world.volume(number);
            assert!(volume.size() - volume.filesystem_size() <= 1 << 20, "{name} has not grown");
        }

        for unit in SERVICES.into_iter().filter(|unit| !self.stopped.contains(*unit)) {
            let uses = node.service(node.service(unit).requires.unwrap_or(unit)).uses;
            assert!(node.is_running(unit) || uses.iter().any(|(_, number)| is_excused(*number)), "{unit} is down");
        }

        // Nothing of ours is still going round.
        let runs = node.world().units.event_runs;
        node.pass(120);
        assert_eq!(node.world().units.event_runs, runs);
        assert!(SERVICES.iter().all(|unit| node.service(unit).phase != Phase::AtGate));
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\n{:#?}", self.log.join("\n"), self.node.status());
        }
    }
}

/// Runs every second seed, from `first`.
fn run_histories(first: u64) {
    let count = std::env::var("NOVANODE_HISTORIES").map_or(24, |count| count.parse().unwrap());
    let mut volumes_in_use = 0;

    for seed in (first..count).step_by(2) {
        let mut history = History::new(seed);
        history.log.push(format!("seed {seed}"));

        for _ in 0..STEPS {
            history.take_a_step();
            history.check_the_promises();
        }
        volumes_in_use += history.precious.len();
        history.check_that_it_comes_back();
    }
    assert!(volumes_in_use as u64 > count / 2, "the histories hardly mounted anything");
}

#[test]
fn the_promises_hold_where_containerd_restarts_by_itself() {
    run_histories(0);
}

#[test]
fn the_promises_hold_where_only_novanode_starts_it() {
    run_histories(1);
}
