//! Formatting, mounting and growing, one feature at a time.

use crate::corpus::fill_with_noise;
use crate::harness::{Bus, Disk, Fault, Guest, scenarios};
use crate::links::partitioned;

/// A main config for guests that remove their drop-ins. With no file at all, the applied config would stay.
pub const NO_VOLUMES: &str = "volumes: {}";

#[test]
fn on_real_disks() {
    let mut guest = Guest::with_package("mounts");
    guest.configure(NO_VOLUMES);
    scenarios!(guest:
        nothing_is_touched_without_leave_or_tools,
        udev_is_locked_out_and_a_reused_name_misleads_nothing,
        the_blank_check_is_bounded_on_any_size,
        noise_is_formatted_only_when_asked,
        an_xfs_clone_mounts_beside_its_source,
        partitions_and_read_only_disks_are_mounted_as_they_are,
        a_failed_mount_never_leads_to_mkfs,
        a_disk_that_was_seen_too_early_is_mounted_at_its_own_event,
        an_xfs_grow_that_was_cut_off_is_finished,
        persist_declares_it_and_an_extend_grows_it,
        a_volume_that_was_emptied_needs_a_person,
        existing_files_are_never_hidden_silently,
        nested_mount_points_mount_in_order,
        fstab_keeps_its_mounts_and_still_gets_a_gate,
    );
}

fn blank(guest: &mut Guest, number: u32) -> (Disk, String) {
    let disk = Disk::volume(guest, number, Bus::Virtio);
    let device = guest.plug(&disk);
    (disk, device)
}

pub fn declare(guest: &mut Guest, name: &str, settings: &str) {
    guest.write(&format!("/etc/novanode/config.yaml.d/{name}.yaml"), &format!("volumes: {{{name}: {{{settings}}}}}"));
}

fn nothing_is_touched_without_leave_or_tools(guest: &mut Guest) {
    let (disk, _) = blank(guest, 1);
    let mount = format!("novanode volume mount {} /srv/plain", disk.id);
    guest.try_sh(&mount).exits(4).says("it is blank, and formatting is not allowed");
    guest.try_sh(&format!("{mount} --format if-blank --dry-run")).exits(0).says("would make ext4");
    guest.try_sh(&format!("unshare --mount {mount} --format if-blank")).exits(1).says("mount namespace of its own");
    guest.try_sh(&format!("setpriv --reuid=1 {mount} --format if-blank")).exits(1).says("needs root");
    guest.sh("mv /sbin/mkfs.xfs /sbin/kept");
    guest.try_sh(&format!("{mount} --format if-blank --filesystem xfs")).exits(1).says("mkfs.xfs is not installed");
    guest.sh("mv /sbin/kept /sbin/mkfs.xfs; mkdir /srv/plain; mount -t tmpfs other /srv/plain");
    guest.try_sh(&format!("{mount} --format if-blank")).exits(4).says("other is mounted at /srv/plain");
    assert_eq!(guest.count(&disk, "wr_operations"), 0);

    guest.try_sh(&format!("umount /srv/plain; {mount} --format if-blank")).exits(0).says("ends at the next reboot");
    guest.try_sh(&format!("touch /srv/plain/file; {mount} --format if-blank")).exits(0).says("is mounted");
    guest.try_sh(&format!("cd /srv/plain; novanode volume unmount {}", disk.id)).exits(4).says("in use by");
    guest.sh(&format!("novanode volume unmount {}; {mount}; test -e /srv/plain/file; umount /srv/plain", disk.id));
    guest.detach(&disk);
}

