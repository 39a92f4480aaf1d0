//! What a removal leaves, and what a purge takes.

use crate::install::{UNITS, verify};
use crate::support::node::CLOUD_CONF;
use crate::support::root::Root;
use crate::support::units::KUBELET;
use crate::support::{INSTANCE, document, volume_id};
use serde_json::json;
use std::os::unix::fs::symlink;

const ETCD_MOUNT: &str = "/etc/systemd/system/var-lib-etcd.mount";
const LEDGER: &str = "/var/lib/novanode/volumes.json";

fn etcd_config(settings: &str) -> String {
    format!("volumes: {{etcd: {{mount: /var/lib/etcd, wait: 0, {settings}}}}}")
}

/// With its config applied. No volume is attached, so `boot` does not finish.
fn node(config: &str) -> Root {
    let root = Root::instance();
    root.drive_says(&document(INSTANCE, &[(&volume_id(2), "data")]));
    root.install_kubeadm().install_unit("etcd.service", "/usr/local/bin/novanode").config(config);
    root.nova("install").exits(0);
    root.boot("").says("in force");
    root
}

fn etcd_node() -> Root {
    node(&etcd_config(&format!("id: {}", volume_id(1))))
}

fn link(number: u32) -> String {
    format!("/dev/disk/openstack/by-volume/{}", volume_id(number))
}

fn rule(number: u32) -> String {
    format!("/etc/udev/rules.d/62-novanode-by-volume-{}.rules", volume_id(number))
}

fn dependency(root: &Root, unit: &str) -> String {
    root.read(&format!("{UNITS}/{unit}.d/novanode-volume-etcd.conf"))
}

#[track_caller]
fn assert_has_line(text: &str, line: &str) {
    assert!(text.lines().any(|other| other == line), "no {line:?} in\n{text}");
}

#[test]
fn the_gates_and_the_identity_go_for_every_installer() {
    for flavor in ["kubeadm", "k3s", "rke2", "config-dir"] {
        let root = node(&format!("kubelet: {{flavor: {flavor}}}"));
        let holders = || {
            let files = root
                .files("/etc")
                .into_iter()
                .chain(root.has("/run").then(|| root.files("/run")).into_iter().flatten());
            files.filter(|(_, file)| file.text.contains(INSTANCE) || file.text.contains(" gate ")).count()
        };
        assert!(holders() > 3);
        let finished = root.nova("uninstall").exits(0);
        assert_eq!(finished.stderr.contains("--cloud-provider=external"), flavor != "config-dir");
        assert_eq!(holders(), 0, "{flavor}");
        assert!(root.has(CLOUD_CONF) && root.has("/var/lib/novanode/plan.json") && !root.has("/run/novanode"));
        assert!(root.names_below(UNITS).is_empty());
        // The kubelet stops on a --config-dir that is not there.
        assert_eq!(root.has("/etc/kubernetes/kubelet.conf.d"), flavor == "config-dir");
    }
}

#[test]
fn a_volume_gets_a_plain_unit_and_its_services_need_it() {
    let root = etcd_node();
    root.nova("uninstall")
        .exits(0)
        .says("may have no filesystem")
        .says("var-lib-etcd.mount")
        .says("etcd.service, kubelet.service will not start");
    assert_has_line(&root.read(ETCD_MOUNT), &format!("What={}", link(1)));
    assert!(root.has(&format!("{UNITS}/local-fs.target.wants/var-lib-etcd.mount")));
    assert!(root.read(&rule(1)).contains(&volume_id(1)[..20]));
    for unit in ["etcd.service", KUBELET, "k3s.service"] {
        assert_has_line(&dependency(&root, unit), "RequiresMountsFor=/var/lib/etcd");
    }
    verify(&root, &["var-lib-etcd.mount".into(), "etcd.service".into()]);
    root.keeps("/etc", || root.nova("uninstall").exits(0));
}

#[test]
fn systemds_own_link_is_used_on_virtio_and_no_rule_is_left() {
    let root = node(&etcd_config(&format!("id: {}, partition: 2, filesystem: xfs, options: [noatime]", volume_id(1))));
    root.virtio("vdb", &volume_id(1));
    let stock = format!("/dev/disk/by-id/virtio-{:.20}", volume_id(1));
    symlink("../../vdb", root.write(&stock, "").remove(&stock).path(&stock)).unwrap();
    root.nova("uninstall").exits(0);
    for line in [&format!("What={stock}-part2"), "Type=xfs", "Options=defaults,nouuid,noatime,nofail"] {
        assert_has_line(&root.read(ETCD_MOUNT), line);
    }
    assert!(root.names_below("/etc/udev").is_empty());
}

