//! Growing the last partition of a volume, and of the root disk.

use super::{Decoys, add_services, assert_no_harm};
use crate::harness::{Bus, Disk, Guest};
use crate::mounts::declare;
use crate::support::process::{run, tool};
use serde_json::Value;

/// Each is named after its kind of table, and has a service and a path in /srv of that name.
pub const VOLUMES: [&str; 2] = ["gpt", "dos"];
/// The serial of the volume that the node boots from.
pub const ROOT_VOLUME: &str = "c1de00ff-4b6d-4f38-a";

/// In the order of `VOLUMES`. Each has two partitions, with ext4 on the second.
pub struct Partitioned([Disk; 2]);

impl Partitioned {
    pub fn new(guest: &Guest) -> Self {
        let disks = [Disk::volume(guest, 21, Bus::Virtio), Disk::volume(guest, 22, Bus::Scsi)];

        for (disk, kind) in disks.iter().zip(VOLUMES) {
            let script = format!(
                "printf 'label: {kind}\\nsize=15MiB\\nsize=300MiB\\n' | sfdisk --quiet \"$0\"
                 mkfs.ext4 -q -F -E offset={} \"$0\" 300M",
                16 << 20
            );
            run(tool("sh").args(["-ec", &script]).arg(&disk.file));
        }
        Self(disks)
    }
}

/// The entries of a disk's table, without the size of the last.
fn entries(disk: &Disk) -> Value {
    let table: Value = serde_json::from_str(&run(tool("sfdisk").arg("--json").arg(&disk.file))).unwrap();

    let mut entries = table["partitiontable"]["partitions"].clone();
    entries[1]["size"].take();
    entries
}

fn await_size(guest: &mut Guest, path: &str, mebibytes: u64) {
    guest.until(&format!("[ $(findmnt -bno SIZE {path}) -gt {} ]", mebibytes << 20));
}

pub fn the_last_partition_grows_on_gpt_and_mbr(guest: &mut Guest, Partitioned(disks): &Partitioned, decoys: &Decoys) {
    let before = disks.each_ref().map(entries);
    add_services(guest, &VOLUMES);
    for ((name, disk), grow) in VOLUMES.iter().zip(disks).zip(["partition", "true"]) {
        guest.plug(disk);
        let settings = format!("id: {}, partition: 2, grow: {grow}, mount: /srv/{name}, required-by: {name}", disk.id);
        declare(guest, name, &settings);
    }
    guest.as_administrator("novanode boot; systemctl start gpt dos").exits(0);
    guest.sh("echo gpt >/srv/gpt/data; echo dos >/srv/dos/data");

    for disk in disks {
        guest.extend(disk, 1024);
    }
    await_size(guest, "/srv/gpt", 800);

    // Without `grow: partition`, it takes the command.
    guest.as_administrator("novanode volume grow dos").exits(0).says("--partition");
    let without_partx = guest.as_administrator_without("/usr/bin/partx", "novanode volume grow dos --partition");
    without_partx.exits(1).says("it was not touched: partx is not installed");
    assert!(guest.holds(&format!("[ $(findmnt -bno SIZE /srv/dos) -lt {} ]", 300 << 20)));

    guest.as_administrator("novanode volume grow dos --partition").exits(0).says("with its partition");
    await_size(guest, "/srv/dos", 800);

    assert_no_harm(guest, decoys);
    assert_eq!(disks.each_ref().map(entries), before);
    for disk in disks {
        assert!(run(tool("sfdisk").arg("--verify").arg(&disk.file)).contains("No errors detected"));
    }
}

pub fn the_root_grows_when_asked_and_then_by_itself(guest: &mut Guest, decoys: &Decoys) {
    guest.extend_root(5 << 10);
    guest.until(&format!("[ $(</sys/block/vda/size) = {} ]", 5 << 21));
    guest.as_administrator("novanode boot").exits(0);
    assert!(guest.holds(&format!("[ $(findmnt -bno SIZE /) -lt {} ]", 4u64 << 30)));
    let advice = format!("novanode volume grow {ROOT_VOLUME} --partition");
    guest.as_administrator("novanode doctor || true").says("partition-not-grown").says(&advice);

    guest.configure("grow-root: true");
    guest.as_administrator("novanode boot").exits(0).says("grew the root filesystem");
    await_size(guest, "/", 4500);

    guest.extend_root(6 << 10);
    await_size(guest, "/", 5500);
    assert_no_harm(guest, decoys);
}
