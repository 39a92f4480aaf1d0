//! The layer for LUKS2, with cryptsetup.

use super::When;
use super::key::{self, Key};
use super::note::{Note, Place};
use crate::config::KeySource;
use crate::reason::blocked;
use crate::storage::block::device::Device;
use crate::storage::block::probe::Labels;
use crate::storage::block::{Block, VolumeId};
use crate::storage::select::Base;
use crate::storage::select::local::stamp;
use crate::sys::machine::Tool;
use crate::sys::{Host, command};
use anyhow::{Context, Result};

pub const PROGRAM: &str = "cryptsetup";
/// It comes with cryptsetup, whose udev rules call it.
pub const CLOSER: &str = "dmsetup";
/// What the header takes of the device.
pub const HEADER: u64 = 16 << 20;
/// How the name of each mapping starts that novanode opens.
const PREFIX: &str = "novanode-";
/// The exit status with which cryptsetup says that no key slot takes the key.
const WRONG_KEY: i32 = 2;

/// What novanode notes in a header that it has made. It is the header's subsystem, and the label is the volume's ID.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    /// Nothing in it has been put to use. Only this permits mkfs, since a new mapping reads as noise.
    pub is_new: bool,
    /// Its key was never kept, so once it is closed, what it holds is gone.
    pub has_random_key: bool,
}

/// Each mark with its text. The digit is the version.
const MARKS: [(Mark, &str); 4] = [
    (Mark { is_new: true, has_random_key: false }, "novanode-1-new"),
    (Mark { is_new: true, has_random_key: true }, "novanode-1-new-random-key"),
    (Mark { is_new: false, has_random_key: true }, "novanode-1-random-key"),
    (Mark { is_new: false, has_random_key: false }, ""),
];

impl Mark {
    /// The mark in a header. That of a clone is another volume's, and counts for nothing.
    pub fn of(labels: &Labels, id: &VolumeId) -> Self {
        let is_for_this_volume = labels.label.as_deref() == Some(id.short());
        let found = MARKS.iter().find(|(_, text)| is_for_this_volume && labels.subsystem.as_deref() == Some(text));

        found.map(|&(mark, _)| mark).unwrap_or_default()
    }

    /// The arguments with which cryptsetup writes it.
    fn arguments(self, id: &VolumeId) -> [&str; 4] {
        let text = MARKS.iter().find(|(mark, _)| *mark == self).map_or("", |(_, text)| text);

        ["--label", if text.is_empty() { "" } else { id.short() }, "--subsystem", text]
    }
}

/// The mapping that novanode has opened on a device.
pub fn find(host: &Host, below: &Block) -> Result<Option<Block>> {
    let holders = host.list(below.sys().join("holders"))?;

    Ok(holders.iter().map(|name| Block::named(host, name)).find(|holder| is_ours(host, holder)))
}

pub fn is_ours(host: &Host, device: &Block) -> bool {
    let is_luks = device.attribute(host, "dm/uuid").is_some_and(|uuid| uuid.starts_with("CRYPT-LUKS"));

    is_luks && device.attribute(host, "dm/name").is_some_and(|name| name.starts_with(PREFIX))
}

/// The name that a volume's mapping usually has in /dev/mapper.
pub fn mapping_name(volume: &str) -> String {
    format!("{PREFIX}{volume}")
}

/// Writes a new header with our mark in it. The caller has proved that the device holds nothing.
pub fn make(host: &Host, base: &Base, device: &Device, source: &KeySource, key: &Key) -> Result<()> {
    let mark = Mark { is_new: true, has_random_key: *source == KeySource::Random };
    // The default takes a GiB of memory and two seconds at each boot. A random key needs no stretching at all.
    let stretching = match source {
        KeySource::Random => ["--pbkdf", "pbkdf2", "--pbkdf-force-iterations", "1000"],
        _ => ["--pbkdf-memory", "65536", "--iter-time", "500"],
    };
    let tool = Tool::new(PROGRAM)
        .args(["luksFormat", "--batch-mode", "--type", "luks2", "--uuid", &stamp::new_uuid(base)?.to_string()])
        .args(mark.arguments(&base.id))
        .args(stretching);

    // The header comes before its key slot, so it alone does not show that cryptsetup has finished.
    Note { volume: base.id.clone(), members: 1 }.write(device, Place::Tail)?;
    with_key(tool, key).arg(device.pinned_path()).run(host.machine()?)?;
    device.file.sync_all()?;
    Note::erase(device, Place::Tail)
}

