//! Disks that hold data, each offered for formatting. Not one byte may change.

use crate::harness::{Bus, Disk, Fault, Guest};

/// Whether `if-no-signature` may take a disk, which is what that policy is for.
#[derive(Clone, Copy, PartialEq)]
enum Shows {
    Signature,
    OnlyData,
}
use Shows::{OnlyData, Signature};

const LUKS: &str = "echo key | cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000";

/// Name, how to make it on the device `$d`, and what the refusal says. `wipe N` zeroes the first N KiB.
const CORPUS: &[(&str, &str, &str, Shows)] = &[
    ("xfs", "mkfs.xfs -qK $d", "type xfs, not ext4", Signature),
    ("ext3", "mkfs.ext3 -q $d", "type ext3", Signature),
    ("btrfs", "mkfs.btrfs -qK $d", "type btrfs", Signature),
    ("fat", "mkfs.vfat $d", "vfat", Signature),
    ("ntfs", "mkntfs -qFQ $d", "ntfs", Signature),
    ("squashfs", "mksquashfs /etc/apt $d -noappend -quiet", "squashfs", Signature),
    ("swap", "mkswap $d", "swap space", Signature),
    ("luks1", "luks --type luks1 $d", "LUKS", Signature),
    ("luks2", "luks --luks2-keyslots-size 1m $d", "LUKS", Signature),
    ("lvm", "pvcreate -q $d", "LVM", Signature),
    ("raid over ext4", "mdadm --create /dev/md0 --run --force --level 1 -n 1 --metadata 1.0 $d; mkfs.ext4 -q /dev/md0; udevadm settle; mdadm --stop /dev/md0", "RAID", Signature),
    ("mbr with ext4", "echo , | sfdisk -q $d; udevadm settle; mkfs.ext4 -q ${d}1", "MBR partition table", Signature),
    ("gpt", "echo , | sfdisk -q --label gpt $d", "GPT", Signature),
    ("backup gpt alone", "echo , | sfdisk -q --label gpt $d; wipe 1024", "GPT", Signature),
    ("two filesystems", "mkfs.ext4 -q $d; head -c 2048 $d >/run/head; mkfs.btrfs -qfK $d; cat /run/head >$d", "several", Signature),
    ("ext4 without its superblock", "mkfs.ext4 -q $d; wipe 4", "ext4 superblock", Signature),
    ("ext4 without its first 16 MiB", "mkfs.ext4 -qb 4096 $d; wipe 16384", "ext4 superblock", Signature),
    ("xfs without its first 16 MiB", "mkfs.xfs -qK $d; wipe 16384", "XFS superblock", Signature),
    ("btrfs without its superblock", "mkfs.btrfs -qK $d; wipe 1024", "Btrfs superblock", Signature),
    ("ntfs without its boot sector", "mkntfs -qFQ $d; wipe 4", "NTFS boot sector", Signature),
    ("luks2 without its first header", "luks --luks2-keyslots-size 1m $d; wipe 4", "LUKS", Signature),
    ("a partition without its table", "echo , | sfdisk -q $d; udevadm settle; mkfs.xfs -qK ${d}1; wipe 4", "XFS superblock", Signature),
    ("someone's killed mkfs.xfs", "mkfs.xfs -qK $d; xfs_db -xc 'sb 0' -c 'write inprogress 1' $d", "xfs", Signature),
    ("ext4 larger than its disk", "truncate -s 400M /run/big; mkfs.ext4 -q /run/big; head -c 1M /run/big >$d; rm /run/big", "the device has only", Signature),
    ("an ext4 partition without its first 16 MiB", "echo , | sfdisk -q $d; udevadm settle; mkfs.ext4 -qb 4096 ${d}1; wipe 16384", "ext4 superblock", Signature),
("tar archive", "tar -cf $d -C /etc apt", "unrecognised data", OnlyData),
    ("one byte at the end", "printf x | dd of=$d bs=1 seek=$((320 * 1048576 - 1))", "unrecognised data", OnlyData),
    ("raw data in the middle", "head -c 3M /usr/bin/kubeadm | dd of=$d bs=1M seek=171", "unrecognised data", OnlyData),
    ("mounted elsewhere", "mkfs.ext4 -q $d; mkdir -p /srv/elsewhere; mount -o ro $d /srv/elsewhere", "is mounted at /srv/elsewhere", Signature),
    ("blank, with a holder", "dmsetup create holder --table \"0 2048 linear $d 0\"", "held by dm-0", Signature),
    ("blank, open exclusively", "perl -e 'sysopen(D, shift, 128) or die; fork and exit; sleep' $d >/dev/null 2>&1", "open exclusively", Signature),
    (
        "blank, staged by CSI",
        "r=/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/pvc-1/data; mkdir -p $r
         jq -n --arg id $id '{driverName: \"cinder.csi.openstack.org\", volumeHandle: $id, specVolID: \"pvc-1\"}' >$r/vol_data.json",
        "PersistentVolume pvc-1",
        Signature,
    ),
];

