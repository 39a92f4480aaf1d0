//! Whole processes, timed by hyperfine and measured by GNU time.

use crate::figures::Times;
use crate::support::process::{finish, run, tool};
use serde_json::Value;

const ROUNDS: usize = 10;

/// They take turns, so that a change in the machine's speed reaches them all.
pub fn side_by_side<const COUNT: usize>(commands: [&str; COUNT], runs: usize) -> [Times; COUNT] {
    side_by_side_with(&[], commands, runs)
}

pub fn side_by_side_with<const COUNT: usize>(
    environment: &[(&str, &str)],
    commands: [&str; COUNT],
    runs: usize,
) -> [Times; COUNT] {
    let (mut all, report) = (commands.map(|_| Times::default()), tempfile::NamedTempFile::new().unwrap());
    for _ in 0..ROUNDS {
        let options = format!("--shell=none --style=none --warmup=3 --runs={} --export-json", runs / ROUNDS);
        // With cargo's library path, the peers would search it before they start.
        let mut hyperfine = tool("hyperfine");
        hyperfine.env_remove("LD_LIBRARY_PATH").envs(environment.iter().copied());
        run(hyperfine.args(options.split(' ')).arg(report.path()).args(commands));
        let results: Value = serde_json::from_slice(&std::fs::read(report.path()).unwrap()).unwrap();
        for (times, result) in all.iter_mut().zip(results["results"].as_array().unwrap()) {
            times.0.extend(result["times"].as_array().unwrap().iter().map(|time| time.as_f64().unwrap()));
        }
    }
    all
}

/// In bytes, the most of five runs.
pub fn peak_memory(command: &str) -> u64 {
    let measure = |_| {
        let finished = finish(tool("sh").args(["-c", &format!("exec /usr/bin/time --format=%M {command}")])).exits(0);
        finished.stderr.lines().last().unwrap().parse::<u64>().unwrap() * 1024
    };
    (0..5).map(measure).max().unwrap()
}
