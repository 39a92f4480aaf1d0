//! Makes an empty mount point immutable, so that nothing can start on it while its volume is away.

use crate::config::Volumes;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::storage::Target;
use crate::storage::mount::kernel;
use crate::storage::mount::mount_point::{Survey, vacate};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::unless_missing;
use crate::sys::write::Writer;
use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::{c_int, c_long};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

const FILE: StateFile<Protected> = StateFile::new(catalog::PROTECTED_PATHS);
const FS_IMMUTABLE_FL: c_int = 0x10;

// The request numbers say `long`, but the kernel moves an `int`.
nix::ioctl_read_bad!(get_flags, nix::request_code_read!(b'f', 1, size_of::<c_long>()), c_int);
nix::ioctl_write_ptr_bad!(set_flags, nix::request_code_write!(b'f', 2, size_of::<c_long>()), c_int);

/// So that each can be given back once no volume is declared for it.
#[derive(Default, Serialize, Deserialize)]
struct Protected {
    paths: BTreeSet<PathBuf>,
}

/// Whether the flag changed. Never acts on a mounted filesystem's own root.
fn set_immutable(host: &Host, path: &Path, wanted: bool) -> Result<bool> {
    let Some(dir) = unless_missing(fs_err::File::open(host.path(path)))? else { return Ok(false) };
    // Looked up after the open, so that a mount in between cannot be what was opened.
    if Mounts::read(host)?.at(path).is_some() {
        return Ok(false);
    }
    let mut flags = 0;
    // SAFETY: the descriptor is open, and the kernel writes one int to `flags`.
    unsafe { get_flags(dir.as_raw_fd(), &mut flags) }?;
    if (flags & FS_IMMUTABLE_FL != 0) == wanted {
        return Ok(false);
    }
    // SAFETY: the descriptor is open, and the kernel reads one int that outlives the call.
    unsafe { set_flags(dir.as_raw_fd(), &(flags ^ FS_IMMUTABLE_FL)) }?;
    dir.sync_all()?;
    Ok(true)
}

/// For an empty directory. Some filesystems have no such flag; the gates still hold there.
pub fn protect(writer: &mut Writer, path: &Path) -> Result<bool> {
    let mut protected = FILE.load_if_readable(writer.host).unwrap_or_default();
    if protected.paths.insert(path.to_owned()) {
        FILE.save(writer, &protected)?;
    }
    set_immutable(writer.host, path, true)
        .with_context(|| format!("cannot write-protect the mount point {}", path.display()))
}

/// Protects those of a volume's mount points that are bare. One that holds data is left for `existing-data` to settle.
pub fn protect_if_bare(writer: &mut Writer, volumes: &Volumes, name: &str) -> Result<Vec<String>> {
    let (host, mut said) = (writer.host, Vec::new());
    let mounts = Mounts::read(host)?;
    let unmounted: Vec<Target> = volumes
        .values()
        .flat_map(|volume| Target::all(host, volume))
        .filter(|target| mounts.at(&target.path).is_none())
        .collect();
    for Target { path, .. } in Target::all(host, &volumes[name]) {
        let is_on_absent_volume = unmounted.iter().any(|outer| outer.path != path && path.starts_with(&outer.path));
        let is_bare = || {
            Survey::take(host, &path, &mounts, false).is_ok_and(|survey| {
                survey.data.is_none() && (survey.count() <= 1 || survey.refuse_if_open(host, &path).is_ok())
            })
        };
        if !is_on_absent_volume && is_bare() {
            said.extend(
                vacate(&path)?
                    .map(|aside| format!("moved the placeholders in {} to {}", path.display(), aside.display())),
            );
            if protect(writer, &path)? {
                said.push(format!("write-protected {} until its volume is mounted", path.display()));
            }
        }
    }
    Ok(said)
}

/// Gives one mount point back, even from under its volume. Returns whether it was protected.
pub fn lift(writer: &mut Writer, path: &Path) -> Result<bool> {
    let host = writer.host;
    let Some(mut protected) = FILE.load_if_readable(host).filter(|protected| protected.paths.contains(path)) else {
        return Ok(false);
    };
    let lifted = match Mounts::read(host)?.at(path) {
        Some(_) if host.is_live() => kernel::under_mount(path, |covered| set_immutable(host, covered, false)),
        _ => set_immutable(host, path, false),
    };
    let lacks_the_flag =
        |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Errno::ENOTTY | Errno::EOPNOTSUPP));
    let lifted = lifted.or_else(|error| if lacks_the_flag(&error) { Ok(false) } else { Err(error) });
    let lifted = lifted.with_context(|| format!("cannot lift the write protection of {}", path.display()))?;
    protected.paths.remove(path);
    FILE.save(writer, &protected).map(|_| lifted)
}

pub fn lift_all(writer: &mut Writer) -> Result<Vec<String>> {
    let mut said = Vec::new();
    for path in FILE.load_if_readable(writer.host).unwrap_or_default().paths {
        said.extend(lift(writer, &path)?.then(|| format!("lifted the write protection of {}", path.display())));
    }
    Ok(said)
}

/// Gives back the mount points that no volume claims any more.
pub fn lift_unclaimed(writer: &mut Writer, volumes: &Volumes) -> Result<Vec<String>> {
    let host = writer.host;
    let Some(mut protected) = FILE.load_if_readable(host) else { return Ok(Vec::new()) };
    let mounts = Mounts::read(host)?;
    let claimed: Vec<PathBuf> =
        volumes.values().flat_map(|volume| Target::all(host, volume)).map(|target| target.path).collect();
    let mut said = Vec::new();
    for path in protected.paths.clone().into_iter().filter(|path| !claimed.contains(path) && mounts.at(path).is_none())
    {
        if set_immutable(host, &path, false).unwrap_or(false) {
            said.push(format!("{} is a plain directory again", path.display()));
        }
        // One that is on a volume which is away has to wait for it.
        if path.exists() || !claimed.iter().any(|outer| path.starts_with(outer)) {
            protected.paths.remove(&path);
        }
    }
    FILE.save(writer, &protected)?;
    Ok(said)
}
