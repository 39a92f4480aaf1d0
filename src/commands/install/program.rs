//! Where the binary itself lives.

use crate::services::drop_in::{PACKAGED_PROGRAM, installed_program};
use crate::sys::write::Writer;
use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access, geteuid};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A purge comes after the package's files are gone.
pub const KEPT: &str = "/var/lib/novanode/novanode";
/// Where a binary may stay. A gate that named one in /tmp or a home would one day keep the kubelet from starting.
const LASTING_DIRS: [&str; 6] = ["/usr/local/bin", "/opt/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/opt/sbin"];
/// Where any other is copied to. The second is for a read-only /usr.
const DESTINATIONS: [&str; 2] = ["/usr/local/bin", "/opt/bin"];

/// The path that units and rules can rely on, with the running binary at it.
pub fn settle(writer: &mut Writer) -> Result<String> {
    let (host, running) = (writer.host, std::env::current_exe().context("cannot find the running binary")?);
    let in_dir = |dir: &str| format!("{dir}/novanode");
    let in_place = LASTING_DIRS.map(in_dir).into_iter().find(|path| host.path(path) == running);
    let file = fs_err::metadata(&running)?;
    // udev runs it as root, so nobody else may be able to change it.
    if let Some(path) = in_place.clone().filter(|_| file.uid() == geteuid().as_raw() && file.mode() & 0o022 == 0) {
        return Ok(path);
    }
    let is_writable = |dir: &&str| {
        let existing = Path::new(dir).ancestors().find(|dir| host.exists(dir));
        existing.is_some_and(|dir| access(&host.path(dir), AccessFlags::W_OK).is_ok())
    };
    let path = in_place
        .or(installed_program(host)?)
        .or_else(|| DESTINATIONS.into_iter().find(is_writable).map(in_dir))
        .with_context(|| format!("cannot copy the binary: neither {} is writable", DESTINATIONS.join(" nor ")))?;
    writer.copy_program(&running, &path).map(|()| path)
}

pub fn keep_for_purge(writer: &mut Writer) -> Result<&'static str> {
    // A chroot may have no /proc to say what is running.
    let running = std::env::current_exe().unwrap_or_else(|_| writer.host.path(PACKAGED_PROGRAM));
    writer.copy_program(&running, KEPT).map(|()| KEPT)
}
