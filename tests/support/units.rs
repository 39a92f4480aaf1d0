//! The units that installers put on a node, and what they would start.

use super::process::run;
use super::root::Root;
use std::process::Command;

pub const KUBELET: &str = "kubelet.service";
pub const USER_ARGS: &str = "/etc/default/kubelet";
pub const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
pub const CONFIG_ARG: &str = "--config=/var/lib/kubelet/config.yaml";
pub const EXTERNAL: &str = "--cloud-provider=external";
const ARGUMENTS: &str = "$KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS";

/// The program, the unit and the subcommand.
pub const RANCHER_UNITS: [(&str, &str, &str); 4] = [
    ("k3s", "k3s.service", "server"),
    ("k3s", "k3s-agent.service", "agent"),
    ("rke2", "rke2-server.service", "server"),
    ("rke2", "rke2-agent.service", "agent"),
];

impl Root {
    pub fn install_unit(&self, unit: &str, command: &str) -> &Self {
        self.write(&format!("/usr/lib/systemd/system/{unit}"), format!("[Service]\nExecStart={command}\n"))
    }

    /// As the kubelet and kubeadm packages do.
    pub fn install_kubeadm(&self) -> &Self {
        let drop_in = format!(
            "[Service]\nEnvironment=\"KUBELET_KUBECONFIG_ARGS=--kubeconfig={KUBECONFIG}\"\n\
             Environment=\"KUBELET_CONFIG_ARGS={CONFIG_ARG}\"\n\
             EnvironmentFile=-{KUBEADM_FLAGS}\nEnvironmentFile=-{USER_ARGS}\n\
             ExecStart=\nExecStart=/usr/bin/kubelet {ARGUMENTS}\n"
        );
        self.install_unit(KUBELET, "/usr/bin/kubelet").write(USER_ARGS, "KUBELET_EXTRA_ARGS=\n");
        self.write("/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", drop_in)
    }

    pub fn extra_args(&self, arguments: &str) -> &Self {
        self.write(USER_ARGS, format!("KUBELET_EXTRA_ARGS=\"{arguments}\"\n"))
    }

    pub fn join(&self) -> &Self {
        self.write(KUBECONFIG, "kind: Config\n").write("/var/lib/kubelet/pki/kubelet-client-current.pem", "key\n")
    }

    pub fn kubeadm_reset(&self) -> &Self {
        self.remove(KUBECONFIG).remove("/var/lib/kubelet")
    }

    /// Passes the gate, and returns the arguments after `--kubeconfig`. A shell stands in for systemd.
    #[track_caller]
    pub fn start_kubelet(&self) -> Vec<String> {
        self.gate(KUBELET).exits(0);
        let drop_in = self.read("/etc/systemd/system/kubelet.service.d/zz-novanode.conf");
        let ours = drop_in.lines().filter_map(|line| line.strip_prefix("EnvironmentFile=-"));
        let files = [KUBEADM_FLAGS, USER_ARGS].into_iter().chain(ours).filter(|file| self.has(file));
        let script = format!("for file; do . \"$file\"; done; echo {ARGUMENTS}");
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("KUBELET_CONFIG_ARGS", CONFIG_ARG).args(["-ec", &script, "sh"]);
        run(shell.args(files.map(|file| self.path(file)))).split_whitespace().map(Into::into).collect()
    }

    /// The settings in the file that k3s or RKE2 reads last.
    #[track_caller]
    pub fn last_drop_in(&self, config_file: &str) -> String {
        let (_, file) = self.files(&format!("{config_file}.d")).pop_last().unwrap();
        file.text.lines().filter(|line| !line.starts_with('#')).collect()
    }
}
