//! Kills and power cuts during a format or a copy.

use crate::harness::{Bus, Disk, Fault, Guest, scenarios};
use crate::mounts::{NO_VOLUMES, declare};
use crate::support::eventually;
use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

pub const MAKE_FILES: &str =
    "mkdir -p $dir/a; for n in $(seq 12); do head -c $((n * 100))K /usr/bin/kubeadm >$dir/a/$n; echo $n >$dir/$n; done
    ln -sf a/1 $dir/link; chown 7:8 $dir/1; chmod 600 $dir/2";
pub const FINGERPRINT: &str =
    "find . -mindepth 1 -printf '%p %y %m %U:%G %l\\n' | sort | cksum; find . -type f | sort | xargs cat | cksum";

#[test]
fn of_format_and_copy() {
    let mut guest = Guest::with_package("cuts");
    guest.configure(NO_VOLUMES);
    let original = guest.sh(&format!("dir=/srv/original; {MAKE_FILES}; cd $dir; {FINGERPRINT}"));
    scenarios!(guest:
        a_disk_that_dies_at_any_write_is_finished_later("ext4", &original),
        a_disk_that_dies_at_any_write_is_finished_later("xfs", &original),
        a_killed_copy_is_finished_here_and_refused_anywhere_else(&original),
        a_filesystem_that_was_used_in_between_is_never_formatted_again,
        what_a_mkfs_that_lost_writes_left_is_never_used("ext4", &original),
        what_a_mkfs_that_lost_writes_left_is_never_used("xfs", &original),
        power_cuts_at_varied_moments(&original),
    );
}

/// How far the work on a disk got, read from its image.
fn stage(disk: &Disk) -> &'static str {
    let (mut head, mut marker) = ([0; 2048], [0; 8]);
    disk.open().read_exact_at(&mut head, 0).unwrap();
    disk.open().read_exact_at(&mut marker, 319 << 20).unwrap();
    let has_filesystem = head[1080..1082] == [0x53, 0xef] || head.starts_with(b"XFSB") && head[126] == 0;
    match (&marker == b"novanode", has_filesystem) {
        (false, false) => "untouched",
        (true, false) => "in mkfs",
        (true, true) => "in the copy",
        (false, true) => "finished",
    }
}

/// A volume whose mount point has files to copy.
fn prepare(guest: &mut Guest, number: u32, filesystem: &str) -> Disk {
    let disk = Disk::volume(guest, number, Bus::Virtio);
    let name = &disk.name;
    guest.sh(&format!("cp -a /srv/original /srv/{name}"));
    let place =
        if number.is_multiple_of(2) { format!("mount: /srv/{name}") } else { format!("binds: {{sub: /srv/{name}}}") };
    declare(
        guest,
        name,
        &format!(
            "id: {}, {place}, filesystem: {filesystem}, format: if-blank, existing-data: copy, wait: 0, required-by: []",
            disk.id
        ),
    );
    disk
}

#[track_caller]
fn assert_whole(guest: &mut Guest, disk: &Disk, original: &str) {
    let name = &disk.name;
    let found = guest.sh(&format!(
        "mountpoint -q /srv/{name}; cd /srv/{name}; {FINGERPRINT}; cd /srv/{name}.before-novanode; {FINGERPRINT}"
    ));
    assert_eq!((found, stage(disk)), (format!("{original}\n{original}"), "finished"), "{name}");
}

fn retire(guest: &mut Guest, disks: &[Disk]) {
    for disk in disks {
        guest.sh(&format!("novanode volume unmount {0}; rm /etc/novanode/config.yaml.d/{0}.yaml", disk.name));
    }
    guest.sh("novanode boot");
    disks.iter().for_each(|disk| guest.detach(disk));
}

