//! The hand-off to a kubelet that kubeadm's packages set up.

use crate::support::node::{CLOUD_CONF, provider_id};
use crate::support::root::Root;
use crate::support::units::{CONFIG_ARG, EXTERNAL, KUBEADM_FLAGS, KUBECONFIG, KUBELET, USER_ARGS};
use crate::support::{INSTANCE, OTHER_INSTANCE};

const OVERRIDE: &str = "/etc/systemd/system/kubelet.service.d/override.conf";
const REGIONAL: &str = "region: RegionOne\nkubelet: {regional-provider-id: true}";

fn our_flag() -> String {
    format!("--provider-id={}", provider_id(INSTANCE))
}

fn booted() -> Root {
    let node = Root::instance();
    node.install_kubeadm().boot("").exits(0);
    node
}

/// A node for each place where a user can set this provider ID, with the name that a message should give the place.
fn with_their_id(id: &str) -> Vec<(Root, &'static str)> {
    let config = format!("kind: KubeletConfiguration\nproviderID: {id}\n");
    let places = [
        (USER_ARGS, format!("KUBELET_EXTRA_ARGS=--provider-id={id}"), "KUBELET_EXTRA_ARGS"),
        (USER_ARGS, format!("KUBELET_EXTRA_ARGS='--provider_id {id}'"), "KUBELET_EXTRA_ARGS"),
        (KUBEADM_FLAGS, format!("KUBELET_KUBEADM_ARGS=\"--provider-id={id}\""), "KUBELET_KUBEADM_ARGS"),
        (OVERRIDE, format!("[Service]\nEnvironment=KUBELET_KUBEADM_ARGS=--provider-id={id}"), "KUBELET_KUBEADM_ARGS"),
        (
            OVERRIDE,
            format!("[Service]\nExecStart=\nExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS \\\n --provider-id={id}"),
            "ExecStart",
        ),
        ("/var/lib/kubelet/config.yaml", config.clone(), "/var/lib/kubelet/config.yaml"),
        ("/var/lib/kubelet/config.yaml", format!("{{\"providerID\":\"{id}\"}}"), "/var/lib/kubelet/config.yaml"),
        ("/etc/kubelet.d/deeper/10-id.conf", config, "/etc/kubelet.d/deeper/10-id.conf"),
    ];
    let node = |(file, text, origin): (&str, String, &'static str)| {
        let node = booted();
        node.extra_args("--config-dir=/etc/kubelet.d").write(file, text);
        (node, origin)
    };
    places.map(node).into()
}

#[test]
fn the_kubelet_gets_its_flags_and_keeps_the_users() {
    let node = Root::instance();
    node.install_kubeadm().extra_args("--node-labels=a=b --v=2");
    node.keeps(USER_ARGS, || node.keeps("/usr", || node.boot("").exits(0).says(&provider_id(INSTANCE))));
    assert_eq!(node.start_kubelet(), [CONFIG_ARG, &our_flag(), EXTERNAL, "--node-labels=a=b", "--v=2"]);
}

#[test]
fn a_kubelet_that_is_installed_after_boot_gets_them_at_its_first_start() {
    let node = Root::instance();
    node.boot("").exits(0).says("none is installed yet");
    assert_eq!(node.install_kubeadm().start_kubelet(), [CONFIG_ARG, &our_flag(), EXTERNAL]);
}

#[test]
fn the_flags_outlast_join_reset_and_reboot() {
    let node = booted();
    let plain = node.start_kubelet();
    node.join().write(KUBEADM_FLAGS, "KUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.7\"\n");
    assert_eq!(node.start_kubelet(), [CONFIG_ARG, &our_flag(), EXTERNAL, "--node-ip=192.0.2.7"]);
    assert_eq!(node.kubeadm_reset().start_kubelet(), plain);
    node.reboot().boot("").exits(0);
    assert_eq!(node.start_kubelet(), plain);
}

#[test]
fn a_customised_config_argument_is_kept() {
    let node = booted();
    node.write(OVERRIDE, "[Service]\nEnvironment=\"KUBELET_CONFIG_ARGS=--config=/etc/mine.yaml --v=4\"\n");
    assert_eq!(node.start_kubelet(), ["--config=/etc/mine.yaml", "--v=4", &our_flag(), EXTERNAL]);
}

#[test]
fn an_empty_provider_id_flag_of_the_users_does_not_blank_ours() {
    let arguments = booted().extra_args("--provider-id=").start_kubelet();
    assert_eq!(arguments.iter().rfind(|word| word.starts_with("--provider-id")), Some(&our_flag()));
}

#[test]
fn the_kubelet_is_held_until_there_is_an_identity() {
    let node = booted();
    node.reboot().gate(KUBELET).exits(3);
    node.nova("boot --timeout 0").exits(3);
    node.gate(KUBELET).exits(3).says("identity");
    node.boot("").exits(0);
    assert!(node.start_kubelet().contains(&our_flag()));
}

