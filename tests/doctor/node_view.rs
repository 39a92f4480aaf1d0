//! Identity, the kubelet, and novanode's own installation.

use crate::scene::Scene;
use crate::support::http::{Reply, Server};
use crate::support::node::{CLOUD_CONF, service};
use crate::support::process::finish;
use crate::support::root::Root;
use crate::support::units::{EXTERNAL, KUBECONFIG, KUBELET};
use crate::support::{OTHER_INSTANCE, document};
use crate::world::provided;
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

#[test]
fn each_identity_source_has_its_say() {
    let scene = Scene::healthy();
    let ask = |server: &Server| scene.doctor(&format!("--metadata-url {}", server.url()));
    let found = ask(&service(document(&scene.instance, &[]))).finds_no_fault().json();
    let sources = found["views"]["node"]["identity_sources"].as_array().unwrap();
    let said: Vec<_> = sources.iter().map(|source| json!([source["source"], source["uuid"]])).collect();
    assert_eq!(said, ["config-drive", "metadata-service", "saved", "dmi"].map(|name| json!([name, scene.instance])));
    ask(&service(document(OTHER_INSTANCE, &[]))).reports(&["identity-conflict"]).says(OTHER_INSTANCE);
    ask(&Server::on_loopback(|_| Reply::Hang)).finds_no_fault().says("no answer within 3s");
}

#[test]
fn a_saved_identity_that_the_firmware_confirms_outweighs_the_service() {
    let (scene, server) = (Scene::healthy(), service(document(OTHER_INSTANCE, &[])));
    scene.root.firmware("Other", &scene.instance, "").remove("/srv/drive/openstack");
    scene.doctor(&format!("--metadata-url {}", server.url())).reports(&["identity-conflict"]);
}

#[test]
fn a_clone_has_its_originals_identity_saved() {
    let scene = Scene::healthy();
    scene.root.clone_as(OTHER_INSTANCE).nova_firmware(OTHER_INSTANCE);
    scene.doctor("").reports(&["provider-id-other-instance", "csi-node-id-mismatch", "identity-inherited"]);
}

#[test]
fn an_empty_root_is_not_checked_and_no_default_address_is_asked() {
    crate::world::World::enter();
    let found =
        Root::new().nova("doctor --json --cloud").reports(&["identity-unknown"]).says("allows no default address");
    let views = &found.notes(&["rules-not-installed", "cluster-not-checked", "cloud-not-checked"]).json()["views"];
    assert_eq!([&views["cluster"]["checked"], &views["cloud"]["checked"]], [false, false]);
}

#[test]
fn disks_that_cannot_be_read_are_not_checked_and_the_other_views_still_are() {
    let scene = Scene::healthy();
    scene.root.remove("/proc/self/mountinfo").write("/proc/self/mountinfo/unreadable", "");
    let found = scene.doctor("--cloud").reports(&["node-unavailable"]).json();
    assert_eq!(["node", "cluster", "cloud"].map(|view| &found["views"][view]["checked"]), [false, true, true]);
    assert!(found["volumes"][0]["node"].is_null());
}

#[test]
fn the_arguments_are_the_running_kubelets_and_never_an_impostors() {
    let scene = Scene::healthy();
    scene.run_kubelet(&[EXTERNAL, "--token", "hunter2", "--manifest-url-header=a:hunter2", "--v=2"]);
    for (pid, status) in
        [(100, "Uid:\t1000\t1000\t1000\t1000\nNSpid:\t100\n"), (101, "Uid:\t0\t0\t0\t0\nNSpid:\t101\t1\n")]
    {
        for (file, text) in [("comm", "kubelet\n"), ("status", status), ("cmdline", "kubelet\0--impostor\0")] {
            scene.root.write(&format!("/proc/{pid}/{file}"), text);
        }
    }
    scene.doctor("").finds_no_fault().says("--v=2").never_says("--impostor");
    scene.root.remove("/proc/812");
    scene.doctor("").reports(&["kubelet-not-running"]).never_says("--impostor");
}

#[test]
fn the_kubelet_names_a_cloud_config_that_is_not_there() {
    let scene = Scene::healthy();
    scene.run_kubelet(&[EXTERNAL, "--cloud-config", CLOUD_CONF]).doctor("").finds_no_fault();
    scene.root.remove(CLOUD_CONF);
    scene.doctor("").reports(&["kubelet-cloud-config-missing"]).says(CLOUD_CONF);
}

