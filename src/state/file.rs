//! Reads and writes the JSON files in the catalog. Each starts with the version of its format.

use super::catalog::{Entry, OnDamage};
use super::udev_copies;
use crate::sys::Host;
use crate::sys::memo::Memo;
use crate::sys::write::Writer;
use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::sync::Arc;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u64,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

/// A stored file that holds a `T`.
pub struct StateFile<T> {
    entry: Entry,
    content: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> StateFile<T> {
    pub const fn new(entry: Entry) -> Self {
        Self { entry, content: PhantomData }
    }

    pub fn path(&self) -> &str {
        &self.entry.path
    }

    pub fn exists(&self, host: &Host) -> bool {
        host.exists(self.path_to_read(host))
    }

    /// The content, or None if there is no file. A damaged file is treated as the catalog says.
    pub fn load(&self, host: &Host) -> Result<Option<T>> {
        self.load_strictly(host).or_else(|error| self.on_damage(error))
    }

    /// The same for a file that grows with the volumes, and is loaded for each of them. `open` makes what is shared.
    pub fn load_shared<U>(
        &self,
        host: &Host,
        memo: &Memo<U>,
        open: impl FnOnce(T) -> Result<U>,
    ) -> Result<Option<Arc<U>>> {
        let path = self.path_to_read(host);

        let loaded = match host.read(path) {
            Ok(Some(bytes)) => memo.of(bytes, |bytes| open(self.parse(path, bytes)?)).map(Some),
            Ok(None) => Ok(None),
            Err(error) => Err(error.into()),
        };
        loaded.or_else(|error| self.on_damage(error))
    }

    /// The text, if it is laid out as this release writes it. udev's helper searches that, which is quicker than to parse.
    pub fn text_as_written(&self, host: &Host) -> Option<String> {
        let bytes = host.read(self.path_to_read(host)).ok()??;

        String::from_utf8(bytes).ok().filter(|text| self.starts_with_our_version(text.as_bytes()))
    }

    fn on_damage<U>(&self, error: anyhow::Error) -> Result<Option<U>> {
        match self.entry.on_damage {
            OnDamage::Fail => return Err(error),
            OnDamage::Warn => log::warn!("{error:#}; going on without it"),
            OnDamage::Ignore => log::debug!("{error:#}; going on without it"),
        }
        Ok(None)
    }

    /// The content of a file that can be learned again, so that its loss stops nothing.
    pub fn load_if_readable(&self, host: &Host) -> Option<T> {
        debug_assert_ne!(self.entry.on_damage, OnDamage::Fail, "damage to {} must not be passed over", self.path());

        self.load(host).ok().flatten()
    }

    /// Like `load`, but damage is always an error. This is for telling a person about it.
    pub fn load_strictly(&self, host: &Host) -> Result<Option<T>> {
        let path = self.path_to_read(host);

        host.read(path)?.map(|bytes| self.parse(path, &bytes)).transpose()
    }

    fn path_to_read(&self, host: &Host) -> &str {
        self.entry.udev_copy.filter(|_| host.is_confined()).unwrap_or(self.path())
    }

    fn parse(&self, path: &str, bytes: &[u8]) -> Result<T> {
        let damaged = || format!("{path} is damaged");

        if !self.starts_with_our_version(bytes) {
            self.refuse_newer(bytes)?;
            serde_json::from_slice::<Header>(bytes).with_context(damaged)?;
        }

        serde_json::from_slice(bytes).with_context(damaged)
    }

    /// Writes the file, and returns whether it changed. A later release's file is never replaced.
    pub fn save(&self, writer: &mut Writer, content: &T) -> Result<bool> {
        if let Some(old) = writer.host.read(self.path())? {
            self.refuse_newer(&old)?;
        }

        let text = serde_json::to_string_pretty(&Versioned { version: self.entry.version, content })? + "\n";
        let has_changed = writer.write(self.path(), text.as_str())?;

        if let Err(error) = udev_copies::renew(writer, &self.entry) {
            log::warn!("{error:#}; a disk's links by whole ID or by tag may be missing");
        }
        Ok(has_changed)
    }

    /// Whether it starts as this release writes it, which saves a pass through the whole file.
    fn starts_with_our_version(&self, bytes: &[u8]) -> bool {
        bytes.starts_with(format!("{{\n  \"version\": {},", self.entry.version).as_bytes())
    }

    fn refuse_newer(&self, bytes: &[u8]) -> Result<()> {
        let known = self.entry.version;

        if !self.starts_with_our_version(bytes)
            && let Ok(Header { version }) = serde_json::from_slice(bytes)
            && version > known
        {
            bail!(
                "{} has format version {version} and this novanode knows only {known}; upgrade novanode",
                self.path()
            );
        }
        Ok(())
    }
}
