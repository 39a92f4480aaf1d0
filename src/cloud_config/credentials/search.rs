//! Finds clouds.yaml and the files that go with it.

use crate::formats::yaml::{self, Node};
use crate::sys::Host;
use crate::text::joined;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// What the environment or the working directory names is taken as typed; a system path is below `--root`.
#[derive(Clone)]
struct Location {
    host: Host,
    path: PathBuf,
}

pub struct Search {
    clouds: Option<Location>,
    secure: Option<Location>,
    dirs: Vec<Location>,
    pub is_interactive: bool,
}

pub struct Found {
    pub name: String,
    pub host: Host,
    pub document: Node,
}

impl Search {
    /// For a file that the config names. Nothing depends on who runs us, or where.
    pub fn beside(host: &Host, path: &Path) -> Self {
        let clouds = Location { host: host.clone(), path: path.to_owned() };
        Self { dirs: vec![clouds.dir()], clouds: Some(clouds), secure: None, is_interactive: false }
    }

    /// In the order of openstacksdk.
    pub fn usual(host: &Host) -> Result<Self> {
        let own = Host::new(None)?;
        let typed = |path: PathBuf| Location { host: own.clone(), path };
        let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let clouds = variable("OS_CLIENT_CONFIG_FILE").map(typed);
        let mut dirs = vec![typed(".".into())];
        dirs.extend(variable("XDG_CONFIG_HOME").map(|dir| typed(dir.join("openstack"))));
        dirs.extend(variable("HOME").map(|dir| typed(dir.join(".config/openstack"))));
        dirs.extend(
            ["/etc/xdg/openstack", "/etc/openstack"].map(|dir| Location { host: host.clone(), path: dir.into() }),
        );
        dirs.extend(clouds.as_ref().map(Location::dir));
        Ok(Self { clouds, secure: variable("OS_CLIENT_SECURE_FILE").map(typed), dirs, is_interactive: true })
    }

    pub fn clouds(&self) -> Result<Found> {
        self.find(self.clouds.as_ref(), "clouds")?.with_context(|| {
            let dirs = joined(self.dirs.iter().map(|dir| dir.path.display()), ", ");
            format!("there is no clouds.yaml in {dirs}\nOS_CLIENT_CONFIG_FILE can name one elsewhere")
        })
    }

    pub fn secure(&self) -> Result<Option<Found>> {
        self.find(self.secure.as_ref(), "secure")
    }

    pub fn profiles(&self) -> Result<Option<Found>> {
        self.find(None, "clouds-public")
    }

    /// A file that is named but missing, or there but unreadable, is an error: the next one may be another cloud's.
    fn find(&self, named: Option<&Location>, stem: &str) -> Result<Option<Found>> {
        let candidates = self.dirs.iter().flat_map(|dir| {
            EXTENSIONS.map(|extension| Location { path: dir.path.join(stem).with_extension(extension), ..dir.clone() })
        });
        let found = named.cloned().or_else(|| { candidates }.find(|file| file.host.exists(&file.path)));
        found.map(Location::load).transpose()
    }
}

impl Location {
    fn dir(&self) -> Self {
        Self { host: self.host.clone(), path: self.path.with_file_name("") }
    }

    fn load(self) -> Result<Found> {
        let name = self.path.display().to_string();
        let document = yaml::parse(&name, &super::read(&self.host, &self.path)?)?;
        Ok(Found { name, host: self.host, document })
    }
}
