//! `config check`: every mistake in a config, and what is only doubtful. Its result is also the public JSON.

use super::Context;
use crate::cloud_config;
use crate::config::review::Review;
use crate::config::user_data::{self, Unpacked};
use crate::config::{self, Config};
use crate::formats::yaml::PlacedError;
use crate::services::dependents;
use crate::sys::{FILE_LIMIT, read_at_most};
use anyhow::{Error, Result};
use serde::Serialize;
use std::fmt;
use std::path::Path;

#[derive(Serialize)]
pub struct Verdict {
    pub valid: bool,
    pub mistakes: Vec<MistakeRow>,
    pub warnings: Vec<String>,
    /// Merged, with its defaults filled in and its secrets masked. None unless it is valid.
    pub config: Option<Config>,
}

#[derive(Serialize)]
pub struct MistakeRow {
    /// None where the mistake is on no one line. The message then names the file.
    pub file: Option<String>,
    pub line: Option<usize>,
    pub message: String,
}

/// Checks `file`, which may be `-` for stdin, or else the node's own files.
pub fn run(context: &Context, file: Option<&Path>) -> Verdict {
    let host = &context.host;
    let Unpacked { files, mut warnings } = match read(context, file) {
        Ok(unpacked) => unpacked,
        Err(error) => {
            return Verdict {
                valid: false,
                mistakes: vec![MistakeRow::of(&error)],
                warnings: Vec::new(),
                config: None,
            };
        }
    };

    let (review, config) = Review::of(files, |config| cloud_config::check(host, config));
    warnings.extend(cloud_config::warnings(host, &config));
    warnings.extend(dependents::warn_of_misspelt_services(host, &config.volumes));

    let valid = review.mistakes.is_empty();
    Verdict {
        valid,
        mistakes: review.mistakes.iter().map(MistakeRow::of).collect(),
        warnings,
        config: valid.then_some(config),
    }
}

fn read(context: &Context, file: Option<&Path>) -> Result<Unpacked> {
    // That is the file that `boot` would read, so it cannot be user-data.
    if let Some(file) = &context.config_file {
        return Ok(Unpacked::plain(&file.display().to_string(), config::read_named_file(file)?));
    }
    let Some(file) = file else {
        return Ok(Unpacked { files: config::read_system_files(&context.host)?, warnings: Vec::new() });
    };

    if file == Path::new("-") {
        return user_data::unpack("stdin", read_at_most(std::io::stdin(), FILE_LIMIT, "stdin")?);
    }
    user_data::unpack(&file.display().to_string(), config::read_named_file(file)?)
}

impl MistakeRow {
    fn of(error: &Error) -> Self {
        match error.downcast_ref::<PlacedError>() {
            Some(PlacedError { place, message }) => {
                Self { file: Some(place.file().into()), line: Some(place.line()), message: message.clone() }
            }
            None => Self { file: None, line: None, message: format!("{error:#}") },
        }
    }
}

impl fmt::Display for MistakeRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            write!(f, "{file}:{line}: ")?;
        }
        f.write_str(&self.message)
    }
}
