//! Copies of the stored files that udev's helper reads, for a node with SELinux.
//!
//! A policy may keep udev out of /var/lib and of other services' directories in /run. The copies lie in udev's own
//! directories and take their labels, so they need no policy module and outlast a relabel. They only ever name links and units.

use super::catalog::{self, Entry, UDEV_COPY_DIRS, UDEV_HOOK_FLAG};
use crate::sys::write::{RunMode, Writer};
use crate::sys::{Host, selinux};
use anyhow::Result;

const COPIED: [Entry; 5] =
    [catalog::VOLUME_IDS, catalog::TAGS, catalog::CURRENT_IDENTITY, catalog::ARRIVALS, catalog::NEXT_EVENT_UNIT];

/// Makes a file's copy what the file now is. Callers hold the lock on our files.
pub fn renew(writer: &Writer, entry: &Entry) -> Result<()> {
    let Some(copy) = entry.udev_copy else { return Ok(()) };
    let Some(mut writer) = own_writer(writer) else { return Ok(()) };

    match writer.host.read_text(&*entry.path)? {
        Some(text) => writer.write(copy, text.as_str())?,
        None => writer.remove(copy)?,
    };
    Ok(())
}

/// The same for every file, since an earlier release or a boot without SELinux makes no copies.
pub fn renew_all(writer: &Writer) -> Result<()> {
    COPIED.iter().try_for_each(|entry| renew(writer, entry))
}

/// Tells the udev rules that a config is in force. Callers hold the config lock.
pub fn turn_on_the_hook(writer: &Writer) -> Result<()> {
    if let Some(mut writer) = own_writer(writer) {
        writer.write(UDEV_HOOK_FLAG, "")?;
    }
    Ok(())
}

/// Removes the copies and the flag.
pub fn remove_all(host: &Host) -> Result<()> {
    let mut writer = Writer::new(host, RunMode::Act);

    UDEV_COPY_DIRS.iter().try_for_each(|dir| writer.remove_files_in(dir))
}

/// None where there are to be no copies. It is not the caller's writer, since a copy is no change to report.
fn own_writer<'a>(callers: &Writer<'a>) -> Option<Writer<'a>> {
    let wants_copies = callers.mode == RunMode::Act && selinux::is_on(callers.host);

    wants_copies.then(|| Writer::new(callers.host, RunMode::Act))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::file::StateFile;
    use crate::testing::host_with;
    use std::collections::BTreeMap;

    const SELINUX: [(&str, &str); 2] = [("/sys/fs/selinux/enforce", "1"), ("/etc/selinux/config", "")];
    const FILE: StateFile<BTreeMap<String, u32>> = StateFile::new(catalog::VOLUME_IDS);

    fn save(host: &Host, mode: RunMode, number: u32) {
        FILE.save(&mut Writer::new(host, mode), &[("number".into(), number)].into()).unwrap();
    }

    fn seen_by_udev(host: &Host) -> Option<u32> {
        FILE.load(&host.under_udev()).unwrap().map(|content| content["number"])
    }

    #[test]
    fn with_selinux_udev_reads_a_copy_that_follows_the_file() {
        let (_dir, host) = host_with(&SELINUX);
        save(&host, RunMode::Act, 1);
        save(&host, RunMode::DryRun, 2);
        std::fs::remove_file(host.path(FILE.path())).unwrap();
        assert_eq!(seen_by_udev(&host), Some(1));

        renew_all(&Writer::new(&host, RunMode::Act)).unwrap();
        assert_eq!(seen_by_udev(&host), None);
    }

    #[test]
    fn there_are_no_copies_until_selinux_is_turned_on() {
        let (_dir, host) = host_with(&SELINUX[..1]);
        save(&host, RunMode::Act, 1);
        assert_eq!(seen_by_udev(&host), Some(1));
        assert!(!host.exists("/etc/udev"));

        Writer::new(&host, RunMode::Act).write(SELINUX[1].0, "").unwrap();
        assert_eq!(seen_by_udev(&host), None);
        renew_all(&Writer::new(&host, RunMode::Act)).unwrap();
        assert_eq!(seen_by_udev(&host), Some(1));
    }

    #[test]
    fn a_copy_that_cannot_be_written_does_not_fail_the_file() {
        let (_dir, host) = host_with(&[SELINUX[0], SELINUX[1], ("/etc/udev", "not a directory")]);
        save(&host, RunMode::Act, 1);

        assert_eq!(FILE.load(&host).unwrap().unwrap()["number"], 1);
    }
}
