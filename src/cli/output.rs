//! Results, which go to stdout.

use crate::text::{joined, printable, steers};
use anyhow::{Context, Result};
use serde::Serialize;
use std::io::Write;

/// Whether a result is for a person or for a program.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

/// The text made printable, with the lines after the first moved right.
pub fn indented(text: &str, columns: usize) -> String {
    joined(text.lines().map(printable), &format!("\n{:columns$}", ""))
}

/// Writes to stdout. Unlike `print!`, it makes an error and no panic of a closed pipe.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();

    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).context("cannot write to standard output")
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut text = String::new();

    for c in serde_json::to_string_pretty(value)?.chars() {
        // JSON's own escapes stop at U+001F. The rest of these can stand only inside a string.
        if c != '\n' && steers(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    print(&(text + "\n"))
}

/// The rows in aligned columns. An empty cell shows a dash.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let shown = |cell: String| if cell.is_empty() { "-".into() } else { printable(&cell) };
    let rows: Vec<[String; COLUMNS]> = rows.into_iter().map(|row| row.map(shown)).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));

    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            // Not `format!`, which panics at a width over 65,535.
            line += cell;
            line += &" ".repeat(width - cell.chars().count() + 2);
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}
