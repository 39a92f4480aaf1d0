//! The files in cloud-init/.

use crate::example::{CONTROL_PLANE, SHA256, config_in, documents, fetched, filled, path};
use crate::support::network::Network;
use crate::support::process::{Finished, finish, run, tool};
use crate::support::root::Root;
use crate::support::volume_id;
use std::fs;
use std::os::unix::fs::PermissionsExt;

pub fn every_example() -> Vec<String> {
    let name = |file: std::io::Result<fs::DirEntry>| format!("cloud-init/{}", file.unwrap().file_name().display());
    let examples: Vec<String> = fs::read_dir(path("cloud-init")).unwrap().map(name).collect();
    assert!(examples.iter().any(|example| example == CONTROL_PLANE));
    examples
}

fn schema(network: &Network, user_data: &str) -> Finished {
    let (root, cloud_init) = (Root::new(), fetched(network, "cloud-init/usr"));
    root.write("user-data", user_data);
    let mut python = tool("/usr/bin/python3");
    python.env("PYTHONPATH", cloud_init.join("lib/python3/dist-packages")).arg("-B");
    finish(python.arg(cloud_init.join("bin/cloud-init")).args(["schema", "--config-file"]).arg(root.path("user-data")))
}

#[test]
fn each_passes_cloud_init_schema_as_written_and_filled_in() {
    let network = Network::enter();
    for example in every_example() {
        schema(&network, &fs::read_to_string(path(&example)).unwrap()).exits(0).says("Valid");
        schema(&network, &filled(&example)).exits(0).says("Valid");
    }
    schema(&network, &filled(CONTROL_PLANE).replace("content:", "contents:")).exits(1).says("contents");
}

#[test]
fn each_config_passes_config_check() {
    assert_eq!(config_in(&filled("cloud-init/kubeadm-worker.yaml"))["region"], "RegionOne");
    let etcd = &config_in(&filled(CONTROL_PLANE))["volumes"]["etcd"];
    assert_eq!([&etcd["id"], &etcd["mount"], &etcd["format"]], [&volume_id(1), "/var/lib/etcd", "if-blank"]);
    let data = &config_in(&filled("cloud-init/k3s-server.yaml"))["volumes"]["data"];
    assert_eq!(data["id"], volume_id(1));
    assert_eq!(data["binds"].as_object().unwrap().len(), 3);
    assert_eq!(config_in(&filled("cloud-init/rke2-server.yaml"))["kubelet"]["node-ip"][0], "198.51.100.0/24");
    let scratch = &config_in(&filled("cloud-init/kubeadm-worker-local-disks.yaml"))["volumes"]["scratch"];
    assert_eq!([&scratch["local"], &scratch["format"]], ["ephemeral", "if-empty"]);
}

#[test]
fn config_check_reads_the_same_config_from_the_user_data_itself() {
    for example in every_example() {
        let root = Root::new();
        root.write("user-data", filled(&example));

        let printed = root.run(&["config", "check", &root.typed("user-data")]).exits(0).never_says("warning").stdout;
        assert_eq!(documents(&printed)[0], config_in(&filled(&example)), "{example}");
    }
}

#[test]
fn a_forgotten_volume_id_is_named_with_its_line() {
    let text = fs::read_to_string(path(CONTROL_PLANE)).unwrap();
    let line = 1 + text.lines().position(|line| line.contains("${VOLUME_ID}")).unwrap();

    let finished = Root::new().run(&["config", "check", path(CONTROL_PLANE).to_str().unwrap()]);
    finished.exits(2).says(&format!("kubeadm-control-plane.yaml:{line}: \"${{VOLUME_ID}}\""));
}

/// Whether runcmd gets as far as kubeadm, or the installer of k3s or RKE2. sha256sum is real, and the rest are stand-ins.
fn reaches_kubernetes(example: &str, download: &str, failing: &str) -> bool {
    let root = Root::new();
    root.write("package", "whole").write("novanode.deb", download);
    let checksum = run(tool("sha256sum").arg(root.path("package")));
    let user_data = filled(example).replace(SHA256, &checksum[..64]).replace("/run/", "./");
    let commands = documents(&user_data)[0]["runcmd"].as_array().unwrap().clone();
    root.write("runcmd", commands.iter().map(|line| format!("{}\n", line.as_str().unwrap())).collect::<String>());
    root.write("calls", "");
    for program in ["curl", "apt-get", "novanode", "systemctl", "kubeadm", "sh"] {
        let call = format!("\"{program} $*\"");
        root.write(program, format!("#!/bin/sh\necho {call} >>calls\ncase {call} in '{failing}'*) exit 3; esac\n"));
        fs::set_permissions(root.path(program), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let search_path = format!("{}:/usr/bin:/bin", root.path("").display());
    finish(tool("/bin/sh").arg("runcmd").current_dir(root.path("")).env("PATH", search_path));
    root.read("calls").lines().any(|call| call.starts_with("kubeadm ") || call.starts_with("sh "))
}

#[test]
fn only_a_ready_node_goes_on_to_kubernetes() {
    for example in every_example() {
        assert!(reaches_kubernetes(&example, "whole", "nothing"), "{example} stops early");
        assert!(!reaches_kubernetes(&example, "cut short", "nothing"), "{example} ignores the checksum");
        for failing in ["curl", "apt-get", "novanode boot --wait-ready"] {
            assert!(!reaches_kubernetes(&example, "whole", failing), "{example} carries on after {failing}");
        }
    }
}
