//! Locks between novanode's processes. The kernel releases them, so a killed run leaves none behind.

use super::catalog::LOCKS_DIR;
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer, create_dirs};
use anyhow::{Context, Result};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::marker::PhantomData;
use std::time::Duration;

/// Every lock, in the order in which they are taken. A thread waits only for one that comes after all that it holds,
/// so no two can wait for each other. Debug builds check that.
#[derive(Clone, Copy, Debug)]
pub enum LockName<'a> {
    /// One of the few that an event unit holds while it works. It waits for one only for a time.
    EventSlot(u8),
    /// Held by the one process that asks Nova for late tags. Nobody waits for it.
    TagFollower,
    /// Shared by every `boot` while it runs, so that others can tell that one does.
    Boot,
    /// Held while a config is applied or the gates change.
    Config,
    /// Held by the one event that waits for a volume's lock. Nobody waits for it.
    NextInLine(&'a str),
    /// Held for the whole of any change to one volume. Only that volume's own disk and paths can stall it.
    Volume(&'a str),
    /// Held while the metadata service is asked for tags, which has a time limit.
    Tags,
    /// Held while the kubelet's files change. They may be on a volume, so only the kubelet waits for this.
    Kubelet,
    /// Held while cloud.conf is written. It too may be on a volume.
    CloudConf,
    /// Held for a change to novanode's own files on the root disk, and across nothing else.
    Files,
    /// Held while a request to the metadata service is booked.
    MetadataRequests,
}

impl LockName<'_> {
    /// Its place in the order, and its file. The files have the names that the first release gave them.
    fn rank_and_file(self) -> (u8, String) {
        match self {
            Self::EventSlot(number) => (0, format!("event-slot-{number}")),
            Self::TagFollower => (1, "tag-follower".into()),
            Self::Boot => (2, "boot".into()),
            Self::Config => (3, "config".into()),
            Self::NextInLine(name) => (4, format!("next-in-line-{name}")),
            Self::Volume(name) => (5, format!("volume-{name}")),
            Self::Tags => (6, "tags".into()),
            Self::Kubelet => (7, "kubelet".into()),
            Self::CloudConf => (8, "cloud-conf".into()),
            Self::Files => (9, "files".into()),
            Self::MetadataRequests => (10, "metadata-requests".into()),
        }
    }
}

thread_local! {
    /// The rank and file of each lock that this thread holds.
    static HELD: RefCell<Vec<(u8, String)>> = const { RefCell::new(Vec::new()) };
}

/// A lock that is held until this is dropped.
#[must_use]
pub struct Lock {
    file: File,
    name: (u8, String),
    /// It stays with its thread, which keeps the list of what it holds.
    not_send: PhantomData<*const ()>,
}

impl Lock {
    /// Waits for the lock.
    pub fn exclusive(host: &Host, name: LockName) -> Result<Self> {
        let lock = Self::open_in_order(host, name)?;

        lock.file.lock().with_context(|| lock.failure())?;
        Ok(lock)
    }

    /// Waits for a lock that others may hold too.
    pub fn shared(host: &Host, name: LockName) -> Result<Self> {
        let lock = Self::open_in_order(host, name)?;

        lock.file.lock_shared().with_context(|| lock.failure())?;
        Ok(lock)
    }

    /// Takes the lock only if nobody has it. That never waits, so it may be done in any order.
    pub fn if_free(host: &Host, name: LockName) -> Result<Option<Self>> {
        let lock = Self::open(host, name)?;

        match lock.file.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| lock.failure()),
        }
    }

    /// Waits for the lock until a moment of uptime, and then gives up. That too may be done in any order.
    pub fn by(host: &Host, name: LockName, deadline: Duration) -> Result<Option<Self>> {
        loop {
            let lock = Self::if_free(host, name)?;
            if lock.is_some() || host.uptime() >= deadline {
                return Ok(lock);
            }
            host.sleep(Duration::from_millis(20));
        }
    }

    /// Waits for the lock, except in a dry run, which takes none because that would make a file.
    pub fn unless_dry_run(host: &Host, name: LockName, mode: RunMode) -> Result<Option<Self>> {
        match mode {
            RunMode::Act => Self::exclusive(host, name).map(Some),
            RunMode::DryRun => Ok(None),
        }
    }

    fn open_in_order(host: &Host, name: LockName) -> Result<Self> {
        let wanted = name.rank_and_file();
        HELD.with_borrow(|held| debug_assert!(held.iter().all(|lock| *lock < wanted), "{wanted:?} after {held:?}"));

        Self::open(host, name)
    }

    fn open(host: &Host, name: LockName) -> Result<Self> {
        let name = name.rank_and_file();
        let dir = host.path(LOCKS_DIR);
        create_dirs(&dir)?;

        // Whoever can read a file can lock it, and could then stall the boot.
        let file = fs::OpenOptions::new().append(true).create(true).mode(0o600).open(dir.join(&name.1))?;

        HELD.with_borrow_mut(|held| held.push(name.clone()));
        Ok(Self { file: file.into_file(), name, not_send: PhantomData })
    }

    fn failure(&self) -> String {
        format!("cannot take the {} lock", self.name.1)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is starting has a copy of the descriptor.
        let _ = self.file.unlock();

        HELD.with_borrow_mut(|held| {
            if let Some(at) = held.iter().rposition(|lock| *lock == self.name) {
                held.remove(at);
            }
        });
    }
}

/// Changes novanode's own files under their lock. `change` must touch no disk but the root disk.
pub fn with_files<T>(host: &Host, change: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
    let _lock = Lock::exclusive(host, LockName::Files)?;

    change(&mut Writer::new(host, RunMode::Act))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::host_with;

    #[test]
    #[should_panic(expected = "after")]
    fn waiting_for_a_lock_out_of_order_is_caught() {
        let (_dir, host) = host_with(&[]);
        let _files = Lock::exclusive(&host, LockName::Files).unwrap();

        let _volume = Lock::exclusive(&host, LockName::Volume("etcd"));
    }
}
