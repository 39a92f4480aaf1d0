//! The seam behind which novanode acts: mounting, running tools, systemd and the clock.
//!
//! Linux stands behind it on a node, and a simulation in the tests. Under `--root` nothing does. Paths here are
//! system paths.

use super::command;
use super::systemd::Systemd;
use crate::text::joined;
use anyhow::Result;
use std::ffi::OsString;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

/// A program to run, with its arguments.
pub struct Tool {
    pub program: &'static str,
    pub arguments: Vec<OsString>,
    /// What it reads on stdin. This is how a key is passed, since anyone can read the arguments.
    pub input: Option<Vec<u8>>,
    /// Further arguments, which are the user's, and stay out of every message.
    pub unlogged_arguments: Vec<String>,
    /// For a program of the user's: its stdout is cut off after so many bytes, and its stderr is thrown away.
    pub output_limit: Option<u64>,
    /// Whether SELinux chooses its domain. Otherwise it stays in novanode's.
    pub has_own_domain: bool,
}

impl Tool {
    pub fn new(program: &'static str) -> Self {
        Self {
            program,
            arguments: Vec::new(),
            input: None,
            unlogged_arguments: Vec::new(),
            output_limit: None,
            has_own_domain: false,
        }
    }

    pub fn in_own_domain(self) -> Self {
        Self { has_own_domain: true, ..self }
    }

    pub fn unlogged_args(self, arguments: &[String]) -> Self {
        Self { unlogged_arguments: arguments.into(), ..self }
    }

    pub fn output_limit(self, bytes: u64) -> Self {
        Self { output_limit: Some(bytes), ..self }
    }

    pub fn input(self, bytes: &[u8]) -> Self {
        Self { input: Some(bytes.into()), ..self }
    }

    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn args<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        self.arguments.extend(arguments.into_iter().map(OsString::from));
        self
    }

    /// Runs it, and returns its stdout. It has to succeed.
    pub fn run(&self, machine: &dyn Machine) -> Result<String> {
        let output = machine.run(self)?;
        let arguments = joined(self.arguments.iter().map(|argument| argument.display()), " ");

        command::require_success(&format!("{} {arguments}", self.program), &output)
    }
}

/// How to take a mount away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unmount {
    /// Only once nothing uses it, so that the disk is free afterwards.
    WhenIdle,
    /// At once, with whatever is mounted below it, however busy it is.
    Lazily,
}

/// Whether a directory can be written to, even by root.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    Immutable,
    Writable,
}

/// All that novanode does to a node, besides writing files and disks.
pub trait Machine: Debug + Send + Sync {
    /// None where systemd does not run.
    fn systemd(&self) -> Option<&dyn Systemd>;

    /// The time since the kernel started.
    fn uptime(&self) -> Duration;

    fn sleep(&self, duration: Duration);

    fn has_program(&self, program: &str) -> bool;

    /// Runs a tool to its end, however it ends.
    fn run(&self, tool: &Tool) -> Result<Output>;

    /// Whether the services would see what this process mounts.
    fn shares_mounts_with_init(&self) -> bool;

    fn mount(&self, device: &Path, filesystem: &str, options: &str, target: &Path) -> Result<()>;

    /// Mounts what fstab has for this path.
    fn mount_from_fstab(&self, target: &Path) -> Result<()>;

    /// Shows a directory at a second place, without the mounts below it. The new mount is shared, as the kubelet
    /// needs, but in a peer group of its own.
    fn bind(&self, source: &Path, target: &Path) -> Result<()>;

    /// Keeps later mounts below this one from showing anywhere else.
    fn make_private(&self, target: &Path) -> Result<()>;

    fn unmount(&self, target: &Path, how: Unmount) -> Result<()>;

    /// Whether the filesystem that is mounted here has shut down, and fails every request.
    fn is_shut_down(&self, target: &Path) -> bool;

    /// Whether the filesystem that is mounted here would refuse any write. Asking changes no file.
    fn refuses_writes(&self, target: &Path) -> bool;

    /// Sets a directory's protection, and returns whether that changed. One that is missing or is a mounted
    /// filesystem's root is left alone.
    fn protect(&self, dir: &Path, wanted: Protection) -> Result<bool>;

    /// Where the files at a path really are, if mounts are only simulated.
    fn backing_path(&self, _path: &Path) -> Option<PathBuf> {
        None
    }

    /// A simulation runs on one thread, so that a seed always gives the same history.
    fn allows_threads(&self) -> bool {
        true
    }
}
