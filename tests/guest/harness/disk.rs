//! Disks: what they are plugged into, how they fail, and hot-plug.

use super::Guest;
use crate::support::process::{run, tool};
use crate::support::{eventually, volume_id};
use nix::unistd::{Whence, lseek};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bus {
    Virtio,
    /// Page 0x83 has the serial's first 20 characters, as QEMU makes it.
    Scsi,
    /// It has the whole serial, as newer libvirt asks for.
    ScsiWholeId,
    /// It has libvirt's alias for the drive.
    ScsiAlias,
    Ide,
    Sata,
    Nvme,
    Usb,
    Cdrom,
    ScsiCdrom,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    ReadOnly,
    UnreadableAt(u64),
    Unreadable,
    /// Takes this many write requests and none after them, which leaves it as a power cut at that moment would.
    DiesAfterWrites(u64),
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub name: String,
    /// Empty for a disk that is not a volume.
    pub id: String,
    pub bus: Bus,
    pub file: PathBuf,
    pub fault: Option<Fault>,
    /// Its place on the PCI bus, for virtio-blk. None takes any that is free.
    pub slot: Option<u8>,
    /// For SCSI. None gives QEMU's own.
    pub model: Option<String>,
}

impl Disk {
    /// A blank volume, large enough for XFS.
    pub fn volume(guest: &Guest, number: u32, bus: Bus) -> Self {
        Self { id: volume_id(number), ..Self::local(guest, &format!("volume{number}"), bus) }
    }

    pub fn local(guest: &Guest, name: &str, bus: Bus) -> Self {
        let disk = Self {
            name: name.into(),
            id: String::new(),
            bus,
            file: guest.dir.join(format!("{name}.img")),
            fault: None,
            slot: None,
            model: None,
        };
        File::create(&disk.file).unwrap();
        disk.sized(320)
    }

    pub fn sized(self, mebibytes: u64) -> Self {
        self.open().set_len(mebibytes << 20).unwrap();
        self
    }