#[test]
fn any_path_stays_text_in_the_units() {
    let paths = ["/srv/a b", "/srv/100%h", "/srv/\"q'", "/srv/end\\", "/srv/end ", "/srv/#;$x=é", "/srv/-a\\x20"];
    let binds: serde_json::Map<_, _> = paths.iter().zip(0..).map(|(path, n)| (format!("d{n}"), json!(path))).collect();
    let volume = json!({"id": volume_id(1), "binds": binds, "wait": 0, "required-by": "etcd", "options": "x=%z\\"});
    let root = node(&json!({"volumes": {"etcd": volume}}).to_string());
    root.nova("uninstall").exits(0);
    let names = root.names_below(&format!("{UNITS}/local-fs.target.wants"));
    let mut units: Vec<String> = names.iter().map(|path| path.rsplit('/').next().unwrap().into()).collect();
    assert_eq!(units.len(), paths.len() + 1);
    // systemd refuses a mount unit whose Where= does not come out as its name.
    units.push("etcd.service".into());
    verify(&root, &units);
}

#[test]
fn a_tag_is_pinned_to_the_volume_that_was_mounted_by_it() {
    let root = node(&etcd_config("tag: data"));
    root.nova("uninstall").exits(0);
    assert_has_line(&root.read(ETCD_MOUNT), &format!("What={}", link(2)));

    let root = node(&etcd_config("tag: data"));
    let used = json!({"instance": INSTANCE, "tag": "data", "volume": volume_id(3)});
    root.write(LEDGER, json!({"version": 1, "volumes": [volume_id(3)], "tags": [used]}).to_string());
    root.reboot().nova("uninstall").exits(0);
    assert_has_line(&root.read(ETCD_MOUNT), &format!("What={}", link(3)));
}

#[test]
fn where_no_unit_would_be_right_the_services_are_still_held() {
    let unknown_tag = node(&etcd_config("tag: never-seen"));
    let moved = etcd_node();
    has_shown(&moved, "/var/lib/etcd", "/etcd");
    for root in [unknown_tag, moved] {
        root.nova("uninstall").exits(0).says("left no mount unit for volume etcd").says("/etc/fstab");
        assert!(!root.has(ETCD_MOUNT));
        assert_has_line(&dependency(&root, "etcd.service"), "AssertPathIsMountPoint=/var/lib/etcd");
    }
}

fn has_shown(root: &Root, path: &str, directory: &str) {
    let place = json!({"volume": volume_id(1), "path": path, "directory": directory});
    root.write(LEDGER, json!({"version": 1, "volumes": [volume_id(1)], "tags": [], "places": [place]}).to_string());
}

#[test]
fn data_that_never_moved_to_the_volume_is_not_hidden() {
    let root = etcd_node();
    root.write("/var/lib/etcd/member", "only copy").nova("uninstall").exits(0).says("was never mounted");
    assert!(root.names_below(UNITS).is_empty());

    let root = etcd_node();
    root.shows_mount("0:50", "tmpfs", "/var/lib/etcd/pod").nova("uninstall").exits(0).says("was never mounted");
    assert!(root.names_below(UNITS).is_empty());

    let root = etcd_node();
    has_shown(&root, "/var/lib/etcd", "/");
    root.write("/var/lib/etcd/member", "stale").nova("uninstall").exits(0).never_says("never mounted");
    assert!(root.has(ETCD_MOUNT));
}

#[test]
fn a_path_that_was_added_and_refused_is_left_out_of_its_volumes_units() {
    let root = node(&etcd_config(&format!("id: {}, binds: {{kubelet: /var/lib/kubelet}}", volume_id(1))));
    has_shown(&root, "/var/lib/kubelet", "/kubelet");
    root.write("/var/lib/etcd/member", "only copy").nova("uninstall").exits(0).says("never mounted at /var/lib/etcd");
    assert!(!root.has(ETCD_MOUNT) && !dependency(&root, KUBELET).contains("/var/lib/etcd"));
    assert_has_line(&root.read(&format!("{UNITS}/var-lib-kubelet.mount")), "What=/run/novanode/mnt/etcd/kubelet");
}

