//! Reads OpenStack credentials from clouds.yaml, an openrc file or the environment.
//!
//! There are two steps. A source is first read into `RawCredentials`, which judges nothing (`clouds_yaml`,
//! `variables`). `global` then checks those, and picks the keys of cloud.conf's `[Global]` that one login needs.
//!
//! Messages name keys and lines. They never quote a secret, or a line that might hold one.

mod clouds_yaml;
mod connection;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod global;
mod login;
mod raw;
mod search;
mod variables;

use crate::config::{CredentialFile, CredentialFiles};
use crate::sys::Host;
use crate::text::{decode, printable};
use anyhow::{Context, Result, bail};
use raw::{Item, RawCredentials};
use search::Search;
use std::path::Path;

/// Where to take credentials from.
pub enum CredentialSource {
    /// The cloud of this name, from the usual search for clouds.yaml.
    Cloud(String),
    /// The same, with its region chosen and its missing secret supplied by the `OS_*` variables.
    CloudAndEnvironment(String),
    /// The `OS_*` variables, of which `OS_CLOUD` may name a cloud.
    Environment,
    /// The files that the config names.
    Files(CredentialFiles),
}

/// One complete login, in the controllers' terms.
pub struct Credentials {
    /// The keys and values for `[Global]`.
    pub settings: Vec<(&'static str, String)>,
    /// Where the files that the settings name are: below `--root` only if their source was.
    pub files: Host,
    pub warnings: Vec<String>,
}

impl Credentials {
    /// Reads and checks the credentials. A `region` chooses among those of the source, and must be one of them if
    /// there are any.
    pub fn load(host: &Host, source: &CredentialSource, region: Option<&str>) -> Result<Self> {
        let raw = match source {
            CredentialSource::Cloud(name) => clouds_yaml::read(&Search::usual(host)?, Some(name), region)?,
            CredentialSource::CloudAndEnvironment(name) => from_cloud_and_environment(host, name, region)?,
            CredentialSource::Environment => from_environment(host, region)?,
            CredentialSource::Files(files) => from_configured_files(host, files, region)?,
        };
        log::debug!("taking the credentials from {}", raw.source);

        let settings = global::settings(&raw, region)?;
        let used: Vec<&str> = settings.iter().map(|(_, value)| value.as_str()).collect();
        let look_alikes = raw.look_alike_warnings(&used);

        Ok(Self { settings, files: raw.files, warnings: [raw.warnings, look_alikes].concat() })
    }
}

/// Reads the `OS_*` variables, or the cloud that `OS_CLOUD` names.
fn from_environment(host: &Host, region: Option<&str>) -> Result<RawCredentials> {
    let environment = variables::from_environment()?;
    let Some(cloud) = environment.text("cloud")? else { return Ok(environment) };

    if environment.has("auth_url") {
        bail!("the environment sets both OS_CLOUD and OS_AUTH_URL; unset the one that you do not mean");
    }
    from_cloud_and_environment(host, cloud, region)
}

/// Reads a cloud from clouds.yaml. Only its region and its secret may come from the environment, if it lacks them.
fn from_cloud_and_environment(host: &Host, cloud: &str, region: Option<&str>) -> Result<RawCredentials> {
    let environment = variables::from_environment()?;
    let region = global::agreed_region(&environment, region)?;
    let mut raw = clouds_yaml::read(&Search::usual(host)?, Some(cloud), region)?;

    if let Some(region) = region
        && !raw.has("region_name")
    {
        raw.set("region_name", Item { value: Ok(region.into()), origin: environment.source.clone() });
    }

    let secret_key = login::secret_key(&raw);
    if let Some(secret) = environment.item(secret_key)
        && !raw.has(secret_key)
    {
        log::debug!("the cloud has no {secret_key}, so the environment's is used");
        raw.set(secret_key, secret.clone());
    }

    Ok(raw)
}

/// Reads the clouds.yaml or openrc file that the config names, and its password file if it names one.
fn from_configured_files(host: &Host, files: &CredentialFiles, region: Option<&str>) -> Result<RawCredentials> {
    let mut raw = match &files.file {
        CredentialFile::CloudsYaml { path, cloud } => {
            clouds_yaml::read(&Search::beside(host, path), cloud.as_deref(), region)?
        }
        CredentialFile::Openrc { path } => {
            variables::from_openrc(host, &path.display().to_string(), &read_text(host, path)?)?
        }
    };

    if let Some(path) = &files.password_file {
        add_password_file(&mut raw, host, path)?;
    }
    Ok(raw)
}

/// Takes the secret from a file of its own. It replaces a prompt or a placeholder, but not another real secret.
fn add_password_file(raw: &mut RawCredentials, host: &Host, path: &Path) -> Result<()> {
    let secret_key = login::secret_key(raw);
    let password = read_password(host, path)?;

    if let Ok(Some(own)) = raw.secret(secret_key)
        && own != password
    {
        return Err(raw.error(secret_key, format!("differs from the one in {}; keep only one", path.display())));
    }

    raw.set(secret_key, Item { value: Ok(password), origin: path.display().to_string() });
    Ok(())
}

/// The one line in a password file.
fn read_password(host: &Host, path: &Path) -> Result<String> {
    let text = read_text(host, path)?;
    let password = text.trim_end_matches(['\r', '\n']);

    if password.is_empty() {
        bail!("{} is empty; put the password in it", path.display());
    }
    if password.contains(['\r', '\n']) {
        bail!("{} has several lines; it must hold the password and nothing else", path.display());
    }
    Ok(password.to_owned())
}

/// The text of a file that must exist, in whichever encoding an editor saved it.
fn read_text(host: &Host, path: &Path) -> Result<String> {
    decode(&read_required(host, path)?).with_context(|| path.display().to_string())
}

/// The bytes of a file that must exist.
pub fn read_required(host: &Host, path: &Path) -> Result<Vec<u8>> {
    host.read(path)?.with_context(|| format!("{} does not exist", printable(&path.display().to_string())))
}
