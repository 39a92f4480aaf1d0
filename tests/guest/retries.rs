//! What stands in a mount's way and then passes, or is none of its business, needs nobody.

use crate::fixtures::{
    self, Status, assert_held, await_units, blank_disk, detach_afterwards, disk_with_data, fstab_entry, program,
    service, volume, volume_with_service,
};
use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::mounts::declare;
use crate::support::process::{run, tool};

#[test]
fn past_obstacles() {
    let mut guest = Guest::new("retries");
    fixtures::start_node(&mut guest);
    scenarios!(guest:
        a_shell_leaves_the_mount_point,
        mkfs_fails_and_then_works,
        the_right_disk_is_mounted_beside_a_refused_one,
        a_late_parent_mount_is_waited_for,
        a_hung_fuse_mount_holds_nothing_up,
        a_stalled_neighbour_holds_nothing_up,
        what_systemd_has_just_started_is_not_restarted,
        a_start_that_fails_is_made_again,
    );
}

/// Waits until novanode has tried, said `text`, and ended.
#[track_caller]
fn await_complaint(guest: &mut Guest, text: &str) {
    guest.until(&format!("journalctl --boot --identifier=novanode | grep --count --fixed-strings '{text}'"));
    guest.quiesce();
}

/// Applies the config while the volume is away, and has the gate hold its service.
#[track_caller]
fn hold(guest: &mut Guest, service: &str) {
    guest.try_sh("novanode boot").exits(3);
    assert_held(guest, service);
}

fn a_shell_leaves_the_mount_point(guest: &mut Guest) {
    let disk = disk_with_data(guest, 1);
    volume_with_service(guest, "busy", &disk);
    service(guest, "visitor", "WorkingDirectory=/srv/busy");
    hold(guest, "busy");
    guest.sh("systemctl start visitor");

    guest.attach(&disk);
    await_complaint(guest, "visitor.service");
    assert_eq!(guest.source_of("/srv/busy"), "");
    let while_busy = Status::of(guest);

    guest.sh("systemctl stop visitor");
    guest.until("systemctl is-active busy && grep precious /srv/busy/data");

    while_busy.exits(3).shows_volume("busy", "retrying").gives_reason("busy", &["mount-point-busy"]);
    Status::of(guest).exits(0).shows_volume("busy", "mounted");
}

fn mkfs_fails_and_then_works(guest: &mut Guest) {
    let disk = blank_disk(guest, 2);
    volume_with_service(guest, "fresh", &disk);
    let mkfs = "#!/bin/sh\n[ -e /run/mkfs-works ] && exec /sbin/mkfs.ext4 \"$@\"\necho 'not this time' >&2\nexit 1";
    program(guest, "/usr/local/sbin/mkfs.ext4", mkfs);
    hold(guest, "fresh");

    guest.attach(&disk);
    await_complaint(guest, "not this time");
    assert_eq!(guest.source_of("/srv/fresh"), "");
    let while_failing = Status::of(guest);

    guest.sh("touch /run/mkfs-works");
    guest.until("systemctl is-active fresh && touch /srv/fresh/file");
    assert_eq!(guest.source_of("/srv/fresh"), guest.device_of(&disk));

    while_failing.exits(3).shows_volume("fresh", "retrying").gives_reason("fresh", &["failed"]);
    Status::of(guest).exits(0).shows_volume("fresh", "mounted");
}

fn the_right_disk_is_mounted_beside_a_refused_one(guest: &mut Guest) {
    let wrong = blank_disk(guest, 3);
    let right = disk_with_data(guest, 4);
    wrong.write_at(0, b"somebody's data");
    guest.plug(&wrong);
    volume_with_service(guest, "mixed", &wrong);
    guest.try_sh("novanode boot").exits(4);
    let while_wrong = Status::of(guest);

    declare(guest, "mixed", &format!("id: {}, mount: /srv/mixed, wait: 0, required-by: mixed", right.id));
    hold(guest, "mixed");
    guest.quiesce();
    let while_away = Status::of(guest);

    guest.attach(&right);
    guest.until("systemctl is-active mixed && grep precious /srv/mixed/data");
    assert_eq!(guest.count(&wrong, "wr_operations"), 0);

    while_wrong.exits(4).shows_volume("mixed", "refused");
    while_away.exits(3).shows_volume("mixed", "waiting").gives_reason("mixed", &["disk-missing"]);
    Status::of(guest).exits(0).shows_volume("mixed", "mounted");
}

/// The parent is no volume, like the ephemeral disk that cloud-init mounts, so novanode gets no event for it.
fn a_late_parent_mount_is_waited_for(guest: &mut Guest) {
    let parent = Disk::local(guest, "parent", Bus::Virtio);
    detach_afterwards(guest, &parent);
    run(tool("mkfs.ext4").args(["-q", "-L", "parent"]).arg(&parent.file));
    let disk = disk_with_data(guest, 5);
    fstab_entry(guest, "LABEL=parent", "/srv/parent", "nofail,x-systemd.device-timeout=0");
    // The job that a boot would leave waiting.
    guest.sh("systemctl start --no-block /srv/parent");

    guest.plug(&disk);
    volume(guest, "child", &format!("id: {}, mount: /srv/parent/child, wait: 0, required-by: child", disk.id));
    service(guest, "child", "ExecStartPost=/bin/cp /srv/parent/child/data /run/seen-by-child");
    let boot = guest.try_sh("novanode boot");
    assert_eq!(guest.source_of("/srv/parent/child"), "", "it was mounted where its parent will cover it");
    boot.exits(3);
    assert_held(guest, "child");
    let while_waiting = Status::of(guest);

    guest.attach(&parent);
    guest.until("systemctl is-active child");
    guest.sh("mountpoint /srv/parent; grep precious /srv/parent/child/data; grep precious /run/seen-by-child");

    while_waiting.exits(3).shows_volume("child", "waiting").gives_reason("child", &["parent-not-mounted"]);
    Status::of(guest).exits(0).shows_volume("child", "mounted");
}

