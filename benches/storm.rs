//! Many new disks at once.

use crate::figures::{duration, row};
use crate::harness::{Bus, Disk};
use crate::node::{self, NOW, rest};

const DISKS: u32 = 100;
/// Notes the most event units that have been alive at once. It starts no process, so that it can look often.
const COUNT_UNITS: &str = r"mkfifo /run/never; shopt -s nullglob; most=0
    while :; do
      units=(/sys/fs/cgroup/system.slice/system-novanode*event.slice/*.service)
      if [ ${#units[@]} -gt $most ]; then most=${#units[@]}; echo $most >/run/most-units; fi
      read -r -t 0.1 <>/run/never || true
    done &>/dev/null &";

pub fn new_disks_at_once() {
    let mut guest = node::start("bench-storm");
    let disks: Vec<Disk> = (0..DISKS).map(|number| Disk::volume(&guest, number, Bus::ScsiWholeId).sized(32)).collect();
    node::declare(&mut guest, &disks, "format: if-blank");
    guest.try_sh("novanode boot").exits(3);

    let start: f64 = guest.sh(&format!("{COUNT_UNITS}\n{NOW}")).parse().unwrap();
    for disk in &disks {
        guest.attach(disk);
    }
    // The guest's queue of SCSI events is short, so it misses some.
    guest.until(&format!(
        "echo '- - -' >/sys/class/scsi_host/host0/scan; [ $(ls -d /sys/block/sd* | wc -l) = {DISKS} ]"
    ));

    let end: f64 = guest.until(&format!("sleep 2; test -e /run/novanode/ready; {NOW}")).parse().unwrap();
    rest(&mut guest);
    assert_eq!(guest.sh("grep -c ' /srv/volume' /proc/self/mountinfo"), DISKS.to_string());

    let most: u32 = guest.sh("cat /run/most-units").parse().unwrap();
    let started = guest.sh("journalctl --sync; journalctl --boot _PID=1 | grep -c 'Started novanode-event@'");
    row(
        &format!("{DISKS} new blank disks at once"),
        format!("at most {most} event unit{} at a time", if most == 1 { "" } else { "s" }),
        "",
        &format!("{started} in all; mounted after {}", duration(end - start)),
        "10 at a time",
        most <= 10,
    );
}
