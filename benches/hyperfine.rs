//! Whole processes, timed by hyperfine and measured by GNU time.

use crate::figures::Times;
use crate::harness::Guest;
use crate::support::process::{run, tool};
use serde_json::Value;
use std::path::Path;

const ROUNDS: usize = 10;

/// Where commands are measured.
pub trait Place {
    /// The stdout of a script, in which `$hyperfine` and `$time` run those tools.
    fn output(&mut self, script: &str) -> String;
}

/// This machine. Commands for it need `--root`.
pub struct Here;

impl Place for Here {
    fn output(&mut self, script: &str) -> String {
        // With cargo's library path, the peers would search it before they start.
        let mut shell = tool("bash");
        shell.env_remove("LD_LIBRARY_PATH").env("hyperfine", "hyperfine").env("time", "/usr/bin/time");

        run(shell.args(["-e", "-c", script]))
    }
}

impl Place for Guest {
    fn output(&mut self, script: &str) -> String {
        let loader = "/host/ld-linux-x86-64.so.2 --library-path /host";

        self.sh(&format!("hyperfine='{loader} /host/hyperfine' time='{loader} /host/time'\n{script}"))
    }
}

/// Gives a guest the tools. Call it before the guest is powered on.
pub fn share_tools(guest: &Guest) {
    for name in ["hyperfine", "time"] {
        guest.share_program(&Path::new("/usr/bin").join(name), name);
    }
}

/// Each command's time from start to end.
pub fn side_by_side<const COUNT: usize>(
    place: &mut impl Place,
    commands: [&str; COUNT],
    runs: usize,
) -> [Times; COUNT] {
    let each_run = |result: &Value| serde_json::from_value(result["times"].clone()).unwrap();

    in_turns(place, commands, runs, 3, each_run)
}

/// Their processor time, with that of their children. It has a mean for each round.
pub fn cpu_side_by_side<const COUNT: usize>(
    place: &mut impl Place,
    commands: [&str; COUNT],
    runs: usize,
) -> [Times; COUNT] {
    let mean = |result: &Value| vec![result["user"].as_f64().unwrap() + result["system"].as_f64().unwrap()];

    in_turns(place, commands, runs, 0, mean)
}

/// The commands take turns, so that a change in the machine's speed reaches them all.
fn in_turns<const COUNT: usize>(
    place: &mut impl Place,
    commands: [&str; COUNT],
    runs: usize,
    warm_ups: usize,
    seconds_in: impl Fn(&Value) -> Vec<f64>,
) -> [Times; COUNT] {
    let mut all = commands.map(|_| Times::default());

    for _ in 0..ROUNDS {
        for (times, result) in all.iter_mut().zip(round(place, &commands, runs / ROUNDS, warm_ups)) {
            times.0.extend(seconds_in(&result));
        }
    }
    all
}

/// Any exit status passes, so the caller has to check that once.
fn round(place: &mut impl Place, commands: &[&str], runs: usize, warm_ups: usize) -> Vec<Value> {
    let commands: Vec<String> =
        commands.iter().map(|command| format!("'{}'", command.replace('\'', r"'\''"))).collect();
    // Of udev's events, a change costs the helper most. No other command reads this.
    let report = place.output(&format!(
        "report=$(mktemp)
         ACTION=change $hyperfine --shell=none --style=none --ignore-failure --warmup={warm_ups} --runs={runs} \
           --export-json $report {} 2>/dev/null
         cat $report; rm $report",
        commands.join(" ")
    ));

    serde_json::from_str::<Value>(&report).unwrap()["results"].as_array().unwrap().clone()
}

/// What one run has used.
pub struct Usage {
    /// In seconds, to a hundredth.
    pub cpu: f64,
    /// The peak, in bytes.
    pub memory: u64,
    pub status: i32,
}

pub fn usage(place: &mut impl Place, command: &str) -> Usage {
    let said =
        place.output(&format!("{{ $time --format='%U %S %M %x' {command} 2>&1 >/dev/null || true; }} | tail -1"));
    let numbers: Vec<f64> = said.split_whitespace().map(|word| word.parse().expect(&said)).collect();

    Usage { cpu: numbers[0] + numbers[1], memory: numbers[2] as u64 * 1024, status: numbers[3] as i32 }
}

/// In bytes, the most of five runs, each of which has to end with this status.
pub fn peak_memory(place: &mut impl Place, command: &str, status: i32) -> u64 {
    let mut peak = 0;

    for _ in 0..5 {
        let usage = usage(place, command);
        assert_eq!(usage.status, status, "{command}");
        peak = peak.max(usage.memory);
    }
    peak
}
