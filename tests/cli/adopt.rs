//! `volume adopt`, and the flags with which `volume mount --persist` declares a volume.

use crate::support::process::Finished;
use crate::support::root::Root;
use crate::support::volume_id;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::symlink;

const DROP_IN: &str = "/etc/novanode/config.yaml.d/50-volume-etcd.yaml";

impl Root {
    /// Each mount is a device's number and node, the directory that shows, where it shows, and its options.
    fn has_mounts(&self, mounts: &[[&str; 5]]) -> &Self {
        let mut table = "1 0 8:1 / / rw - ext4 /dev/root rw\n".to_owned();
        for (index, [number, node, root, target, options]) in mounts.iter().enumerate() {
            table += &format!("{} 1 {number} {root} {target} {options} - ext4 {node} rw,errors=continue\n", index + 2);
        }
        self.write("/proc/self/mountinfo", table)
    }

    fn adopt(&self, arguments: &str) -> Finished {
        self.nova(&format!("volume adopt {arguments} --config-drive {}", self.drive()))
    }

    fn declared(&self, name: &str) -> Value {
        self.nova("config check --json").exits(0).json()["config"]["volumes"][name].take()
    }
}

fn node_with_etcd_in_fstab(options: &str) -> Root {
    let node = Root::instance();
    let number = node.scsi("sdb", &volume_id(1), &volume_id(1)).with_ext4(&[]).number;

    node.install_kubeadm().write("/etc/fstab", format!("LABEL=etcd /var/lib/etcd ext4 {options} 0 2\n"));
    node.has_mounts(&[[&number, "/dev/sdb", "/", "/var/lib/etcd", "rw,noatime"]]);
    node
}

#[test]
fn a_mount_from_fstab_is_declared_with_its_filesystems_options_and_gated() {
    let node = node_with_etcd_in_fstab(
        "defaults,noatime,nofail,x-systemd.device-timeout=9,commit=7,_netdev,context=\"a:b:c1,c2\"",
    );
    let fstab = node.read("/etc/fstab");

    node.keeps("/", || node.adopt("/var/lib/etcd/ --dry-run"))
        .exits(0)
        .says("would adopt")
        .says("+    mount: /var/lib/etcd");
    node.adopt("/var/lib/etcd --required-by backup").exits(0).says(DROP_IN).never_says("warning");

    let etcd = node.declared("etcd");
    assert_eq!(
        json!([etcd["id"], etcd["format"], etcd["required-by"]]),
        json!([volume_id(1), "never", ["auto", "backup.service"]])
    );
    assert_eq!(etcd["options"], json!(["noatime", "commit=7", "context=\"a:b:c1,c2\""]));
    assert_eq!(node.read(DROP_IN).lines().count(), 7, "{}", node.read(DROP_IN));
    assert!(node.read("/etc/systemd/system/kubelet.service.d/zz-novanode.conf").contains("var-lib-etcd.mount"));
    assert_eq!(node.read("/etc/fstab"), fstab);

    node.keeps("/", || node.adopt("/var/lib/etcd")).exits(0).says("declared already, as volume etcd");
}

#[test]
fn a_line_that_would_stop_the_boot_gets_a_warning() {
    node_with_etcd_in_fstab("defaults").adopt("/var/lib/etcd").exits(0).says("has no `nofail`");
}

#[test]
fn a_line_that_may_lead_to_another_disk_gets_a_warning_and_one_that_does_is_refused() {
    let node = node_with_etcd_in_fstab("");
    node.virtio("vdc", &volume_id(2));

    node.write("/etc/fstab", "/dev/vdc /var/lib/etcd ext4 nofail 0 2\n");
    node.keeps("/", || node.adopt("/var/lib/etcd")).exits(4).says("what is mounted there is /dev/sdb");

    node.write("/etc/fstab", "/dev/sdb /var/lib/etcd ext4 nofail 0 2\n");
    node.adopt("/var/lib/etcd --dry-run --required-by kublet").exits(0).says("may be another disk's").says("kubelet");
}

