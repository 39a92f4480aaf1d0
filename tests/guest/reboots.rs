//! A node comes back from a reboot unaided, whenever its disks come.

use crate::fixtures::{self, Status, await_units, blank_disk, disk_with_data, fstab_entry, service, volume};
use crate::harness::{Bus, Disk, Fault, Guest, scenarios};
use crate::links::{await_watches, stage_by_csi};

/// The gated services. Only containerd is real, and only it and the kubelet restart by themselves.
const GATED: &str = "containerd kubelet etcd db";
/// Units that systemd gives up on when the start of a gated one fails.
const DEPENDENT: &str = "needs-containerd needs-etcd bound-to-etcd";

#[test]
fn with_disks_early_and_late() {
    let mut guest = Guest::new("reboots");
    fixtures::start_node(&mut guest);
    scenarios!(guest:
        a_plain_reboot_has_no_failed_start,
        a_volume_within_the_grace_costs_no_failed_start,
        after_a_failed_gate_and_after_a_pull_all_units_come_up,
        read_errors_at_boot_pass,
        a_kubelet_directory_in_fstab_is_neither_pulled_in_nor_awaited,
    );
}

/// Sets up a volume that all of `GATED` need, and shuts the guest down with the volume still attached.
fn shut_down_a_control_plane(guest: &mut Guest, number: u32, bus: Bus) -> Disk {
    let disk = Disk { bus, ..blank_disk(guest, number) };
    guest.attach(&disk);
    // A name of its own, so that no other scenario's history applies.
    let places = "binds: {etcd: /var/lib/etcd, containerd: /var/lib/containerd}";
    let settings = format!("id: {}, {places}, format: if-blank, wait: forever, required-by: [auto, db]", disk.id);
    volume(guest, &disk.name, &settings);

    service(guest, "etcd", "");
    // Each start that novanode owes it is one more than systemd would allow.
    service(guest, "db", "[Unit]\nStartLimitBurst=1\nStartLimitIntervalSec=1h");
    service(guest, "needs-containerd", "[Unit]\nRequires=containerd.service\nAfter=containerd.service");
    service(guest, "needs-etcd", "[Unit]\nRequires=etcd.service\nAfter=etcd.service");
    service(guest, "bound-to-etcd", "[Unit]\nBindsTo=etcd.service\nAfter=etcd.service");
    guest.sh("novanode boot; echo precious >/var/lib/etcd/data");

    let masked = guest.kernel_arguments;
    guest.kernel_arguments = "systemd.wants=kubelet.service";
    guest.afterwards(move |guest| {
        guest.kernel_arguments = masked;
        guest.sh("systemctl stop kubelet containerd");
    });
    guest.shut_down();
    disk
}

