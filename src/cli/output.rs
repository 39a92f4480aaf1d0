//! Results go to stdout, and logs to stderr.

use crate::text::{joined, printable, steers};
use anyhow::{Context, Result};
use log::{Level, LevelFilter, Log, Metadata, Record};
use serde::Serialize;
use std::io::Write;

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("novanode")
    }

    fn log(&self, record: &Record) {
        let level = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        if self.enabled(record.metadata()) {
            // With stderr closed there is nowhere left to complain.
            let _ = std::io::stderr()
                .write_all(format!("novanode: {level}{}\n", indented(&record.args().to_string(), 2)).as_bytes());
        }
    }

    fn flush(&self) {}
}

pub fn start_logging(verbose: bool, quiet: bool) {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(if quiet {
            LevelFilter::Error
        } else if verbose {
            LevelFilter::Debug
        } else {
            LevelFilter::Info
        });
    }
}

/// Printable, with the lines after the first moved right.
pub fn indented(text: &str, columns: usize) -> String {
    joined(text.lines().map(printable), &format!("\n{:columns$}", ""))
}

pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).context("cannot write to standard output")
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    // JSON's own escapes stop at U+001F. The rest of these can stand only inside a string.
    let escape = |c: char| if c != '\n' && steers(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    print(&(serde_json::to_string_pretty(value)?.chars().map(escape).collect::<String>() + "\n"))
}

pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<[String; COLUMNS]> = rows
        .into_iter()
        .map(|row| row.map(|cell| if cell.is_empty() { "-".into() } else { printable(&cell) }))
        .collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    // Not `format!`, which panics at a width over 65,535.
    let padded = |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width - cell.chars().count());
    let line = |row: &[String; COLUMNS]| joined(row.iter().zip(widths).map(padded), "  ").trim_end().to_owned() + "\n";
    rows.iter().map(line).collect()
}