#[test]
fn the_restrictions_that_a_word_implies_are_kept() {
    for (word, implied) in [("users", json!(["nosuid", "nodev", "noexec"])), ("group", json!(["nosuid", "nodev"]))] {
        let node = node_with_etcd_in_fstab(&format!("nofail,{word}"));

        node.adopt("/var/lib/etcd").exits(0);
        assert_eq!(node.declared("etcd")["options"], implied);
    }
}

#[test]
fn a_partition_and_its_binds_are_taken_along() {
    let node = Root::instance();
    let number = node.virtio("vdb", &volume_id(1)).partition(2).with_ext4(&[]).number;
    node.write(
        "/etc/fstab",
        "/dev/vdb2 /data xfs nofail 0 0\n/data/kubelet /var/lib/kubelet none bind,nofail\n/data/a/b /srv/deep none bind,nofail\n",
    );
    node.has_mounts(&[
        [&number, "/dev/vdb2", "/", "/data", "rw"],
        [&number, "/dev/vdb2", "/kubelet", "/var/lib/kubelet", "rw,noexec"],
        [&number, "/dev/vdb2", "/a/b", "/srv/deep", "rw"],
        [&number, "/dev/vdb2", "/pod", "/run/pod", "rw"],
    ]);

    node.adopt("/srv/deep").exits(4).says("it shows /a/b of the volume");
    let adopted = node.adopt("/var/lib/kubelet --name big").exits(0).says("/srv/deep is left out");
    adopted.says("/var/lib/kubelet has other options than /data");

    let big = node.declared("big");
    assert_eq!(json!([big["id"], big["partition"], big["mount"]]), json!([volume_id(1)[..20], 2, "/data"]));
    assert_eq!(big["binds"], json!({"kubelet": {"path": "/var/lib/kubelet", "mode": null, "owner": null}}));
}

#[test]
fn a_mount_that_was_made_by_hand_keeps_the_options_that_were_chosen() {
    let node = node_with_etcd_in_fstab("");
    node.remove("/etc/fstab").adopt("/var/lib/etcd").exits(0);

    assert_eq!(node.declared("etcd")["options"], json!(["noatime"]));
}

#[test]
fn somebody_elses_stack_is_adopted_only_if_something_else_mounts_it() {
    let node = Root::instance();
    let (first, second) = (node.virtio("vdb", &volume_id(1)), node.virtio("vdc", &volume_id(2)));
    let top = node.map("dm-0", "vg-etcd", "LVM-Zk3d", &[&first, &second]);
    fs::create_dir_all(node.path("/dev/mapper")).unwrap();
    symlink("../dm-0", node.path("/dev/mapper/vg-etcd")).unwrap();
    node.has_mounts(&[[&top.number, "/dev/mapper/vg-etcd", "/", "/var/lib/etcd", "rw"]]);

    node.keeps("/", || node.adopt("/var/lib/etcd")).exits(4).says("put it in /etc/fstab first");
    node.write("/etc/fstab", "/dev/mapper/vg-etcd /var/lib/etcd ext4 nofail,noauto 0 2\n");
    node.keeps("/", || node.adopt("/var/lib/etcd")).exits(4).says("without `noauto`");

    node.write("/etc/fstab", "/dev/mapper/vg-etcd /var/lib/etcd ext4 nofail 0 2\n");
    node.adopt("/var/lib/etcd").exits(0).says("rests on /dev/vdb").says(&format!("also rests on {:.20}", volume_id(2)));
    assert_eq!(node.declared("etcd")["id"], volume_id(1)[..20]);
}

