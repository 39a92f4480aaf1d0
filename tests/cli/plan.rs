//! What may, and what may not, take a declared volume out of the plan.

use crate::support::http::{Reply, Server};
use crate::support::node::{CLOUD_CONF, service};
use crate::support::root::Root;
use crate::support::{INSTANCE, OTHER_INSTANCE, document, volume_id};
use std::time::Duration;

const ETCD_GATE: &str = "/etc/systemd/system/etcd.service.d/zz-novanode.conf";
const CLOUDS: &str = "clouds: {one: {auth: {auth_url: 'https://keystone.example/v3', \
                      application_credential_id: an-id, application_credential_secret: a-secret}}}";

fn declaration(number: u32, name: &str, path: &str) -> String {
    format!("  {name}: {{id: {}, mount: {path}, format: if-blank, wait: 0}}\n", volume_id(number))
}

fn control_plane() -> Root {
    let node = Root::instance();
    node.virtio("vdb", &volume_id(1));
    node.nova_firmware(INSTANCE).config(&format!("volumes:\n{}", declaration(1, "etcd", "/var/lib/etcd")));
    node.boot("").exits(0);
    node
}

#[test]
fn a_config_that_was_cut_short_drops_no_volume() {
    let node = control_plane();
    for text in ["", "# all gone\n", "region: One\nvolumes:\n"] {
        node.reboot().config(text).boot("").exits(2).says("looks cut short");
        node.gate("etcd.service").exits(3).says("volume etcd");
    }
    node.config("volumes: {}").boot("").exits(0).says("volume etcd is no longer declared");
    assert!(!node.has(ETCD_GATE));
}

#[test]
fn a_damaged_plan_lets_only_a_whole_lasting_config_lift_a_gate() {
    let node = control_plane();
    node.reboot().write("/var/lib/novanode/plan.json", "{\n  \"version\": 1,\n  \"mach");
    node.config("").boot("").exits(2).says("looks cut short").says("plan.json is damaged");
    node.write("/other.yaml", "{}");
    node.boot(&format!("--config {}", node.typed("/other.yaml"))).exits(2).says("plan.json is damaged");
    assert!(node.has(ETCD_GATE));
    node.gate("etcd.service").exits(3);
    node.config("volumes: {}").boot("").exits(0).says("loses its gates");
    assert!(!node.has(ETCD_GATE));
}

#[test]
fn a_one_off_config_leaves_the_lasting_plan_and_its_gates() {
    let node = control_plane();
    node.write("/other.yaml", "{}");
    node.keeps("/var/lib/novanode", || node.boot(&format!("--config {}", node.typed("/other.yaml"))).exits(0));
    assert!(node.has(ETCD_GATE));
    node.gate("etcd.service").exits(3).says("volume etcd");
}

#[test]
fn a_one_off_config_that_renames_a_volume_opens_no_gate() {
    let node = Root::instance();
    node.config(&format!("volumes:\n{}", declaration(1, "etcd", "/var/lib/etcd"))).boot("").exits(3);

    node.write("/other.yaml", format!("volumes:\n{}", declaration(1, "scratch", "/srv/scratch")));
    node.boot(&format!("--config {}", node.typed("/other.yaml"))).exits(3);
    node.gate("etcd.service").exits(3).says("/var/lib/etcd");
}

#[test]
fn a_config_file_that_is_gone_drops_no_volume() {
    for lost in ["/etc/novanode/config.yaml", "/etc/novanode"] {
        let node = control_plane();

        node.remove(lost).reboot().boot("").exits(2).says("config.yaml is missing").says("stays in force");
        node.gate("etcd.service").exits(3).says("volume etcd");
    }
}

#[test]
fn a_path_that_loses_its_gate_is_named_with_its_services() {
    let node = control_plane();
    node.install_unit("etcd.service", "/usr/bin/etcd");
    node.config(&format!("volumes:\n  etcd:\n    id: {}\n", volume_id(1)));

    for options in ["--dry-run", ""] {
        node.boot(options).exits(0).says("/var/lib/etcd loses its gate now, so etcd.service can start");
    }
}

