//! `boot` as a whole: its files, its report, and a config that is broken.

use crate::support::node::{CLOUD_CONF, ClosedPort, NODE_ENV, provider_id, service, side_by_side};
use crate::support::process::finish;
use crate::support::root::Root;
use crate::support::units::KUBELET;
use crate::support::{INSTANCE, OTHER_INSTANCE, document, volume_id};
use std::fs;
use std::process::Command;

fn kubeadm_node() -> Root {
    let node = Root::instance();
    node.install_kubeadm().config("region: RegionOne");
    node
}

#[test]
fn a_shell_reads_node_env_as_text_whatever_the_server_is_called() {
    let (node, mut awkward) = (Root::new(), document(INSTANCE, &[]));
    awkward["name"] = "é 'a' \"b\" $(touch ran) `touch ran` \\ #;\nNOVANODE_INSTANCE_ID=forged".into();
    node.drive_says(&awkward).config("region: Region One").boot("").exits(0);
    for (name, value) in [
        ("INSTANCE_ID", INSTANCE),
        ("PROVIDER_ID", &provider_id(INSTANCE)),
        ("NAME", &awkward["name"].as_str().unwrap().replace('\n', " ")),
        ("HOSTNAME", "node-1"),
        ("AVAILABILITY_ZONE", "zone-a"),
        ("REGION", "Region One"),
    ] {
        assert_eq!(node.variable(&format!("NOVANODE_{name}")), value);
    }
    assert!(!node.has("/ran"));
}

#[test]
fn a_second_run_changes_nothing_and_says_so() {
    let node = kubeadm_node();
    node.virtio("vdb", &volume_id(1));
    node.drive_says(&document(INSTANCE, &[(&volume_id(1), "data")])).join();
    node.boot("-v").exits(0).says(NODE_ENV).says(CLOUD_CONF).never_says("nothing changed");
    node.keeps("/", || node.boot("").exits(0).says("nothing changed"));
    node.keeps("/", || node.boot("--dry-run").exits(0).says("nothing would change"));
}

#[test]
fn json_says_which_steps_changed() {
    let node = kubeadm_node();
    let changed_steps = || {
        let report = node.boot("--json").exits(0).json();
        let steps = report["steps"].as_array().unwrap().iter().filter(|step| step["changed"] == true);
        let names: Vec<String> = steps.map(|step| step["name"].as_str().unwrap().into()).collect();
        assert_eq!(report["changed"], !names.is_empty());
        names
    };
    assert_eq!(changed_steps(), ["config", "identity", "cloud-config", "kubelet", "state"]);
    assert_eq!(changed_steps(), [""; 0]);
    node.remove(CLOUD_CONF);
    assert_eq!(changed_steps(), ["cloud-config"]);
}

#[test]
fn json_reports_a_failure_too() {
    let report = Root::new().nova("boot --json --timeout 0").exits(3).json();
    let identity = report["steps"].as_array().unwrap().iter().find(|step| step["name"] == "identity");
    assert_eq!(identity.unwrap()["status"], "failed");
}

#[test]
fn a_quiet_run_that_goes_well_says_nothing() {
    let finished = kubeadm_node().boot("-q").exits(0);
    assert_eq!(finished.stdout + &finished.stderr, "");
}

#[test]
fn a_dry_run_shows_the_difference_and_writes_nothing() {
    let node = kubeadm_node();
    let first = node.keeps("/", || node.boot("--dry-run -v").exits(0));
    first.says(&format!("+NOVANODE_INSTANCE_ID={INSTANCE}")).says(&format!("--provider-id={}", provider_id(INSTANCE)));
    node.boot("").exits(0);
    node.config("region: RegionTwo");
    node.keeps("/", || node.boot("--dry-run").exits(0)).says("-region = \"RegionOne\"").says("+region = \"RegionTwo\"");
}

#[test]
fn runs_at_once_leave_what_one_run_would() {
    let (node, alone) = (kubeadm_node(), kubeadm_node());
    side_by_side(0..8, |_| drop(node.boot("").exits(0)));
    alone.boot("").exits(0);
    let contents = |root: &Root| root.files("/").into_values().map(|file| file.text).collect::<Vec<_>>();
    assert_eq!(contents(&node), contents(&alone));
}

