//! What the benchmarks in guests share.

use crate::harness::{Disk, Guest};
use crate::hyperfine::share_tools;

pub const TRUE: &str = "/bin/true";
/// Prints the guest's uptime, and starts no process for that.
pub const NOW: &str = "read -r now _ </proc/uptime; echo $now";
/// Without the metadata service, no unit goes on asking for tags during the next measurement.
pub const NO_TAGS: &str = "identity: {sources: [dmi]}";

/// A running guest with the package, and a config in force that has no volumes.
pub fn start(name: &'static str) -> Guest {
    let mut guest = Guest::new(name);
    share_tools(&guest);
    guest.power_on();
    guest.install_package();

    guest.configure(NO_TAGS);
    guest.sh("novanode boot");
    guest
}

/// Returns once the guest has nothing left to do.
pub fn rest(guest: &mut Guest) {
    // A busy systemd starts a unit long after it was asked to.
    let is_busy = "systemctl list-jobs | grep novanode || pgrep -x novanode";

    guest.sh(&format!("udevadm settle --timeout=590; while {is_busy}; do sleep 0.5; done; sync"));
}

/// Attaches the disks a few at a time, since the guest's queue of SCSI events is short.
pub fn attach_all(guest: &mut Guest, disks: &[Disk]) {
    for batch in disks.chunks(5) {
        batch.iter().for_each(|disk| guest.attach(disk));
        guest.device_of(batch.last().unwrap());
    }
    rest(guest);
}

/// Declares each disk, at /srv/ and its name. It is the caller's to run `boot`.
pub fn declare(guest: &mut Guest, disks: &[Disk], settings: &str) {
    let volume =
        |Disk { name, id, .. }: &Disk| format!("  {name}: {{id: {id}, mount: /srv/{name}, wait: 0, {settings}}}\n");
    let volumes: String = disks.iter().map(volume).collect();

    guest.write("/etc/novanode/config.yaml.d/v.yaml", &format!("volumes:\n{volumes}"));
}
