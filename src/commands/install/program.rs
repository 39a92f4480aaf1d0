//! Where the binary itself lives.

use crate::services::drop_in::{PACKAGED_PROGRAM, installed_program};
use crate::storage::mount::prepare::RELABELLER;
use crate::sys::machine::Tool;
use crate::sys::write::Writer;
use crate::sys::{Host, selinux};
use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access, geteuid};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The copy that a package leaves, since a purge comes after the package's files are gone.
pub const KEPT: &str = "/var/lib/novanode/novanode";
/// Where a binary may stay. A gate that named one in /tmp or a home would one day keep the kubelet from starting.
const LASTING_DIRS: [&str; 6] = ["/usr/local/bin", "/opt/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/opt/sbin"];
/// Where any other is copied to. The second is for a read-only /usr.
const DESTINATIONS: [&str; 2] = ["/usr/local/bin", "/opt/bin"];

/// Returns a path that units and rules can rely on, with the running binary at it.
pub fn put_in_a_lasting_place(writer: &mut Writer) -> Result<String> {
    let host = writer.host;
    let running = std::env::current_exe().context("cannot find the running binary")?;
    let in_place = LASTING_DIRS.map(program_in).into_iter().find(|path| host.path(path) == running);

    // udev runs it as root, so nobody else may be able to change it.
    let file = fs_err::metadata(&running)?;
    let is_ours_alone = file.uid() == geteuid().as_raw() && file.mode() & 0o022 == 0;

    let path = match (in_place, installed_program(host)?) {
        (Some(path), _) if is_ours_alone => {
            restore_label(host, &path)?;
            return Ok(path);
        }
        (Some(path), _) | (None, Some(path)) => path,
        (None, None) => {
            let dir = DESTINATIONS.into_iter().find(|dir| is_writable(host, dir));
            program_in(dir.with_context(|| {
                format!("cannot copy the binary: neither {} is writable", DESTINATIONS.join(" nor "))
            })?)
        }
    };
    writer.copy_program(&running, &path)?;
    Ok(path)
}

/// A binary that was moved here from a home or /tmp still has that place's SELinux label, and udev may not run it.
fn restore_label(host: &Host, path: &str) -> Result<()> {
    if host.can_act() && selinux::is_on(host) {
        Tool::new(RELABELLER).arg(path).run(host.machine()?)?;
    }
    Ok(())
}

fn program_in(dir: &str) -> String {
    format!("{dir}/novanode")
}

/// Whether a directory can be written to, or made.
fn is_writable(host: &Host, dir: &str) -> bool {
    let existing = Path::new(dir).ancestors().find(|dir| host.exists(dir));

    existing.is_some_and(|dir| access(&host.path(dir), AccessFlags::W_OK).is_ok())
}

/// Keeps a copy of the running binary, and returns its path.
pub fn keep_for_purge(writer: &mut Writer) -> Result<&'static str> {
    // A chroot may have no /proc to say what is running.
    let running = std::env::current_exe().unwrap_or_else(|_| writer.host.path(PACKAGED_PROGRAM));

    writer.copy_program(&running, KEPT)?;
    Ok(KEPT)
}
