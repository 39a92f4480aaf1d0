//! Moving a directory of many small files onto a new volume.

use crate::figures::{Times, ratio_row};
use crate::harness::{Bus, Disk, Guest};
use crate::node::{self, NOW, rest};
use crate::support::process::{run, tool};
use std::fs;
use std::time::Duration;

const DIRECTORIES: u32 = 1000;
const FILES_IN_EACH: u32 = 200;
const MEBIBYTES: u64 = 6144;
const DATA: &str = "/srv/source/data";

pub fn many_small_files() {
    let mut guest = node::start("bench-copy");
    let source = disk_with_files(&guest);
    let device = guest.plug(&source);
    guest.sh(&format!("mkdir -p /srv/source; mount {device} /srv/source"));

    let [by_hand, by_novanode] = [2, 3].map(|number| Disk::volume(&guest, number, Bus::Virtio).sized(MEBIBYTES));
    let device = guest.plug(&by_hand);
    guest.sh(&format!("mkfs.ext4 -q {device}; mount {device} /mnt"));
    let theirs = time_copy(&mut guest, &format!("cp -a {DATA}/. /mnt; sync"), "/mnt");
    guest.sh("umount /mnt");

    guest.plug(&by_novanode);
    let command =
        format!("novanode volume mount {} {DATA} --persist --format if-blank --existing-data copy", by_novanode.id);
    let ours = time_copy(&mut guest, &command, DATA);
    guest.sh(&format!("mountpoint {DATA}"));

    ratio_row("Copying 200,000 small files", &ours, ("`cp -a` and `sync`", &theirs), 1.2);
}

fn disk_with_files(guest: &Guest) -> Disk {
    let tree = tempfile::tempdir().unwrap();
    for directory in 0..DIRECTORIES {
        let path = tree.path().join(format!("data/{directory}"));
        fs::create_dir_all(&path).unwrap();

        for file in 0..FILES_IN_EACH {
            fs::write(path.join(file.to_string()), [b'x'; 1000]).unwrap();
        }
    }

    let disk = Disk::volume(guest, 1, Bus::Virtio).sized(MEBIBYTES);
    run(tool("mkfs.ext4").args(["-q", "-d"]).arg(tree.path()).arg(&disk.file));
    disk
}

/// Runs a copy with nothing in the cache, and checks that all the files arrive at `target`.
fn time_copy(guest: &mut Guest, script: &str, target: &str) -> Times {
    rest(guest);
    guest.sh(&format!(
        "rm -f /run/ended; echo 3 >/proc/sys/vm/drop_caches
         (trap 'touch /run/ended' EXIT; {NOW}; {{ {script}; }} >&2; {NOW}) >/run/times 2>/run/said &"
    ));
    while !guest.holds("test -e /run/ended") {
        std::thread::sleep(Duration::from_secs(10));
    }

    let times: Vec<f64> = guest.sh("cat /run/times").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(times.len(), 2, "{}", guest.sh("cat /run/said"));
    assert_eq!(guest.sh(&format!("find {target} -type f | wc -l")), (DIRECTORIES * FILES_IN_EACH).to_string());
    Times(vec![times[1] - times[0]])
}
