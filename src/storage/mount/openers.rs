//! Finds the processes that have certain files open.

use crate::storage::block::device;
use crate::sys::Host;
use crate::text::{joined, printable};
use nix::NixPath;
use nix::libc;
use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::path::Path;

/// The files to look for. They go by device and inode, since a container sees other paths.
#[derive(Clone, Copy)]
pub enum Sought<'a> {
    Files(&'a HashSet<(u64, u64)>),
    /// Any file on a device with one of these numbers.
    OnDevices(&'a [String]),
}

impl Sought<'_> {
    fn includes(self, file: (u64, u64)) -> bool {
        match self {
            Self::Files(files) => files.contains(&file),
            Self::OnDevices(numbers) => numbers.contains(&device::number(file.0)),
        }
    }

    /// A lone directory cannot be mapped into memory, and reading every memory map is most of the work.
    fn may_be_mapped(self) -> bool {
        !matches!(self, Self::Files(files) if files.len() == 1)
    }
}

/// The services of those processes or, outside any service, their names. None if there are none.
pub fn find(host: &Host, sought: Sought) -> Option<String> {
    let own = std::process::id().to_string();
    let mut names = BTreeSet::new();

    for pid in host.list("/proc").unwrap_or_default() {
        if pid.parse::<u32>().is_err() || pid == own {
            continue;
        }

        let process = host.path(format!("/proc/{pid}"));
        if runs_no_program(&process) {
            continue;
        }
        if has_open(&process, sought) || sought.may_be_mapped() && has_mapped(&process, sought) {
            names.insert(describe(host, &pid));
        }
    }

    if names.is_empty() { None } else { Some(printable(&joined(names, ", "))) }
}

/// Whether it is one of the kernel's threads, or has ended. Neither keeps a file open, and most processes are such:
/// each mounted ext4 adds two.
fn runs_no_program(process: &Path) -> bool {
    std::fs::read_link(process.join("exe")).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn has_open(process: &Path, sought: Sought) -> bool {
    let mut links = Vec::from(["cwd", "root", "exe"].map(|name| process.join(name)));
    if let Ok(descriptors) = std::fs::read_dir(process.join("fd")) {
        links.extend(descriptors.flatten().map(|entry| entry.path()));
    }

    links.iter().filter_map(|link| identify(link)).any(|file| sought.includes(file))
}

/// A file's device and inode, from the kernel's memory. A plain stat would ask its FUSE or NFS server, which may hang.
fn identify(link: &Path) -> Option<(u64, u64)> {
    let mut found = MaybeUninit::<libc::statx>::zeroed();
    let flags = libc::AT_STATX_DONT_SYNC | libc::AT_NO_AUTOMOUNT;

    let status = link.with_nix_path(|path| {
        // SAFETY: the path ends in NUL, and `found` has room for all that the kernel writes.
        unsafe { libc::statx(libc::AT_FDCWD, path.as_ptr(), flags, libc::STATX_INO, found.as_mut_ptr()) }
    });
    if status != Ok(0) {
        return None;
    }

    // SAFETY: the struct holds only integers, for which the zeros that it began with are valid.
    let found = unsafe { found.assume_init() };
    Some((libc::makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino))
}

fn has_mapped(process: &Path, sought: Sought) -> bool {
    let maps = std::fs::read(process.join("maps")).unwrap_or_default();

    String::from_utf8_lossy(&maps).lines().filter_map(mapped_file).any(|file| sought.includes(file))
}

/// The device and inode in a line of /proc/PID/maps.
fn mapped_file(line: &str) -> Option<(u64, u64)> {
    let mut fields = line.split_whitespace().skip(3);
    let (major, minor) = fields.next()?.split_once(':')?;
    let device = libc::makedev(u32::from_str_radix(major, 16).ok()?, u32::from_str_radix(minor, 16).ok()?);

    Some((device, fields.next()?.parse().ok()?))
}

fn describe(host: &Host, pid: &str) -> String {
    let groups = host.attribute(format!("/proc/{pid}/cgroup")).unwrap_or_default();

    match groups.split(['/', '\n']).find(|part| part.ends_with(".service") && !part.starts_with("user@")) {
        Some(service) => service.into(),
        None => format!("{} (pid {pid})", host.attribute(format!("/proc/{pid}/comm")).unwrap_or_default()),
    }
}
