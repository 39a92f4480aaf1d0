//! An upgrade from a released deb under running services. It runs only where `NOVANODE_RELEASED_DEB` names one.

use crate::fixtures::{STAND_IN, Status, await_units};
use crate::harness::{Bus, Disk, Guest, scenarios, setting};

#[test]
fn from_a_release() {
    let mut guest = Guest::new("upgrade");
    let etcd = Disk::volume(&guest, 1, Bus::Virtio);
    let spare = Disk::volume(&guest, 2, Bus::Virtio);
    guest.disks = vec![etcd.clone(), spare.clone()];
    guest.share(&setting("NOVANODE_RELEASED_DEB"), "released.deb");
    guest.power_on();

    guest.sh("dpkg --install /host/released.deb");
    guest.write("/usr/bin/kubelet", STAND_IN);
    guest.add_service("etcd", "");
    guest.configure(&format!(
        "volumes:
  etcd: {{id: {}, mount: /var/lib/etcd, binds: {{kubelet: /var/lib/kubelet}}, format: if-blank}}
  spare: {{id: {}, mount: /srv/spare, format: if-blank, required-by: []}}",
        etcd.id, spare.id
    ));
    guest.sh("novanode boot; systemctl start etcd; systemctl enable --now kubelet");
    guest.sh("echo precious | tee /var/lib/etcd/data /srv/spare/data; novanode volume unmount spare; sync");
    guest.quiesce();

    scenarios!(guest:
        the_upgrade_disturbs_nothing,
        a_restart_passes_its_gate,
        what_the_release_unmounted_stays_so_until_it_is_asked_for,
        a_pulled_disk_comes_back(&etcd),
        everything_is_there_after_a_reboot(&etcd),
    );
}

/// What would show a restart, or a mount that was made anew.
fn running_state(guest: &mut Guest) -> [String; 3] {
    let mounts = guest.sh("grep -E ' /(var/lib|srv|run/novanode)/' /proc/self/mountinfo");
    [mounts, guest.invocation("etcd"), guest.invocation("kubelet")]
}

#[track_caller]
fn await_services_on(guest: &mut Guest, etcd: &Disk) {
    await_units(guest, "etcd kubelet");
    let device = guest.device_of(etcd);
    assert_eq!(guest.source_of("/var/lib/etcd"), device);
    assert_eq!(guest.source_of("/var/lib/kubelet"), device);
    assert_eq!(guest.sh("cat /var/lib/etcd/data"), "precious");
}

fn the_upgrade_disturbs_nothing(guest: &mut Guest) {
    let before = running_state(guest);
    guest.install_package();
    guest.quiesce();
    assert_eq!(running_state(guest), before);

    Status::of(guest).shows_volume("etcd", "mounted").shows_volume("spare", "unmounted");
}

fn a_restart_passes_its_gate(guest: &mut Guest) {
    guest.sh("systemctl cat etcd | grep 'gate check'; systemctl restart etcd kubelet");
}

fn what_the_release_unmounted_stays_so_until_it_is_asked_for(guest: &mut Guest) {
    guest.sh("udevadm trigger --subsystem-match=block --action=add; systemctl restart novanode.service");
    guest.until("systemctl show --value --property=MainPID novanode.service | grep -x 0");
    guest.quiesce();
    assert_eq!(guest.source_of("/srv/spare"), "");

    guest.sh("novanode volume mount spare; grep precious /srv/spare/data");
    Status::of(guest).exits(0).shows_volume("etcd", "mounted").shows_volume("spare", "mounted");
}

fn a_pulled_disk_comes_back(guest: &mut Guest, etcd: &Disk) {
    guest.sh("sync");
    guest.detach(etcd);
    guest.until("! mountpoint /var/lib/etcd && ! systemctl is-active etcd kubelet");

    guest.attach(etcd);
    await_services_on(guest, etcd);
}

fn everything_is_there_after_a_reboot(guest: &mut Guest, etcd: &Disk) {
    guest.reboot();
    await_services_on(guest, etcd);
    guest.until("systemctl is-active novanode-ready.target && grep precious /srv/spare/data");

    let log = guest.sh("journalctl --boot --unit=etcd --unit=kubelet");
    assert!(!log.contains("Failed with result"), "{log}");
    Status::of(guest).exits(0);
}
