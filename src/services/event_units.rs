//! Starts event units, and keeps their number small however many events come at once.
//!
//! One unit that has not yet looked at the disks serves for any number of events. So all callers ask systemd for the
//! same unit, and that changes the name for later callers just before it looks.

use crate::state::file::StateFile;
use crate::state::lock::{Lock, LockName, with_files};
use crate::state::{catalog, udev_copies};
use crate::sys::Host;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const NEXT: StateFile<Next> = StateFile::new(catalog::NEXT_EVENT_UNIT);
/// How many units work at once. A disk that stalls can keep two of them: one is stuck, and one waits for that.
const SLOTS: u8 = 3;
/// How long a unit waits for a slot. It then goes ahead without one, since the others may all be stuck.
const PATIENCE: Duration = Duration::from_secs(5);

/// The unit to ask for. It is not running, or has not begun to look.
#[derive(PartialEq, Serialize, Deserialize)]
struct Next {
    number: u64,
}

/// Has a unit compare the disks with the applied config. `own_instance` is for when there is no shared name. No other
/// caller may use it, since a start is lost on a unit that is already running.
pub fn start(host: &Host, own_instance: &str) -> Result<()> {
    let Some(systemd) = host.systemd() else { return Ok(()) };

    systemd.start(&shared_unit(host).unwrap_or_else(|| format!("novanode-event@{own_instance}.service")))
}

/// The unit that all callers ask for now.
pub fn shared_unit(host: &Host) -> Option<String> {
    NEXT.load_if_readable(host).map(|next| format!("novanode-event@{}-shared.service", next.number))
}

/// Waits until few enough units are at work. Events that come meanwhile start no other unit.
pub fn wait_for_a_slot(host: &Host) -> Result<Option<Lock>> {
    let deadline = host.uptime() + PATIENCE;

    while host.uptime() < deadline {
        for slot in 0..SLOTS {
            if let Some(lock) = Lock::if_free(host, LockName::EventSlot(slot))? {
                return Ok(Some(lock));
            }
        }
        host.sleep(Duration::from_millis(50));
    }
    Ok(None)
}

/// Sends later events to another unit. Each unit does this before it looks.
pub fn name_the_next(host: &Host) -> Result<()> {
    with_files(host, |writer| {
        // By the clock, so that no name comes twice even if the file is lost.
        let after_last = NEXT.load_if_readable(host).map_or(0, |last| last.number.wrapping_add(1));
        let next = Next { number: after_last.max(host.uptime().as_micros() as u64) };
        let saved = NEXT.save(writer, &next);

        // The old name must not stay, or events would be lost on this unit. A removal works even where /run is full.
        if saved.is_err() || NEXT.load_if_readable(&host.under_udev()) != Some(next) {
            writer.unlink(NEXT.path())?;
            udev_copies::renew(writer, &catalog::NEXT_EVENT_UNIT)?;
        }
        saved.map(drop)
    })
}

/// Gives the first events of this boot a shared name too.
pub fn name_the_first(host: &Host) -> Result<()> {
    if NEXT.exists(host) { Ok(()) } else { name_the_next(host) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::host_with;

    fn name_under_udev(host: &Host) -> Option<u64> {
        NEXT.load_if_readable(&host.under_udev()).map(|next| next.number)
    }

    #[test]
    fn each_unit_leaves_a_new_name() {
        let (_dir, host) = host_with(&[]);
        name_the_first(&host).unwrap();
        let first = name_under_udev(&host).unwrap();

        name_the_first(&host).unwrap();
        assert_eq!(name_under_udev(&host), Some(first));
        name_the_next(&host).unwrap();
        assert!(name_under_udev(&host).unwrap() > first);
    }

    #[test]
    fn a_name_that_cannot_be_changed_is_taken_away() {
        // A directory at the place of the temporary file makes the write fail.
        for dir in ["/run/novanode", "/run/udev/novanode"] {
            let (_dir, host) = host_with(&[("/sys/fs/selinux/enforce", "1"), ("/etc/selinux/config", "")]);
            name_the_first(&host).unwrap();
            assert!(name_under_udev(&host).is_some());

            std::fs::create_dir(host.path(dir).join(".next-event-unit.json.novanode-new")).unwrap();
            let _ = name_the_next(&host);
            assert_eq!(name_under_udev(&host), None, "{dir}");
        }
    }
}
