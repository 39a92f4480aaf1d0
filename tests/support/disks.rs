//! Disks as the kernel shows them in sysfs, with image files for their device nodes.

use super::root::Root;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::path::PathBuf;

pub const SIZE: u64 = 32 << 20;

pub struct Disk<'a> {
    root: &'a Root,
    name: String,
    /// udev's `%p`.
    pub devpath: String,
    /// `major:minor`
    pub number: String,
}

fn vpd_page(code: u8, payload: &[u8]) -> Vec<u8> {
    [&[0, code, 0, payload.len() as u8], payload].concat()
}

impl Root {
    /// `controller` is its parent in /sys/devices.
    pub fn disk(&self, name: &str, controller: &str) -> Disk<'_> {
        let disk = Disk::new(self, name, format!("/devices/{controller}/block/{name}"));
        symlink("../..", self.path(&format!("/sys{}/device", disk.devpath))).unwrap();
        disk
    }

    /// virtio-blk cuts the serial at 20 characters.
    pub fn virtio(&self, name: &str, serial: &str) -> Disk<'_> {
        self.disk(name, &format!("pci0000:00/virtio-{name}")).with("serial", format!("{serial:.20}"))
    }

    /// An empty serial leaves page 0x80 out, as QEMU does.
    pub fn scsi(&self, name: &str, serial: &str, device_id: &str) -> Disk<'_> {
        let designator = [&[2, 0, 0, device_id.len() as u8], device_id.as_bytes()].concat();
        let disk = self.disk(name, &format!("pci0000:00/host0/{name}")).with("device/vendor", "QEMU    \n");
        let disk = disk.with("device/vpd_pg83", vpd_page(0x83, &designator));
        if serial.is_empty() { disk } else { disk.with("device/vpd_pg80", vpd_page(0x80, serial.as_bytes())) }
    }

    pub fn ata(&self, name: &str, serial: &str) -> Disk<'_> {
        self.scsi(name, &format!("{serial:20.20}"), &format!("{serial:20.20}")).with("device/vendor", "ATA     \n")
    }

    pub fn nvme(&self, name: &str, serial: &str) -> Disk<'_> {
        self.disk(name, &format!("pci0000:00/nvme/{name:.5}")).with("device/serial", format!("{serial:20.20}\n"))
    }

    pub fn usb(&self, name: &str, serial: &str) -> Disk<'_> {
        self.write("/sys/devices/pci0000:00/usb1/idVendor", "1d6b\n");
        self.write("/sys/devices/pci0000:00/usb1/serial", "0000:00:05.0\n");
        self.write("/sys/devices/pci0000:00/usb1/1-1/idVendor", "46f4\n");
        self.write("/sys/devices/pci0000:00/usb1/1-1/serial", format!("{serial}\n"));
        self.disk(name, "pci0000:00/usb1/1-1/1-1:1.0/host2/2:0:0:0")
    }

    pub fn vmware(&self, name: &str, wwn: &str) -> Disk<'_> {
        let bytes = u128::from_str_radix(&wwn.replace('-', ""), 16).unwrap().to_be_bytes();
        self.scsi(name, "", "").with("device/vpd_pg83", vpd_page(0x83, &[&[1, 3, 0, 16], &bytes[..]].concat()))
    }

    /// A disk of Linux's own iSCSI target, which makes up a UUID for its serial.
    pub fn iscsi(&self, name: &str, serial: &str) -> Disk<'_> {
        let disk = self.disk(name, &format!("platform/host3/session1/{name}")).with("device/vendor", "LIO-ORG \n");
        disk.with("device/vpd_pg80", vpd_page(0x80, serial.as_bytes()))
    }

    /// Hyper-V gives a disk a WWN of its own, and no serial.
    pub fn hyper_v(&self, name: &str) -> Disk<'_> {
        self.vmware(name, "600224807d1c4e9ab3f05a6c8e2d4b19").with("device/vendor", "Msft    \n")
    }

    /// A device that is built on others, such as the array `md127`.
    pub fn holder(&self, name: &str, below: &[&Disk]) -> Disk<'_> {
        for disk in below {
            self.write(&format!("/sys{}/holders/{name}", disk.devpath), "");
        }
        Disk::new(self, name, format!("/devices/virtual/block/{name}"))
    }

    /// One of device-mapper's holders, with its name in /dev/mapper and the UUID that its maker gave it.
    pub fn map(&self, device: &str, name: &str, uuid: &str, below: &[&Disk]) -> Disk<'_> {
        self.holder(device, below).with("dm/name", format!("{name}\n")).with("dm/uuid", format!("{uuid}\n"))
    }

    /// The record that the kubelet keeps of a volume, in `dir` below its own directory.
    pub fn csi_record(&self, dir: &str, driver: &str, id: &str) -> &Self {
        let record = serde_json::json!({"driverName": driver, "volumeHandle": id, "specVolID": "pvc-7"});
        self.write(&format!("/var/lib/kubelet/{dir}/vol_data.json"), record.to_string())
    }

    pub fn csi_stages(&self, id: &str) -> &Self {
        self.csi_record("plugins/kubernetes.io/csi/cinder.csi.openstack.org/9f2c", "cinder.csi.openstack.org", id)
    }

    pub fn shows_mount(&self, number: &str, source: &str, target: &str) -> &Self {
        let table = format!("1 0 8:1 / / rw - ext4 /dev/root rw\n2 1 {number} / {target} rw - ext4 {source} rw\n");
        self.write("/proc/self/mountinfo", table)
    }
}

