//! Credentials from clouds.yaml, an openrc file or the environment.
//!
//! Messages name keys and lines. They never quote a secret, or a line that might hold one.

mod clouds_yaml;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod given;
mod global;
mod openrc;
mod search;
mod shell;

use crate::config::{CredentialFile, CredentialFiles};
use crate::sys::Host;
use crate::text;
use anyhow::{Context, Result, bail};
use given::{Given, Item, Spelling};
use search::Search;
use std::path::Path;

pub enum CredentialSource {
    /// That cloud, from the usual search for clouds.yaml.
    Cloud(String),
    /// The same, with its region chosen and its missing secret supplied by the `OS_*` variables.
    CloudAndEnvironment(String),
    /// The `OS_*` variables.
    Environment,
    /// What the config names.
    Files(CredentialFiles),
}

pub struct Credentials {
    /// For `[Global]`.
    pub settings: Vec<(&'static str, String)>,
    /// Where the files that the settings name are: below `--root` only if their source was.
    pub files: Host,
    pub warnings: Vec<String>,
}

impl Credentials {
    /// A `region` chooses among those of the source, and must be one of them if there are any.
    pub fn load(host: &Host, source: &CredentialSource, region: Option<&str>) -> Result<Self> {
        let given = match source {
            CredentialSource::Cloud(name) => clouds_yaml::read(&Search::usual(host)?, Some(name), region)?,
            CredentialSource::CloudAndEnvironment(name) => cloud_and_environment(host, name, region)?,
            CredentialSource::Environment => {
                let environment = environment()?;
                match environment.text("cloud")? {
                    Some(_) if environment.has("auth_url") => {
                        bail!("the environment sets both OS_CLOUD and OS_AUTH_URL; unset the one that you do not mean")
                    }
                    Some(name) => cloud_and_environment(host, name, region)?,
                    None => environment,
                }
            }
            CredentialSource::Files(files) => configured(host, files, region)?,
        };
        let settings = global::settings(&given, region)?;
        Ok(Self { settings, files: given.files, warnings: given.warnings })
    }
}

fn environment() -> Result<Given> {
    let mut given = Given::new("the environment", Spelling::Variables, Host::new(None)?);
    given.is_interactive = true;
    for (name, value) in std::env::vars_os() {
        let value = value.into_string().map_err(|_| "is not UTF-8");
        given.set_variable(&name.to_string_lossy(), Item { value, origin: given.source.clone() });
    }
    Ok(given)
}

fn cloud_and_environment(host: &Host, name: &str, region: Option<&str>) -> Result<Given> {
    let environment = environment()?;
    let region = global::agreed_region(&environment, region)?;
    let mut given = clouds_yaml::read(&Search::usual(host)?, Some(name), region)?;
    if let Some(region) = region.filter(|_| !given.has("region_name")) {
        given.set("region_name", Item { value: Ok(region.into()), origin: environment.source.clone() });
    }
    let key = global::secret_key(&given);
    if let Some(secret) = environment.item(key).filter(|_| !given.has(key)) {
        given.set(key, secret.clone());
    }
    Ok(given)
}

fn configured(host: &Host, files: &CredentialFiles, region: Option<&str>) -> Result<Given> {
    let mut given = match &files.file {
        CredentialFile::CloudsYaml { path, cloud } => {
            clouds_yaml::read(&Search::beside(host, path), cloud.as_deref(), region)?
        }
        CredentialFile::Openrc { path } => openrc::read(host, &path.display().to_string(), &read_text(host, path)?)?,
    };
    if let Some(path) = &files.password_file {
        let (key, password) = (global::secret_key(&given), read_password(host, path)?);
        if given.secret(key).is_ok_and(|own| own.is_some_and(|own| own != password)) {
            return Err(given.error(key, format!("differs from the one in {}; keep only one", path.display())));
        }
        given.set(key, Item { value: Ok(password), origin: path.display().to_string() });
    }
    Ok(given)
}

fn read_password(host: &Host, path: &Path) -> Result<String> {
    match read_text(host, path)?.trim_end_matches(['\r', '\n']) {
        "" => bail!("{} is empty; put the password in it", path.display()),
        text if text.contains(['\r', '\n']) => {
            bail!("{} has several lines; it must hold the password and nothing else", path.display())
        }
        password => Ok(password.to_owned()),
    }
}

fn read_text(host: &Host, path: &Path) -> Result<String> {
    text::decode(&read(host, path)?).with_context(|| path.display().to_string())
}

pub fn read(host: &Host, path: &Path) -> Result<Vec<u8>> {
    host.read(path)?.with_context(|| format!("{} does not exist", text::printable(&path.display().to_string())))
}