#[test]
fn no_provider_id_is_added_to_the_users_own() {
    for (node, origin) in with_their_id(&provider_id(INSTANCE)) {
        node.boot("").exits(0).says("keeps the provider ID").says(origin).never_says("warning");
        assert_eq!(node.start_kubelet()[..2], [CONFIG_ARG, EXTERNAL], "{origin}");
    }
}

#[test]
fn a_wrong_provider_id_holds_a_new_node_and_warns_on_a_joined_one() {
    for (node, origin) in with_their_id(&provider_id(OTHER_INSTANCE)) {
        for (status, finished) in
            [(4, node.gate(KUBELET)), (4, node.boot("")), (0, node.join().boot("")), (0, node.gate(KUBELET))]
        {
            finished.exits(status).says(origin).says(&provider_id(OTHER_INSTANCE)).says(&provider_id(INSTANCE));
        }
        assert!(!node.start_kubelet().contains(&our_flag()));
    }
}

#[test]
fn a_provider_id_that_the_controller_cannot_parse_or_place_is_wrong() {
    for id in [INSTANCE, "openstack:///{{instance_id}}", "k3s://node-1", &format!("openstack://Elsewhere/{INSTANCE}")] {
        booted().config(REGIONAL).extra_args(&format!("--provider-id={id}")).boot("").exits(4).says(id);
    }
}

#[test]
fn another_form_of_the_right_provider_id_is_pointed_out_and_kept() {
    let (node, regional) = (booted(), format!("openstack://RegionOne/{INSTANCE}"));
    node.extra_args(&format!("--provider-id={regional}"))
        .boot("")
        .exits(0)
        .says(&regional)
        .says(&provider_id(INSTANCE));
    assert!(!node.start_kubelet().contains(&our_flag()));
}

#[test]
fn a_control_plane_that_kubeadm_init_has_only_prepared_has_not_joined() {
    let node = booted();
    node.write(KUBECONFIG, "kind: Config").write("/etc/kubernetes/admin.conf", "kind: Config");
    node.extra_args(&format!("--provider-id={}", provider_id(OTHER_INSTANCE))).gate(KUBELET).exits(4);
}

#[test]
fn the_users_cloud_provider_flag_is_neither_repeated_nor_overridden() {
    let node = booted();
    assert_eq!(node.extra_args(EXTERNAL).start_kubelet(), [CONFIG_ARG, &our_flag(), EXTERNAL]);
    node.extra_args("--cloud-provider=openstack").boot("").exits(0).says("warning");
    assert_eq!(node.start_kubelet(), [CONFIG_ARG, &our_flag(), "--cloud-provider=openstack"]);
}

#[test]
fn of_a_unit_that_cannot_be_reached_nothing_is_claimed() {
    let (kubespray, masked) = (Root::instance(), booted());
    kubespray.install_unit(KUBELET, "/usr/local/bin/kubelet $KUBELET_ARGS");
    std::os::unix::fs::symlink("/dev/null", masked.path("/etc/systemd/system/kubelet.service")).unwrap();
    for node in [kubespray, masked] {
        node.boot("").exits(0).says("cannot give kubelet.service its provider ID").never_says("starts with");
        node.gate(KUBELET).exits(0).says("cannot give");
    }
}

#[test]
fn the_region_is_in_the_provider_id_only_when_that_is_asked_for() {
    let node = booted();
    for (config, region) in [("region: RegionOne", ""), (REGIONAL, "RegionOne")] {
        let id = format!("openstack://{region}/{INSTANCE}");
        node.config(config).boot("").exits(0);
        node.nova(&format!("provider-id --config-drive {}", node.drive())).prints(&id);
        assert_eq!(node.variable("NOVANODE_PROVIDER_ID"), id);
        assert_eq!(node.start_kubelet()[1], format!("--provider-id={id}"));
        assert!(node.read(CLOUD_CONF).contains("region = \"RegionOne\""));
    }
}

#[test]
fn a_regional_provider_id_is_checked_against_a_cloud_conf_of_the_users() {
    let node = booted();
    node.config(REGIONAL).write(CLOUD_CONF, "[Global]\nregion = regionone # theirs\n");
    node.boot("").exits(0).says("warning").says("regionone").says("RegionOne");
    node.write(CLOUD_CONF, "[global]\nRegion=\"RegionOne\"\n[Global \"other\"]\nregion = Two\n");
    node.boot("").exits(0).never_says("warning");
}

#[test]
fn flavor_none_takes_back_the_gate_and_the_flags() {
    let node = booted();
    node.config("kubelet: {flavor: none}").boot("").exits(0);
    assert!(!node.has("/etc/systemd/system/kubelet.service.d"));
    assert!(node.files("/").values().all(|file| !file.text.contains("--provider-id")));
}
