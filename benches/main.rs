//! `make bench`: novanode beside its peers. It prints the rows of the tables in docs/performance.md.

#[allow(dead_code, unused_imports, unused_macros, reason = "the guest tests use the rest")]
#[path = "../tests/guest/harness/mod.rs"]
mod harness;
#[path = "../tests/support/mod.rs"]
mod support;

mod commands;
mod copy;
mod figures;
mod growth;
mod hot_plug;
mod hyperfine;
mod mounted;
mod node;
mod reboot;
mod storm;

use harness::Guest;

/// Arguments choose benchmarks by a part of their names.
fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|word| name.contains(word));
    let run_those_wanted = |group: &str, benchmarks: &[(&str, fn())]| {
        for (name, run) in benchmarks {
            if is_wanted(&format!("{group}::{name}")) {
                run();
            }
        }
    };
    println!("| Work | novanode | Beside it | Result | Target |\n|---|---|---|---|---|");

    run_those_wanted("commands", &commands::ALL);
    run_those_wanted("growth", &growth::ALL);
    run_those_wanted("guest::mounted", &mounted::ALL);
    run_those_wanted(
        "guest",
        &[
            ("reboot::with_cloud_init", reboot::with_cloud_init),
            ("reboot::bare", reboot::bare),
            ("storm", storm::new_disks_at_once),
            ("copy", copy::many_small_files),
        ],
    );

    // These share a guest.
    let mut guest: Option<Guest> = None;
    for (name, run) in hot_plug::ALL {
        if is_wanted(&format!("guest::hot_plug::{name}")) {
            run(guest.get_or_insert_with(|| node::start("bench-hot-plug")));
        }
    }
}
