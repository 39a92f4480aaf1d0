//! Calls to systemd. None waits for a service to start, since our caller may be what it is ordered after.

use super::{Host, command};
use anyhow::Result;
use std::path::Path;

pub const LOCAL_UNITS: &str = "/etc/systemd/system";

pub struct Systemd(());

#[derive(Debug, Default)]
pub struct UnitState {
    pub active: String,
    pub sub: String,
    pub main_pid: u32,
    pub is_enabled: bool,
    /// Whether its main process has ever been started since the machine was.
    pub has_run: bool,
}

impl UnitState {
    /// Running, or on its way there.
    pub fn is_wanted(&self) -> bool {
        matches!(self.active.as_str(), "active" | "activating" | "reloading")
    }
}

impl Systemd {
    /// None under `--root`, and in a chroot or container that systemd does not run.
    pub fn of(host: &Host) -> Option<Self> {
        (host.is_live() && Path::new("/run/systemd/system").is_dir() && !host.is_chroot()).then_some(Self(()))
    }

    pub fn reload(&self) -> Result<()> {
        self.call(&["daemon-reload"]).map(drop)
    }

    pub fn start(&self, unit: &str) -> Result<()> {
        self.call(&["start", "--no-block", "--", unit]).map(drop)
    }

    pub fn restart_if_running(&self, unit: &str) -> Result<()> {
        self.call(&["try-restart", "--no-block", "--", unit]).map(drop)
    }

    pub fn stop_and_wait(&self, units: &[String]) -> Result<()> {
        let units = units.iter().map(String::as_str);
        self.call(&["stop", "--"].into_iter().chain(units).collect::<Vec<_>>()).map(drop)
    }

    /// Without stopping what requires them, and so that none stays listed as failed.
    pub fn stop_only(&self, patterns: &[String]) -> Result<()> {
        for pattern in patterns {
            self.call(&["stop", "--job-mode=ignore-dependencies", "--", pattern])?;
            // It fails for a unit that is not loaded, which has then not failed either.
            let _ = self.call(&["reset-failed", "--", pattern]);
        }
        Ok(())
    }

    /// Through the unit that systemd made of fstab, so with the check that fstab asks for.
    pub fn mount(&self, target: &Path) -> Result<()> {
        self.call(&["start", "--", &mount_unit(target)]).map(drop)
    }

    /// Starts a unit that failed, without sitting out its restart delay or its start limit.
    pub fn retry(&self, unit: &str) -> Result<()> {
        self.call(&["reset-failed", "--", unit])?;
        self.call(&["restart", "--no-block", "--", unit]).map(drop)
    }

    pub fn state(&self, unit: &str) -> Result<UnitState> {
        let text = self.call(&[
            "show",
            "--property=ActiveState,SubState,MainPID,UnitFileState,ExecMainStartTimestampMonotonic",
            "--",
            unit,
        ])?;
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
        Ok(UnitState {
            active: value("ActiveState=").into(),
            sub: value("SubState=").into(),
            main_pid: value("MainPID=").parse().unwrap_or(0),
            is_enabled: value("UnitFileState=") == "enabled",
            has_run: value("ExecMainStartTimestampMonotonic=") != "0",
        })
    }

    fn call(&self, arguments: &[&str]) -> Result<String> {
        command::run(command::new("systemctl")?.arg("--no-ask-password").args(arguments))
    }
}

/// The name that systemd gives the mount at `path`.
pub fn mount_unit(path: &Path) -> String {
    escape_path(path) + ".mount"
}

/// The link that has `unit` started with `target`.
pub fn wants_link(target: &str, unit: &str) -> String {
    format!("{LOCAL_UNITS}/{target}.wants/{unit}")
}

pub fn escape_path(path: &Path) -> String {
    let bytes = path.strip_prefix("/").unwrap_or(path).as_os_str().as_encoded_bytes();
    let escape = |(at, &byte): (usize, &u8)| match byte {
        b'/' => "-".into(),
        b'.' if at > 0 => ".".into(),
        _ if byte.is_ascii_alphanumeric() || b":_".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    bytes.iter().enumerate().map(escape).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn mount_units_are_named_as_systemd_escape_names_them() {
        assert_eq!(super::mount_unit("/var/lib/etcd".as_ref()), "var-lib-etcd.mount");
        assert_eq!(super::mount_unit("/.a/b-c d.é%".as_ref()), r"\x2ea-b\x2dc\x20d.\xc3\xa9\x25.mount");
    }
}