/// A mkfs that waits for the test before it starts.
fn udev_is_locked_out_and_a_reused_name_misleads_nothing(guest: &mut Guest) {
    guest.write("/opt/slow/mkfs.ext4", "#!/bin/sh\ntouch /opt/slow/waiting\nuntil [ -e /opt/slow/go ]; do sleep 0.2; done\nexec /sbin/mkfs.ext4 \"$@\"");
    let (disk, device) = blank(guest, 2);
    let mount = format!("novanode volume mount {} /srv/plain --format if-blank", disk.id);
    guest.sh(&format!(
        "chmod +x /opt/slow/mkfs.ext4; (PATH=/opt/slow:$PATH {mount} || echo $? >/opt/slow/status) >/dev/null 2>&1 &"
    ));
    guest.until("test -e /opt/slow/waiting");
    assert!(!guest.holds(&format!("flock --shared --nonblock {device} true")));
    guest.detach(&disk);
    let (stranger, other) = blank(guest, 3);
    guest.sh(&format!("[ -e {device} ] || cp -a {other} {device}; touch /opt/slow/go"));
    assert_eq!(guest.until("grep . /opt/slow/status"), "1");
    assert_eq!((guest.count(&stranger, "wr_operations"), guest.source_of("/srv/plain")), (0, String::new()));
    guest.sh(&format!("[ {device} = {other} ] || rm {device}"));

    // A service that starts on the bare directory during the format.
    guest.write(
        "/opt/slow/mkfs.ext4",
        "#!/bin/sh\nmkdir -p /srv/raced\necho db >/srv/raced/db\nexec /sbin/mkfs.ext4 \"$@\"",
    );
    let (raced, _) = blank(guest, 21);
    guest
        .try_sh(&format!("PATH=/opt/slow:$PATH novanode volume mount {} /srv/raced --format if-blank", raced.id))
        .exits(4)
        .says("it would hide files such as db");
    assert_eq!(guest.sh("cat /srv/raced/db"), "db");
    guest.detach(&raced);

    // A node that leads to another disk than sysfs says, as between reading a serial and opening the device.
    let (disk, device) = blank(guest, 4);
    guest.sh(&format!("mv {device} /dev/kept; cp -a {other} {device}"));
    guest
        .try_sh(&format!("novanode volume mount {} /srv/plain --format if-blank --wait 0", disk.id))
        .exits(3)
        .says("is no longer volume");
    assert_eq!(guest.count(&stranger, "wr_operations"), 0);
    guest.sh(&format!("mv /dev/kept {device}"));
    [disk, stranger].iter().for_each(|disk| guest.detach(disk));
}

fn the_blank_check_is_bounded_on_any_size(guest: &mut Guest) {
    for (number, mebibytes) in [(5, 1 << 10), (6, 15 << 20)] {
        let disk = Disk::volume(guest, number, Bus::Virtio).sized(mebibytes);
        guest.plug(&disk);
        let before = guest.count(&disk, "rd_bytes");
        assert_eq!(guest.try_sh(&format!("novanode volume probe {} --json", disk.id)).json()["content"], "blank");
        let read = guest.count(&disk, "rd_bytes") - before;
        guest.announce(&format!("read {} KiB of {mebibytes} MiB", read >> 10));
        assert!((4 << 20..=64 << 20).contains(&read));
        guest.detach(&disk);
    }
}

fn noise_is_formatted_only_when_asked(guest: &mut Guest) {
    let disk = Disk::volume(guest, 7, Bus::Virtio).sized(64);
    fill_with_noise(&disk);
    guest.plug(&disk);
    let mount = format!("novanode volume mount {} /srv/plain --format", disk.id);
    guest.try_sh(&format!("{mount} if-blank")).exits(4).says("if-no-signature");
    let device = guest.device_of(&disk);
    guest.sh(&format!(
        "{mount} if-no-signature; touch /srv/plain/file; umount /srv/plain; e2fsck -fp {device} || [ $? = 1 ]"
    ));
    guest.detach(&disk);
}

fn an_xfs_clone_mounts_beside_its_source(guest: &mut Guest) {
    let (source, source_device) = blank(guest, 8);
    guest.sh(&format!("novanode volume mount {} /srv/source --format if-blank --filesystem xfs; echo both >/srv/source/file; xfs_freeze -f /srv/source", source.id));
    let clone = source.clone_as(guest, 9);
    guest.sh("xfs_freeze -u /srv/source");
    let device = guest.plug(&clone);
    guest
        .try_sh(&format!("novanode volume mount {} /srv/clone --filesystem ext4", clone.id))
        .exits(4)
        .says("type xfs, not ext4");
    assert_eq!(
        guest.sh(&format!(
            "novanode volume mount {} /srv/clone >&2; cat /srv/clone/file; umount /srv/clone /srv/source",
            clone.id
        )),
        "both"
    );
    let [one, two] = [source_device, device].map(|device| guest.sh(&format!("blkid -p -o value -s UUID {device}")));
    assert_eq!(one, two);
    [source, clone].iter().for_each(|disk| guest.detach(disk));
}

