//! The simulated cloud's volumes, and their disks in sysfs.

use super::kernel::{Health, World};
use super::{Node, volume_id};
use crate::commands::event::{self, Action};
use crate::storage::block::Block;
use crate::uuid::Uuid;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

/// The smallest that novanode formats, which keeps the blank check short.
const SIZE: u64 = 16 << 20;
const SUPERBLOCK: u64 = 1024;

/// A volume. Its image has just enough of an ext4 superblock for libblkid, and its files are in a directory beside it.
#[derive(Debug)]
pub struct CloudVolume {
    pub number: u32,
    image: PathBuf,
    /// Its device's minor number, while it is attached.
    pub minor: Option<u32>,
    pub is_readable: bool,
    /// How often mkfs has run on it.
    pub formats: u32,
}

impl CloudVolume {
    pub fn files(&self) -> PathBuf {
        self.image.with_extension("files")
    }

    fn open(&self) -> File {
        File::options().read(true).write(true).open(&self.image).unwrap()
    }

    fn put(&self, offset: u64, bytes: &[u8]) {
        self.open().write_all_at(bytes, SUPERBLOCK + offset).unwrap();
    }

    pub fn has_filesystem(&self) -> bool {
        let mut magic = [0; 2];
        self.open().read_exact_at(&mut magic, SUPERBLOCK + 0x38).unwrap();

        magic == [0x53, 0xef]
    }

    pub fn make_filesystem(&mut self, uuid: &str, bytes: u64) {
        const EXTENTS: u8 = 0x40;

        self.put(0x04, &(bytes as u32 >> 10).to_le_bytes());
        self.put(0x38, &[0x53, 0xef]);
        self.put(0x60, &[EXTENTS]);
        self.put(0x68, &Uuid::parse(uuid).unwrap().as_number().to_be_bytes());
        self.set_clean(true);

        let _ = fs::remove_dir_all(self.files());
        fs::create_dir_all(self.files().join("lost+found")).unwrap();
        self.formats += 1;
    }

    pub fn set_clean(&self, is_clean: bool) {
        self.put(0x3a, &[is_clean.into()]);
    }

    pub fn fill_the_disk(&self) {
        self.put(0x04, &(self.size() as u32 >> 10).to_le_bytes());
    }

    pub fn filesystem_size(&self) -> u64 {
        let mut blocks = [0; 4];
        self.open().read_exact_at(&mut blocks, SUPERBLOCK + 0x04).unwrap();

        u64::from(u32::from_le_bytes(blocks)) << 10
    }

    pub fn size(&self) -> u64 {
        self.image.metadata().unwrap().len()
    }

    /// Makes it read as blank, as a back end in trouble can.
    pub fn zero(&self) {
        self.put(0, &[0; 1024]);
    }

    pub fn scribble(&self) {
        self.put(0, b"someone's data");
    }
}

fn name(minor: u32) -> String {
    format!("vd{}", char::from(b'a' + minor as u8))
}

fn sys_dir(minor: u32) -> String {
    format!("sys/devices/block/{}", name(minor))
}

impl World {
    /// A volume, which is blank when it is first asked for.
    pub fn volume(&mut self, number: u32) -> &mut CloudVolume {
        let image = self.root.join(format!("cloud/{number}.img"));

        self.volumes.entry(number).or_insert_with(|| {
            fs::create_dir_all(image.parent().unwrap()).unwrap();
            File::create(&image).unwrap().set_len(SIZE).unwrap();
            CloudVolume { number, image, minor: None, is_readable: true, formats: 0 }
        })
    }

    pub fn volume_at(&mut self, node: &Path) -> Result<&mut CloudVolume> {
        let is_it = |volume: &&mut CloudVolume| volume.minor.is_some_and(|minor| node.ends_with(name(minor)));

        self.volumes.values_mut().find(is_it).context("no such device")
    }

    /// The volume that a path to an open descriptor leads to.
    pub fn volume_open_as(&mut self, pinned: &Path) -> Result<&mut CloudVolume> {
        let inode = pinned.metadata()?.ino();

        self.volumes.values_mut().find(|volume| volume.image.metadata().unwrap().ino() == inode).context("I/O error")
    }