    pub fn with(self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self }
    }

    pub fn in_slot(self, slot: u8) -> Self {
        Self { slot: Some(slot), ..self }
    }

    /// With the empty filesystem that Nova puts on an ephemeral disk, and nothing else.
    pub fn with_novas_filesystem(self) -> Self {
        let length = self.open().metadata().unwrap().len();
        File::create(&self.file).unwrap().set_len(length).unwrap();

        run(tool("mkfs.vfat").args(["-n", "ephemeral0"]).arg(&self.file));
        self
    }

    /// A new volume with this one's content.
    pub fn clone_as(&self, guest: &Guest, number: u32) -> Self {
        let clone = Self::volume(guest, number, self.bus);
        run(tool("cp").arg("--sparse=always").arg(&self.file).arg(&clone.file));
        clone
    }

    pub fn open(&self) -> File {
        File::options().read(true).write(true).open(&self.file).unwrap()
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) {
        self.open().write_all_at(bytes, offset).unwrap();
    }

    /// Of every block that is not zeros, with its place. Holes are skipped, since reading them is slow.
    pub fn checksum(&self) -> String {
        let (file, mut digest, mut next) = (self.open(), Sha256::new(), 0);
        let mut block = [0; 4096];
        while let Ok(at) = lseek(&file, next, Whence::SeekData) {
            file.read_exact_at(&mut block, at as u64).unwrap();
            if block != [0; 4096] {
                digest.update([&at.to_le_bytes()[..], &block].concat());
            }
            next = at + 4096;
        }
        format!("{:x?}", digest.finalize())
    }

    pub fn short_id(&self) -> &str {
        &self.id[..20]
    }

    /// Whether the guest sees the whole ID.
    pub fn shows_whole_id(&self) -> bool {
        matches!(self.bus, Bus::Scsi | Bus::ScsiWholeId | Bus::ScsiAlias | Bus::Usb)
    }

    /// QEMU's name for the image file, below any fault.
    fn file_node(&self) -> String {
        format!("{}-file", self.name)
    }

    /// QEMU's name for a fault that was put in while the disk was attached.
    fn fault_node(&self) -> String {
        format!("{}-fault", self.name)
    }

    pub(super) fn backend(&self) -> Value {
        let read_only = matches!(self.fault, Some(Fault::ReadOnly)) || matches!(self.bus, Bus::Cdrom | Bus::ScsiCdrom);
        let file = json!({
            "driver": "file", "node-name": self.file_node(), "filename": self.file, "locking": "off", "cache": {"no-flush": true}
        });
        let failing = |errors: Value| json!({"driver": "blkdebug", "image": file, "inject-error": errors});
        let file = match self.fault {
            Some(Fault::UnreadableAt(offset)) => {
                failing(json!([{"event": "read_aio", "iotype": "read", "sector": offset / 512}]))
            }
            Some(Fault::Unreadable) => failing(json!([{"event": "read_aio", "iotype": "read"}])),
            Some(Fault::DiesAfterWrites(count)) => {
                let mut file = failing(json!([{"event": "write_aio", "state": count + 1}]));
                file["set-state"] = (1..=count)
                    .map(|state| json!({"event": "write_aio", "state": state, "new_state": state + 1}))
                    .collect();
                file
            }
            _ => file,
        };
        json!({"driver": "raw", "node-name": self.name, "read-only": read_only, "file": file})
    }

    pub(super) fn device(&self) -> Value {
        let mut device = match self.bus {
            Bus::Virtio => json!({"driver": "virtio-blk-pci", "rerror": "report", "werror": "report"}),
            Bus::Scsi if !self.id.is_empty() => {
                json!({"driver": "scsi-hd", "bus": "scsi.0", "device_id": self.short_id()})
            }
            Bus::Scsi | Bus::ScsiAlias => {
                json!({"driver": "scsi-hd", "bus": "scsi.0", "device_id": format!("drive-scsi0-{}", self.name)})
            }
            Bus::ScsiWholeId => json!({"driver": "scsi-hd", "bus": "scsi.0", "device_id": self.id}),
            Bus::Ide => json!({"driver": "ide-hd", "bus": "ide.0"}),
            Bus::Sata => json!({"driver": "ide-hd", "bus": "sata.0"}),
            Bus::Nvme => json!({"driver": "nvme", "serial": self.name}),
            Bus::Usb => json!({"driver": "usb-storage", "bus": "usb.0"}),
            Bus::Cdrom => json!({"driver": "ide-cd", "bus": "ide.1"}),
            Bus::ScsiCdrom => json!({"driver": "scsi-cd", "bus": "scsi.0"}),
        };
        device["id"] = self.name.as_str().into();
        device["drive"] = self.name.as_str().into();
        if let Some(model) = &self.model {
            device["product"] = model.as_str().into();
        }
        if let Some(slot) = self.slot {
            device["addr"] = format!("{slot:#x}").into();
        }
        if !self.id.is_empty() {
            device["serial"] =
                if matches!(self.bus, Bus::Ide | Bus::Sata | Bus::Nvme) { self.short_id() } else { &self.id }.into();
        }
        device
    }
}

impl Guest {
    /// Returns at once, as Nova's attach does.
    pub fn attach(&mut self, disk: &Disk) {
        self.running().qmp.call("blockdev-add", disk.backend());
        let mut device = disk.device();
        // Slots go round, since the guest may still eject from one that it has just emptied.
        let plugged = (0..32).any(|_| {
            if matches!(disk.bus, Bus::Virtio | Bus::Nvme) && disk.slot.is_none() {
                self.last_slot = (self.last_slot + 1) % 32;
                device["addr"] = format!("{:#x}", self.last_slot).into();
            }
            self.running().qmp.try_call("device_add", &device).is_ok()
        });
        assert!(plugged, "QEMU refused {device}");
        self.disks.push(disk.clone());
    }

    /// Attaches a volume, and returns its device once udev is done with it.
    pub fn plug(&mut self, disk: &Disk) -> String {
        self.attach(disk);
        self.device_of(disk)
    }

