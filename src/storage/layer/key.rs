//! The key of a LUKS container. It lives only in memory, and reaches cryptsetup through a pipe.

use crate::config::KeySource;
use crate::reason::{Obstacle, Reason};
use crate::sys::machine::Tool;
use crate::sys::{Host, read_file};
use crate::text::{printable, size};
use anyhow::Result;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// It ends a key command, with all that this has started.
pub const TIMER: &str = "timeout";
const COMMAND_SECONDS: &str = "60";
/// The exit status with which `timeout` says that the time ran out.
const TIMED_OUT: i32 = 124;
/// cryptsetup's own limit.
const LONGEST_KEY: u64 = 8 << 20;

/// It has neither `Debug` nor `Display`, so that no message can hold it.
#[derive(PartialEq)]
pub struct Key(Vec<u8>);

impl Key {
    /// Any failure may pass: the network can be late, and so can whatever delivers a file.
    pub fn fetch(host: &Host, source: &KeySource) -> Result<Self> {
        let bytes = match source {
            KeySource::File(path) => {
                read_file(&host.path(path), LONGEST_KEY).map_err(|error| unavailable(source, error))?
            }
            KeySource::Command { program, arguments } => run_command(host, source, program, arguments)?,
            KeySource::Random => {
                let mut bytes = vec![0; 64];
                fs_err::File::open("/dev/urandom")?.read_exact(&mut bytes)?;
                bytes
            }
        };

        if bytes.trim_ascii().is_empty() {
            return Err(unavailable(source, "it is empty").into());
        }
        Ok(Self(bytes))
    }

    /// The key for a new container. A command is asked twice, since one that never repeats itself would lose the data.
    pub fn fetch_for_new(host: &Host, source: &KeySource) -> Result<Self> {
        let key = Self::fetch(host, source)?;

        if matches!(source, KeySource::Command { .. }) && key != Self::fetch(host, source)? {
            return Err(Reason::KeyRejected
                .because(format!(
                    "{} was another when it was asked for again, so nothing was encrypted with it\n\
                     the command has to print the key, the same each time, and nothing else",
                    describe(source)
                ))
                .into());
        }
        Ok(key)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Nothing that the command prints goes into an error, since even its stderr may hold the key.
fn run_command(host: &Host, source: &KeySource, program: &str, arguments: &[String]) -> Result<Vec<u8>> {
    let timer = Tool::new(TIMER).args(["-k", "5", COMMAND_SECONDS]).arg(program);
    let output = host.machine()?.run(&timer.unlogged_args(arguments).output_limit(LONGEST_KEY + 1))?;
    if output.stdout.len() as u64 > LONGEST_KEY {
        return Err(unavailable(source, format!("it is larger than {}", size(LONGEST_KEY))).into());
    }

    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(TIMED_OUT) => Err(unavailable(source, format!("it did not end within {COMMAND_SECONDS} s")).into()),
        _ => {
            let why =
                format!("it failed ({})\nwhat it prints is never logged; run it by hand to see why", output.status);
            Err(unavailable(source, why).into())
        }
    }
}

/// What can be said of a key without getting it: that it is missing, or a warning.
pub fn inspect(host: &Host, source: &KeySource) -> Result<Option<String>, Obstacle> {
    match source {
        KeySource::File(path) => inspect_file(host, source, path),
        KeySource::Command { program, .. } if host.machine().is_ok_and(|machine| !machine.has_program(program)) => {
            Err(Reason::ProgramMissing.because(format!("{program}, which `key-command` names, is not installed")))
        }
        KeySource::Command { .. } | KeySource::Random => Ok(None),
    }
}

fn inspect_file(host: &Host, source: &KeySource, path: &Path) -> Result<Option<String>, Obstacle> {
    let file = host.path(path).metadata().map_err(|error| unavailable(source, error))?;
    if !file.is_file() {
        return Err(unavailable(source, "it is not a file"));
    }
    if file.len() == 0 {
        return Err(unavailable(source, "it is empty"));
    }

    let is_roots = file.uid() == 0 || !host.is_live();
    if is_roots && file.mode() & 0o044 == 0 {
        return Ok(None);
    }
    Ok(Some(format!("others than root can read the key file {0}\nrun `chown root {0}; chmod 600 {0}`", path.display())))
}

/// Such as "the key in /etc/etcd.key". A command's arguments are left out.
pub fn describe(source: &KeySource) -> String {
    printable(&match source {
        KeySource::File(path) => format!("the key in {}", path.display()),
        KeySource::Command { program, .. } => format!("the key from the command {program}"),
        KeySource::Random => "a random key".into(),
    })
}

fn unavailable(source: &KeySource, why: impl std::fmt::Display) -> Obstacle {
    Reason::KeyUnavailable.because(format!("cannot get {}: {why}", describe(source)))
}
