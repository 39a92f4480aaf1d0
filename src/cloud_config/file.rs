//! Keeps cloud.conf up to date, but only where it is still exactly what novanode wrote.

use crate::config::{CloudConfig, Config};
use crate::formats::gcfg;
use crate::sys::Host;
use crate::sys::unless_missing;
use crate::sys::write::{Content, Writer};
use crate::text::{quoted, sha256};
use anyhow::Result;
use std::path::Path;

const BANNER: &str = "# Written by `novanode boot`. Edit it, and novanode leaves it alone from then on.\n";
const SEAL: &str = "# sha256: ";

pub enum Outcome {
    Current,
    LeftAlone(&'static str),
}

/// The proof of authorship is in the file itself, so it outlasts lost state and needs no second write.
fn sealed(body: &str) -> String {
    format!("{BANNER}{SEAL}{}\n{body}", sha256(body))
}

/// The digest goes too: with the rest of the file known, it would let a password be guessed.
fn mask(text: &str) -> String {
    gcfg::mask(body(text).unwrap_or(text))
}

fn body(text: &str) -> Option<&str> {
    Some(text.strip_prefix(BANNER)?.strip_prefix(SEAL)?.split_once('\n')?.1)
}

pub fn update(writer: &mut Writer, path: &Path, text: &str, config: &CloudConfig) -> Result<Outcome> {
    let host = writer.host;
    if let Some(metadata) = unless_missing(fs_err::symlink_metadata(host.entry(path)))? {
        if !metadata.is_file() {
            return Ok(Outcome::LeftAlone("it is not a regular file, so novanode did not write it"));
        }
        let old = host.read_text(path)?.unwrap_or_default();
        if body(&old).is_none_or(|body| sealed(body) != old) {
            let ours_once = old.contains(BANNER.trim_end());
            return Ok(Outcome::LeftAlone(if ours_once {
                "it was edited since novanode wrote it"
            } else {
                "novanode did not write it"
            }));
        }
    }
    writer.write(
        path,
        Content { text: &sealed(text), mode: config.mode.0, owner: Some(config.owner.resolve(host)?), mask },
    )?;
    Ok(Outcome::Current)
}

/// A warning about a file that was left alone.
pub fn other_region(host: &Host, path: &Path, config: &Config) -> Option<String> {
    let (ours, theirs) = (config.region.as_deref()?, gcfg::region(&host.read(path).ok()??));
    // Only a regional provider ID needs the file to have one.
    let theirs = theirs.as_deref().or(config.provider_id_region().map(|_| "")).filter(|theirs| *theirs != ours)?;
    let consequence = config.provider_id_region().map_or("", |_| ", so OCCM would reject this node's provider ID");
    Some(format!(
        "{} has the region {} and the config has {}{consequence}\nmake them the same; letter case counts",
        path.display(),
        quoted(theirs),
        quoted(ours)
    ))
}