#[test]
fn a_config_that_is_emptied_during_the_search_for_the_identity_is_not_applied() {
    let node = Root::new();
    let volumes = format!("volumes:\n{}", declaration(1, "etcd", "/var/lib/etcd"));
    node.write("/etc/openstack/clouds.yaml", CLOUDS).virtio("vdb", &volume_id(1));
    node.config(&format!("cloud-config: {{credentials: {{clouds-yaml: /etc/openstack/clouds.yaml}}}}\n{volumes}"));

    let config_file = node.path("/etc/novanode/config.yaml");
    let service = Server::on_loopback(move |_| {
        std::fs::write(&config_file, "").unwrap();
        Reply::new(200, document(INSTANCE, &[]))
    });
    node.nova(&format!("boot --metadata-url {}", service.url()));

    assert!(node.read(CLOUD_CONF).contains("a-secret"));
    node.gate("etcd.service").exits(3).says("volume etcd");
}

#[test]
fn a_node_with_no_config_gets_over_a_damaged_record_of_it() {
    let node = Root::instance();
    node.boot("").exits(0);

    node.write("/var/lib/novanode/plan.json", "").reboot().boot("").exits(0).says("plan.json");
}

#[test]
fn an_images_plan_does_not_stand_in_for_a_new_servers_broken_config() {
    let node = Root::instance();
    node.nova_firmware(INSTANCE).boot("").exits(0);
    node.clone_as(OTHER_INSTANCE).nova_firmware(OTHER_INSTANCE).config("volumse: {}");
    node.boot("").exits(2).never_says("stays in force");
    node.gate("kubelet.service").exits(3).says("no config has been applied");
}

#[test]
fn two_volumes_that_meet_through_a_symlink_are_a_config_error() {
    let node = control_plane();
    node.virtio("vdc", &volume_id(2));
    std::os::unix::fs::symlink("/data/etcd", node.path("/var/lib/etcd")).unwrap();
    node.config(&format!("volumes:\n{}{}", declaration(1, "etcd", "/var/lib/etcd"), declaration(2, "data", "/data")));
    node.boot("--dry-run").exits(2).says("through a symlink");
}

#[test]
fn an_fstab_line_that_cannot_lead_to_the_volume_stops_its_format() {
    let node = control_plane();
    for (source, status) in [("/dev/vdc", 4), ("UUID=0a1b", 4), ("LABEL=etcd", 4), ("/dev/vdb", 0), ("#/dev/vdc", 0)] {
        node.write("/etc/fstab", format!("{source} /var/lib/etcd ext4 nofail 0 2\n")).boot("--dry-run").exits(status);
    }
}

#[test]
fn a_saved_identity_that_the_firmware_confirms_outweighs_a_lying_service() {
    let node = Root::instance();
    node.firmware("Another Cloud", INSTANCE, "none").boot("").exits(0);
    let liar = service(document(OTHER_INSTANCE, &[]));
    let finished = node.reboot().nova(&format!("identity --json --metadata-url {}", liar.url()));
    finished.says(OTHER_INSTANCE).finds(INSTANCE, "saved");
}

#[test]
fn two_boots_at_once_share_one_request_budget() {
    let (node, failing) = (Root::new(), Server::on_loopback(|_| Reply::new(503, "")));
    let line = format!("boot --timeout 15s --metadata-url {}", failing.url());
    for running in [node.start(&line), node.start(&line)] {
        running.finish().exits(3);
    }
    let times: Vec<_> = failing.requests().iter().map(|request| request.at).collect();
    assert!(times.len() > 4 && times.windows(5).all(|five| five[4] - five[0] > Duration::from_secs(10)), "{times:?}");
}