fn partitions_and_read_only_disks_are_mounted_as_they_are(guest: &mut Guest) {
    let disk = partitioned(Disk::volume(guest, 10, Bus::Scsi));
    let device = guest.plug(&disk);
    declare(guest, "part", &format!("id: {}, partition: 1, mount: /srv/part, required-by: []", disk.id));
    guest.try_sh("novanode volume mount part --format if-blank").exits(4).says("never formatted");
    guest.sh(&format!("mkfs.ext4 -q {device}1; novanode volume mount part; echo kept >/srv/part/file"));
    assert_eq!(guest.source_of("/srv/part"), format!("{device}1"));
    guest.sh("novanode volume unmount part");
    guest.detach(&disk);
    let (disk, before) = (disk.clone().with(Fault::ReadOnly), disk.checksum());
    guest.attach(&disk);
    guest.await_mount("/srv/part");
    assert_eq!(
        guest.sh("cat /srv/part/file; novanode volume unmount part >&2; rm /etc/novanode/config.yaml.d/part.yaml"),
        "kept"
    );
    assert_eq!(disk.checksum(), before);
    guest.detach(&disk);
}

fn a_failed_mount_never_leads_to_mkfs(guest: &mut Guest) {
    let (disk, device) = blank(guest, 11);
    guest.sh(&format!("mkfs.ext4 -q {device}"));
    let before = disk.checksum();
    declare(
        guest,
        "picky",
        &format!("id: {}, mount: /srv/picky, format: if-no-signature, options: [no-such-option]", disk.id),
    );
    guest.try_sh("novanode boot").exits(1).says("cannot mount volume picky");
    assert_eq!(disk.checksum(), before);
    // Damage that the boot-time check will not mend unattended: the root directory's inode.
    guest.sh(&format!("debugfs -w -R 'clri <2>' {device}; debugfs -w -R 'ssv state 2' {device}"));
    declare(guest, "picky", &format!("id: {}, mount: /srv/picky, format: if-no-signature", disk.id));
    guest.try_sh("novanode boot").exits(4).says("its check failed").says(&format!("e2fsck {device}"));
    // A refused disk must not set the hook off. The failed mount above may still have a retry to come.
    guest.until("test -z \"$(systemctl list-units --no-legend --state=active 'novanode-retry@*.timer')\"");
    guest.quiesce();
    let counts = |guest: &mut Guest| {
        (guest.count(&disk, "wr_operations"), guest.sh("journalctl --boot --grep 'Started novanode-event' | wc -l"))
    };
    let before = counts(guest);
    guest.sh(&format!("udevadm trigger --settle {device}; udevadm trigger --settle --action=add {device}; sleep 3"));
    assert_eq!(counts(guest), before);
    guest.sh("rm /etc/novanode/config.yaml.d/picky.yaml; novanode boot; touch /srv/picky/given-back");
    guest.detach(&disk);
}

/// Its node leads nowhere, as while the kernel is still adding a disk and another's event is being handled.
fn a_disk_that_was_seen_too_early_is_mounted_at_its_own_event(guest: &mut Guest) {
    let disk = Disk::volume(guest, 22, Bus::Virtio);
    declare(guest, "early", &format!("id: {}, mount: /srv/early, format: if-blank, wait: 0", disk.id));
    guest.try_sh("novanode boot").exits(3);
    guest.quiesce();
    // A unit that still follows an earlier disk's tags would find this one by itself.
    guest.sh("systemctl stop 'novanode-event@*'; udevadm control --stop-exec-queue");
    guest.attach(&disk);
    let device =
        guest.until(&format!("node=$(novanode volume path {}); head -c1 $node >/dev/null; echo $node", disk.id));
    let said = guest.sh(&format!(
        "mv {device} /dev/kept; mknod {device} b $(stat -c '%Hr' /dev/kept) $(($(stat -c '%Lr' /dev/kept) + 9))
         : >/run/said; novanode -v udev settle 2>/run/said & for _ in {{1..600}}; do grep -m1 {device} /run/said && break; sleep 0.5; done
         kill $! || true; wait
         mv /dev/kept {device}; udevadm control --start-exec-queue"
    ));
    assert_eq!(said, format!("novanode: {device} is not there"));
    guest.await_mount("/srv/early");

    let mut runs_the_hook = |action: &str| {
        guest
            .sh(&format!("udevadm test --action={action} {device} 2>&1"))
            .contains("run: '/usr/bin/novanode udev event'")
    };
    assert_eq!([runs_the_hook("change"), runs_the_hook("add")], [false, true]);
    guest.sh("novanode volume unmount early; rm /etc/novanode/config.yaml.d/early.yaml; novanode boot");
    guest.detach(&disk);
}

