//! No service starts on data that is dead, gone or another's, and the node says which it is.

use crate::fixtures::{
    self, STAND_IN, Status, assert_held, await_units, blank_disk, detach_afterwards, disk_with_data, program, service,
    volume, volume_with_service,
};
use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::support::process::{Finished, run, tool};

const DOCTOR: &str = "novanode doctor --no-cluster --json";

#[test]
fn of_volumes() {
    let mut guest = Guest::new("health");
    fixtures::start_node(&mut guest);
    scenarios!(guest:
        ext4_that_went_read_only_is_broken,
        xfs_that_shut_down_is_broken,
        a_full_volume_is_a_finding,
        an_unmount_by_hand_under_a_service_is_shown,
        another_filesystem_is_refused_and_a_snapshot_is_not,
        moved_directories_of_docker_and_etcd_are_gated,
        a_dry_run_of_grow_does_not_rescan,
    );
}

fn has_finding(doctor: &Finished, id: &str) -> bool {
    doctor.json()["findings"].as_array().unwrap().iter().any(|finding| finding["id"] == id)
}

fn ext4_that_went_read_only_is_broken(guest: &mut Guest) {
    // Which of the two it does depends on the kernel.
    break_and_recover(guest, 1, "ext4", &["filesystem-read-only", "filesystem-shut-down"]);
}

fn xfs_that_shut_down_is_broken(guest: &mut Guest) {
    break_and_recover(guest, 2, "xfs", &["filesystem-shut-down"]);
}

/// The volume and its service are named after the filesystem.
fn break_and_recover(guest: &mut Guest, number: u32, name: &str, reasons: &[&str]) {
    let disk = blank_disk(guest, number);
    guest.plug(&disk);
    let format = format!("filesystem: {name}, format: if-blank");
    volume(guest, name, &format!("id: {}, mount: /srv/{name}, {format}, required-by: [auto, {name}]", disk.id));
    service(guest, name, "");
    guest.afterwards_sh("systemctl stop kubelet");
    guest.sh(&format!("novanode boot; systemctl start {name}; echo precious >/srv/{name}/data; sync"));
    let invocation = guest.invocation(name);

    guest.fail_writes(&disk);
    guest.until(&format!("sync --file-system /srv/{name} || true; ! touch /srv/{name}/$RANDOM"));
    guest.mend(&disk);
    guest.try_sh("novanode boot");
    let while_broken = Status::of(guest);
    let doctor = guest.try_sh(DOCTOR);

    assert_eq!(guest.invocation(name), invocation, "a running service was disturbed");
    assert_held(guest, name);
    assert_held(guest, "kubelet");

    guest.sh(&format!("systemctl stop {name} kubelet; novanode volume unmount {name}; novanode volume mount {name}"));
    guest.sh(&format!("systemctl start {name} kubelet; grep precious /srv/{name}/data; touch /srv/{name}/file; sync"));

    while_broken.exits(4).shows_volume(name, "broken").gives_reason(name, reasons);
    assert!(has_finding(&doctor, "volume-broken"), "{}", doctor.stdout);
    doctor.exits(1);
    Status::of(guest).exits(0).shows_volume(name, "mounted");
}

fn a_full_volume_is_a_finding(guest: &mut Guest) {
    let disk = blank_disk(guest, 3).sized(16);
    guest.plug(&disk);
    volume(guest, "full", &format!("id: {}, mount: /srv/full, format: if-blank", disk.id));
    guest.sh("novanode boot");
    assert!(!has_finding(&guest.try_sh(DOCTOR), "volume-full"));

    guest.try_sh("cat /dev/zero >/srv/full/zeros").exits(1).says("No space left on device");
    let doctor = guest.try_sh(DOCTOR);
    assert!(has_finding(&doctor, "volume-full"), "no volume-full in {}", doctor.json()["findings"]);
}

