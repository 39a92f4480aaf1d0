//! Locks between novanode's processes. The kernel releases them, so a killed run leaves none behind.

use crate::sys::Host;
use crate::sys::write::create_dirs;
use anyhow::{Context, Result};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use std::fs::{File, TryLockError};

#[must_use]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Waits for it.
    pub fn exclusive(host: &Host, name: &str) -> Result<Self> {
        let file = open(host, name)?;
        file.lock().with_context(|| format!("cannot take the {name} lock"))?;
        Ok(Self { _file: file })
    }

    pub fn shared(host: &Host, name: &str) -> Result<Self> {
        let file = open(host, name)?;
        file.lock_shared().with_context(|| format!("cannot take the {name} lock"))?;
        Ok(Self { _file: file })
    }

    /// None if someone else has it.
    pub fn if_free(host: &Host, name: &str) -> Result<Option<Self>> {
        let file = open(host, name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot take the {name} lock")),
        }
    }
}

fn open(host: &Host, name: &str) -> Result<File> {
    let dir = host.path("/run/novanode/locks");
    create_dirs(&dir)?;
    // Whoever can read a file can lock it, and could then stall the boot.
    Ok(fs::OpenOptions::new().append(true).create(true).mode(0o600).open(dir.join(name))?.into_file())
}
