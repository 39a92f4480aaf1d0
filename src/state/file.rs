//! What novanode remembers: JSON files that carry the version of their format.

use crate::sys::Host;
use crate::sys::write::Writer;
use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

const VERSION: u64 = 1;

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

pub struct StateFile<'a, T> {
    pub path: &'a str,
    content: PhantomData<fn() -> T>,
}

impl<'a, T: Serialize + DeserializeOwned> StateFile<'a, T> {
    pub const fn new(path: &'a str) -> Self {
        Self { path, content: PhantomData }
    }

    pub fn load(&self, host: &Host) -> Result<Option<T>> {
        let Some(bytes) = host.read(self.path)? else { return Ok(None) };
        let damaged = || format!("{} is damaged", self.path);
        // udev's helper reads these, and the usual start saves it a pass.
        if !bytes.starts_with(format!("{{\n  \"version\": {VERSION},").as_bytes()) {
            self.refuse_newer(&bytes)?;
            serde_json::from_slice::<Header>(&bytes).with_context(damaged)?;
        }
        serde_json::from_slice(&bytes).map(Some).with_context(damaged)
    }

    /// For state that can be learned again, so that its loss must stop nothing.
    pub fn load_or_warn(&self, host: &Host) -> Option<T> {
        self.load(host).inspect_err(|error| log::warn!("{error:#}; going on without it")).ok().flatten()
    }

    /// Whether it changed. A later release's file is never replaced.
    pub fn save(&self, writer: &mut Writer, content: &T) -> Result<bool> {
        if let Some(old) = writer.host.read(self.path)? {
            self.refuse_newer(&old)?;
        }
        let text = serde_json::to_string_pretty(&Versioned { version: VERSION, content })? + "\n";
        writer.write(self.path, text.as_str())
    }

    fn refuse_newer(&self, bytes: &[u8]) -> Result<()> {
        match serde_json::from_slice(bytes) {
            Ok(Header { version }) if version > VERSION => {
                bail!(
                    "{} has format version {version} and this novanode knows only {VERSION}; upgrade novanode",
                    self.path
                )
            }
            _ => Ok(()),
        }
    }
}
