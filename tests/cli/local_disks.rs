//! Which local disks a volume would get, and when it gets none.

use crate::support::disks::Disk;
use crate::support::process::{Finished, finish, run, tool};
use crate::support::root::Root;
use crate::support::{INSTANCE, OTHER_INSTANCE, document, scsi_device, virtio_device, volume_id};
use serde_json::{Value, json};

/// The start of every UUID that novanode gives to `tag: etcd` on this instance, made whole.
const STAMPED: &str = "adaedac5-25dd-8971-8000-000000000001";
const BY_TAG: &str = "etcd: {tag: etcd, mount: /var/lib/etcd, format: if-empty}";
const SCRATCH: &str = "scratch: {local: ephemeral, stripe: true, mount: /scratch, format: if-empty}";

impl Disk<'_> {
    pub fn with_novas_filesystem(self) -> Self {
        run(tool("mkfs.vfat").args(["-n", "ephemeral0"]).arg(self.image()));
        self
    }

    pub fn with_ext4(self, options: &[&str]) -> Self {
        run(tool("mkfs.ext4").arg("-q").args(options).arg(self.image()));
        self
    }
}

impl Root {
    /// A virtio-blk disk in a PCI slot.
    pub fn in_slot(&self, name: &str, slot: u8, serial: &str) -> Disk<'_> {
        self.disk(name, &format!("pci0000:00/0000:00:{slot:02x}.0/virtio{slot}"))
            .with("serial", format!("{serial:.20}"))
    }

    /// Declares these volumes, and asserts that a dry run changes nothing.
    #[track_caller]
    pub fn would(&self, volumes: &[&str]) -> Finished {
        self.config(&format!("volumes: {{{}}}", volumes.join(", ")));
        self.keeps("/", || self.boot("--dry-run"))
    }

    /// Replaces the history.
    pub fn remembers(&self, mut history: Value) -> &Self {
        history["version"] = 1.into();
        self.write("/var/lib/novanode/volumes.json", history.to_string())
    }

    fn nova_lists(&self, instance: &str, device: Value) -> &Self {
        let mut document = document(instance, &[]);
        document["devices"].as_array_mut().unwrap().push(device);
        self.drive_says(&document)
    }
}

fn node_with_tag_in_slot_5() -> Root {
    let node = Root::new();
    node.nova_lists(INSTANCE, virtio_device(None, "etcd", 5));
    node
}

#[test]
fn a_tag_needs_both_novas_address_and_novas_label() {
    let node = node_with_tag_in_slot_5();
    node.in_slot("vdb", 4, "").with_novas_filesystem();
    node.would(&[BY_TAG])
        .exits(0)
        .says("would wait")
        .says("no local disk fits it")
        .says("/dev/vdb (32 MiB, at 0000:00:04.0) holds vfat");

    let blank = node.in_slot("vdc", 5, "");
    node.would(&[BY_TAG]).exits(4).says("has not Nova's label");
    node.config("volumes: {}").boot("").exits(0);
    node.nova("volume path tag:etcd").exits(4).says("has not Nova's label");
    let identify = || node.command(&["udev", "identify", &blank.devpath]);
    finish(identify().env("ID_FS_LABEL", "theirs")).exits(0).never_says("TAG");
    finish(identify().env("ID_FS_LABEL", "ephemeral0")).prints("OPENSTACK_VOLUME_TAG=etcd");

    blank.with_novas_filesystem();
    node.nova("volume path tag:etcd").prints("/dev/vdc");
    node.would(&[BY_TAG]).exits(0).says("ext4 on /dev/vdc and mount it at /var/lib/etcd");
    node.would(&[&BY_TAG.replace("if-empty", "if-no-signature")]).exits(4).says("format: if-empty");
}

#[test]
fn a_cinder_volume_is_never_a_local_disk_whatever_its_label_and_address() {
    let node = node_with_tag_in_slot_5();
    node.in_slot("vdb", 5, &volume_id(1)).with_novas_filesystem();

    node.would(&[BY_TAG]).exits(4).says("/dev/vdb is there").says("is the Cinder volume");
}

#[test]
fn if_empty_never_replaces_a_cinder_volumes_filesystem() {
    let node = Root::instance();
    node.virtio("vdb", &volume_id(1)).with_novas_filesystem();

    node.would(&[&format!("data: {{id: {}, mount: /data, format: if-empty}}", volume_id(1))]).exits(4).says("vfat");
    node.would(&[SCRATCH]).exits(0).says("would wait").says("no local disk fits it");
}

