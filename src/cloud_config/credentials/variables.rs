//! Reads credentials from `OS_*` variables: those of this process, or those that an openrc file would set.

use super::raw::{Item, RawCredentials, Spelling};
use crate::formats::openrc;
use crate::sys::Host;
use anyhow::Result;

/// The credentials in this process's environment. The files that they name are never below `--root`.
pub fn from_environment() -> Result<RawCredentials> {
    let mut raw = RawCredentials::new("the environment", Spelling::Variables, Host::new(None)?);
    raw.is_interactive = true;

    for (name, value) in std::env::vars_os() {
        let Some(key) = key_of(&name.to_string_lossy()) else { continue };

        let value = value.into_string().map_err(|_| "is not UTF-8");
        raw.set(&key, Item { value, origin: raw.source.clone() });
    }

    Ok(raw)
}

/// The credentials in the text of an openrc file. `file` is its name for messages.
pub fn from_openrc(host: &Host, file: &str, text: &str) -> Result<RawCredentials> {
    let mut raw = RawCredentials::new(file, Spelling::Variables, host.clone());

    for (name, variable) in openrc::parse(file, text)? {
        let Some(key) = key_of(&name) else { continue };

        raw.set(&key, Item { value: variable.value, origin: format!("{file}:{}", variable.line) });
    }

    Ok(raw)
}

/// The name that clouds.yaml has for a variable, such as `auth_url` for `OS_AUTH_URL`. None for any other variable.
fn key_of(variable: &str) -> Option<String> {
    let name = variable.strip_prefix("OS_")?;

    if name.contains(char::is_lowercase) { None } else { Some(name.to_ascii_lowercase()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud_config::credentials::global;

    #[test]
    fn a_host_name_outside_ascii_is_refused_in_any_letter_case() {
        let raw = from_openrc(&Host::new(None).unwrap(), "f", "export OS_AUTH_URL=http://A雲B.example/v3").unwrap();

        assert!(global::settings(&raw, None).unwrap_err().to_string().contains("is not a URL"));
    }
}