fn a_disk_that_dies_at_any_write_is_finished_later(guest: &mut Guest, filesystem: &str, original: &str) {
    let first = if filesystem == "xfs" { 200 } else { 100 };
    let whole = prepare(guest, first, filesystem);
    guest.plug(&whole);
    guest.sh("novanode boot");
    let writes = guest.count(&whole, "wr_operations");
    assert_whole(guest, &whole, original);
    retire(guest, &[whole]);

    // Short of the last few, which come after the mount.
    let moments = [1, 3, 8, 13, 17, 20, 22, 24].map(|part| writes * part / 28);
    let disks: Vec<Disk> = (1..=8).map(|number| prepare(guest, first + number, filesystem)).collect();
    guest.try_sh("novanode boot").exits(3);
    for (disk, moment) in disks.iter().zip(moments) {
        guest.attach(&disk.clone().with(Fault::DiesAfterWrites(moment)));
    }
    for disk in &disks {
        // A status names a disk once novanode has begun on it.
        guest.until(&format!("grep arrival /run/novanode/volumes/{}.json", disk.name));
    }
    guest.quiesce();
    let stages: Vec<&str> = disks.iter().map(stage).collect();
    guest.announce(&format!("{filesystem} cut after {moments:?} of {writes} writes: {stages:?}"));
    assert!(stages.contains(&"in mkfs") && stages.contains(&"in the copy"));
    for disk in &disks {
        guest.detach(disk);
        guest.attach(disk);
    }
    for disk in &disks {
        guest.until(&format!("mountpoint /srv/{0} && test -e /srv/{0}/12", disk.name));
        assert_whole(guest, disk, original);
    }
    guest.quiesce();
    retire(guest, &disks);
}

/// Runs `boot` with a `tool` that does its work by `script` and then kills its caller.
fn kill_in(guest: &mut Guest, tool: &str, script: &str) {
    guest.write(&format!("/opt/killer/{tool}"), &format!("#!/bin/sh\n{script}\nsync\nkill -9 $PPID"));
    guest.try_sh(&format!("chmod +x /opt/killer/{tool}; PATH=/opt/killer:$PATH novanode boot")).exits(137);
    guest.sh("rm -r /opt/killer");
}

fn plug_quietly(guest: &mut Guest, disk: &Disk) -> String {
    let device = guest.plug(disk);
    guest.quiesce();
    device
}

fn a_killed_copy_is_finished_here_and_refused_anywhere_else(guest: &mut Guest, original: &str) {
    let disk = prepare(guest, 300, "ext4");
    plug_quietly(guest, &disk);
    kill_in(guest, "cp", "for last; do :; done; echo partial >\"$last/1\"");
    assert!(stage(&disk) == "in the copy" && guest.source_of("/srv/volume300").is_empty());

    let clone = disk.clone_as(guest, 301);
    guest.sh("mv /srv/volume300 /srv/away");
    guest.try_sh("novanode boot").exits(4).says("interrupted copy");
    plug_quietly(guest, &clone);
    guest
        .try_sh(&format!("novanode volume mount {} /srv/clone --format if-blank", clone.id))
        .exits(4)
        .says("interrupted copy");
    guest.detach(&clone);
    guest.sh("chattr -i /srv/volume300; mv -T /srv/away /srv/volume300; novanode boot");
    assert_whole(guest, &disk, original);
    retire(guest, &[disk]);
}

/// A script stands in for the lost writes. It damages the new filesystem in a way that does not stop a mount.
fn what_a_mkfs_that_lost_writes_left_is_never_used(guest: &mut Guest, filesystem: &str, original: &str) {
    let (number, damage, finding, check, repair) = match filesystem {
        "xfs" => (310, "xfs_db -x -c 'agf 1' -c 'write longest 1'", "agf_longest 1", "xfs_repair -n", "xfs_repair"),
        _ => (320, "debugfs -w -R 'clri <7>'", "Resize inode", "e2fsck -fn", "e2fsck -fy"),
    };
    let mkfs = format!("mkfs.{filesystem}");

    // A mkfs that is seen to fail is run again.
    let disk = prepare(guest, number, filesystem);
    let device = plug_quietly(guest, &disk);
    guest.write(&format!("/opt/failing/{mkfs}"), &format!("#!/bin/sh\n/sbin/{mkfs} \"$@\"\n{damage} {device}\nexit 1"));
    guest.try_sh("chmod +x /opt/failing/*; PATH=/opt/failing:$PATH novanode boot").exits(1).says("cannot format");
    guest.sh("rm -r /opt/failing; novanode boot");
    assert_whole(guest, &disk, original);
    guest.sh(&format!("novanode volume unmount {}; {check} {device}", disk.name));
    retire(guest, &[disk]);

    // After a kill, somebody may have used the filesystem. So it is refused, with its files left where they are.
    let disk = prepare(guest, number + 2, filesystem);
    let device = plug_quietly(guest, &disk);
    kill_in(guest, &mkfs, &format!("/sbin/{mkfs} \"$@\"\n{damage} {device}"));
    guest.try_sh("novanode boot").exits(4).says("its check failed").says(finding).says("take a snapshot, then run");
    assert_eq!(guest.source_of(&format!("/srv/{}", disk.name)), "");
    assert_eq!(guest.sh(&format!("cd /srv/{}; {FINGERPRINT}", disk.name)), original);

    // The files are still copied if the repair has left an orphan.
    guest.sh(&format!("{repair} {device} || [ $? = 1 ]"));
    guest.sh(&format!("mount {device} /mnt; mkdir -p /mnt/lost+found/orphan; umount /mnt; novanode boot"));
    guest.sh(&format!("rm -rf /srv/{}/lost+found", disk.name));
    assert_whole(guest, &disk, original);
    retire(guest, &[disk]);
}

