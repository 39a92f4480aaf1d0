//! Local disks by tag, by `local: ephemeral` and by model, alone and striped.

use super::{Decoys, add_services, assert_no_harm, stack_under};
use crate::fixtures::await_units;
use crate::harness::{Bus, Disk, Guest};
use crate::support::process::{run, tool};

const TAGGED_SLOT: u8 = 0x10;
const CONFIG: &str = r#"volumes:
  etcd: {tag: etcd, mount: /var/lib/etcd, format: if-empty, encryption: {key-file: /etc/novanode/etcd.key}, wait: 5s}
  fast: {local: {model: "QEMU NVMe*"}, stripe: true, format: if-blank, filesystem: xfs, mount: /srv/fast, required-by: fast}
  scratch:
    local: ephemeral
    stripe: true
    format: if-empty
    disposable: true
    encryption: {key: random}
    binds: {containerd: /var/lib/containerd}
    required-by: scratch"#;

pub struct LocalDisks {
    tagged: Disk,
    /// On SCSI, where they have no address.
    ephemeral: [Disk; 2],
    /// Blank, as on bare metal.
    nvme: [Disk; 2],
}

impl LocalDisks {
    /// For the first power-on, with the flavor's swap disk.
    pub fn attach(guest: &mut Guest) -> Self {
        let tagged = Disk::local(guest, "tagged", Bus::Virtio).with_novas_filesystem().in_slot(TAGGED_SLOT);
        let ephemeral = ["first", "second"].map(|name| Disk::local(guest, name, Bus::Scsi).with_novas_filesystem());
        let nvme = ["nvmea", "nvmeb"].map(|name| Disk::local(guest, name, Bus::Nvme));
        let swap = Disk::local(guest, "swap", Bus::Virtio).sized(16);
        run(tool("mkswap").arg(&swap.file));

        let disks = Self { tagged, ephemeral, nvme };
        guest.metadata.tag_local_disk("etcd", TAGGED_SLOT);
        guest.disks.extend(disks.all().cloned().chain([swap]));
        disks
    }

    fn all(&self) -> impl Iterator<Item = &Disk> {
        [&self.tagged].into_iter().chain(&self.ephemeral).chain(&self.nvme)
    }

    fn checksums(&self) -> Vec<String> {
        self.all().map(Disk::checksum).collect()
    }
}

pub fn one_file_on_one_member_refuses_the_whole_stripe(guest: &mut Guest, disks: &LocalDisks, decoys: &Decoys) {
    let before = disks.checksums();
    let used = guest.plug(&decoys.used);

    guest.configure("volumes: {scratch: {local: ephemeral, stripe: true, format: if-empty, mount: /srv/scratch}}");
    guest.as_administrator("novanode boot").exits(4).says(&used).says("the filesystem that Nova made on it holds");

    guest.configure("volumes: {scratch: {local: ephemeral, format: if-empty, mount: /srv/scratch}}");
    let look_alike = format!("is the Cinder volume {}", decoys.look_alike.short_id());
    guest.as_administrator("novanode boot").exits(4).says("refusing to choose").says(&look_alike).says("is swap space");

    guest.configure("volumes: {}");
    guest.as_administrator("novanode boot").exits(0);
    guest.detach(&decoys.used);
    assert_no_harm(guest, decoys);
    assert_eq!(disks.checksums(), before);
}

pub fn a_missing_tool_is_named_before_anything_is_touched(guest: &mut Guest, disks: &LocalDisks, decoys: &Decoys) {
    let before = disks.checksums();
    guest.sh("mkdir /usr/sbin/away; mv /usr/sbin/{mdadm,cryptsetup} /usr/sbin/away");

    guest.configure(CONFIG);
    let boot = guest.as_administrator("novanode boot");
    guest.configure("volumes: {}");
    guest.as_administrator("novanode boot").exits(0);
    guest.sh("mv /usr/sbin/away/* /usr/sbin");

    boot.exits(1).says("mdadm and cryptsetup are not installed").says("mdadm is not").says("cryptsetup is not");
    assert_no_harm(guest, decoys);
    assert_eq!(disks.checksums(), before);
}

pub fn each_kind_is_set_up_and_its_service_starts(guest: &mut Guest, decoys: &Decoys) {
    add_services(guest, &["etcd", "fast", "scratch"]);
    guest.sh("umask 077; head -c 32 /dev/urandom >/etc/novanode/etcd.key");
    guest.configure(CONFIG);

    // In a unit, as at start-up.
    guest.as_administrator("novanode boot --dry-run; systemctl restart novanode").exits(0).says("would stripe");
    guest.as_administrator("systemctl start --no-block etcd fast scratch").exits(0);
    await_units(guest, "etcd fast scratch");
    assert_stacks(guest);
    guest.sh("for dir in /var/lib/etcd /srv/fast /var/lib/containerd; do echo precious >$dir/data; done");

    guest.plug(&decoys.used);
    guest.as_administrator("novanode boot").exits(0);
    assert_tag_leads_to_etcd(guest);
    assert_no_harm(guest, decoys);
}