    /// Gives a volume the first free name, as the kernel does. A dead mount keeps its name taken.
    pub fn plug(&mut self, number: u32) -> u32 {
        let is_taken = |minor: &u32| {
            self.mounts.iter().any(|mount| mount.minor == *minor)
                || self.volumes.values().any(|v| v.minor == Some(*minor))
        };
        let minor = (1..).find(|minor| !is_taken(minor)).unwrap();
        self.volume(number).minor = Some(minor);

        let dir = self.root.join(sys_dir(minor));
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("serial"), &volume_id(number)[..20]).unwrap();
        fs::write(dir.join("dev"), format!("254:{minor}")).unwrap();
        for link in self.links_to(minor) {
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(format!("/{}", sys_dir(minor)), link).unwrap();
        }

        self.show(number);
        minor
    }

    pub fn unplug(&mut self, number: u32) -> u32 {
        let minor = self.volume(number).minor.take().unwrap();

        for link in self.links_to(minor) {
            fs::remove_file(link).unwrap();
        }
        fs::remove_file(self.root.join("dev").join(name(minor))).unwrap();
        // The directory is kept, so that the next attachment cannot get its inode number.
        let dir = self.root.join(sys_dir(minor));
        fs::rename(&dir, self.root.join(format!("cloud/gone-{}", dir.metadata().unwrap().ino()))).unwrap();
        minor
    }

    fn links_to(&self, minor: u32) -> [PathBuf; 2] {
        [self.root.join("sys/class/block").join(name(minor)), self.root.join(format!("sys/dev/block/254:{minor}"))]
    }

    /// Brings an attached volume's size and node up to date. An empty node fails every read.
    fn show(&mut self, number: u32) {
        let root = self.root.clone();
        let volume = self.volume(number);
        let Some(minor) = volume.minor else { return };
        fs::write(root.join(sys_dir(minor)).join("size"), (volume.size() / 512).to_string()).unwrap();

        let node = root.join("dev").join(name(minor));
        fs::create_dir_all(root.join("dev")).unwrap();
        let _ = fs::remove_file(&node);
        if volume.is_readable { fs::hard_link(&volume.image, node) } else { fs::write(node, "") }.unwrap();
    }

    /// Whether a path shows this volume, attached and sound.
    pub fn shows(&self, path: &str, number: u32) -> bool {
        let mount = self.mount_under(path.as_ref());
        let is_attached = self.volumes.get(&number).is_some_and(|volume| volume.minor == Some(mount.minor));

        mount.target == Path::new(path) && mount.volume == Some(number) && is_attached && mount.health == Health::Sound
    }
}

impl Node {
    pub(super) fn attach(&self, number: u32) {
        let minor = self.world().plug(number);

        self.announce(minor, Action::Add);
    }

    /// Pulls a disk, whether or not it is in use.
    pub(super) fn detach(&self, number: u32) {
        let minor = self.world().unplug(number);

        self.announce(minor, Action::Remove);
    }

    pub(super) fn is_attached(&self, number: u32) -> bool {
        self.world().volume(number).minor.is_some()
    }

    pub(super) fn extend(&self, number: u32) {
        let mut world = self.world();
        let volume = world.volume(number);
        volume.open().set_len(volume.size() + SIZE).unwrap();
        world.show(number);
        drop(world);

        self.trigger(number, Action::Change);
    }

    /// Has udev send an event for a disk, with nothing behind it.
    pub(super) fn trigger(&self, number: u32, action: Action) {
        let minor = self.world().volume(number).minor;

        if let Some(minor) = minor {
            self.announce(minor, action);
        }
    }

    /// Starts or ends read errors. Neither sends an event.
    pub(super) fn set_readable(&self, number: u32, is_readable: bool) {
        let mut world = self.world();

        world.volume(number).is_readable = is_readable;
        world.show(number);
    }

    /// Has a mounted filesystem give up, until its last mount is gone.
    pub(super) fn fail_filesystem(&self, number: u32, health: Health) {
        let mut world = self.world();

        for mount in world.mounts.iter_mut().filter(|mount| mount.volume == Some(number)) {
            mount.health = health;
        }
        world.write_mount_table();
    }

    pub(super) fn shows(&self, path: &str, number: u32) -> bool {
        self.world().shows(path, number)
    }

    pub(super) fn formats(&self, number: u32) -> u32 {
        self.world().volume(number).formats
    }

    fn announce(&self, minor: u32, action: Action) {
        let block = Block::at(format!("/{}", sys_dir(minor)).into());

        event::on_event(&self.context.host, &block, action, 1).unwrap();
        self.kernel.run_jobs();
    }
}
