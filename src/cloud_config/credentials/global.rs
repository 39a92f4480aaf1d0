//! Turns what a source says into the keys of cloud.conf's `[Global]`.
//!
//! Those are Keystone's URL, the keys that say who logs in (`login`), the region, and the keys that say how to reach
//! the cloud (`connection`).

use super::raw::RawCredentials;
use super::{connection, login};
use crate::text::quoted;
use anyhow::Result;
use reqwest::Url;

/// Keys of `[Global]` with their values, in the order in which they are written.
pub type Settings = Vec<(&'static str, String)>;

/// Checks the credentials, and returns their keys for `[Global]`. `region` is the config's.
pub fn settings(raw: &RawCredentials, region: Option<&str>) -> Result<Settings> {
    let region = agreed_region(raw, region)?;
    let url = auth_url(raw, region)?;

    let mut settings = vec![("auth-url", url.clone())];
    settings.extend(login::settings(raw, &url)?);
    if let Some(region) = region {
        settings.push(("region", region.to_owned()));
    }
    settings.extend(connection::settings(raw)?);

    Ok(settings)
}

/// The region that the source or the config names. If both name one, it must be the same.
pub fn agreed_region<'a>(raw: &'a RawCredentials, wanted: Option<&'a str>) -> Result<Option<&'a str>> {
    let Some(own) = raw.text("region_name")? else { return Ok(wanted) };

    if let Some(wanted) = wanted
        && wanted != own
    {
        let conflict = format!(
            "is {}, but the config's region is {}\nmake them the same; letter case counts",
            quoted(own),
            quoted(wanted)
        );
        return Err(raw.error("region_name", conflict));
    }
    Ok(Some(own))
}

/// Keystone's URL, with `{region_name}` filled in.
fn auth_url(raw: &RawCredentials, region: Option<&str>) -> Result<String> {
    const KEY: &str = "auth_url";
    const NOT_A_URL: &str = "is not a URL such as https://keystone.example.com:5000/v3";

    let Some(written) = raw.text(KEY)? else {
        return Err(raw.missing(&[KEY], "give Keystone's URL; Horizon shows it under API Access"));
    };

    let mut url = written.trim().to_owned();
    if let Some(region) = region {
        url = url.replace("{region_name}", region);
    }
    if url.contains(['{', '}']) {
        return Err(raw.error(KEY, "has an unfilled {placeholder}; only {region_name} is filled, given a region"));
    }

    let Ok(parsed) = Url::parse(&url) else { return Err(raw.error(KEY, NOT_A_URL)) };
    if parsed.authority().contains('@') {
        return Err(raw.error(KEY, "holds a user or a password, which would end up in logs; remove that part"));
    }

    // The parser mends missing slashes and spaces, but it is the text that goes into cloud.conf.
    let is_well_formed = url.contains("://") && !url.contains(' ');
    if !is_well_formed || !matches!(parsed.scheme(), "http" | "https") {
        return Err(raw.error(KEY, NOT_A_URL));
    }
    Ok(url)
}
