//! Log lines, which go to stderr.

use super::output::indented;
use crate::progress::{self, Audience};
use log::{Level, LevelFilter, Log, Metadata, Record};
use std::io::IsTerminal;

/// Writes novanode's own log lines, and not those of its libraries.
struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("novanode")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }

        // The number is syslog's priority, which the journal takes from the start of each line.
        let (label, priority) = match record.level() {
            Level::Error => ("error: ", "<3>"),
            Level::Warn => ("warning: ", "<4>"),
            Level::Info => ("", "<6>"),
            Level::Debug | Level::Trace => ("", "<7>"),
        };
        let start = if progress::audience() == Audience::Journal { priority } else { "" };

        let text = format!("novanode: {label}{}", indented(&record.args().to_string(), 2));
        progress::write_lines(&text.lines().map(|line| format!("{start}{line}\n")).collect::<String>());
    }

    fn flush(&self) {}
}

pub fn start(level: LevelFilter) {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(level);
    }

    progress::set_audience(audience());
}

/// Whether `--quiet` was given.
pub fn is_quiet() -> bool {
    log::max_level() == LevelFilter::Error
}

/// Whether `--verbose` was given.
pub fn is_verbose() -> bool {
    log::max_level() >= LevelFilter::Debug
}

fn audience() -> Audience {
    if is_journal() {
        return Audience::Journal;
    }

    let can_redraw = std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|kind| kind != "dumb");
    if can_redraw && !is_quiet() { Audience::Terminal } else { Audience::Log }
}

/// systemd names the journal's stream in a variable. A child inherits that even if its stderr leads elsewhere.
fn is_journal() -> bool {
    let Ok(stream) = std::env::var("JOURNAL_STREAM") else { return false };

    nix::sys::stat::fstat(std::io::stderr()).is_ok_and(|file| stream == format!("{}:{}", file.st_dev, file.st_ino))
}
