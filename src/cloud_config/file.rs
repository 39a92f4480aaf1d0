//! Keeps cloud.conf on the node up to date, but only while it is still exactly what novanode wrote.
//!
//! The file starts with a banner and a digest of the rest, which we call its seal. That proof of authorship is in the
//! file itself, so it outlasts lost state and needs no second write.

use crate::config::{CloudConfig, Config};
use crate::formats::gcfg;
use crate::sys::write::{Content, Writer};
use crate::sys::{Host, unless_missing};
use crate::text::{quoted, sha256};
use anyhow::Result;
use std::path::Path;

const BANNER: &str = "# Written by `novanode boot`. Edit it, and novanode leaves it alone from then on.\n";
const DIGEST_PREFIX: &str = "# sha256: ";

/// What became of the file.
pub enum Outcome {
    /// It holds our text, whether or not it had to be written.
    Current,
    /// It is somebody else's, for this reason.
    LeftAlone(&'static str),
}

/// Writes `text` to `path`, unless the file there is somebody else's.
pub fn update(writer: &mut Writer, path: &Path, text: &str, config: &CloudConfig) -> Result<Outcome> {
    if let Some(reason) = reason_to_leave_alone(writer.host, path)? {
        return Ok(Outcome::LeftAlone(reason));
    }

    let owner = config.owner.resolve(writer.host)?;
    writer.write(path, Content { text: &sealed(text), mode: config.mode.0, owner: Some(owner), mask })?;
    Ok(Outcome::Current)
}

/// The warning for a file that was left alone, if its region is not the config's.
pub fn region_mismatch_warning(host: &Host, path: &Path, config: &Config) -> Option<String> {
    let config_region = config.region.as_deref()?;
    let Ok(Some(bytes)) = host.read(path) else { return None };
    let has_regional_id = config.provider_id_region().is_some();

    let file_region = match gcfg::region(&bytes) {
        Some(region) => region,
        // Only a regional provider ID needs the file to have one.
        None if has_regional_id => String::new(),
        None => return None,
    };
    if file_region == config_region {
        return None;
    }

    let consequence = if has_regional_id { ", so OCCM would reject this node's provider ID" } else { "" };
    Some(format!(
        "{} has the region {} and the config has {}{consequence}\nmake them the same; letter case counts",
        path.display(),
        quoted(&file_region),
        quoted(config_region)
    ))
}

/// Why the file is not ours to replace. None if there is no file, or if its seal is whole.
fn reason_to_leave_alone(host: &Host, path: &Path) -> Result<Option<&'static str>> {
    let Some(metadata) = unless_missing(fs_err::symlink_metadata(host.entry(path)))? else { return Ok(None) };
    if !metadata.is_file() {
        return Ok(Some("it is not a regular file, so novanode did not write it"));
    }

    let text = host.read_text(path)?.unwrap_or_default();
    if without_seal(&text).is_some_and(|body| sealed(body) == text) {
        log::debug!("{} is still as novanode wrote it", path.display());
        return Ok(None);
    }

    if text.contains(BANNER.trim_end()) {
        return Ok(Some("it was edited since novanode wrote it"));
    }
    Ok(Some("novanode did not write it"))
}

/// The body with its seal before it.
fn sealed(body: &str) -> String {
    format!("{BANNER}{DIGEST_PREFIX}{}\n{body}", sha256(body))
}

/// What follows the seal, whether or not the digest fits it. None if the text starts with no seal.
fn without_seal(text: &str) -> Option<&str> {
    let from_digest = text.strip_prefix(BANNER)?.strip_prefix(DIGEST_PREFIX)?;
    let (_digest, body) = from_digest.split_once('\n')?;

    Some(body)
}

/// The text as a dry run may show it.
///
/// The digest goes with the secrets: with the rest of the file known, it would let a password be guessed.
fn mask(text: &str) -> String {
    gcfg::mask(without_seal(text).unwrap_or(text))
}
