//! Picks the keys of `[Global]` that say how to reach the cloud: which endpoints to use, and TLS.

use super::global::Settings;
use super::raw::RawCredentials;
use crate::cloud_config::keys;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// The keys for the connection. There are none for a source that leaves all of it at the default.
pub fn settings(raw: &RawCredentials) -> Result<Settings> {
    let mut settings = Vec::new();

    if let Some(interface) = interface(raw)? {
        settings.push(("os-endpoint-type", interface));
    }

    if boolean(raw, "insecure")? == Some(true) || boolean(raw, "verify")? == Some(false) {
        settings.push(("tls-insecure", "true".into()));
    } else if let Some(authority) = absolute_path(raw, "cacert")? {
        settings.push(("ca-file", authority));
    }

    let cert = absolute_path(raw, "cert")?;
    let key = absolute_path(raw, "key")?;
    if let Some(cert) = cert {
        // A certificate alone holds its key too. The controllers would ignore it unless it is named twice.
        settings.push(("cert-file", cert.clone()));
        settings.push(("key-file", key.unwrap_or(cert)));
    } else if key.is_some() {
        return Err(raw.missing(&["cert"], "a client key needs its certificate"));
    }

    Ok(settings)
}

/// Which of the catalog's endpoints to use. An old spelling such as `publicURL` becomes `public`.
fn interface(raw: &RawCredentials) -> Result<Option<String>> {
    let Some(key) = raw.first_set(&["endpoint_type", "interface"]) else { return Ok(None) };
    let written = raw.text(key)?.unwrap_or_default().to_ascii_lowercase();

    let interface = written.strip_suffix("url").unwrap_or(&written);
    if !matches!(interface, "public" | "internal" | "admin") {
        return Err(raw.error(key, "must be public, internal or admin"));
    }
    Ok(Some(interface.into()))
}

/// The value of `insecure` or `verify`, if it is set.
fn boolean(raw: &RawCredentials, key: &str) -> Result<Option<bool>> {
    let Some(text) = raw.text(key)? else { return Ok(None) };

    match keys::boolean(text) {
        Some(value) => Ok(Some(value)),
        None => Err(raw.error(key, format!("must be true or false; a CA goes in {}", raw.spelled("cacert")))),
    }
}

/// The path in a key, if it is set. It may be relative, or start with `~/`, only where a person's shell is behind it.
fn absolute_path(raw: &RawCredentials, key: &str) -> Result<Option<String>> {
    let Some(text) = raw.text(key)? else { return Ok(None) };

    if Path::new(text).is_absolute() {
        return Ok(Some(text.into()));
    }
    if !raw.is_interactive {
        return Err(raw.error(key, "must be an absolute path"));
    }

    let path: PathBuf = match text.strip_prefix("~/") {
        Some(below_home) => std::env::home_dir().context("HOME is not set")?.join(below_home),
        None => std::path::absolute(text)?,
    };
    Ok(Some(path.display().to_string()))
}
