//! The links, with the package alone.

use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::support::{INSTANCE, OTHER_INSTANCE, drives, volume_id};
use std::collections::BTreeSet;

const COLD: [Bus; 8] =
    [Bus::Virtio, Bus::Scsi, Bus::ScsiWholeId, Bus::ScsiAlias, Bus::Nvme, Bus::Usb, Bus::Ide, Bus::Sata];
const BY_VOLUME: &str = "/dev/disk/openstack/by-volume";

#[test]
fn on_every_bus() {
    let mut guest = Guest::new("links");
    let cold: Vec<Disk> =
        COLD.into_iter().zip(1..).map(|(bus, number)| partitioned(Disk::volume(&guest, number, bus))).collect();
    guest.disks =
        [&cold[..], &[Disk::local(&guest, "ephemeral", Bus::Virtio), Disk::local(&guest, "spare", Bus::Scsi)]].concat();
    guest.power_on();
    scenarios!(guest:
        the_package_links_attached_disks_and_leaves_the_kubelet_alone(&cold),
        hot_plug_makes_links_and_unplug_takes_them,
        each_witness_completes_an_id_after_the_disk_came,
        no_failure_costs_a_link,
        path_asks_the_kernel_and_never_chooses,
        config_drives_count_on_any_disk_but_a_volume,
        links_and_learned_ids_are_there_after_a_cold_boot(&cold),
    );
}

/// Gives it an MBR with one partition.
pub fn partitioned(disk: Disk) -> Disk {
    disk.write_at(446, &[0, 0, 0, 0, 0x83, 0, 0, 0, 0, 8, 0, 0, 0, 0, 2, 0]);
    disk.write_at(510, &[0x55, 0xaa]);
    disk
}

/// In /dev and in udev's database, for each disk and its partitions. `learned` is for buses that show only part of an ID.
#[track_caller]
pub fn assert_linked(guest: &mut Guest, disks: &[Disk], learned: bool) {
    let devices: Vec<String> = disks.iter().map(|disk| guest.device_of(disk)).collect();
    let database = guest.udev_database();
    for (disk, device) in disks.iter().zip(devices) {
        let whole = database.iter().find(|entry| entry["DEVNAME"] == *device).unwrap();
        let below = format!("{}/", whole["DEVPATH"].as_str().unwrap());
        for entry in
            database.iter().filter(|entry| *entry == whole || entry["DEVPATH"].as_str().unwrap().starts_with(&below))
        {
            let suffix = entry["PARTN"].as_str().map(|number| format!("-part{number}")).unwrap_or_default();
            let id = (learned || disk.shows_whole_id()).then_some(disk.id.as_str());
            let expected: BTreeSet<String> =
                id.into_iter().chain([disk.short_id()]).map(|name| format!("by-volume/{name}{suffix}")).collect();
            assert_eq!(guest.links_to(entry["DEVNAME"].as_str().unwrap()), expected, "{:?}", disk.bus);
            assert_eq!(
                (entry["OPENSTACK_VOLUME_SERIAL"].as_str(), entry["OPENSTACK_VOLUME_ID"].as_str()),
                (Some(disk.short_id()), id)
            );
        }
    }
}

