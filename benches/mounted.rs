//! Commands in a guest, without `--root`, on volumes that are really mounted.

use crate::figures::{Times, growth_row, ratio_row};
use crate::harness::{Bus, Disk, Guest};
use crate::hyperfine::{cpu_side_by_side, peak_memory, side_by_side, usage};
use crate::node::{self, TRUE, rest};
use crate::support::process::{run, tool};

pub const ALL: [(&str, fn()); 3] =
    [("identify", identify), ("status_and_gate", status_and_gate), ("declared_volumes", declared_volumes)];

/// Small volumes with a filesystem, not yet attached.
fn volumes(guest: &Guest, count: u32, bus: Bus) -> Vec<Disk> {
    let disks: Vec<Disk> = (0..count).map(|number| Disk::volume(guest, number, bus).sized(32)).collect();

    for disk in &disks {
        run(tool("mkfs.ext4").arg("-q").arg(&disk.file));
    }
    disks
}

fn identify() {
    let mut guest = node::start("bench-identify");
    let disks = volumes(&guest, 101, Bus::Virtio);
    let (other, declared) = disks.split_last().unwrap();
    let [last, other] = [&declared[99], other].map(|disk| (disk, guest.plug(disk).replace("/dev", "/class/block")));

    // Nothing may record an ID before `boot` does.
    guest.sh(
        "systemctl stop novanode-links.path novanode-links.service; systemctl mask --runtime novanode-links.service",
    );
    node::declare(&mut guest, declared, "");
    let measure = |guest: &mut Guest, case: &str, class_path: &str, last_line: &str, most: f64| {
        let devpath = guest.sh(&format!("realpath /sys{class_path}")).replace("/sys", "");
        let command = format!("/usr/bin/novanode udev identify {devpath}");
        assert!(guest.sh(&command).ends_with(last_line), "{case}");

        rest(guest);
        let [ours, cat, theirs] = side_by_side(guest, [&command, &format!("cat /sys{devpath}/serial"), TRUE], 300);
        let peers = format!("`cat` of the serial: {cat}; `/bin/true`");
        ratio_row(&format!("`udev identify` with 100 volumes: {case}"), &ours, (&peers, &theirs), most);
    };

    measure(&mut guest, "one of them, before its ID is on record", &last.1, &last.0.id, 2.0);
    assert!(!guest.holds(&format!("grep {} /var/lib/novanode/volume-ids.json", last.0.id)));
    guest.try_sh("novanode udev relink; novanode boot").exits(3);
    measure(&mut guest, "one of them", &last.1, &last.0.id, 1.3);
    measure(&mut guest, "another, whose ID is on no record", &other.1, other.0.short_id(), 2.0);
}

fn status_and_gate() {
    let mut guest = node::start("bench-status");
    let disks = volumes(&guest, 10, Bus::Virtio);
    node::attach_all(&mut guest, &disks);
    node::declare(&mut guest, &disks, "");
    guest.add_service("db", "");
    guest.write("/etc/novanode/config.yaml.d/w.yaml", "volumes: {volume0: {required-by: [auto, db]}}");
    guest.sh("novanode boot");

    for (name, arguments) in [
        ("`status`", "status"),
        ("the gate of a service that needs one", "gate check db.service"),
        ("the gate of the kubelet, which needs them all", "gate check kubelet.service"),
    ] {
        let command = format!("/usr/bin/novanode {arguments}");
        guest.sh(&command);

        rest(&mut guest);
        let [ours, theirs] = side_by_side(&mut guest, [&command, TRUE], 200);
        ratio_row(&format!("With 10 volumes: {name}"), &ours, ("`/bin/true`", &theirs), 3.0);
    }
}

fn declared_volumes() {
    const COMMANDS: [&str; 3] = ["boot", "udev settle", "status"];
    let mut guest = node::start("bench-growth");
    let disks = volumes(&guest, 250, Bus::ScsiWholeId);

    let [few, many] = [0..25, 25..250].map(|new| {
        let all = &disks[..new.end];
        node::attach_all(&mut guest, &disks[new]);
        node::declare(&mut guest, all, "");

        let mounting = usage(&mut guest, "novanode boot");
        assert_eq!(mounting.status, 0);
        let mut figures = vec![(Times(vec![mounting.cpu]), mounting.memory)];

        for command in COMMANDS.map(|command| format!("novanode {command}")) {
            rest(&mut guest);
            let [cpu] = cpu_side_by_side(&mut guest, [&command], 10);
            figures.push((cpu, peak_memory(&mut guest, &command, 0)));
        }

        // As after a reboot, so that the next `boot` mounts them all.
        guest.sh(
            "umount /srv/volume*; rm /run/novanode/volumes/*; echo 'volumes: {}' >/etc/novanode/config.yaml.d/v.yaml",
        );
        guest.sh("novanode boot");
        figures
    });

    let names = ["`boot` that mounts them all".to_owned()].into_iter();
    let names = names.chain(COMMANDS.map(|command| format!("`{command}`, all mounted")));
    for ((name, (before, _)), (after, memory)) in names.zip(few).zip(many) {
        growth_row(&name, &before, &after, memory);
    }
}