#[track_caller]
fn assert_no_failed_start(guest: &mut Guest) {
    let units: Vec<String> = GATED.split(' ').chain(DEPENDENT.split(' ')).map(|unit| format!("-u {unit}")).collect();
    let log = guest.sh(&format!("journalctl --sync; journalctl --boot {}", units.join(" ")));

    let is_failure = |line: &&str| line.contains("Failed with result") || line.contains("Dependency failed");
    let failures: Vec<&str> = log.lines().filter(is_failure).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[track_caller]
fn await_control_plane(guest: &mut Guest, disk: &Disk) {
    await_units(guest, GATED);
    await_units(guest, DEPENDENT);
    assert_eq!(guest.source_of("/var/lib/etcd"), guest.device_of(disk));
    assert_eq!(guest.sh("cat /var/lib/etcd/data"), "precious");
}

fn a_plain_reboot_has_no_failed_start(guest: &mut Guest) {
    let disk = shut_down_a_control_plane(guest, 1, Bus::Virtio);
    guest.power_on();

    await_units(guest, GATED);
    assert_no_failed_start(guest);
    await_control_plane(guest, &disk);
    Status::of(guest).exits(0).shows_volume(&disk.name, "mounted");
}

fn a_volume_within_the_grace_costs_no_failed_start(guest: &mut Guest) {
    // Under emulation, a busy guest can take most of the grace to notice a new PCI device.
    let disk = shut_down_a_control_plane(guest, 2, Bus::Scsi);
    guest.disks.clear();
    guest.begin_boot();

    // No gate has used up much of its grace by the time that etcd's has begun.
    guest.until("systemctl show --value --property=InactiveExitTimestampMonotonic etcd | grep -vx 0");
    guest.attach(&disk);

    await_units(guest, GATED);
    assert_no_failed_start(guest);
    await_control_plane(guest, &disk);
    Status::of(guest).exits(0).shows_volume(&disk.name, "mounted");
}

fn after_a_failed_gate_and_after_a_pull_all_units_come_up(guest: &mut Guest) {
    let disk = shut_down_a_control_plane(guest, 3, Bus::Virtio);
    guest.disks.clear();
    guest.power_on();
    guest.until("systemctl is-failed etcd");
    assert!(!guest.is_active(DEPENDENT), "a unit runs without the one that it requires");
    let while_late = Status::of(guest);

    guest.attach(&disk);
    await_control_plane(guest, &disk);

    guest.sh("sync");
    guest.detach(&disk);
    guest.until(&format!("! mountpoint /var/lib/etcd && ! systemctl is-active {GATED} {DEPENDENT}"));
    guest.attach(&disk);
    await_control_plane(guest, &disk);

    while_late.exits(3).shows_volume(&disk.name, "waiting").gives_reason(&disk.name, &["disk-missing"]);
    while_late.shows_service("etcd", "held");
    Status::of(guest).exits(0).shows_volume(&disk.name, "mounted");
}

fn read_errors_at_boot_pass(guest: &mut Guest) {
    let disk = disk_with_data(guest, 4);
    fixtures::volume_with_service(guest, "flaky", &disk);
    guest.try_sh("novanode boot").exits(3);
    guest.shut_down();

    guest.disks.push(disk.clone().with(Fault::Unreadable));
    guest.power_on();
    guest.until("journalctl --boot --identifier=novanode | grep --count 'Input/output error'");
    guest.until("systemctl is-failed flaky");
    guest.quiesce();
    assert_eq!(guest.source_of("/srv/flaky"), "");
    let while_unreadable = Status::of(guest);

    guest.mend(&disk);
    guest.sh(&format!("dd if=/dev/disk/by-id/virtio-{} of=/dev/null iflag=direct count=1", disk.short_id()));
    assert_eq!(guest.until("systemctl is-active --quiet flaky; cat /srv/flaky/data"), "precious");

    while_unreadable.exits(3).shows_volume("flaky", "retrying").gives_reason("flaky", &["disk-unreadable"]);
    Status::of(guest).exits(0).shows_volume("flaky", "mounted");
}

fn a_kubelet_directory_in_fstab_is_neither_pulled_in_nor_awaited(guest: &mut Guest) {
    let disk = disk_with_data(guest, 5);
    let staged = blank_disk(guest, 6);
    let source = format!("/dev/disk/by-id/virtio-{}", disk.short_id());
    guest.plug(&disk);
    fstab_entry(guest, &source, "/var/lib/kubelet", "noauto");
    guest.sh("systemctl restart novanode-links.path novanode-links.service");
    assert_eq!(guest.source_of("/var/lib/kubelet"), "", "our units pulled in a noauto mount");

    // The mount now waits for its disk without end, and so would all that is ordered after it.
    guest.sh("sed -i s/noauto/_netdev,nofail,x-systemd.device-timeout=0/ /etc/fstab");
    guest.shut_down();
    guest.disks.clear();
    guest.power_on();
    await_units(guest, "ssh novanode-links.path");
    assert!(!guest.sh("journalctl --boot _PID=1").contains("ordering cycle"));
    let ties = guest.sh("systemctl show --property=Requires,Wants,After 'novanode*'");
    assert!(!ties.contains("var-lib-kubelet.mount"), "{ties}");

    // The mount covers the watches. The disk's own arrival must not be what renews them, so that comes first.
    guest.sh("systemctl stop /var/lib/kubelet");
    guest.plug(&disk);
    await_watches(guest);
    guest.sh("systemctl start /var/lib/kubelet");

    guest.plug(&staged);
    stage_by_csi(guest, &staged);
    guest.until(&format!("test -b /dev/disk/openstack/by-volume/{}", staged.id));
}