fn a_filesystem_that_was_used_in_between_is_never_formatted_again(guest: &mut Guest) {
    let disk = prepare(guest, 302, "xfs");
    let device = plug_quietly(guest, &disk);
    kill_in(guest, "mkfs.xfs", "/sbin/mkfs.xfs \"$@\"");
    guest.sh(&format!("mount {device} /mnt; echo by hand >/mnt/file; umount /mnt"));
    let booted = guest.try_sh("novanode boot; cat /srv/volume302/file").exits(0).says("finished the xfs");
    booted.says("already has a filesystem").says("by hand");
    retire(guest, &[disk]);

    let disk = prepare(guest, 306, "ext4");
    let device = plug_quietly(guest, &disk);
    kill_in(guest, "mkfs.ext4", "/sbin/mkfs.ext4 \"$@\"");
    guest.sh(&format!("mount {device} /srv/volume306; novanode boot"));
    assert_eq!(stage(&disk), "finished", "the marker outlived a mount by hand");
    retire(guest, &[disk]);

    // Our half-made filesystem on a clone is not ours to finish.
    let disk = prepare(guest, 304, "ext4");
    plug_quietly(guest, &disk);
    kill_in(guest, "mkfs.ext4", "true");
    let clone = disk.clone_as(guest, 305);
    plug_quietly(guest, &clone);
    guest
        .try_sh(&format!("novanode volume mount {} /srv/clone --format if-blank", clone.id))
        .exits(4)
        .says("unrecognised data");
    guest.sh("novanode boot");
    guest.detach(&clone);
    retire(guest, &[disk]);
}

/// Each volume is slowed down differently, so that one cut finds them at different moments.
fn power_cuts_at_varied_moments(guest: &mut Guest, original: &str) {
    let mut seen = BTreeSet::new();
    for (first, cut_when) in [(400, "in the copy"), (500, "finished")] {
        let disks: Vec<Disk> =
            (0..6).map(|number| prepare(guest, first + number, if number % 3 == 0 { "xfs" } else { "ext4" })).collect();
        for (disk, speed) in disks.iter().zip([1, 2, 8, 16, 4, 1000]) {
            guest.plug(disk);
            guest.throttle(disk, speed);
        }
        guest.quiesce();
        guest.sh("sync; novanode boot >/dev/null 2>&1 &");
        eventually("the moment has come", || {
            (disks.iter().filter(|disk| stage(disk) == cut_when).count() >= 2).then_some(())
        });
        guest.cut_power();
        let stages: Vec<&str> = disks.iter().map(stage).collect();
        guest.announce(&format!("cut with the volumes {stages:?}"));
        seen.extend(stages);
        guest.power_on();
        guest.until("systemctl is-active novanode-ready.target");
        disks.iter().for_each(|disk| assert_whole(guest, disk, original));
        retire(guest, &disks);
    }
    assert!(["in mkfs", "in the copy", "finished"].iter().all(|stage| seen.contains(stage)), "{seen:?}");
}
