//! Child processes.

use crate::text::{joined, printable};
use anyhow::{Context, Result, bail};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Mutex;

/// Searched after PATH, which udev does not set and cron sets without sbin.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Between its fork and its exec, a child holds every descriptor of every thread, and so keeps their disks and
/// mounts busy. Children start one at a time, and only under this lock.
static SPAWNING: Mutex<()> = Mutex::new(());

/// Runs `work` while no child starts, for a descriptor that must be gone once `work` has closed it. To wait for
/// `spawn` afterwards is not enough: that returns when the child has let go of one descriptor, and the kernel may not
/// have reached the others.
pub fn without_spawns<T>(work: impl FnOnce() -> T) -> T {
    let _alone = SPAWNING.lock();
    work()
}

/// Where a program is installed.
pub fn find(program: &str) -> Result<PathBuf> {
    let search = format!("{}:{SYSTEM_PATH}", std::env::var("PATH").unwrap_or_default());

    for dir in search.split(':').filter(|dir| dir.starts_with('/')) {
        let path = Path::new(dir).join(program);
        if path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0) {
            return Ok(path);
        }
    }
    bail!("{program} is not installed")
}

/// A command whose process dies with us, so that a killed run leaves no mkfs or cp racing with the next.
pub fn new(program: &str) -> Result<Command> {
    let mut command = Command::new(find(program)?);
    command.env("LC_ALL", "C").stdin(Stdio::null());

    // SAFETY: the closure makes one system call and neither allocates nor locks, as is required after a fork.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };
    Ok(command)
}

/// Runs a command to its end, however it ends.
pub fn output(command: &mut Command) -> Result<Output> {
    output_with(command, &[], None, None)
}

/// The same, with more arguments that no message shows, and with bytes on its stdin. It has to read those before it
/// prints much. With a `limit`, only that much of its stdout is read, and none of its stderr.
pub fn output_with(
    command: &mut Command,
    unlogged: &[String],
    input: Option<&[u8]>,
    limit: Option<u64>,
) -> Result<Output> {
    let description = describe(command);
    log::debug!("running {description}");

    command.args(unlogged).stdout(Stdio::piped()).stderr(if limit.is_some() { Stdio::null() } else { Stdio::piped() });
    if input.is_some() {
        command.stdin(Stdio::piped());
    }

    let spawned = without_spawns(|| command.spawn());
    spawned.and_then(|child| finish(child, input, limit)).with_context(|| format!("cannot run {description}"))
}

fn finish(mut child: Child, input: Option<&[u8]>, limit: Option<u64>) -> io::Result<Output> {
    if let (Some(mut stdin), Some(input)) = (child.stdin.take(), input) {
        // A command that ends without reading says why by itself.
        let _ = stdin.write_all(input);
    }
    let Some(limit) = limit else { return child.wait_with_output() };

    // The pipe is then closed, which ends a command that goes on printing.
    let mut stdout = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take(limit).read_to_end(&mut stdout)?;
    }
    Ok(Output { status: child.wait()?, stdout, stderr: Vec::new() })
}

/// Runs a command that has to succeed, and returns its stdout.
pub fn run(command: &mut Command) -> Result<String> {
    let output = output(command)?;

    require_success(&describe(command), &output)
}

/// The stdout of a command that succeeded. For one that failed, the error carries what it said.
pub fn require_success(command_line: &str, output: &Output) -> Result<String> {
    if !output.status.success() {
        bail!("`{command_line}` failed ({}): {}", output.status, output_tail(output));
    }

    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The last few lines that a command printed, as one line.
pub fn output_tail(output: &Output) -> String {
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    printable(&lines[lines.len().saturating_sub(4)..].join("; "))
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    joined([program].into_iter().chain(command.get_args()).map(|word| word.display()), " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_starts_only_after_work_without_spawns() {
        let dir = tempfile::tempdir().unwrap();
        let started = dir.path().join("started");
        std::thread::scope(|scope| {
            without_spawns(|| {
                scope.spawn(|| run(new("touch").unwrap().arg(&started)).unwrap());
                std::thread::sleep(std::time::Duration::from_millis(200));
                assert!(!started.exists());
            });
        });
        assert!(started.exists());
    }
}