fn an_xfs_grow_that_was_cut_off_is_finished(guest: &mut Guest) {
    let (disk, device) = blank(guest, 23);
    guest.sh(&format!(
        "mkfs.xfs -q -L twelve-chars {device}; xfs_db -x -c 'sb 3' -c 'write dblocks 70000' {device}; udevadm settle"
    ));
    let check = format!("xfs_repair -n {device}");
    guest.try_sh(&check).exits(1).says("superblock 3 conflict");
    declare(guest, "cut", &format!("id: {}, mount: /srv/cut, filesystem: xfs", disk.id));
    guest.try_sh("novanode boot").exits(0).says("rewrote the backup superblocks of volume cut");
    guest.try_sh("novanode volume grow cut").exits(0).says("nothing to grow into");
    guest.sh(&format!("novanode volume unmount cut; {check}; rm /etc/novanode/config.yaml.d/cut.yaml; novanode boot"));
    assert_eq!(guest.sh(&format!("blkid -p -o value -s LABEL {device}")), "twelve-chars");
    guest.detach(&disk);
}

fn mebibytes_at(guest: &mut Guest, path: &str) -> u64 {
    guest.sh(&format!("df --block-size=1M --output=size {path} | tail -1 | xargs")).parse().unwrap()
}

fn persist_declares_it_and_an_extend_grows_it(guest: &mut Guest) {
    for (number, filesystem, bus) in [(12, "ext4", Bus::Virtio), (13, "xfs", Bus::Scsi)] {
        let (disk, path) = (Disk::volume(guest, number, bus), format!("/srv/{filesystem}"));
        guest.plug(&disk);
        guest.sh(&format!("novanode volume mount {} {path} --format if-blank --filesystem {filesystem} --persist; echo kept >{path}/file", disk.id));
        guest.extend(&disk, 640);
        crate::support::eventually("it has grown", || (mebibytes_at(guest, &path) > 550).then_some(()));
        guest
            .try_sh(&format!("novanode volume grow {filesystem}"))
            .exits(0)
            .says("nothing to grow into")
            .says("device 640 MiB");

        guest.sh(&format!("novanode volume unmount {filesystem}"));
        guest.extend(&disk, 960);
        guest.sh(&format!(
            "echo '    grow: false' >>/etc/novanode/config.yaml.d/50-volume-{filesystem}.yaml; novanode boot"
        ));
        guest.try_sh(&format!("novanode volume grow {filesystem} --dry-run")).exits(0).says("would grow");
        assert!(mebibytes_at(guest, &path) < 640);
        guest
            .try_sh(&format!("novanode volume grow {filesystem}; cat {path}/file"))
            .exits(0)
            .says("from 640 MiB")
            .says("has 960 MiB")
            .says("kept");
    }
}

fn a_volume_that_was_emptied_needs_a_person(guest: &mut Guest) {
    let disk = guest.disks.iter().find(|disk| disk.name == "volume12").unwrap().clone();
    guest.sh("novanode volume unmount ext4");
    guest.detach(&disk);
    let (disk, _) = blank(guest, 12);
    guest.try_sh("novanode boot").exits(4).says("it held a filesystem when it was last mounted here");
    assert_eq!(guest.count(&disk, "wr_operations"), 0);
    guest.sh("novanode boot --accept-new-volume ext4; mountpoint /srv/ext4");
}

const FILES: &str = "echo data >file; ln file hard; ln -s file soft; mkdir -m 2750 dir; mkfifo dir/pipe; truncate -s 1G dir/sparse
    chown 12:34 file dir .; chmod 711 .; setfattr -n user.a -v 1 file .; setfattr -n trusted.b -v 2 dir; setfacl -m u:56:r file";
const INVENTORY: &str =
    "find . -printf '%p %y %m %U:%G %l\\n' | sort; stat -c '%h %Y' file; getfattr -dm- . file dir; cat file";

fn existing_files_are_never_hidden_silently(guest: &mut Guest) {
    let (disk, _) = blank(guest, 14);
    let original = guest.sh(&format!("mkdir /srv/old; cd /srv/old; {FILES}; {INVENTORY}"));
    let with = |guest: &mut Guest, policy: &str| {
        declare(guest, "old", &format!("id: {}, mount: /srv/old, format: if-blank, existing-data: {policy}", disk.id));
        guest.try_sh("novanode boot")
    };
    with(guest, "refuse").exits(4).says("it would hide files");
    guest.sh("systemd-run --unit=reader --property=StandardInput=file:/srv/old/file sleep infinity");
    for policy in ["copy", "hide"] {
        with(guest, policy).exits(4).says("in use by reader.service");
    }
    assert_eq!(guest.count(&disk, "wr_operations"), 0);
    guest.sh("systemctl stop reader");
    with(guest, "copy, options: [no-such-option]").exits(1).says("cannot mount volume old");
    with(guest, "copy").exits(0).says("the originals are now in /srv/old.before-novanode");
    assert_eq!(guest.source_of("/srv/old"), guest.device_of(&disk));
    for dir in ["/srv/old", "/srv/old.before-novanode"] {
        assert_eq!(guest.sh(&format!("cd {dir}; {INVENTORY}")), original);
    }

    guest.sh("novanode volume unmount old");
    declare(guest, "old", &format!("id: {}, binds: {{sub: /srv/old}}", disk.id));
    guest.try_sh("novanode boot").exits(4).says("showed the volume's directory /, and would now show /sub");
    guest.try_sh("novanode boot --accept-new-volume old").exits(0).says("so that starts empty");

    let (disk, _) = blank(guest, 15);
    guest.sh("mkdir /srv/hidden; echo data >/srv/hidden/file");
    declare(
        guest,
        "hidden",
        &format!(
            "id: {}, mount: /srv/hidden, format: if-blank, existing-data: hide, owner: 'daemon:12', filesystem-label: mine",
            disk.id
        ),
    );
    guest.try_sh("novanode boot").exits(0).says("are not on the volume");
    assert_eq!(guest.sh("ls -A /srv/hidden; cat /srv/hidden.before-novanode/file; stat -c %U:%g /srv/hidden; findmnt -no LABEL /srv/hidden"), "data\ndaemon:12\nmine");
}

