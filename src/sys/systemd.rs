//! What novanode asks of systemd, and the names that systemd gives to things.

use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

pub const LOCAL_UNITS: &str = "/etc/systemd/system";

/// Where a unit is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Stopped,
    Failed,
    /// It failed or ended, and systemd will start it again after a delay.
    AwaitingRestart,
    /// Its `ExecStartPre=` commands are running, and a gate is one of those.
    AtGate,
    Starting,
    Running,
    /// It is active with no process, as a target or a finished one-shot service is.
    Active,
    Stopping,
}

/// What systemd says of one unit.
#[derive(Clone, Debug, Default)]
pub struct UnitState {
    pub name: String,
    pub phase: Phase,
    pub main_pid: u32,
    pub is_enabled: bool,
    /// Whether its main process has been started since the machine was.
    pub has_run: bool,
    /// Whether a signal ended it, as a stop does to a gate that is waiting.
    pub was_signalled: bool,
    /// Whether a start or a stop is queued for it.
    pub has_job: bool,
    /// The units with `Requires=` on it.
    pub required_by: Vec<String>,
    /// The units with `BindsTo=` or `PartOf=` on it, which stop when it does.
    pub followed_by: Vec<String>,
}

impl UnitState {
    /// Whether it has got past its gate, and has not been stopped.
    pub fn is_up(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Running | Phase::Active)
    }

    /// Whether it is up, or on its way there.
    pub fn is_wanted(&self) -> bool {
        match self.phase {
            Phase::Stopped | Phase::Failed => self.has_job,
            Phase::Stopping => false,
            _ => true,
        }
    }
}

/// The service manager. No call waits for a service to start, since the caller may be what it is ordered after.
pub trait Systemd {
    fn reload(&self) -> Result<()>;

    /// Queues a start. That does nothing to a unit that is running.
    fn start(&self, unit: &str) -> Result<()>;

    /// Forgets a unit's failures and its recent starts, so that its start limit does not refuse the next start.
    fn reset_failed(&self, unit: &str) -> Result<()>;

    fn restart_if_running(&self, unit: &str) -> Result<()>;

    fn stop_and_wait(&self, units: &[String]) -> Result<()>;

    /// Stops the units that match, and not those that require them.
    fn stop_alone(&self, pattern: &str) -> Result<()>;

    /// The state of each unit, in the same order.
    fn states(&self, units: &[String]) -> Result<Vec<UnitState>>;

    fn state(&self, unit: &str) -> Result<UnitState> {
        self.states(&[unit.into()])?.pop().with_context(|| format!("systemd said nothing of {unit}"))
    }
}

/// The name that systemd gives the mount at `path`.
pub fn mount_unit(path: &Path) -> String {
    escape_path(path) + ".mount"
}

/// The mount point that a mount unit is named after.
pub fn path_of_mount_unit(unit: &str) -> Option<PathBuf> {
    let name = format!("/{}", unit.strip_suffix(".mount")?.replace('-', "/"));
    let bytes: Vec<u8> = percent_encoding::percent_decode_str(&name.replace("\\x", "%")).collect();

    Some(OsString::from_vec(bytes).into())
}

/// The link that has `unit` started with `target`.
pub fn wants_link(target: &str, unit: &str) -> String {
    format!("{LOCAL_UNITS}/{target}.wants/{unit}")
}

/// A path as a part of a unit's name, as `systemd-escape --path` writes it.
pub fn escape_path(path: &Path) -> String {
    let bytes = path.strip_prefix("/").unwrap_or(path).as_os_str().as_encoded_bytes();

    let mut name = String::new();
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            b'/' => name.push('-'),
            b'.' if at > 0 => name.push('.'),
            b':' | b'_' => name.push(byte.into()),
            _ if byte.is_ascii_alphanumeric() => name.push(byte.into()),
            _ => name += &format!("\\x{byte:02x}"),
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_units_are_named_as_systemd_escape_names_them() {
        for (path, unit) in
            [("/var/lib/etcd", "var-lib-etcd.mount"), ("/.a/b-c d.é%", r"\x2ea-b\x2dc\x20d.\xc3\xa9\x25.mount")]
        {
            assert_eq!(mount_unit(path.as_ref()), unit);
            assert_eq!(path_of_mount_unit(unit).unwrap(), Path::new(path));
        }
    }
}