fn an_unmount_by_hand_under_a_service_is_shown(guest: &mut Guest) {
    let disk = disk_with_data(guest, 4);
    guest.plug(&disk);
    volume_with_service(guest, "lazy", &disk);
    guest.sh("novanode boot; systemctl start lazy");
    guest.quiesce();
    let invocation = guest.invocation("lazy");

    guest.sh("umount --lazy /srv/lazy");
    guest.until("! systemctl is-active /srv/lazy");
    guest.quiesce();
    assert_eq!(guest.invocation("lazy"), invocation);
    assert_eq!(guest.source_of("/srv/lazy"), "");

    let status = Status::of(guest);
    status.shows_volume("lazy", "unmounted").gives_reason("lazy", &["unmounted-by-hand"]);
    status.shows_service("lazy", "running");

    let doctor = guest.try_sh(DOCTOR).exits(1);
    assert!(has_finding(&doctor, "service-without-volume"), "{}", doctor.stdout);
}

fn another_filesystem_is_refused_and_a_snapshot_is_not(guest: &mut Guest) {
    let disk = disk_with_data(guest, 5);
    let snapshot = Disk { id: disk.id.clone(), ..disk.clone_as(guest, 6) };
    detach_afterwards(guest, &snapshot);
    guest.plug(&disk);
    volume_with_service(guest, "known", &disk);
    guest.sh("novanode boot; echo later >/srv/known/data; novanode volume unmount known");
    guest.detach(&disk);

    guest.attach(&snapshot);
    guest.await_mount("/srv/known");
    guest.sh("grep precious /srv/known/data; novanode volume unmount known");
    guest.detach(&snapshot);

    run(tool("mkfs.ext4").args(["-q", "-F"]).arg(&disk.file));
    let device = guest.plug(&disk);
    guest.quiesce();
    let boot = guest.try_sh("novanode boot");
    assert_eq!(guest.source_of("/srv/known"), "", "another filesystem was mounted");
    boot.exits(4).says("--accept-new-volume");
    assert_held(guest, "known");
    let while_refused = Status::of(guest);

    guest.sh("novanode boot --accept-new-volume known");
    assert_eq!(guest.source_of("/srv/known"), device);
    await_units(guest, "known");

    while_refused.exits(4).shows_volume("known", "refused").gives_reason("known", &["filesystem-replaced"]);
    Status::of(guest).exits(0).shows_volume("known", "mounted");
}

fn moved_directories_of_docker_and_etcd_are_gated(guest: &mut Guest) {
    let disk = disk_with_data(guest, 7);
    volume(guest, "moved", &format!("id: {}, mount: /srv/moved, wait: 0", disk.id));
    guest.write("/etc/docker/daemon.json", r#"{"log-driver": "journald", "data-root": "/srv/moved/docker"}"#);
    guest.afterwards_sh("rm -r /etc/docker");
    service(guest, "docker", "");
    program(guest, "/usr/local/bin/etcd", STAND_IN);
    service(
        guest,
        "etcd",
        "ExecStart=\nExecStart=/usr/local/bin/etcd \\\n  --name=one \\\n  --data-dir=/srv/moved/etcd",
    );
    guest.try_sh("novanode boot").exits(3);

    assert_held(guest, "docker");
    assert_held(guest, "etcd");
    let while_away = Status::of(guest);

    guest.attach(&disk);
    await_units(guest, "docker etcd");
    while_away.exits(3).shows_service("docker", "held").shows_service("etcd", "held");
}

fn a_dry_run_of_grow_does_not_rescan(guest: &mut Guest) {
    let disk = Disk::volume(guest, 8, Bus::Scsi);
    detach_afterwards(guest, &disk);
    let device = guest.plug(&disk);
    volume(guest, "scsi", &format!("id: {}, mount: /srv/scsi, format: if-blank", disk.id));
    guest.sh("novanode boot");
    guest.quiesce();

    // A plain file in place of the kernel's keeps what is written to it.
    let rescan = format!("{}/device/rescan", device.replace("/dev", "/sys/block"));
    guest.sh(&format!("touch /run/rescans; mount --bind /run/rescans {rescan}"));
    guest.afterwards_sh(&format!("umount {rescan}"));

    assert_eq!(guest.sh("novanode volume grow scsi --dry-run >&2; cat /run/rescans"), "", "the dry run rescanned");
    assert_eq!(guest.sh("novanode volume grow scsi >&2; cat /run/rescans"), "1");
}