fn nested_mount_points_mount_in_order(guest: &mut Guest) {
    let (outer, (inner, inner_device)) = (Disk::volume(guest, 16, Bus::Virtio), blank(guest, 17));
    declare(
        guest,
        "outer",
        &format!("id: {}, mount: /srv/outer, binds: {{pods: /srv/pods}}, format: if-blank, wait: 0", outer.id),
    );
    declare(
        guest,
        "inner",
        &format!("id: {}, mount: /srv/outer/a b, format: if-blank, wait: 0, required-by: [user]", inner.id),
    );
    guest.add_service("user", "");
    guest.try_sh("novanode boot").exits(3).says("its mount point is on volume outer");
    assert!(!guest.holds("systemctl start user"));
    for _arrival in 0..2 {
        guest.attach(&outer);
        guest.until("systemctl is-active user");
        assert_eq!(guest.source_of("'/srv/outer/a b'"), inner_device);
        guest.sh("mkdir -p /srv/pods/pv; mount -t tmpfs pod /srv/pods/pv; touch /srv/pods/pv/file; test ! -e /srv/outer/pods/pv/file; sync");
        guest.try_sh("systemctl stop kubelet; novanode volume unmount outer").exits(4).says("is mounted on it");
        guest.detach(&outer);
        guest.until("! mountpoint /srv/outer && ! mountpoint /srv/pods");
        assert!(!guest.is_active("user"));
    }
    guest.sh("rm /etc/novanode/config.yaml.d/{outer,inner}.yaml");
}

fn fstab_keeps_its_mounts_and_still_gets_a_gate(guest: &mut Guest) {
    let ((right, right_device), (wrong, wrong_device)) = (blank(guest, 18), blank(guest, 19));
    guest.sh(&format!("mkfs.ext4 -q -L right {right_device}; mkfs.ext4 -q -L wrong {wrong_device}"));
    guest.sh("echo 'LABEL=wrong /srv/adopted ext4 nofail,nodev 0 2' >>/etc/fstab; systemctl daemon-reload; systemctl start srv-adopted.mount");
    declare(guest, "adopted", &format!("id: {}, mount: /srv/adopted, required-by: [user]", right.id));
    guest.try_sh("novanode boot").exits(4).says(&format!("{wrong_device} is mounted at /srv/adopted"));
    assert!(!guest.holds("systemctl start user"));
    guest.try_sh("umount /srv/adopted; novanode boot").exits(4).says("/etc/fstab mounts LABEL=wrong");
    assert_eq!(guest.source_of("/srv/adopted"), "");
    guest.sh("sed -i s/LABEL=wrong/LABEL=right/ /etc/fstab; systemctl daemon-reload; cp /etc/fstab /run/fstab");
    guest.detach(&wrong);
    guest.sh("novanode boot; findmnt -no OPTIONS /srv/adopted | grep nodev; cmp /etc/fstab /run/fstab");
    assert_eq!(guest.source_of("/srv/adopted"), right_device);
    guest.until("systemctl is-active user");
    guest.detach(&right);
    guest.until("! systemctl is-active user && ! mountpoint /srv/adopted");
    guest.attach(&right);
    guest.until("systemctl is-active user && mountpoint /srv/adopted");
    guest.quiesce();
    guest.sh("systemctl stop srv-adopted.mount");
    assert!(!guest.is_active("user"));
    guest.sh("rm /etc/novanode/config.yaml.d/adopted.yaml");
}
