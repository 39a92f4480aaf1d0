//! Takes a disk's mounts away: gently for a detach, or by force after one.

use super::openers::{self, Sought};
use super::{Target, require_shared_namespace, staging_dir};
use crate::config::Volume;
use crate::exit::stop;
use crate::storage::block::Block;
use crate::sys::Host;
use crate::sys::machine::Unmount;
use crate::sys::mounts::{Mount, Mounts};
use crate::text::printable;
use anyhow::Result;

/// Every mount of a disk and of its partitions.
pub fn mounts_of(host: &Host, table: &Mounts, disk: &Block) -> Vec<Mount> {
    disk.with_partitions(host).iter().flat_map(|block| block.mounts(host, table)).cloned().collect()
}

/// Refuses while another mount or a process needs any of these mounts. `subject` names their volume.
pub fn refuse_if_busy(host: &Host, table: &Mounts, ours: &[Mount], subject: &str) -> Result<()> {
    if let Some(inner) = table.iter().find(|mount| !ours.contains(mount) && ours.iter().any(|outer| mount.is_on(outer)))
    {
        let inner = printable(&inner.target.to_string_lossy());
        stop!(Refused, "refusing to unmount {subject}: {inner} is mounted on it\nunmount that first");
    }

    let devices: Vec<String> = ours.iter().map(|mount| mount.device.clone()).collect();
    if let Some(openers) = openers::find(host, Sought::OnDevices(&devices)) {
        stop!(Refused, "refusing to unmount {subject}: it is in use by {openers}\nstop that first");
    }
    Ok(())
}

/// Unmounts them, the last first.
pub fn unmount_all(host: &Host, ours: &[Mount]) -> Result<()> {
    require_shared_namespace(host)?;

    for mount in ours.iter().rev() {
        // One unmount can take a bind of it along.
        if Mounts::read(host)?.shows(&mount.target, &mount.device) {
            host.machine()?.unmount(&mount.target, Unmount::WhenIdle)?;
        }
    }
    Ok(())
}

/// Removes the mounts of a volume whose disk is gone, with all that is mounted below them.
pub fn remove_dead_mounts(host: &Host, name: &str, volume: &Volume, device: &str) -> Result<()> {
    let paths = Target::all(host, volume).into_iter().map(|target| target.path);

    for path in paths.chain([staging_dir(host, name)]) {
        if Mounts::read(host)?.shows(&path, device) {
            host.machine()?.unmount(&path, Unmount::Lazily)?;
        }
    }
    Ok(())
}
