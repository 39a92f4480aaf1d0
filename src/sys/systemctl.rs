//! The real systemd, through `systemctl`.

use super::command;
use super::systemd::{Phase, Systemd, UnitState};
use anyhow::{Result, ensure};

const PROPERTIES: &str = "--property=ActiveState,SubState,MainPID,UnitFileState,ExecMainStartTimestampMonotonic,Job,\
                          Result,RequiredBy,BoundBy,ConsistsOf";

pub struct Systemctl;

impl Systemctl {
    pub fn start_and_wait(&self, unit: &str) -> Result<()> {
        act(&["start"], unit)
    }
}

impl Systemd for Systemctl {
    fn reload(&self) -> Result<()> {
        call(&["daemon-reload"], &[])?;
        Ok(())
    }

    fn start(&self, unit: &str) -> Result<()> {
        act(&["start", "--no-block"], unit)
    }

    fn reset_failed(&self, unit: &str) -> Result<()> {
        act(&["reset-failed"], unit)
    }

    fn restart_if_running(&self, unit: &str) -> Result<()> {
        act(&["try-restart", "--no-block"], unit)
    }

    fn stop_and_wait(&self, units: &[String]) -> Result<()> {
        call(&["stop"], units)?;
        Ok(())
    }

    fn stop_alone(&self, pattern: &str) -> Result<()> {
        act(&["stop", "--job-mode=ignore-dependencies"], pattern)
    }

    fn states(&self, units: &[String]) -> Result<Vec<UnitState>> {
        if units.is_empty() {
            return Ok(Vec::new());
        }

        let text = call(&["show", PROPERTIES], units)?;
        let blocks: Vec<&str> = text.trim().split("\n\n").collect();
        ensure!(blocks.len() == units.len(), "systemd described {} units of {}", blocks.len(), units.len());

        Ok(units.iter().zip(blocks).map(|(unit, block)| parse_state(unit, block)).collect())
    }
}

fn act(arguments: &[&str], unit: &str) -> Result<()> {
    call(arguments, &[unit.into()])?;
    Ok(())
}

fn call(arguments: &[&str], units: &[String]) -> Result<String> {
    let mut systemctl = command::new("systemctl")?;
    systemctl.arg("--no-ask-password").args(arguments);
    if !units.is_empty() {
        systemctl.arg("--").args(units);
    }

    command::run(&mut systemctl)
}

/// Reads one unit's lines of `systemctl show`.
fn parse_state(unit: &str, block: &str) -> UnitState {
    let value = |key: &str| block.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();

    let phase = match (value("ActiveState="), value("SubState=")) {
        (_, "auto-restart" | "auto-restart-queued") => Phase::AwaitingRestart,
        ("activating", "start-pre") => Phase::AtGate,
        ("activating", _) => Phase::Starting,
        ("active", "running") => Phase::Running,
        ("active" | "reloading" | "refreshing", _) => Phase::Active,
        ("deactivating", _) => Phase::Stopping,
        ("failed", _) => Phase::Failed,
        _ => Phase::Stopped,
    };

    UnitState {
        name: unit.into(),
        phase,
        main_pid: value("MainPID=").parse().unwrap_or(0),
        is_enabled: value("UnitFileState=") == "enabled",
        has_run: value("ExecMainStartTimestampMonotonic=") != "0",
        was_signalled: value("Result=") == "signal",
        has_job: !matches!(value("Job="), "" | "0"),
        required_by: unit_names(value("RequiredBy=")),
        followed_by: [unit_names(value("BoundBy=")), unit_names(value("ConsistsOf="))].concat(),
    }
}

/// A name with a backslash in it comes quoted, as for a shell.
fn unit_names(list: &str) -> Vec<String> {
    list.split_whitespace().map(|name| name.trim_matches('"').replace(r"\\", r"\")).collect()
}