#[test]
fn fstab_and_the_operators_unit_keep_their_mounts_and_the_links_that_they_name() {
    let root = etcd_node();
    let fstab =
        format!("{} /var/lib/etcd ext4\n# {} /a\n/dev/disk/openstack/by-tag/data-part1 /b xfs\n", link(1), link(4));
    root.write("/etc/fstab", fstab + "/dev/disk/openstack/by-tag/unknown /c xfs\n");
    root.nova("uninstall").exits(0).says("your own fstab line").says("by-tag/unknown, which will not exist");
    assert!(!root.has(ETCD_MOUNT) && !dependency(&root, "etcd.service").is_empty());
    let by_tag = "/etc/udev/rules.d/62-novanode-by-tag-data.rules";
    assert!(root.read(by_tag).contains(&volume_id(2)));
    for command in ["uninstall --purge", "uninstall --purge"] {
        root.nova(command).exits(0).never_says("empty directory");
        assert_eq!(root.names_below("/etc/udev"), [by_tag.into(), rule(1)].into());
    }

    let root = etcd_node();
    root.write(ETCD_MOUNT, "mine").nova("uninstall").exits(0);
    root.nova("uninstall --purge").exits(0);
    assert_eq!(root.read(ETCD_MOUNT), "mine");
}

#[test]
fn the_plan_in_force_counts_before_an_edit_or_a_broken_config() {
    for edit in [etcd_config(&format!("id: {}", volume_id(9))), "volumes: [garbage".into(), "volumes: {}".into()] {
        let root = etcd_node();
        root.config(&edit).nova("uninstall").exits(0);
        assert_has_line(&root.read(ETCD_MOUNT), &format!("What={}", link(1)));
    }
}

#[test]
fn it_refuses_when_nothing_says_which_volumes_there_are() {
    let root = etcd_node();
    let config = root.read("/etc/novanode/config.yaml");
    root.reboot().write("/var/lib/novanode/plan.json", "{\"vers").config("volumes: [garbage");
    root.keeps("/etc", || root.nova("uninstall").exits(4).says("cannot tell which volumes"));
    root.remove("/etc/novanode").keeps("/etc", || root.nova("uninstall").exits(4).says("cannot tell which volumes"));
    root.config(&config).nova("uninstall").exits(0);
    assert!(root.has(ETCD_MOUNT));
}

#[test]
fn the_gates_stay_if_the_plain_units_cannot_be_written() {
    let root = etcd_node();
    root.write(&format!("{UNITS}/local-fs.target.wants"), "in the way");
    root.nova("uninstall").exits(1).says("novanode stays in charge");
    assert!(root.has(&format!("{UNITS}/etcd.service.d/zz-novanode.conf")) && root.has("/run/novanode/plan.json"));
    root.remove(&format!("{UNITS}/local-fs.target.wants")).nova("uninstall").exits(0);
}

#[test]
fn a_purge_takes_all_but_what_is_the_operators() {
    for first in ["uninstall", "install"] {
        let root = etcd_node();
        root.join().write(&format!("{UNITS}/etcd.service.d/mine.conf"), "[Service]\n").boot("").exits(3);
        root.write("/run/novanode/mnt/data/file", "on a volume").nova(first).exits(0);
        root.nova("uninstall --purge").exits(0).says("start on an empty directory");
        let ours: Vec<String> = root.names_below("/").into_iter().filter(|path| path.contains("novanode")).collect();
        assert_eq!(ours, ["/etc/novanode/config.yaml", "/run/novanode/mnt/data/file", "/usr/local/bin/novanode"]);
        assert_eq!(root.names_below(UNITS), [format!("{UNITS}/etcd.service.d/mine.conf")].into());
        assert!(root.has(CLOUD_CONF) && !root.has("/var/lib/novanode"));
    }
}

#[test]
fn a_package_keeps_a_binary_for_its_purge_only_if_there_is_something_to_purge() {
    let (root, kept) = (Root::new(), "/var/lib/novanode/novanode");
    root.install_package();
    root.remove_package();
    assert!(root.names_below("/").is_empty());

    let root = etcd_node();
    root.install_package();
    root.remove_package().says(&format!("`{kept} uninstall --purge`"));
    assert!(root.has(kept) && root.has(ETCD_MOUNT));
    root.install_package();
    assert!(!root.has(kept));
}

#[test]
fn a_new_install_takes_over_only_the_volumes_that_are_still_declared() {
    let root = etcd_node();
    root.nova("uninstall").exits(0);
    // Without its units, nothing would mount the volume at the next boot.
    root.boot("").exits(3);
    assert!(root.has(ETCD_MOUNT));
    root.reboot().nova("install").exits(0).says("taking over again");
    assert!(
        !root.has(ETCD_MOUNT) && !root.has(&rule(1)) && root.has(&format!("{UNITS}/etcd.service.d/zz-novanode.conf"))
    );

    root.nova("uninstall").exits(0);
    root.config("volumes: {}").nova("install").exits(0).never_says("start without it");
    assert!(root.has(ETCD_MOUNT) && root.has(&rule(1)) && !dependency(&root, "etcd.service").is_empty());
    root.nova("uninstall --purge").exits(0).says("volume etcd").says("start on an empty directory");
}
