//! Finds clouds.yaml, and the two files that go with it: secure.yaml and clouds-public.yaml.

use super::read_required;
use crate::formats::yaml::{self, Node};
use crate::sys::Host;
use crate::text::joined;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

/// The endings that each of the files may have, in the order in which they are tried.
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

const SYSTEM_DIRS: [&str; 2] = ["/etc/xdg/openstack", "/etc/openstack"];

/// Where to look for the files.
pub struct Search {
    /// The clouds.yaml that was named, which is then not searched for.
    clouds: Option<Location>,
    /// The same for secure.yaml.
    secure: Option<Location>,
    /// The directories to search, best first.
    dirs: Vec<Location>,
    /// Whether a person's shell is behind the search, with a home and a working directory.
    pub is_interactive: bool,
}

/// A file that was found and parsed.
pub struct Found {
    /// Its path, for messages.
    pub name: String,
    /// Where it is, and so where the files that it names are.
    pub host: Host,
    pub document: Node,
}

/// A path, and the root that it is below.
///
/// A system path is below `--root`. What the environment or the working directory names is taken as typed.
#[derive(Clone)]
struct Location {
    host: Host,
    path: PathBuf,
}

impl Search {
    /// The search for a clouds.yaml that the config names, and for the other files in the same directory.
    ///
    /// Nothing in it depends on who runs us, or where.
    pub fn beside(host: &Host, path: &Path) -> Self {
        let clouds = Location::new(host, path);

        Self { dirs: vec![clouds.parent()], clouds: Some(clouds), secure: None, is_interactive: false }
    }

    /// The search that openstacksdk makes, in its order.
    pub fn usual(host: &Host) -> Result<Self> {
        let as_typed = Host::new(None)?;
        let clouds = path_in_variable("OS_CLIENT_CONFIG_FILE").map(|path| Location::new(&as_typed, path));
        let secure = path_in_variable("OS_CLIENT_SECURE_FILE").map(|path| Location::new(&as_typed, path));

        let mut dirs = vec![Location::new(&as_typed, ".")];
        if let Some(config_home) = path_in_variable("XDG_CONFIG_HOME") {
            dirs.push(Location::new(&as_typed, config_home.join("openstack")));
        }
        if let Some(home) = path_in_variable("HOME") {
            dirs.push(Location::new(&as_typed, home.join(".config/openstack")));
        }
        for dir in SYSTEM_DIRS {
            dirs.push(Location::new(host, dir));
        }
        if let Some(clouds) = &clouds {
            dirs.push(clouds.parent());
        }

        Ok(Self { clouds, secure, dirs, is_interactive: true })
    }

    /// Finds clouds.yaml, which must exist.
    pub fn clouds(&self) -> Result<Found> {
        if let Some(found) = self.find(self.clouds.as_ref(), "clouds")? {
            return Ok(found);
        }

        let dirs = joined(self.dirs.iter().map(|dir| dir.path.display()), ", ");
        bail!("there is no clouds.yaml in {dirs}\nOS_CLIENT_CONFIG_FILE can name one elsewhere")
    }

    /// Finds secure.yaml, which holds the secrets that are kept out of clouds.yaml.
    pub fn secure(&self) -> Result<Option<Found>> {
        self.find(self.secure.as_ref(), "secure")
    }

    /// Finds clouds-public.yaml, which holds the profiles.
    pub fn profiles(&self) -> Result<Option<Found>> {
        self.find(None, "clouds-public")
    }

    /// Loads the named file, or else the first in the directories whose name starts with `stem`.
    ///
    /// A file that is named but missing, or there but unreadable, is an error: the next one may be another cloud's.
    fn find(&self, named: Option<&Location>, stem: &str) -> Result<Option<Found>> {
        if let Some(file) = named {
            return Ok(Some(file.load()?));
        }

        for dir in &self.dirs {
            for extension in EXTENSIONS {
                let file = Location::new(&dir.host, dir.path.join(format!("{stem}.{extension}")));
                if file.host.exists(&file.path) {
                    return Ok(Some(file.load()?));
                }
            }
        }
        Ok(None)
    }
}

impl Location {
    fn new(host: &Host, path: impl Into<PathBuf>) -> Self {
        Self { host: host.clone(), path: path.into() }
    }

    /// The directory that the file is in.
    fn parent(&self) -> Self {
        Self::new(&self.host, self.path.with_file_name(""))
    }

    /// Reads and parses the file.
    fn load(&self) -> Result<Found> {
        let name = self.path.display().to_string();
        log::debug!("reading {name}");

        let document = yaml::parse(&name, &read_required(&self.host, &self.path)?)?;
        Ok(Found { name, host: self.host.clone(), document })
    }
}

/// The path in an environment variable. An empty one counts as unset.
fn path_in_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;

    if value.is_empty() { None } else { Some(value.into()) }
}
