//! When `boot` writes cloud.conf, and when it keeps its hands off.

use crate::support::node::{CLOUD_CONF, service};
use crate::support::root::Root;
use crate::support::units::EXTERNAL;
use crate::support::{INSTANCE, document, volume_id};
use std::os::unix::fs::symlink;

impl Root {
    fn settings(&self) -> Vec<String> {
        let is_setting = |line: &&str| !line.is_empty() && !line.starts_with('#');
        self.read(CLOUD_CONF).lines().filter(is_setting).map(Into::into).collect()
    }

    #[track_caller]
    fn has_search_order(&self, order: &str) {
        assert_eq!(self.settings(), ["[Metadata]", &format!("search-order = \"{order}\"")]);
    }
}

#[test]
fn without_a_drive_csi_is_sent_to_the_service_alone() {
    let (node, service) = (Root::new(), service(document(INSTANCE, &[])));
    node.nova(&format!("boot --metadata-url {}", service.url())).exits(0);
    node.has_search_order("metadataService");
}

#[test]
fn csi_is_sent_to_the_drive_only_if_it_would_find_it() {
    for (label, order) in [("config-2", "configDrive,metadataService"), ("CONFIG-2", "metadataService")] {
        let node = Root::instance();
        node.burn(&node.ata("sr0", "QM00003").image(), label);
        node.nova("boot").exits(0);
        node.has_search_order(order);
    }
}

#[test]
fn the_service_goes_first_where_the_label_leads_to_a_volume() {
    let node = Root::instance();
    node.burn(&node.ata("sr0", "QM00003").image(), "config-2");
    node.virtio("vdb", &volume_id(1));
    std::fs::create_dir_all(node.path("/dev/disk/by-label")).unwrap();
    symlink("../../vdb", node.path("/dev/disk/by-label/config-2")).unwrap();
    node.nova("boot").exits(0);
    node.has_search_order("metadataService,configDrive");
}

#[test]
fn the_region_and_the_sections_follow_the_config() {
    let node = Root::instance();
    node.boot("").exits(0);
    let sections = "{Route: {router-id: r1}, Metadata: {search-order: configDrive}}";
    node.config(&format!("region: RegionOne\ncloud-config: {{sections: {sections}}}")).boot("").exits(0);
    assert_eq!(
        node.settings().join(" "),
        r#"[Global] region = "RegionOne" [Route] router-id = "r1" [Metadata] search-order = "configDrive""#
    );
}

#[test]
fn somebody_elses_file_is_left_alone() {
    let node = Root::instance();
    node.write(CLOUD_CONF, "[Global]\npassword = hunter2\n");
    for options in ["", "--dry-run"] {
        node.keeps(CLOUD_CONF, || node.boot(options).exits(0).says("did not write it").never_says("hunter2"));
    }
}

#[test]
fn a_file_that_was_edited_is_left_alone() {
    let node = Root::instance();
    node.boot("").exits(0);
    node.write(CLOUD_CONF, node.read(CLOUD_CONF) + "request-timeout = 5s\n").config("region: RegionOne");
    node.keeps(CLOUD_CONF, || node.boot("").exits(0).says("edited"));
}

#[test]
fn no_paths_means_no_file() {
    let node = Root::instance();
    node.config("cloud-config: {paths: []}").boot("").exits(0);
    assert!(!node.has("/etc/kubernetes"));
}

#[test]
fn a_failure_over_cloud_conf_holds_nothing_back() {
    for trouble in ["{paths: [/blocked/cloud.conf]}", "{sections: {Global: {auth_url: x}}}", "{owner: nobody-here}"] {
        let node = Root::instance();
        node.install_kubeadm().write("/blocked", "").virtio("vdb", &volume_id(1));
        let volume = format!("{{id: {}, mount: /data, format: if-blank, required-by: []}}", volume_id(1));
        node.config(&format!("cloud-config: {trouble}\nvolumes: {{data: {volume}}}"));
        node.boot("").exits(1).says("cloud-config").says("mount it at /data");
        assert_eq!(node.variable("NOVANODE_INSTANCE_ID"), INSTANCE);
        assert_eq!(node.start_kubelet().last().unwrap(), EXTERNAL);
    }
}