#[test]
fn the_kubelet_has_a_flag_that_its_release_dropped() {
    let scene = Scene::healthy();
    let kubelet = scene.root.extra_args(&format!("--cloud-config={CLOUD_CONF}")).path("/usr/bin/kubelet");
    scene.doctor("--cloud").finds_no_fault().notes(&["partly-checked"]);

    fs::create_dir_all(kubelet.parent().unwrap()).unwrap();
    fs::set_permissions(scene.root.path("/"), fs::Permissions::from_mode(0o755)).unwrap();
    let flags = "network-plugin cni-bin-dir cni-conf-dir docker-endpoint image-pull-progress-deadline \
                 dynamic-config-dir logtostderr log-dir container-runtime keep-terminated-pod-volumes \
                 cloud-config pod-infra-container-image node-ip";
    let mut refused = Vec::new();
    for release in ["NOVANODE_OLD_KUBELET_BIN", "KUBERNETES_BIN"] {
        // Copied by another process, so that no test's child can inherit a descriptor that keeps it from being run.
        finish(Command::new("cp").arg(provided(release).join("kubelet")).arg(&kubelet)).exits(0);
        for flag in flags.split_whitespace() {
            let argument = format!("--{flag}={CLOUD_CONF}");
            let is_refused =
                finish(Command::new(&kubelet).args([&argument, "--version"])).stderr.contains("unknown flag");
            scene.root.extra_args(&argument);
            scene.doctor("--no-cluster").reports(if is_refused { &["kubelet-flag-removed"] } else { &[] });
            refused.extend((flag == "cloud-config").then_some(is_refused));
        }
    }
    assert_eq!(refused, [false, true], "one release has to know --cloud-config, and the other not");
    scene.root.extra_args("--cloud-provider=openstack");
    scene.doctor("--no-cluster").reports(&["kubelet-flag-removed"]).says("1.26 dropped it");
}

#[test]
fn rules_units_and_links_are_missing() {
    let scene = Scene::healthy();
    scene.root.remove("/dev/disk/openstack");
    scene.doctor("").reports(&["link-missing"]);
    scene.root.remove("/usr/lib/udev");
    scene.doctor("--cloud").finds_no_fault().notes(&["rules-not-installed"]);
    scene.root.remove("/etc/systemd/system/kubelet.service.d").remove("/usr/lib/systemd/system/novanode.service");
    scene.doctor("").reports(&["unit-missing", "unit-missing"]).says("kubelet.service does not wait for novanode");
}

#[test]
fn a_gate_holds_the_kubelet() {
    let scene = Scene::healthy();
    scene.root.reboot().gate(KUBELET).exits(3);
    scene.doctor("").reports(&["service-held"]);

    // It has no process, and none of novanode's flags yet. Neither is a fault of its own.
    scene.root.remove("/proc/812");
    scene.doctor("").reports(&["service-held"]);
}

#[test]
fn a_broken_config_is_a_finding_and_stops_no_view() {
    let scene = Scene::healthy();
    scene.root.config("volumse: {}");
    scene.doctor("--cloud").reports(&["config-invalid"]).has_no_note().says("volumse");
}

#[test]
fn swap_is_named_if_it_keeps_the_kubelet_from_starting() {
    let scene = Scene::healthy();
    let stopped = || scene.doctor("").reports(&["kubelet-not-running"]);
    let heading = "Filename Type Size Used Priority\n";
    scene.root.remove("/proc/812").write("/proc/swaps", heading);
    stopped().never_says("swap is on");

    scene.root.write("/proc/swaps", format!("{heading}/swap.img file 2044 0 -2\n"));
    stopped().says("swap is on (/swap.img)").says("swapoff -a");
    scene.root.write("/var/lib/kubelet/config.yaml", "kind: KubeletConfiguration\nfailSwapOn: false\n");
    stopped().never_says("swap is on");
    scene.root.extra_args("--fail-swap-on=true");
    stopped().says("swap is on");
    scene.root.remove("/var/lib/kubelet/config.yaml").extra_args("--fail-swap-on=false");
    stopped().never_says("swap is on");
}

#[test]
fn the_kubelets_own_config_is_not_taken_for_its_kubeconfig() {
    let scene = Scene::healthy();
    let has_not_joined = || {
        let found = scene.doctor("--cloud").finds_no_fault().notes(&["cluster-not-checked"]);
        found.says("a node that has not joined");
    };
    scene.root.remove("/proc/812").write(KUBECONFIG, "maxPods: 110\n");
    scene.root.extra_args(&format!("--config={KUBECONFIG} --kubeconfig=/var/lib/kubelet/kubeconfig"));
    has_not_joined();

    // Where a wrapper hides the flags, the file still says what it is.
    scene.root.write(KUBECONFIG, "kind: KubeletConfiguration\n").extra_args("--kubeconfig=/var/lib/kubelet/kubeconfig");
    has_not_joined();
}
