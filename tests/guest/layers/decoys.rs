//! Disks that look tempting, and that novanode must never write to.

use crate::harness::{Bus, Disk, Guest};
use crate::support::process::{run, tool};
use std::fs;

pub struct Decoys {
    /// An ephemeral disk with one file. It fits `local: ephemeral`, so it is the test's to attach.
    pub used: Disk,
    /// A Cinder volume with Nova's label for an ephemeral disk.
    pub look_alike: Disk,
    checksums: Vec<(Disk, String)>,
}

impl Decoys {
    /// Makes them with the guest's own tools, and attaches all but `used`.
    pub fn plant(guest: &mut Guest) -> Self {
        let used = Disk::local(guest, "used", Bus::Scsi).sized(64).with_novas_filesystem();
        let file = guest.dir.join("notes");
        fs::write(&file, "precious").unwrap();
        run(tool("mcopy").env("MTOOLS_SKIP_CHECK", "1").arg("-i").arg(&used.file).arg(&file).arg("::"));

        let look_alike = Disk::volume(guest, 90, Bus::Virtio).sized(64).with_novas_filesystem();
        let [member, lost, container, blank] =
            ["member", "lost", "container", "blank"].map(|name| Disk::local(guest, name, Bus::Scsi).sized(64));
        for disk in [&look_alike, &member, &lost, &container, &blank] {
            guest.attach(disk);
        }

        let [member_device, lost_device, container_device] =
            [&member, &lost, &container].map(|disk| guest.device_of(disk));
        let make = format!(
            "{LABEL_MDADMS_DIR}
             mdadm --create /dev/md/theirs --run --level=0 --raid-devices=2 {member_device} {lost_device}
             udevadm settle; mdadm --stop /dev/md/theirs; rm -r /run/mdadm
             printf theirs | cryptsetup luksFormat -q --key-file - {QUICK_KEY_SLOT} {container_device}; sync"
        );
        guest.as_administrator(&make).exits(0);
        guest.detach(&lost);

        let all = [used.clone(), look_alike.clone(), member, container, blank];
        Self { used, look_alike, checksums: all.map(|disk| (disk.clone(), disk.checksum())).into() }
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        for (disk, checksum) in &self.checksums {
            assert_eq!(disk.checksum(), *checksum, "the decoy {} has changed", disk.name);
        }
    }
}

/// Options for a test's own `luksFormat`. The defaults take a minute under emulation.
pub const QUICK_KEY_SLOT: &str = "--pbkdf pbkdf2 --pbkdf-force-iterations 1000";

/// What a test's own mdadm needs first under SELinux, for udev to name the array.
pub const LABEL_MDADMS_DIR: &str = "mkdir -p /run/mdadm; [ ! -e /etc/selinux/config ] || restorecon /run/mdadm";