impl<'a> Disk<'a> {
    fn new(root: &'a Root, name: &str, devpath: String) -> Self {
        let class = root.path("/sys/class/block");
        for dir in [&class, &root.path("/dev")] {
            fs::create_dir_all(dir).unwrap();
        }
        let number = format!("254:{}", fs::read_dir(&class).unwrap().count());
        symlink(format!("../..{devpath}"), class.join(name)).unwrap();
        Self { root, name: name.into(), devpath, number: number.clone() }.with("dev", number).sized(SIZE)
    }

    pub fn with(self, attribute: &str, value: impl AsRef<[u8]>) -> Self {
        self.root.write(&format!("/sys{}/{attribute}", self.devpath), value);
        self
    }

    pub fn sized(self, bytes: u64) -> Self {
        fs::File::create(self.image()).unwrap().set_len(bytes).unwrap();
        self.with("size", format!("{}\n", bytes / 512))
    }

    pub fn partition(&self, number: u32) -> Self {
        let separator = if self.name.ends_with(|c: char| c.is_ascii_digit()) { "p" } else { "" };
        let name = format!("{}{separator}{number}", self.name);
        Self::new(self.root, &name, format!("{}/{name}", self.devpath)).with("partition", format!("{number}\n"))
    }

    pub fn detach(self) {
        fs::remove_file(self.root.path("/sys/class/block").join(&self.name)).unwrap();
        self.root.remove(&format!("/sys{}", self.devpath)).remove(&format!("/dev/{}", self.name));
    }

    pub fn image(&self) -> PathBuf {
        self.root.path("/dev").join(&self.name)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) {
        fs::File::options().write(true).open(self.image()).unwrap().write_all_at(bytes, offset).unwrap();
    }

    /// What udev imports for it.
    #[track_caller]
    pub fn properties(&self) -> BTreeMap<String, String> {
        let printed = self.root.run(&["udev", "identify", &self.devpath]).exits(0).stdout;
        printed.lines().map(|line| line.split_once('=').expect(line)).map(|(k, v)| (k.into(), v.into())).collect()
    }

    /// Asserts the short link, and the whole one exactly if `id` is whole.
    #[track_caller]
    pub fn is_linked_as(&self, id: &str) {
        let mut properties = self.properties();
        let found = ["OPENSTACK_VOLUME_SERIAL", "OPENSTACK_VOLUME_ID"].map(|name| properties.remove(name));
        assert_eq!(found, [Some(id[..20].into()), (id.len() == 36).then(|| id.into())], "{}", self.name);
    }

    #[track_caller]
    pub fn tag(&self) -> Option<String> {
        self.properties().remove("OPENSTACK_VOLUME_TAG")
    }
}