pub fn stage_by_csi(guest: &mut Guest, staged: &Disk) {
    await_watches(guest);

    let record = format!(r#"{{"driverName": "cinder.csi.openstack.org", "volumeHandle": "{}"}}"#, staged.id);
    guest.write("/var/lib/kubelet/plugins/kubernetes.io/csi/cinder.csi.openstack.org/0a1b/vol_data.json", &record);
}

/// systemd watches no file while novanode-links.service runs, so a change just as that ends would go unseen.
pub fn await_watches(guest: &mut Guest) {
    guest.until("! systemctl is-active novanode-links.service");
}

fn all_links(guest: &mut Guest) -> String {
    guest.sh("udevadm settle; find /dev/disk/openstack -type l -printf '%P %l\\n' | sort")
}

fn assert_package_is_idle(guest: &mut Guest) {
    assert!(!guest.sh("systemctl cat kubelet").contains("novanode"));
    guest.sh("test ! -e /run/novanode/node.env -a ! -e /etc/kubernetes/cloud.conf");
}

fn the_package_links_attached_disks_and_leaves_the_kubelet_alone(guest: &mut Guest, cold: &[Disk]) {
    guest.install_package();
    assert_linked(guest, cold, false);
    let expected: usize = cold.iter().map(|disk| if disk.shows_whole_id() { 4 } else { 2 }).sum();
    assert_eq!(all_links(guest).lines().count(), expected, "a disk without a volume ID has a link");
    let listed = guest.try_sh("novanode volume list --json").json();
    for (disk, bus) in cold.iter().zip(["virtio", "scsi", "scsi", "scsi", "nvme", "usb", "ata", "ata"]) {
        let row = listed.as_array().unwrap().iter().find(|row| row["serial"] == disk.short_id()).unwrap();
        assert_eq!((&row["bus"], &row["size"], &row["content"]), (&bus.into(), &(320 << 20).into(), &"dos".into()));
    }
    assert_package_is_idle(guest);
    assert_eq!(guest.metadata.novanodes_requests().len(), 0);
    assert_eq!(guest.sh("cd /usr/lib/systemd/system; systemd-analyze verify --man=no novanode*[a-z].{service,target,path} novanode-event@1.service 2>&1"), "");
}

fn hot_plug_makes_links_and_unplug_takes_them(guest: &mut Guest) {
    let before = all_links(guest);
    let disks: Vec<Disk> =
        COLD[..6].iter().zip(11..).map(|(&bus, number)| partitioned(Disk::volume(guest, number, bus))).collect();
    disks.iter().for_each(|disk| guest.attach(disk));
    assert_linked(guest, &disks, false);
    disks.iter().for_each(|disk| guest.detach(disk));
    crate::support::eventually("the links are gone", || (all_links(guest) == before).then_some(()));
}

fn each_witness_completes_an_id_after_the_disk_came(guest: &mut Guest) {
    let [typed, declared, staged] = [21, 22, 23].map(|number| partitioned(Disk::volume(guest, number, Bus::Virtio)));
    for disk in [&typed, &declared, &staged] {
        guest.plug(disk);
    }
    guest.sh(&format!("novanode volume path {}; test -b {BY_VOLUME}/{}", typed.id.to_uppercase(), typed.id));
    await_watches(guest);
    guest.configure(&format!("volumes: {{data: {{id: {}}}}}", declared.id));
    guest.until(&format!("test -b {BY_VOLUME}/{}-part1", declared.id));
    stage_by_csi(guest, &staged);
    guest.until(&format!("test -b {BY_VOLUME}/{}-part1", staged.id));
    assert_linked(guest, &[typed, declared, staged], true);
}

fn no_failure_costs_a_link(guest: &mut Guest) {
    let before = all_links(guest);
    guest.sh("systemctl stop novanode-links.path novanode-links.service; mv /var/lib/novanode /var/lib/kept; rm -r /var/lib/kubelet");
    guest.configure("volumes: [}");
    guest.sh(
        "udevadm trigger --subsystem-match=block --action=change; udevadm trigger --subsystem-match=block --action=add",
    );
    assert_eq!(all_links(guest), before, "with no state and a broken config");
    guest.sh("mv /usr/bin/novanode /usr/bin/kept; udevadm trigger --subsystem-match=block");
    assert_eq!(all_links(guest), before, "with a helper that cannot run");
    guest.sh("mv /usr/bin/kept /usr/bin/novanode; mv /var/lib/kept /var/lib/novanode; rm -r /etc/novanode");
}

fn path_asks_the_kernel_and_never_chooses(guest: &mut Guest) {
    let late = Disk::volume(guest, 31, Bus::Virtio);
    guest.sh(&format!("ln -s /dev/vda {BY_VOLUME}/{}", late.short_id()));
    guest
        .try_sh(&format!("novanode volume path {}", late.id))
        .exits(3)
        .says(&format!("has serial {}", volume_id(2)))
        .says("/dev/vda has no serial");
    guest.try_sh(&format!("novanode volume path {}ffff", &volume_id(2)[..32])).exits(3);
    guest.sh(&format!(
        "rm {BY_VOLUME}/{0}; novanode volume path {0} --wait forever >/run/found 2>/run/waiting &",
        late.short_id()
    ));
    guest.until("grep 'waiting for volume' /run/waiting");
    let device = guest.plug(&late);
    assert_eq!(guest.until("grep . /run/found"), device);
    let twin = Disk { id: late.id.clone(), ..Disk::local(guest, "twin", Bus::ScsiAlias) };
    guest.attach(&twin);
    guest.until(&format!("novanode volume path {} || [ $? = 4 ] && ls /dev/disk/by-id/*-twin", late.id));
    guest.try_sh(&format!("novanode volume path {}", late.id)).exits(4).says(&device).says("refusing to choose");
    [late, twin].iter().for_each(|disk| guest.detach(disk));
}

fn config_drives_count_on_any_disk_but_a_volume(guest: &mut Guest) {
    guest.write("/run/drive-only.yaml", "identity: {sources: [config-drive]}");
    let ask = "novanode --config /run/drive-only.yaml provider-id";
    let foreign = Disk { bus: Bus::Virtio, id: volume_id(41), ..guest.config_drive(OTHER_INSTANCE, &[], None) };
    guest.plug(&foreign);
    guest.try_sh(&format!("{ask} --timeout 2s")).exits(3).says("Cinder volumes do not count");

    let cdrom = Disk { bus: Bus::ScsiCdrom, ..guest.config_drive(INSTANCE, &[], None) };
    let fat = Disk::local(guest, "fat", Bus::Virtio);
    drives::fat(&fat.file, &guest.dir.join(format!("{}-tree", cdrom.name)), "CONFIG-2", 64, &[]);
    let bare_metal = partitioned(Disk::local(guest, "metal", Bus::Scsi));
    bare_metal.write_at(1 << 20, &std::fs::read(&cdrom.file).unwrap());
    for drive in [cdrom, fat, bare_metal] {
        guest.sh(&format!("{ask} --timeout forever >/run/found 2>/run/waiting &"));
        guest.until("grep 'no usable drive' /run/waiting");
        guest.attach(&drive);
        assert_eq!(guest.until("grep . /run/found"), format!("openstack:///{INSTANCE}"));
        guest.detach(&drive);
    }
    guest.detach(&foreign);
    assert!(!guest.holds("dmesg | grep -E 'ISO 9660|FAT-fs'"), "a drive was mounted");
}

fn links_and_learned_ids_are_there_after_a_cold_boot(guest: &mut Guest, cold: &[Disk]) {
    let learned: Vec<Disk> =
        guest.disks.iter().filter(|disk| (21..=23).any(|number| disk.id == volume_id(number))).cloned().collect();
    assert_eq!(learned.len(), 3);
    guest.shut_down();
    guest.disks.reverse();
    guest.power_on();
    assert_linked(guest, cold, false);
    assert_linked(guest, &learned, true);
    assert_package_is_idle(guest);
}
