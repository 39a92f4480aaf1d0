//! Finds the processes that have certain files open.

use crate::sys::Host;
use crate::text::{joined, printable};
use nix::libc::makedev;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Their services or, outside any, their names. By device and inode, since a container sees other paths.
///
/// A directory cannot be mapped, and reading every memory map is most of the work.
pub fn find(host: &Host, may_be_mapped: bool, is_sought: impl Fn(u64, u64) -> bool) -> Option<String> {
    let own = std::process::id().to_string();
    let processes =
        host.list("/proc").unwrap_or_default().into_iter().filter(|pid| pid.parse::<u32>().is_ok() && *pid != own);
    let uses = |process: &Path| has_open(process, &is_sought) || may_be_mapped && has_mapped(process, &is_sought);
    let openers = processes.filter(|pid| uses(&host.path(format!("/proc/{pid}"))));
    let names: BTreeSet<String> = openers.map(|pid| describe(host, &pid)).collect();
    (!names.is_empty()).then(|| printable(&joined(names, ", ")))
}

fn has_open(process: &Path, is_sought: &impl Fn(u64, u64) -> bool) -> bool {
    let descriptors = std::fs::read_dir(process.join("fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut links = ["cwd", "root", "exe"].map(|name| process.join(name)).into_iter().chain(descriptors);
    links.any(|link| link.metadata().is_ok_and(|file| is_sought(file.dev(), file.ino())))
}

fn has_mapped(process: &Path, is_sought: &impl Fn(u64, u64) -> bool) -> bool {
    let mapped = |line: &str| {
        let mut fields = line.split_whitespace().skip(3);
        let (major, minor) = fields.next()?.split_once(':')?;
        Some((
            makedev(u32::from_str_radix(major, 16).ok()?, u32::from_str_radix(minor, 16).ok()?),
            fields.next()?.parse().ok()?,
        ))
    };
    let maps = String::from_utf8_lossy(&std::fs::read(process.join("maps")).unwrap_or_default()).into_owned();
    maps.lines().filter_map(mapped).any(|(device, inode)| is_sought(device, inode))
}

fn describe(host: &Host, pid: &str) -> String {
    let groups = host.attribute(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let service = groups.split(['/', '\n']).find(|part| part.ends_with(".service") && !part.starts_with("user@"));
    service.map_or_else(
        || format!("{} (pid {pid})", host.attribute(format!("/proc/{pid}/comm")).unwrap_or_default()),
        Into::into,
    )
}