#[test]
fn a_tag_on_scsi_is_refused_since_it_has_no_address() {
    let node = Root::new();
    node.nova_lists(INSTANCE, scsi_device(None, "etcd"));
    node.scsi("sdb", "", "drive-scsi0-0-0-1").with_novas_filesystem();

    node.would(&[BY_TAG]).exits(4).says("Nova gives no address").says("`local: ephemeral`");
    node.would(&[SCRATCH]).exits(0).says("ext4 on /dev/sdb and mount it at /scratch");
}

#[test]
fn the_root_swap_and_config_drive_are_never_taken_even_by_model() {
    let node = Root::instance();
    let [root, swap, drive] = ["sda", "sdb", "sdc"]
        .map(|name| node.scsi(name, "", &format!("drive-{name}")).with("device/model", "QEMU HARDDISK   \n"));
    node.write("/proc/self/mountinfo", format!("1 0 {} / / rw - ext4 /dev/sda rw\n", root.number));
    run(tool("mkswap").arg(swap.image()));
    run(tool("mkfs.vfat").args(["-n", "CONFIG-2"]).arg(drive.image()));

    node.would(&["all: {local: {model: '*'}, stripe: true, mount: /all, format: if-no-signature}"])
        .exits(0)
        .says("would wait")
        .says("is the root disk")
        .says("is swap space")
        .says("is the config drive");
}

#[test]
fn a_model_needs_a_disk_that_is_blank_too() {
    let node = Root::instance();
    let fast = "fast: {local: {model: 'SAMSUNG MZ*'}, stripe: true, mount: /fast, format: if-blank}";
    let nvme = |name: &str, model: &str| node.nvme(name, "S4EVNX0N").with("device/model", format!("{model:40}\n"));
    nvme("nvme0n1", "SAMSUNG MZQL2960");
    nvme("nvme1n1", "INTEL SSDPE2KX").ext4();
    node.would(&[fast]).exits(0).says("ext4 on /dev/nvme0n1 and mount it at /fast").never_says("would stripe");

    let second = nvme("nvme2n1", "SAMSUNG MZQL2960");
    node.would(&[fast])
        .exits(0)
        .says("would stripe")
        .says("stripe /dev/nvme0n1, /dev/nvme2n1, make ext4 on it and mount it at /fast");
    node.would(&[&fast.replace("stripe: true, ", "")]).exits(4).says("refusing to choose").says("`stripe: true`");

    second.write_at(0, &[7; 1 << 20]);
    node.would(&[&fast.replace("if-blank", "if-no-signature")]).exits(4).says("its model fits, but");

    second.ext4();
    node.would(&[fast]).exits(4).says("/dev/nvme2n1").says("its model fits, but it holds");
}

#[test]
fn ephemeral_leaves_out_the_disk_of_another_volumes_tag() {
    let node = node_with_tag_in_slot_5();
    for (name, slot) in [("vdb", 4), ("vdc", 5), ("vdd", 6)] {
        node.in_slot(name, slot, "").with_novas_filesystem();
    }

    node.would(&[BY_TAG, SCRATCH])
        .exits(0)
        .says("ext4 on /dev/vdc and mount it at /var/lib/etcd")
        .says("stripe /dev/vdb, /dev/vdd, make ext4 on it and mount it at /scratch");
    node.would(&["late: {tag: late, mount: /late}", SCRATCH])
        .exits(0)
        .says("would wait")
        .says("may be on one of its disks");
}

#[test]
fn cloud_inits_mount_is_refused_with_the_line_that_turns_it_off() {
    let node = Root::instance();
    let disk = node.in_slot("vdb", 4, "").with_novas_filesystem();
    let advice = "mounts: [[ephemeral0]]";

    node.write("/etc/fstab", "/dev/vdb\t/mnt\tauto\tdefaults,nofail,comment=cloudconfig\t0\t2\n");
    node.would(&[SCRATCH]).exits(4).says("/etc/fstab mounts it at /mnt").says(advice);

    node.remove("/etc/fstab").shows_mount(&disk.number, "/dev/vdb", "/mnt");
    node.would(&[SCRATCH]).exits(4).says("/mnt").says(advice);
}