#[test]
fn modes_do_not_depend_on_the_umask() {
    let modes = |umask: &str| {
        let node = kubeadm_node();
        let boot = node.command(&["boot", "--config-drive", &node.drive()]);
        let mut shell = Command::new("sh");
        shell.args(["-c", "umask $0; exec \"$@\"", umask]).arg(boot.get_program()).args(boot.get_args());
        finish(&mut shell).exits(0);
        let files = node.files("/");
        assert_eq!([NODE_ENV, CLOUD_CONF].map(|file| files[&node.path(file)].mode), [0o644, 0o600]);
        files.into_values().map(|file| file.mode).collect::<Vec<_>>()
    };
    assert_eq!(modes("000"), modes("077"));
}

#[test]
fn a_run_that_finds_no_identity_leaves_the_old_files() {
    let node = kubeadm_node();
    node.boot("").exits(0);
    node.keeps("/", || node.nova("boot --timeout 0").exits(3));
}

#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let node = kubeadm_node();
    node.boot("").exits(0);
    // Unlike a mode, a directory in the temporary file's place stops root too.
    fs::create_dir(node.path("/run/novanode/.node.env.novanode-new")).unwrap();
    node.keeps(NODE_ENV, || node.config("region: RegionTwo").boot("").exits(1).says(NODE_ENV));
}

#[test]
fn a_broken_config_with_no_earlier_plan_changes_nothing_and_lets_no_kubelet_start() {
    let node = kubeadm_node();
    node.config("regoin: RegionOne");
    node.keeps("/etc", || node.boot("").exits(2).says("regoin"));
    assert!(!node.has(NODE_ENV));
    node.nova("gate check kubelet.service").exits(3);
}

#[test]
fn with_a_broken_config_the_last_applied_plan_stays_in_force_across_reboots() {
    let node = kubeadm_node();
    node.config("region: RegionOne\nkubelet: {regional-provider-id: true}").boot("").exits(0);
    let before = node.start_kubelet();
    node.config("kubelet: [");
    for _ in 0..2 {
        node.keeps("/etc", || node.boot("").exits(2).says("stays in force"));
        assert_eq!(node.start_kubelet(), before);
        node.reboot();
    }
}

#[test]
fn garbage_in_the_config_does_not_drop_the_wait_for_a_volume() {
    let node = kubeadm_node();
    node.config(&format!("volumes: {{etcd: {{id: {}, mount: /var/lib/etcd, wait: 0}}}}", volume_id(1)));
    node.boot("").exits(3).says("not attached");
    node.gate(KUBELET).exits(3).says("etcd");
    node.config("\0").reboot().boot("").exits(2);
    node.gate(KUBELET).exits(3).says("etcd");
}

#[test]
fn an_edit_counts_only_once_boot_has_applied_it() {
    let node = kubeadm_node();
    node.boot("").exits(0);
    let before = node.start_kubelet();
    assert_eq!(node.config("kubelet: {external-cloud-provider: false}").start_kubelet(), before);
    node.boot("").exits(0);
    assert_eq!(node.start_kubelet(), before[..2]);
}

#[test]
fn state_from_a_later_release_is_not_overwritten() {
    let (node, saved) = (kubeadm_node(), "/var/lib/novanode/identity.json");
    node.write(saved, format!("{{\"version\": 99, \"uuid\": \"{OTHER_INSTANCE}\"}}"));
    node.keeps(saved, || node.boot("").exits(1).says("upgrade novanode"));
    assert_eq!(node.variable("NOVANODE_INSTANCE_ID"), INSTANCE);
}

#[test]
fn a_metadata_outage_is_no_change() {
    let node = Root::new();
    let service = service(document(INSTANCE, &[]));
    node.install_kubeadm().firmware("Another Cloud", INSTANCE, "none");
    node.nova(&format!("boot --metadata-url {}", service.url())).exits(0);

    let report = node.nova(&format!("boot --json --metadata-url {}", ClosedPort::new().url())).exits(0).json();
    assert_eq!(report["changed"], false, "{report}");
}
