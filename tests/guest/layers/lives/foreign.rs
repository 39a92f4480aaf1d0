//! Volumes that fstab or a mount unit mounts from somebody else's LVM, LUKS, md or multipath.

use super::{Decoys, add_services, assert_no_harm, forget_denials, stack_under};
use crate::fixtures::await_units;
use crate::harness::{Bus, Disk, Guest};
use crate::layers::decoys::{LABEL_MDADMS_DIR, QUICK_KEY_SLOT};
use crate::mounts::declare;

/// Each has a service and a path in /srv of its name.
pub const VOLUMES: [&str; 4] = ["lvm", "luks", "raid", "paths"];

pub struct Stacks {
    /// In the order of `VOLUMES`.
    disks: [Disk; 4],
    second_path: Disk,
}

impl Stacks {
    pub fn new(guest: &Guest) -> Self {
        let disks = [(11, Bus::Virtio), (12, Bus::Virtio), (13, Bus::Virtio), (14, Bus::Scsi)]
            .map(|(number, bus)| Disk::volume(guest, number, bus).sized(64));

        Self { second_path: Disk { name: "otherpath".into(), ..disks[3].clone() }, disks }
    }

    /// The disk under the volume `lvm`.
    pub fn physical_volume(&self) -> &Disk {
        &self.disks[0]
    }

    /// As their owner would, with each stack's own way of coming up at boot.
    fn build(&self, guest: &mut Guest) {
        for disk in &self.disks {
            guest.attach(disk);
        }
        let [lvm, luks, raid, paths] = self.disks.each_ref().map(|disk| guest.device_of(disk));
        guest.attach(&self.second_path);

        guest.write(
            "/etc/systemd/system/srv-raid.mount",
            "[Mount]\nWhat=/dev/md/mirror\nWhere=/srv/raid\n[Install]\nWantedBy=multi-user.target",
        );
        // Not from crypttab: under Debian's policy, systemd-cryptsetup waits for ever for udev's answer.
        let link = format!("/dev/disk/by-id/virtio-{}", self.disks[1].short_id());
        guest.write(
            "/etc/systemd/system/open-theirs.service",
            &format!(
                "[Service]\nType=oneshot\nExecStart=udevadm wait {link}\n\
                 ExecStart=cryptsetup open --disable-keyring --key-file /etc/luks.key {link} theirs\n\
                 [Install]\nWantedBy=multi-user.target"
            ),
        );

        guest.write(
            "/etc/multipath.conf",
            "defaults {\n user_friendly_names yes\n}\nblacklist_exceptions {\n property ID_SERIAL\n}",
        );

        let script = format!(
            "vgcreate group {lvm}; lvcreate --yes --name data --extents 100%FREE group
             {LABEL_MDADMS_DIR}
             mdadm --create /dev/md/mirror --run --homehost=any --level=1 --force --raid-devices=1 {raid}

             (umask 077; printf theirs >/etc/luks.key)
             cryptsetup luksFormat -q --key-file /etc/luks.key {QUICK_KEY_SLOT} {luks}
             systemctl enable --now open-theirs

             mkdir -p /etc/multipath; [ ! -e /etc/selinux/config ] || restorecon /etc/multipath
             multipath -a {paths}; systemctl enable --now multipathd
             until [ $(lsblk --inverse --list --noheadings /dev/mapper/mpatha | wc -l) = 3 ]; do sleep 1; done

             for device in /dev/group/data /dev/mapper/theirs /dev/md/mirror /dev/mapper/mpatha; do
               mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 $device
             done
             echo /dev/group/data /srv/lvm ext4 nofail 0 0 >>/etc/fstab
             echo UUID=$(blkid -o value -s UUID /dev/mapper/theirs) /srv/luks ext4 nofail 0 0 >>/etc/fstab
             echo /dev/mapper/mpatha /srv/paths ext4 nofail 0 0 >>/etc/fstab
             systemctl daemon-reload; systemctl enable srv-raid.mount
             systemctl start /srv/lvm /srv/luks /srv/raid /srv/paths

             for name in {names}; do echo $name >/srv/$name/data; done; sync",
            names = VOLUMES.join(" ")
        );
        guest.as_administrator(&script).exits(0);
        forget_denials(guest);
    }
}

pub fn other_peoples_stacks_are_gated_and_left_alone(guest: &mut Guest, stacks: &Stacks, decoys: &Decoys) {
    stacks.build(guest);
    add_services(guest, &VOLUMES);
    for (name, disk) in VOLUMES.iter().zip(&stacks.disks) {
        let settings = format!("id: {}, mount: /srv/{name}, format: if-blank, wait: 0, required-by: {name}", disk.id);
        declare(guest, name, &settings);
    }

    // With its owner's stack down, a volume is only waited for.
    guest.as_administrator("systemctl stop /srv/lvm; vgchange --activate n group; udevadm settle").exits(0);
    let down = stacks.disks[0].checksum();
    guest.as_administrator("novanode boot").exits(3).says("that stack is not novanode's");
    guest.as_administrator("systemctl start luks raid paths; ! systemctl start lvm").exits(0);
    assert_eq!(stacks.disks[0].checksum(), down);

    guest.as_administrator("vgchange --activate y group").exits(0);
    await_units(guest, "lvm");
    let found = VOLUMES.map(|name| stack_under(guest, &format!("/srv/{name}")));
    assert_eq!(found, ["lvm disk", "crypt disk", "raid1 disk", "mpath disk disk"]);
    assert_no_harm(guest, decoys);
}

pub fn a_pull_from_under_a_stack_is_noticed(guest: &mut Guest, stacks: &Stacks, decoys: &Decoys) {
    guest.detach(&stacks.second_path);
    guest.detach(&stacks.disks[0]);
    guest.detach(&stacks.disks[1]);

    guest.until("! systemctl is-active lvm luks");
    guest.quiesce();
    guest.as_administrator("systemctl start lvm").exits(1);
    guest.as_administrator("novanode status").exits(4).says("was detached from under");
    guest.sh("findmnt --mountpoint /srv/lvm");

    // Multipath is there to survive the loss of a path.
    guest.as_administrator("systemctl restart paths raid").exits(0);

    guest.detach(&stacks.disks[2]);
    guest.detach(&stacks.disks[3]);
    guest.until("! systemctl is-active raid paths");
    guest.quiesce();
    for name in ["raid", "paths"] {
        guest.as_administrator(&format!("systemctl start {name}")).exits(1);
    }
    assert_no_harm(guest, decoys);
}
