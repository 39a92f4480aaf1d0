//! Finds where a kubelet has been told to keep its state, if not in /var/lib/kubelet.
//!
//! This runs often, so it reads only unit, environment and config files. For a unit that is not installed it only
//! looks for the unit's file.

use super::rancher_config::{RancherConfig, kubelet_flags};
use super::{Flags, UNITS};
use crate::config::Flavor;
use crate::formats::unit_file::Service;
use crate::sys::Host;
use anyhow::Result;
use std::path::PathBuf;

/// Each `--root-dir` that a kubelet on this node is configured with. Cinder CSI's records are below it.
///
/// It is an error if the files of an installed unit cannot be read, since they may name one.
pub fn root_dirs(host: &Host) -> Result<Vec<PathBuf>> {
    let mut dirs = Vec::new();

    for (unit, flavor) in UNITS {
        let Some(service) = Service::load(host, unit)? else { continue };
        let flags = configured_flags(host, unit, flavor, &service)?;
        let Some(dir) = flags.get("root-dir").map(PathBuf::from) else { continue };

        log::debug!("the kubelet of {unit} keeps its state in {}", dir.display());
        if !dirs.contains(&dir) {
            dirs.push(dir);
        }
    }

    Ok(dirs)
}

/// The flags that the kubelet of an installed unit would start with.
fn configured_flags(host: &Host, unit: &str, flavor: Flavor, service: &Service) -> Result<Flags> {
    if flavor == Flavor::Kubeadm {
        return Ok(Flags(service.command(&service.environment(host)?)));
    }

    let config = RancherConfig::read(host, flavor, service)?;
    Ok(kubelet_flags(&config.kubelet_args(unit)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::host_with;

    const K3S_CONFIG: &str = "/etc/rancher/k3s/config.yaml";

    /// The root directories of a node that has this unit with this command, and these other files.
    fn found(unit: &str, command: &str, files: &[(&str, &str)]) -> Result<Vec<String>> {
        let path = format!("/etc/systemd/system/{unit}");
        let text = format!("[Service]\nEnvironmentFile=-/etc/default/%N\nExecStart={command}\n");
        let (_dir, host) = host_with(&[&[(path.as_str(), text.as_str())], files].concat());

        Ok(root_dirs(&host)?.iter().map(|dir| dir.display().to_string()).collect())
    }

    #[test]
    fn a_kubelet_is_seen_with_or_without_a_shell() {
        let variables = [("/etc/default/kubelet", "ARGS=--v=2 --root-dir=/data\nDIR=/data\n")];

        for command in [
            "/usr/bin/kubelet $ARGS",
            "/bin/sh -c 'exec kubelet --root-dir /data'",
            "/bin/sh -c 'kubelet --root-dir=/data; echo ended'",
            "/bin/bash -ec 'exec kubelet $ARGS'",
            "/bin/sh -c 'exec kubelet $$ARGS'",
            "/bin/sh -c 'exec kubelet ${ARGS}'",
            "/bin/sh -c 'exec kubelet --root-dir=\"$${DIR}\"'",
            "/bin/sh -c 'exec kubelet --root-dir=$DIR --v=2'",
        ] {
            assert_eq!(found("kubelet.service", command, &variables).unwrap(), ["/data"], "{command}");
        }
    }

    #[test]
    fn k3s_and_rke2_name_it_in_their_files_or_on_their_command_line() {
        for (unit, program) in &UNITS[1..] {
            let config = format!("/etc/rancher/{program}/config.yaml");
            let drop_in = format!("{config}.d/10-mine.yaml");
            let in_config = (config.as_str(), "kubelet-arg: [root-dir=/config]");
            let dirs = |command: &str, files: &[(&str, &str)]| found(unit, command, files).unwrap();

            assert!(dirs("/bin/x", &[]).is_empty());
            assert_eq!(dirs("/bin/x", &[in_config]), ["/config"]);
            assert_eq!(dirs("/bin/x", &[in_config, (&drop_in, "kubelet-arg+: --root-dir=/later")]), ["/later"]);
            assert!(dirs("/bin/x", &[in_config, (&drop_in, "kubelet-arg: [v=2]")]).is_empty());
            assert_eq!(dirs("/bin/x --kubelet-arg root-dir=/flag", &[in_config]), ["/flag"]);
            assert_eq!(dirs("/bin/sh -c 'x --kubelet-arg=root-dir=/shell'", &[]), ["/shell"]);
        }
    }

    #[test]
    fn each_installed_unit_counts_and_each_directory_once() {
        let others = [
            ("/etc/systemd/system/k3s.service", ""),
            ("/etc/systemd/system/k3s-agent.service", ""),
            (K3S_CONFIG, "kubelet-arg: [root-dir=/b]"),
        ];

        assert_eq!(found("kubelet.service", "/bin/kubelet --root-dir=/a", &others).unwrap(), ["/a", "/b"]);
    }

    #[test]
    fn a_config_is_read_only_if_its_unit_is_installed() {
        let damaged = [(K3S_CONFIG, "kubelet-arg: [")];

        assert!(found("kubelet.service", "/bin/kubelet", &damaged).unwrap().is_empty());
        assert!(found("k3s.service", "/bin/k3s server", &damaged).is_err());
    }

    #[test]
    fn a_script_cannot_fill_the_memory_with_a_variable() {
        let variables = format!("A={}", "x".repeat(100_000));
        let command = format!("/bin/sh -c 'kubelet {}'", "$A ".repeat(1000));

        let error = found("kubelet.service", &command, &[("/etc/default/kubelet", &variables)]).unwrap_err();
        assert!(error.to_string().contains("more than 1 MiB"), "{error}");
    }
}