/// cryptsetup for work on a mapping.
///
/// It waits for a sign from udev, which SELinux lets through only to cryptsetup's own domain. And it keeps the key out
/// of the kernel's keyring, since a mapping could otherwise not grow without that key.
fn on_mapping(action: &str) -> Tool {
    Tool::new(PROGRAM).args([action, "--disable-keyring"]).in_own_domain()
}

/// Opens a container. That writes nothing to it.
pub fn open(host: &Host, volume: &str, device: &Device, source: &KeySource, key: &Key) -> Result<()> {
    let subject = format!("volume {volume} ({})", device.node().display());
    // That domain may not use our open device. The caller checks afterwards that the mapping rests on it.
    let tool = with_key(on_mapping("open"), key).args(["--type", "luks"]).arg(device.node());
    let output = host.machine()?.run(&tool.arg(free_name(host, volume)?))?;

    if output.status.code() == Some(WRONG_KEY) {
        let ends_a_line = key.bytes().ends_with(b"\n");
        let hint = if ends_a_line { "; it ends in a line break, which counts as part of it" } else { "" };
        blocked!(
            KeyRejected,
            "{} does not open {subject}{hint}\nnothing was changed; put the right key there",
            key::describe(source)
        );
    }
    command::require_success(PROGRAM, &output).with_context(|| format!("cannot open {subject}"))?;
    Ok(())
}

/// A mapping on a disk that was pulled keeps its name for as long as a process has it open.
fn free_name(host: &Host, volume: &str) -> Result<String> {
    let mut taken = Vec::new();
    for device in host.list("/sys/class/block")?.iter().filter(|name| name.starts_with("dm-")) {
        taken.extend(Block::named(host, device).attribute(host, "dm/name"));
    }

    let usual = mapping_name(volume);
    let others = (2..).map(|number| format!("{usual}+{number}"));
    [usual.clone()].into_iter().chain(others).find(|name| !taken.contains(name)).context("no name is free")
}

/// Extends a mapping to the end of the device below it.
pub fn grow(host: &Host, mapping: &Block) -> Result<()> {
    on_mapping("resize").arg(name_of(host, mapping)?).run(host.machine()?)?;
    Ok(())
}

/// Gives up the right to make a filesystem in a container. That takes no key.
pub fn seal(host: &Host, id: &VolumeId, container: &Device, mark: Mark) -> Result<()> {
    let sealed = Mark { is_new: false, ..mark };

    Tool::new(PROGRAM).arg("config").args(sealed.arguments(id)).arg(container.pinned_path()).run(host.machine()?)?;
    Ok(container.file.sync_all()?)
}

/// Not with cryptsetup, which can crash on a mapping whose disk was pulled.
pub fn close(host: &Host, mapping: &Block, when: When) -> Result<()> {
    let patience = if when == When::OnceFree { "--deferred" } else { "--retry" };

    Tool::new(CLOSER).in_own_domain().args(["remove", patience]).arg(name_of(host, mapping)?).run(host.machine()?)?;
    Ok(())
}

fn name_of(host: &Host, mapping: &Block) -> Result<String> {
    mapping.attribute(host, "dm/name").with_context(|| format!("{} is gone", mapping.node().display()))
}

fn with_key(tool: Tool, key: &Key) -> Tool {
    tool.args(["--key-file", "-"]).input(key.bytes())
}
