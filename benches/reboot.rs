//! From the kernel's start until a service that needs a volume is running.

use crate::figures::{Times, ratio_row};
use crate::harness::{Bus, Disk, Guest};
use crate::support::process::{run, tool};
use std::fs;
use std::time::Duration;

const BOOTS: usize = 5;
const ROOTS: [&str; 2] = ["novanode", "fstab"];

/// As on any OpenStack server, cloud-init runs at each boot.
pub fn with_cloud_init() {
    let mut guest = Guest::new("bench-reboot");
    guest.cloud_init = true;

    compare(guest, "Reboot until a service that needs a volume runs");
}

/// The harder case, since the rest of the boot is shorter.
pub fn bare() {
    compare(Guest::new("bench-reboot-bare"), "The same without cloud-init");
}

fn compare(mut guest: Guest, work: &str) {
    let disk = Disk::volume(&guest, 1, Bus::Virtio);
    run(tool("mkfs.ext4").args(["-q", "-L", "data"]).arg(&disk.file));
    guest.disks.push(disk.clone());

    for root in ROOTS {
        guest.replace_root_disk();
        guest.power_on();
        if root == "novanode" {
            guest.install_package();
            guest.add_service("db", "");
            guest.configure(&format!("volumes: {{data: {{id: {}, mount: /srv/data, required-by: db}}}}", disk.id));
            guest.sh("novanode boot");
        } else {
            guest.add_service("db", "[Unit]\nRequiresMountsFor=/srv/data");
            guest.sh("echo 'LABEL=data /srv/data ext4 defaults,nofail 0 2' >>/etc/fstab");
        }
        put_away(&mut guest, root);
    }

    // They take turns. The first boot of each still has things to set up, and is not counted.
    let mut all: [Times; 2] = Default::default();
    for round in 0..=BOOTS {
        for (root, times) in ROOTS.into_iter().zip(&mut all) {
            let seconds = boot(&mut guest, root);
            if round == BOOTS {
                eprintln!(
                    "{}",
                    guest.sh(
                        "journalctl --boot -o short-monotonic | grep -E 'novanode|db.service|srv-data|basic.target'"
                    )
                );
            }

            times.0.extend((round > 0).then_some(seconds));
            put_away(&mut guest, root);
        }
    }

    let [ours, theirs] = &all;
    ratio_row(work, ours, ("fstab and `RequiresMountsFor=`", theirs), 1.05);
}

/// Shuts the guest down, and keeps its root disk under this name.
fn put_away(guest: &mut Guest, root: &str) {
    if guest.cloud_init {
        guest.try_sh("cloud-init status --wait");
    }
    guest.shut_down();
    fs::rename(guest.dir.join("root.qcow2"), guest.dir.join(root)).unwrap();
}

/// Boots from one of the root disks, and returns the second at which the service's own program began.
fn boot(guest: &mut Guest, root: &str) -> f64 {
    fs::rename(guest.dir.join(root), guest.dir.join("root.qcow2")).unwrap();
    guest.begin_boot();
    // To ask sooner would take the guest's only core from the boot.
    std::thread::sleep(Duration::from_secs(if guest.cloud_init { 30 } else { 12 }));

    guest.until("systemctl is-active db");
    guest.sh("mountpoint /srv/data; ! journalctl --boot --unit=db --grep=Failed");
    let microseconds = guest.sh("systemctl show --value --property=ExecMainStartTimestampMonotonic db");
    microseconds.parse::<f64>().unwrap() / 1e6
}
