//! Choosing, playing and cleaning up after the scenarios that share a guest.

use super::Guest;
use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Prints what each thread waits for, and the requests that each disk has not answered. A hang leaves nothing in the
/// journal. No command line is read, since that can hang with its process.
const SHOW_WAITS: &str = "ps -eLo pid,tid,ppid,stat,time,wchan:32,comm
    grep . /proc/locks /sys/block/*/inflight
    for pid in $(pgrep -x novanode); do grep . /proc/$pid/task/*/stack /proc/$pid/task/*/syscall; done";

/// A step that undoes part of a scenario.
pub type CleanUp = Box<dyn FnOnce(&mut Guest)>;

impl Guest {
    /// Runs a scenario, unless NOVANODE_SCENARIO asks for others.
    ///
    /// With NOVANODE_KEEP_GOING set, the later scenarios still run after a failure, which saves boots while debugging.
    pub fn play(&mut self, name: &'static str, scenario: impl FnOnce(&mut Self)) {
        if !is_chosen(name) {
            return;
        }

        note_as_played(name);
        self.announce(name);
        self.attempt(name, scenario);

        while let Some(clean_up) = self.clean_ups.pop() {
            self.attempt(name, clean_up);
        }
    }

    /// Leaves a step for the end of this scenario, whether it passes or not. The last one left runs first.
    pub fn afterwards(&mut self, clean_up: impl FnOnce(&mut Self) + 'static) {
        self.clean_ups.push(Box::new(clean_up));
    }

    /// Leaves a script for the end of this scenario, as `afterwards` does.
    pub fn afterwards_sh(&mut self, script: &str) {
        let script = script.to_owned();
        self.afterwards(move |guest| {
            guest.sh(&script);
        });
    }

    /// Fails the test if a scenario has failed.
    pub fn conclude(&self) {
        assert!(self.failed.is_empty(), "failed: {:?}", self.failed);
    }

    fn attempt(&mut self, name: &'static str, step: impl FnOnce(&mut Self)) {
        let outcome = catch_unwind(AssertUnwindSafe(|| step(self)));
        if outcome.is_ok() {
            return;
        }

        if self.failed.last() != Some(&name) {
            self.failed.push(name);
            self.save_evidence(name);
        }
        if env::var_os("NOVANODE_KEEP_GOING").is_none() {
            self.conclude();
        }
    }

    pub(super) fn save_evidence(&mut self, name: &str) {
        let Some(running) = &mut self.running else { return };
        if let Ok(journal) = running.agent.try_run("journalctl -b -o short-monotonic") {
            fs::write(self.dir.join(format!("{name}.log")), journal.stdout).unwrap();
        }
        if let Ok(waits) = running.agent.try_run(SHOW_WAITS) {
            fs::write(self.dir.join(format!("{name}.waits")), waits.stdout).unwrap();
        }
    }
}

/// Whether `name` holds one of the texts in NOVANODE_SCENARIO, where spaces stand for underscores.
fn is_chosen(name: &str) -> bool {
    let wanted = env::var("NOVANODE_SCENARIO").unwrap_or_default().replace(' ', "_");
    wanted.split(',').any(|text| name.contains(text))
}

/// Tells run.sh, which fails a run in which no guest had the scenario that was asked for.
fn note_as_played(name: &str) {
    if let Some(path) = env::var_os("NOVANODE_PLAYED") {
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        writeln!(file, "{name}").unwrap();
    }
}