#[test]
fn what_cannot_be_adopted_is_not_declared() {
    let node = node_with_etcd_in_fstab("nofail");
    let refused = |arguments: &str, status: i32, words: &str| {
        node.keeps("/", || node.adopt(arguments)).exits(status).says(words);
    };

    refused("/var/lib/etcd/member", 3, "nothing is mounted at /var/lib/etcd/member");
    refused("/", 2, "below /");
    refused("/var/lib/etcd --name a/b", 2, "cannot name a volume");

    node.config("volumes: {taken: {tag: a}}");
    refused("/var/lib/etcd --name taken", 2, "another volume called taken");
    node.config(&format!("volumes: {{other: {{id: {}, mount: /srv}}}}", volume_id(1)));
    refused("/var/lib/etcd", 2, "which the config mounts elsewhere");
    node.config("volumes: [");
    refused("/var/lib/etcd", 2, "not valid YAML");

    node.config("volumes: {}").csi_stages(&volume_id(1));
    refused("/var/lib/etcd", 4, "CSI has staged it");
    node.has_mounts(&[[&node.virtio("vdc", "").number, "/dev/vdc", "/", "/var/lib/etcd", "rw"]]);
    refused("/var/lib/etcd", 4, "no disk that shows a Cinder volume's ID");
}

#[test]
fn persist_keeps_the_options_of_a_line_in_fstab_unless_others_are_typed() {
    for (typed, expected) in [("", json!(["noatime"])), ("--options nodev,discard", json!(["nodev", "discard"]))] {
        let node = node_with_etcd_in_fstab("noatime,nofail");
        let mount = format!("volume mount {} /var/lib/etcd --persist --config-drive {}", volume_id(1), node.drive());

        node.nova(&format!("{mount} {typed}")).exits(0);
        assert_eq!(node.declared("etcd")["options"], expected);
        node.nova(&format!("{mount} --options noatime,nofail")).exits(2).says("leave out `nofail`");
    }
}

#[test]
fn existing_data_can_be_typed_for_a_new_volume_and_for_a_declared_one() {
    let node = Root::instance();
    node.virtio("vdb", &volume_id(1));
    node.write("/srv/db/table", "rows");
    let mount = format!("volume mount {} /srv/db --format if-blank --config-drive {}", volume_id(1), node.drive());

    node.nova(&mount).exits(4).says("--existing-data");
    node.keeps("/", || node.nova(&format!("{mount} --existing-data hide"))).exits(2).says("add --persist");
    let unformatted = mount.replace("if-blank", "never") + " --existing-data copy --persist";
    node.keeps("/", || node.nova(&unformatted)).exits(4);

    node.nova(&format!("{mount} --existing-data copy --persist")).exits(0).says("would be copied to the volume");
    assert_eq!(node.declared("db")["existing-data"], "copy");

    node.nova("volume mount db --dry-run --existing-data refuse").exits(4).says("would hide files such as table");
    node.nova("volume mount db --existing-data hide").exits(0).says("would be moved aside");
}

#[test]
fn a_typed_copy_that_would_copy_nothing_is_refused() {
    let node = Root::instance();
    node.virtio("vdb", &volume_id(1)).with_ext4(&[]);
    node.write("/srv/db/table", "rows");
    let mount =
        format!("volume mount {} /srv/db --format if-blank --persist --config-drive {}", volume_id(1), node.drive());
    let refuses_copy = |command: &str| {
        for dry_run in ["", "--dry-run"] {
            let typed = format!("{command} --existing-data copy {dry_run}");
            node.keeps("/", || node.nova(&typed)).exits(4).says("it already has a filesystem");
        }
    };

    refuses_copy(&mount);
    node.nova(&format!("{mount} --existing-data hide")).exits(0).says("moved aside, and not copied");
    refuses_copy("volume mount db");
}

#[test]
fn a_filesystem_that_is_smaller_than_its_disk_is_adopted_as_it_is() {
    let node = node_with_etcd_in_fstab("nofail");
    node.write("/sys/class/block/sdb/size", "4194304\n");
    fs::File::options().write(true).open(node.path("/dev/sdb")).unwrap().set_len(2 << 30).unwrap();

    node.adopt("/var/lib/etcd").exits(0).says("does not fill its device");
    assert_eq!(node.declared("etcd")["grow"], false);
}