#[test]
fn a_disk_that_was_set_up_is_known_at_any_address_and_only_on_its_own_server() {
    let node = node_with_tag_in_slot_5();
    let decoy = node.in_slot("vdb", 5, "").with_novas_filesystem();
    let ours = node.in_slot("vdc", 9, "").with_ext4(&["-U", STAMPED]);
    node.would(&[BY_TAG]).exits(0).says("would mount /dev/vdc at /var/lib/etcd");

    node.config("volumes: {etcd: {tag: etcd}}").boot("").exits(0);
    node.nova("volume path tag:etcd").prints("/dev/vdc");
    let mut helper = node.command(&["udev", "identify", &ours.devpath]);
    finish(helper.env("ID_FS_UUID", STAMPED)).exits(0).says("OPENSTACK_VOLUME_TAG=etcd").says(".NOVANODE_STAMPED=1");

    let copy = node.in_slot("vdd", 10, "").with_ext4(&["-U", STAMPED]);
    node.would(&[BY_TAG]).exits(4).says("/dev/vdc and /dev/vdd all bear its mark");

    copy.detach();
    decoy.detach();
    node.reboot().nova_lists(OTHER_INSTANCE, virtio_device(None, "etcd", 9));
    node.would(&[BY_TAG]).exits(4).says("has not Nova's label");
}

#[test]
fn the_list_has_local_disks_in_json_only_if_they_are_declared_or_asked_for() {
    let node = node_with_tag_in_slot_5();
    node.in_slot("vdb", 5, "").with_ext4(&["-U", STAMPED]);
    run(tool("mkswap").arg(node.in_slot("vdc", 6, "").image()));
    node.boot("").exits(0);
    assert_eq!(node.nova("volume list --json").exits(0).json(), json!([]));

    node.config(&format!("volumes: {{{BY_TAG}}}"));
    let columns = |options: &str| -> Value {
        let rows = node.nova(&format!("volume list --json {options}")).exits(0).json();
        rows.as_array().unwrap().iter().map(|row| json!([row["name"], row["id"], row["local"]["role"]])).collect()
    };
    assert_eq!(columns(""), json!([["etcd", null, "data"]]));
    assert_eq!(columns("--all"), json!([["etcd", null, "data"], [null, null, "swap"]]));
    node.nova("volume list").exits(0).says("/dev/vdb").never_says("/dev/vdc");
}

#[test]
fn a_new_name_for_local_disks_does_not_start_a_path_empty() {
    let node = Root::instance();
    node.in_slot("vdb", 4, "").with_novas_filesystem();
    node.boot("").exits(0);
    let renamed = "etcd: {local: ephemeral, mount: /var/lib/etcd, format: if-empty}";
    let held_on = |instance: &str| {
        let place = json!({"volume": &STAMPED[..20], "path": "/var/lib/etcd", "directory": "/", "local_to": instance});
        node.remembers(json!({"volumes": [&STAMPED[..20]], "tags": [], "places": [place]}));
    };

    held_on(INSTANCE);
    node.would(&[renamed]).exits(4).says("under another `tag` or `local`").says("--accept-new-volume etcd");
    node.boot("--dry-run --accept-new-volume etcd").exits(0).says("would make ext4");
    node.would(&[&renamed.replace('}', ", disposable: true}")]).exits(0).says("etcd would start empty");

    // As in an image of another server.
    held_on(OTHER_INSTANCE);
    node.would(&[renamed]).exits(0).says("would make ext4");
}

#[test]
fn a_disk_that_is_in_use_with_novas_filesystem_is_told_how_to_stay() {
    let node = node_with_tag_in_slot_5();
    node.write("/files/member/db", "precious");
    let disk = node.in_slot("vdb", 5, "").with_ext4(&["-L", "ephemeral0", "-d", node.path("/files").to_str().unwrap()]);
    let advice = "set `format: never`, and mount it from /etc/fstab";
    node.would(&[BY_TAG]).exits(4).says(advice);

    node.write("/etc/fstab", "/dev/vdb /var/lib/etcd ext4 nofail 0 2\n");
    node.would(&[BY_TAG]).exits(4).says(advice).never_says("cloud-init mounts");
    node.would(&[&BY_TAG.replace("if-empty", "never")]).exits(0).says("would have systemd mount /dev/vdb");

    node.remove("/etc/fstab").shows_mount(&disk.number, "/dev/vdb", "/var/lib/etcd");
    node.would(&[BY_TAG]).exits(0).says("will not mount it after a reboot").says(advice);
}

#[test]
fn a_disk_whose_serial_cannot_be_read_is_not_local() {
    let node = Root::instance();
    let disk = node.in_slot("vdb", 4, "").with_novas_filesystem();
    node.remove(&format!("/sys{}/serial", disk.devpath));

    node.would(&[SCRATCH]).says("would wait").says("/dev/vdb may be a Cinder volume");
}
