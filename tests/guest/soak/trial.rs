//! One piece of work that the soak interrupts: its disks, its config, and how the test opens it without novanode.

use crate::harness::{Bus, Disk, Guest};
use crate::layers::keys::KEY_FILE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Format,
    Copy,
    Grow,
    /// With a new config, and a volume that needs only mounting.
    Boot,
}

/// What the filesystem lies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stack {
    Volume,
    EncryptedVolume,
    LocalDisk,
    Stripe,
    EncryptedStripe,
}

impl Stack {
    pub fn is_encrypted(self) -> bool {
        matches!(self, Self::EncryptedVolume | Self::EncryptedStripe)
    }

    pub fn is_striped(self) -> bool {
        matches!(self, Self::Stripe | Self::EncryptedStripe)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    pub work: Work,
    pub stack: Stack,
    pub filesystem: &'static str,
}

impl Job {
    /// Whether it starts from an empty disk.
    pub fn is_fresh(self) -> bool {
        matches!(self.work, Work::Format | Work::Copy)
    }
}

pub struct Trial {
    pub job: Job,
    pub number: u32,
    /// One, or the members of a stripe.
    pub disks: Vec<Disk>,
}

impl Trial {
    /// With empty disks. A local one has Nova's filesystem, and the trial's name for its model.
    pub fn fresh(guest: &Guest, job: Job, number: u32) -> Self {
        let mut trial = Self { job, number, disks: Vec::new() };
        let name = trial.name();
        let local = |letter: &str| Disk {
            model: Some(name.clone()),
            ..Disk::local(guest, &format!("{name}{letter}"), Bus::Scsi).with_novas_filesystem()
        };

        trial.disks = match job.stack {
            Stack::Volume | Stack::EncryptedVolume => vec![Disk::volume(guest, number, Bus::Virtio)],
            Stack::LocalDisk => vec![local("a")],
            Stack::Stripe | Stack::EncryptedStripe => vec![local("a"), local("b")],
        };
        trial
    }

    /// That of the volume, of its directory in /srv, and of the region in its config.
    pub fn name(&self) -> String {
        format!("trial{}", self.number)
    }

    pub fn config(&self) -> String {
        let (name, Job { work, stack, filesystem }) = (self.name(), self.job);

        let mut settings = vec![format!("filesystem: {filesystem}, existing-data: copy, wait: 0")];
        settings.push(match self.disks[0].id.as_str() {
            "" => format!("local: {{model: {name}}}, stripe: {}, format: if-empty", stack.is_striped()),
            id => format!("id: {id}, format: if-blank"),
        });
        if stack.is_encrypted() {
            settings.push(format!("encryption: {{key-file: {KEY_FILE}}}"));
        }
        let has_only_a_bind = self.job.is_fresh() && self.number.is_multiple_of(3);
        settings.push(if has_only_a_bind {
            format!("binds: {{sub: /srv/{name}}}")
        } else {
            format!("mount: /srv/{name}")
        });

        // Without the metadata service, no unit stays behind to wait for tags.
        let sources = if work == Work::Boot { "metadata-service" } else { "dmi" };
        format!("region: {name}\nidentity: {{sources: {sources}}}\nvolumes: {{{name}: {{{}}}}}", settings.join(", "))
    }

    /// Opens the layers with the stock tools, runs a script in which `$device` holds the filesystem, and closes them.
    pub fn by_hand(&self, guest: &mut Guest, script: &str) -> String {
        let devices: Vec<String> = self.disks.iter().map(|disk| guest.device_of(disk)).collect();
        let mut script = script.to_owned();

        if self.job.stack.is_encrypted() {
            script = format!(
                "cryptsetup open --key-file {KEY_FILE} $device by-hand; device=/dev/mapper/by-hand
                 {script}
                 udevadm settle; cryptsetup close by-hand"
            );
        }
        if self.job.stack.is_striped() {
            script = format!(
                "mdadm --assemble /dev/md9 $device >&2; device=/dev/md9
                 {script}
                 udevadm settle; mdadm --stop /dev/md9 >&2"
            );
        }
        guest.sh(&format!("device='{}'\n{script}", devices.join(" ")))
    }
}
