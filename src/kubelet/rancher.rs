//! k3s and RKE2, which take the kubelet's flags from `kubelet-arg` in their own config files.

use super::credentials::Credentials;
use super::flags::Flags;
use super::theirs::Theirs;
use super::{Proposal, Wanted, gated_units};
use crate::config::{Config, Flavor};
use crate::formats::unit_file::{Environment, Service, without_shell};
use crate::formats::yaml::{self, Node};
use crate::sys::Host;
use crate::sys::file_set::FileSet;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// A later file with a plain `kubelet-arg` would discard ours.
const FILE_NAME: &str = "zzz-novanode.yaml";

/// How the unit starts the program.
struct Launch {
    flags: Flags,
    environment: Environment,
    config_file: String,
}

impl Launch {
    fn read(host: &Host, flavor: Flavor, service: &Service) -> Result<Self> {
        let environment = service.environment_with(host, "", "")?;
        let flags = Flags(without_shell(service.command(&environment)));
        let from_environment =
            environment.get(&format!("{flavor}_CONFIG_FILE").to_uppercase()).filter(|file| !file.is_empty());
        let named = from_environment.map(String::as_str).or(flags.get("config")).or(flags.get("c"));
        let config_file = named.map_or_else(|| format!("/etc/rancher/{flavor}/config.yaml"), Into::into);
        Ok(Self { flags, environment, config_file })
    }

    fn drop_in(&self, name: &str) -> PathBuf {
        Path::new(&format!("{}.d", self.config_file)).join(name)
    }
}

/// The user's config files, in the order in which they apply.
struct Files(Vec<(PathBuf, Node)>);

impl Files {
    fn read(host: &Host, launch: &Launch) -> Result<Self> {
        let is_theirs =
            |name: &String| name != FILE_NAME && [".yaml", ".yml"].iter().any(|end| name.to_lowercase().ends_with(end));
        let drop_ins = host.list(launch.drop_in(""))?.into_iter().filter(is_theirs).map(|name| launch.drop_in(&name));
        let (mut files, mut set, mut series) = (Vec::new(), FileSet::new(host), yaml::Series::forgiving());
        for path in [PathBuf::from(&launch.config_file)].into_iter().chain(drop_ins) {
            if let Some(bytes) = set.read(&path)? {
                let document = series.parse(&path.to_string_lossy(), &bytes)?;
                files.push((path, document));
            }
        }
        Ok(Self(files))
    }

    fn value(&self, key: &str) -> Option<&Node> {
        self.0.iter().rev().find_map(|(_, document)| document.get(key))
    }

    /// Each with its file. `kubelet-arg` replaces the list and `kubelet-arg+` extends it.
    fn kubelet_args(&self) -> Vec<(String, String)> {
        let mut args = Vec::new();
        for (path, document) in &self.0 {
            for entry in document
                .entries()
                .unwrap_or_default()
                .iter()
                .filter(|entry| entry.key.trim_end_matches('+') == "kubelet-arg")
            {
                if !entry.key.ends_with('+') {
                    args.clear();
                }
                args.extend(
                    entry
                        .node
                        .items()
                        .iter()
                        .filter_map(|item| Some((item.text().ok()?.to_owned(), path.display().to_string()))),
                );
            }
        }
        args
    }
}

pub fn file(host: &Host, flavor: Flavor, unit: &str) -> Result<PathBuf> {
    Ok(Launch::read(host, flavor, &Service::load(host, unit)?.unwrap_or_default())?.drop_in(FILE_NAME))
}

fn data_dir(flavor: Flavor, launch: &Launch, files: &Files) -> PathBuf {
    (launch.flags.get("data-dir").or(launch.flags.get("d")))
        .or(launch.environment.get(&format!("{flavor}_DATA_DIR").to_uppercase()).map(String::as_str))
        .or(files.value("data-dir").and_then(|node| node.text().ok()))
        .map_or_else(|| Path::new("/var/lib/rancher").join(flavor.to_string()), PathBuf::from)
}

pub(super) fn credentials(host: &Host, flavor: Flavor, service: &Service) -> Result<Credentials> {
    let launch = Launch::read(host, flavor, service)?;
    Ok(Credentials::of_agent(host, flavor, &data_dir(flavor, &launch, &Files::read(host, &launch)?).join("agent")))
}

/// Whether to prepare for a unit that is not installed: once per program, if the config or its own directory announces it.
pub fn is_expected(host: &Host, config: &Config, flavor: Flavor, unit: &str) -> bool {
    gated_units(flavor).all(|sibling| !Service::is_installed(host, sibling))
        && gated_units(flavor).next() == Some(unit)
        && (config.kubelet.flavor == flavor || host.exists(format!("/etc/rancher/{flavor}")))
}

pub(super) fn propose(
    host: &Host,
    wanted: &Wanted,
    flavor: Flavor,
    unit: &str,
    service: Option<Service>,
) -> Result<Proposal> {
    let launch = Launch::read(host, flavor, service.as_ref().unwrap_or(&Service::default()))?;
    let files = Files::read(host, &launch)?;
    let file = launch.drop_in(FILE_NAME);
    let from_unit = launch.flags.all("kubelet-arg");
    let mut args = files.kubelet_args();
    args.extend(from_unit.iter().map(|arg| ((*arg).to_owned(), format!("the ExecStart of {unit}"))));
    let origin = args.iter().rfind(|(arg, _)| arg.contains("provider-id")).map_or("", |(_, origin)| origin);
    let kubelet_flags = Flags(args.iter().map(|(arg, _)| format!("--{}", arg.trim_start_matches('-'))).collect());

    let data_dir = data_dir(flavor, &launch, &files);
    let theirs = Theirs::find(host, &kubelet_flags, origin, Some(&data_dir.join("agent/etc/kubelet.conf.d")))?;

    let mut warnings = Vec::new();
    let is_agent = launch.flags.0.iter().any(|word| word == "agent");
    let controller_is_off = launch.flags.is_on("disable-cloud-controller")
        || files.value("disable-cloud-controller").is_some_and(|node| node.boolean().unwrap_or(false));
    if !is_agent && !controller_is_off && wanted.config.kubelet.external_cloud_provider {
        warnings.push(format!(
            "{flavor}'s built-in cloud controller is still on, and competes with OpenStack's\n\
             on servers, set `disable-cloud-controller: true` in {}",
            launch.config_file
        ));
    }
    let discards_ours = |(path, document): &&(PathBuf, Node)| {
        path.parent() == file.parent() && *path > file && document.get("kubelet-arg").is_some()
    };
    let added = wanted.flags(&theirs);
    let obstacle = files.0.iter().find(discards_ours).filter(|_| !added.is_empty()).map(|(later, _)| {
        format!("{} sorts after {FILE_NAME} and replaces the list; write `kubelet-arg+` there", later.display())
    });
    let is_needed = !added.is_empty() && obstacle.is_none();
    if is_needed && flavor == Flavor::Rke2 && !from_unit.is_empty() {
        warnings.push(format!(
            "--kubelet-arg in {unit} may replace the list in the config files; move it to {}",
            launch.config_file
        ));
    }
    Ok(Proposal {
        theirs,
        credentials: Credentials::of_agent(host, flavor, &data_dir.join("agent")),
        file,
        content: is_needed.then(|| yaml::emit(&serde_json::json!({"kubelet-arg+": added}))),
        obstacle,
        warnings,
    })
}
