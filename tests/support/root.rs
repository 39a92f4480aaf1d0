//! A scratch root, and the built program run under it.

use super::process::{Finished, finish};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub struct Root(TempDir);

impl Root {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Where a system path is.
    pub fn path(&self, system_path: &str) -> PathBuf {
        self.0.path().join(system_path.trim_start_matches('/'))
    }

    pub fn write(&self, system_path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(system_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, system_path: &str) -> String {
        fs::read_to_string(self.path(system_path)).expect(system_path)
    }

    pub fn config(&self, text: &str) -> &Self {
        self.write("/etc/novanode/config.yaml", text)
    }

    /// Always with `--root`, so that no test can reach a default address or a real disk.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(super::program());
        command.env_clear().arg("--root").arg(self.0.path()).args(arguments);
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.command(arguments))
    }
}