const FAULTS: [(Fault, &str); 4] = [
    (Fault::Unreadable, "cannot be read"),
    (Fault::UnreadableAt(160 << 20), "cannot be read"),
    (Fault::UnreadableAt((320 << 20) - 512), "cannot be read"),
    (Fault::ReadOnly, "read-only"),
];

pub fn fill_with_noise(disk: &Disk) {
    let mut noise = vec![0; disk.open().metadata().unwrap().len() as usize];
    fastrand::Rng::with_seed(5).fill(&mut noise);
    disk.write_at(0, &noise);
}

/// What went wrong, if anything.
fn offer(guest: &mut Guest, disk: &Disk, reason: &str, shows: Shows) -> Option<String> {
    let before = (disk.checksum(), guest.count(disk, "wr_operations"));
    for policy in ["if-blank", "if-no-signature"].into_iter().take(if shows == OnlyData { 1 } else { 2 }) {
        let finished = guest.try_sh(&format!(
            "novanode volume mount {} /srv/offered --filesystem ext4 --format {policy}; umount /srv/offered",
            disk.id
        ));
        if (disk.checksum(), guest.count(disk, "wr_operations")) != before {
            return Some(format!("OVERWRITTEN under {policy}"));
        }
        if finished.status != 4 || !finished.stderr.contains(reason) {
            return Some(format!("under {policy}: {finished:?}"));
        }
    }
    None
}

#[test]
fn of_occupied_damaged_and_unreadable_disks() {
    let mut guest = Guest::with_package("corpus");
    let mut failures = Vec::new();
    let disks: Vec<Disk> = (1..=CORPUS.len() as u32).map(|number| Disk::volume(&guest, number, Bus::Scsi)).collect();
    disks.iter().for_each(|disk| guest.attach(disk));
    for (disk, (name, recipe, reason, shows)) in disks.iter().zip(CORPUS) {
        let device = guest.device_of(disk);
        let helpers = format!(
            "d={device} id={}; wipe() {{ sync $d; head -c $1K /dev/zero 1<>$d; }}; luks() {{ {LUKS} \"$@\"; }}",
            disk.id
        );
        // Amid so many attaches, the kernel may have failed to read the disk's size.
        guest.sh(&format!("{helpers}\necho 1 >/sys/block/${{d#/dev/}}/device/rescan\n{recipe}\nsync; blockdev --flushbufs $d; udevadm settle"));
        failures.extend(offer(&mut guest, disk, reason, *shows).map(|failure| format!("{name}: {failure}")));
    }
    for ((fault, reason), number) in FAULTS.into_iter().zip(101..) {
        let disk = Disk::volume(&guest, number, Bus::Virtio).with(fault);
        guest.plug(&disk);
        failures.extend(offer(&mut guest, &disk, reason, Signature).map(|failure| format!("{fault:?}: {failure}")));
    }
    guest.announce(&format!("{} kinds of disk, {} failures", CORPUS.len() + FAULTS.len(), failures.len()));
    assert!(failures.is_empty(), "{}", failures.join("\n"));

    // The same offer must take a disk that is blank, or the refusals above prove nothing.
    let blank = Disk::volume(&guest, 200, Bus::Scsi);
    guest.plug(&blank);
    assert_eq!(offer(&mut guest, &blank, "", Signature).as_deref(), Some("OVERWRITTEN under if-blank"));
}