#[track_caller]
fn assert_stacks(guest: &mut Guest) {
    assert_eq!(stack_under(guest, "/var/lib/etcd"), "crypt disk");
    assert_eq!(stack_under(guest, "/srv/fast"), "raid0 disk disk");
    assert_eq!(stack_under(guest, "/var/lib/containerd"), "crypt raid0 disk disk");
}

#[track_caller]
fn assert_tag_leads_to_etcd(guest: &mut Guest) {
    guest.until("lsblk --output MOUNTPOINTS /dev/disk/openstack/by-tag/etcd | grep /var/lib/etcd");
}

pub fn list_status_and_doctor_show_them(guest: &mut Guest, decoys: &Decoys) {
    let list = guest.as_administrator("novanode volume list --json").exits(0).json();
    let local = list.as_array().unwrap().iter().filter(|row| !row["local"].is_null());
    let mut names: Vec<&str> = local.map(|row| row["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["etcd", "fast", "fast", "scratch", "scratch"]);

    guest.as_administrator("novanode status").exits(0).says("/dev/nvme");
    let report = guest.as_administrator("novanode doctor --json").json();
    let findings = report["findings"].to_string();
    let swap = guest.sh("lsblk --list --paths --output NAME,FSTYPE | awk '$2 == \"swap\" { print $1 }'");
    assert!(!findings.contains(&swap) && !findings.contains("/dev/nvme"), "{findings}");
    assert!(report["views"]["node"]["disks"].to_string().contains("scratch"), "{report}");

    assert_no_harm(guest, decoys);
}

/// The decoy with Nova's label takes the address that Nova still gives for the tag.
pub fn they_are_known_again_under_new_names_and_addresses(guest: &mut Guest, disks: &LocalDisks, decoys: &Decoys) {
    guest.shut_down();
    guest.disks.reverse();
    for disk in &mut guest.disks {
        if disk.name == disks.tagged.name {
            disk.slot = Some(TAGGED_SLOT + 1);
        } else if disk.name == decoys.used.name {
            (disk.bus, disk.slot) = (Bus::Virtio, Some(TAGGED_SLOT));
        }
    }
    guest.power_on();

    await_units(guest, "etcd fast scratch novanode-ready.target");
    assert_stacks(guest);
    assert_eq!(guest.sh("cat /var/lib/etcd/data /srv/fast/data; ls /var/lib/containerd"), "precious\nprecious");
    assert_tag_leads_to_etcd(guest);
    assert_no_harm(guest, decoys);
}

pub fn a_missing_member_is_waited_for(guest: &mut Guest, disks: &LocalDisks, decoys: &Decoys) {
    let [lost, kept] = &disks.nvme;
    guest.detach(lost);
    guest.until("! mountpoint /srv/fast && ! systemctl is-active fast");

    // A blank disk of the same model does not take its place.
    let spare = Disk::local(guest, "spare", Bus::Nvme);
    let before = [kept.checksum(), spare.checksum()];
    guest.plug(&spare);
    guest.as_administrator("novanode volume mount fast --wait 0").exits(3).says("its stripe has 2 members");
    assert_eq!([kept.checksum(), spare.checksum()], before);

    guest.attach(lost);
    await_units(guest, "fast");
    assert_eq!(guest.sh("cat /srv/fast/data"), "precious");
    assert_eq!(spare.checksum(), before[1]);
    guest.detach(&spare);
    assert_no_harm(guest, decoys);
}

/// As after a shelve or an evacuation.
pub fn disks_that_come_back_empty_are_set_up_only_if_disposable(
    guest: &mut Guest,
    disks: &LocalDisks,
    decoys: &Decoys,
) {
    guest.shut_down();
    guest.disks.retain(|disk| disk.name != decoys.used.name && disk.name != disks.tagged.name);
    guest.disks.push(disks.tagged.clone());
    let empty =
        [&disks.tagged, &disks.ephemeral[0], &disks.ephemeral[1]].map(|disk| disk.clone().with_novas_filesystem());
    let before = empty[0].checksum();
    guest.power_on();

    await_units(guest, "scratch fast");
    guest.as_administrator("novanode boot").exits(4).says("--accept-new-volume etcd");
    assert!(!guest.is_active("etcd"));
    assert_eq!(empty[0].checksum(), before);

    guest.as_administrator("novanode boot --accept-new-volume etcd").exits(0);
    await_units(guest, "etcd");
    assert_stacks(guest);
    guest.sh("echo anew >/var/lib/etcd/data");
    guest.plug(&decoys.used);
    assert_no_harm(guest, decoys);
}

pub fn after_a_removal_they_mount_or_their_services_are_held(guest: &mut Guest, decoys: &Decoys) {
    guest
        .as_administrator("dpkg --remove novanode")
        .exits(0)
        .says("novanode-unlock-etcd.service, var-lib-etcd.mount")
        .says("srv-fast.mount")
        .says("left no mount unit for volume scratch: its key is random")
        .says("scratch.service will not start without it");
    guest.shut_down();
    guest.disks.reverse();
    guest.power_on();

    await_units(guest, "etcd fast");
    assert_eq!(guest.sh("cat /var/lib/etcd/data /srv/fast/data"), "anew\nprecious");
    guest.as_administrator("systemctl start scratch").exits(1);
    assert!(!guest.is_active("scratch"));
    assert_no_harm(guest, decoys);
}