fn a_hung_fuse_mount_holds_nothing_up(guest: &mut Guest) {
    let disk = disk_with_data(guest, 6);
    volume_with_service(guest, "calm", &disk);
    hold(guest, "calm");

    guest.sh("modprobe fuse; mkdir /srv/fuse; truncate -s 8M /run/ntfs; mkfs.ntfs --quiet --fast --force /run/ntfs");
    service(guest, "fuse-server", "ExecStart=\nExecStart=/bin/ntfs-3g -o no_detach /run/ntfs /srv/fuse");
    service(guest, "fuse-user", "StandardInput=file:/srv/fuse/file");
    guest.sh("systemctl start fuse-server");
    guest.until("mountpoint /srv/fuse");
    guest.sh("touch /srv/fuse/file; systemctl start fuse-user");
    guest.until("ls -l /proc/$(systemctl show --value --property=MainPID fuse-user)/fd | grep /srv/fuse/file");

    guest.sh("systemctl kill --signal=STOP fuse-server");
    guest.afterwards(|guest| {
        guest.sh("systemctl kill --signal=CONT fuse-server");
        guest.quiesce();
    });
    // The kernel answers from its cache for a while.
    guest.until("timeout --signal=KILL 1 stat /srv/fuse/file && exit 1; [ $? = 137 ]");

    guest.attach(&disk);
    guest.until("systemctl is-active calm && grep precious /srv/calm/data");
    Status(guest.try_sh_aside("novanode status --json")).exits(0).shows_volume("calm", "mounted");
}

fn a_stalled_neighbour_holds_nothing_up(guest: &mut Guest) {
    let neighbour = blank_disk(guest, 7);
    let disk = disk_with_data(guest, 8);
    let device = guest.plug(&neighbour);
    volume(guest, "lively", &format!("id: {}, mount: /srv/lively, wait: 0", disk.id));
    guest.afterwards_sh("systemctl stop kubelet");
    guest.try_sh("novanode boot").exits(3);
    guest.quiesce();
    guest.stall(&neighbour, &device);
    guest.afterwards(move |guest| {
        guest.resume_reads(&neighbour);
        guest.quiesce();
    });

    guest.attach(&disk);
    guest.until("grep precious /srv/lively/data");
    guest.try_sh_aside("systemctl start kubelet").exits(0);
    guest.try_sh_aside("novanode boot").exits(0);
    Status(guest.try_sh_aside("novanode status --json")).exits(0).shows_volume("lively", "mounted");
    assert!(guest.is_still_stalled(), "the neighbour has answered, so this proves nothing");
}

/// Puts a systemctl ahead of the real one, which runs `script` first whenever one of novanode's units calls it with
/// one of `verbs` for `service`.
fn intercept_systemctl(guest: &mut Guest, verbs: &str, service: &str, script: &str) {
    let wrapper = format!(
        "#!/bin/sh
         if grep -q novanode /proc/self/cgroup && echo \" $*\" | grep -qE ' ({verbs}) (.* )?{service}'; then
           {script}
         fi
         exec /bin/systemctl \"$@\""
    );
    program(guest, "/usr/local/sbin/systemctl", &wrapper);
}

/// Whatever novanode has decided to do to the service lands only after systemd's own retry has started it.
fn what_systemd_has_just_started_is_not_restarted(guest: &mut Guest) {
    let disk = disk_with_data(guest, 9);
    volume(guest, "racer", &format!("id: {}, mount: /srv/racer, wait: 0, required-by: racer", disk.id));
    service(guest, "racer", "Restart=always\nRestartSec=15\nExecStartPost=/bin/sh -c 'echo start >>/run/racer'");
    let await_retry = "until /bin/systemctl is-active --quiet racer; do sleep 0.5; done";
    intercept_systemctl(guest, "start|stop|[a-z-]*restart|reset-failed", "racer", await_retry);
    hold(guest, "racer");

    guest.attach(&disk);
    await_units(guest, "racer");
    guest.quiesce();
    guest.until("test -z \"$(systemctl list-jobs --no-legend racer.service)\" && systemctl is-active racer");
    assert_eq!(guest.sh("cat /run/racer"), "start");
    Status::of(guest).exits(0);
}

fn a_start_that_fails_is_made_again(guest: &mut Guest) {
    let disk = disk_with_data(guest, 10);
    volume_with_service(guest, "unlucky", &disk);
    intercept_systemctl(guest, "start|restart", "unlucky", "mkdir /run/start-has-failed 2>/dev/null && exit 1");
    hold(guest, "unlucky");

    guest.attach(&disk);
    guest.until("test -e /run/start-has-failed");
    await_units(guest, "unlucky");
    Status::of(guest).exits(0);
}
