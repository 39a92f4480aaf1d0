//! What would be done with a volume that has `encryption`, and what a removal leaves of one.

use crate::support::disks::Disk;
use crate::support::process::{run, tool};
use crate::support::root::Root;
use crate::support::volume_id;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

const KEY: &str = "correct-horse";
const KEY_FILE: &str = "key-file: /etc/etcd.key";

fn node_with_key() -> Root {
    let node = Root::instance();
    node.write("/etc/etcd.key", KEY);
    fs::set_permissions(node.path("/etc/etcd.key"), Permissions::from_mode(0o600)).unwrap();
    node
}

fn etcd(key: &str) -> String {
    let settings = "mount: /var/lib/etcd, format: if-no-signature, disposable: true";

    format!("etcd: {{id: {}, {settings}, encryption: {{{key}}}}}", volume_id(1))
}

fn etcd_disk(node: &Root) -> Disk<'_> {
    node.virtio("vdb", &volume_id(1)).sized(64 << 20)
}

fn make_container(node: &Root, disk: &Disk, options: &[&str]) {
    run(tool("cryptsetup")
        .args("luksFormat -q --disable-locks --pbkdf pbkdf2 --pbkdf-force-iterations 1000".split(' '))
        .args(options)
        .arg(disk.image())
        .arg(node.path("/etc/etcd.key")));
}

#[test]
fn a_blank_disk_is_encrypted_only_when_formatting_is_allowed() {
    let node = node_with_key();
    etcd_disk(&node);

    node.would(&[&etcd(KEY_FILE)]).exits(0).says("would encrypt").never_says(KEY).never_says("can read");
    node.would(&[&etcd(KEY_FILE).replace("if-no-signature", "never")]).exits(4).says("formatting is not allowed");
}

#[test]
fn a_container_is_opened_and_never_replaced() {
    for version in ["luks1", "luks2"] {
        let node = node_with_key();
        make_container(&node, &etcd_disk(&node), &["--type", version]);

        node.would(&[&etcd(KEY_FILE)]).exits(0).says("would unlock").never_says("ext4 on");
        node.would(&[&etcd("key: random")]).exits(4).says("has a real key");
        node.would(&[&format!("etcd: {{id: {}, mount: /a}}", volume_id(1))]).exits(4).says("`encryption:` opens it");
    }
}

#[test]
fn the_mark_in_a_header_counts_only_on_the_volume_that_it_names() {
    for (number, status) in [(1, 0), (2, 4)] {
        let node = node_with_key();
        let mark = ["--label", &volume_id(number)[..20], "--subsystem", "novanode-1-random-key"];
        make_container(&node, &etcd_disk(&node), &mark);

        node.would(&[&etcd("key: random")]).exits(status);
    }
}

#[test]
fn a_plain_filesystem_is_neither_encrypted_over_nor_taken_for_encrypted() {
    let node = node_with_key();
    let disk = etcd_disk(&node).ext4();
    node.would(&[&etcd(KEY_FILE)]).exits(4).says("never encrypts over data");

    node.write("/var/lib/etcd/member", "").shows_mount(&disk.number, "/dev/vdb", "/var/lib/etcd");
    node.would(&[&etcd(KEY_FILE)]).exits(4).says("is not encrypted");
}

#[test]
fn a_key_file_that_is_missing_empty_readable_or_a_folder_is_named() {
    let node = node_with_key();
    etcd_disk(&node);

    fs::set_permissions(node.path("/etc/etcd.key"), Permissions::from_mode(0o640)).unwrap();
    node.would(&[&etcd(KEY_FILE)]).exits(0).says("others than root can read the key file /etc/etcd.key");

    node.write("/etc/etcd.key", "").would(&[&etcd(KEY_FILE)]).exits(1).says("it is empty");
    node.remove("/etc/etcd.key").would(&[&etcd(KEY_FILE)]).exits(1).says("cannot get the key in /etc/etcd.key");

    fs::create_dir(node.path("/etc/etcd.key")).unwrap();
    node.would(&[&etcd(KEY_FILE)]).exits(1).says("it is not a file");
}

#[test]
fn a_key_that_was_typed_into_the_config_is_not_repeated() {
    for key in [format!("{{key: {KEY}}}"), format!("{{key-file: {KEY}}}"), KEY.into()] {
        let config = format!("volumes: {{etcd: {{tag: etcd, mount: /a, encryption: {key}}}}}");
        Root::new().config(&config).nova("config check").exits(2).never_says(KEY);
    }
}

#[test]
fn a_removal_leaves_a_unit_for_a_key_file_and_otherwise_holds_the_services() {
    let unlock = "/etc/systemd/system/novanode-unlock-etcd.service";

    for (key, outcome) in [
        (KEY_FILE, "is left to novanode-unlock-etcd.service, var-lib-etcd.mount"),
        ("key-command: [fetch-key]", "only novanode runs its `key-command`"),
        ("key: random", "its key is random"),
    ] {
        let node = node_with_key();
        make_container(&node, &etcd_disk(&node), &[]);
        node.config(&format!("volumes: {{{}}}", etcd(key))).boot("");

        node.nova("uninstall").exits(0).says(outcome);
        assert_eq!(node.has(unlock), key == KEY_FILE);
        assert!(node.has("/etc/systemd/system/kubelet.service.d/novanode-volume-etcd.conf"));

        node.nova("uninstall --purge").exits(0);
        assert!(!node.has(unlock));
    }
}
