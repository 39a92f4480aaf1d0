//! `make bench`: novanode beside its peers. It prints the table in docs/performance.md.

#[allow(dead_code, unused_imports, unused_macros, reason = "the guest tests use the rest")]
#[path = "../tests/guest/harness/mod.rs"]
mod harness;
#[path = "../tests/support/mod.rs"]
mod support;

mod commands;
mod figures;
mod hot_plug;
mod hyperfine;

use harness::Guest;

/// Arguments choose benchmarks by a part of their names.
fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|word| name.contains(word));
    println!("| Work | novanode | Beside it | Result | Target |\n|---|---|---|---|---|");
    for (name, run) in commands::ALL {
        if is_wanted(&format!("commands::{name}")) {
            run();
        }
    }
    let mut guest: Option<Guest> = None;
    for (name, run) in hot_plug::ALL {
        if is_wanted(&format!("guest::{name}")) {
            run(guest.get_or_insert_with(hot_plug::start));
        }
    }
}