    /// Whether or not it is in use. Returns once the guest has let go of it.
    pub fn detach(&mut self, disk: &Disk) {
        self.running().qmp.call("device_del", json!({"id": disk.name}));
        eventually("QEMU lets go of the disk", || {
            self.running().qmp.try_call("blockdev-del", &json!({"node-name": disk.name})).ok()
        });
        self.disks.retain(|other| other.name != disk.name);
    }

    pub fn extend(&mut self, disk: &Disk, mebibytes: u64) {
        self.running().qmp.call("block_resize", json!({"node-name": disk.name, "size": mebibytes << 20}));
    }

    pub fn extend_root(&mut self, mebibytes: u64) {
        self.running().qmp.call("block_resize", json!({"device": "root", "size": mebibytes << 20}));
    }

    /// Write requests a second. 0 is no limit.
    pub fn throttle(&mut self, disk: &Disk, writes: u64) {
        self.set_limits(disk, 0, writes);
    }

    /// Stalls a virtio-blk disk until `resume_reads`. Its queue is filled, so that even a read of its serial hangs.
    pub fn stall(&mut self, disk: &Disk, device: &str) {
        let sys = device.replace("/dev", "/sys/block");
        self.sh(&format!("echo none >{sys}/queue/scheduler; echo 4 >{sys}/queue/nr_requests"));
        self.set_limits(disk, 1, 0);

        self.sh(&format!(
            "for n in 1 2 3 4 5 6; do dd if={device} of=/dev/null iflag=direct bs=64K skip=${{n}}00 count=1 &>/dev/null & done"
        ));
        self.until(&format!("read -r reads writes <{sys}/inflight; [ $reads -ge 4 ]"));
        let reader = self.sh(&format!("cat {sys}/serial &>/run/stalled-serial & echo $!"));
        self.until(&format!("grep serial_show /proc/{reader}/stack"));
    }

    /// Whether the disk that was stalled last has still not answered.
    pub fn is_still_stalled(&mut self) -> bool {
        !self.holds("test -s /run/stalled-serial")
    }

    /// Answers the reads that `stall` has held up.
    pub fn resume_reads(&mut self, disk: &Disk) {
        self.set_limits(disk, 0, 0);
    }

    /// Both are for a second.
    fn set_limits(&mut self, disk: &Disk, bytes_read: u64, writes: u64) {
        let id = if disk.bus == Bus::Virtio { format!("{}/virtio-backend", disk.name) } else { disk.name.clone() };
        let limits =
            json!({"id": id, "bps": 0, "bps_rd": bytes_read, "bps_wr": 0, "iops": 0, "iops_rd": 0, "iops_wr": writes});

        self.running().qmp.call("block_set_io_throttle", limits);
    }

    /// Makes every write to an attached disk fail, until `mend`.
    pub fn fail_writes(&mut self, disk: &Disk) {
        let errors = json!([{"event": "write_aio", "iotype": "write"}]);
        let fault = json!({"driver": "blkdebug", "node-name": disk.fault_node(), "image": disk.file_node(), "inject-error": errors});
        self.running().qmp.call("blockdev-add", fault);
        self.route_through(disk, &disk.fault_node());
    }

    /// Ends the read or write errors of an attached disk. The guest gets no event.
    pub fn mend(&mut self, disk: &Disk) {
        self.route_through(disk, &disk.file_node());
        // A fault that the disk was attached with has no name, and has gone by itself.
        let _ = self.running().qmp.try_call("blockdev-del", &json!({"node-name": disk.fault_node()}));
    }

    fn route_through(&mut self, disk: &Disk, node: &str) {
        let options = json!({"driver": "raw", "node-name": disk.name, "file": node});
        self.running().qmp.call("blockdev-reopen", json!({"options": [options]}));
    }

    /// One of QEMU's counters since the attach, such as `wr_operations` or `rd_bytes`.
    pub fn count(&mut self, disk: &Disk, counter: &str) -> u64 {
        let devices = self.running().qmp.call("query-blockstats", json!({}));
        devices.as_array().unwrap().iter().find(|device| device["node-name"] == *disk.name).unwrap()["stats"][counter]
            .as_u64()
            .unwrap()
    }
}
