//! The real kernel and tools behind the seam.

use super::machine::{Machine, Protection, Tool, Unmount};
use super::mounts::Mounts;
use super::systemctl::Systemctl;
use super::systemd::{Systemd, mount_unit};
use super::{Host, command, host, selinux, unless_missing};
use crate::duration::Wait;
use anyhow::{Context, Result};
use nix::NixPath;
use nix::errno::Errno;
use nix::libc::{self, c_int, c_long};
use nix::mount::{MntFlags, MsFlags};
use nix::time::{ClockId, clock_gettime};
use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Output;
use std::time::Duration;

const FS_IMMUTABLE_FL: c_int = 0x10;
/// An extended attribute that nothing sets. To ask for it shows whether a filesystem still works.
const ABSENT_ATTRIBUTE: &CStr = c"user.novanode";
/// Anything that looks at a new mount keeps it busy for a moment.
const BUSY_LIMIT: Wait = Wait::seconds(5);

// The request numbers say `long`, but the kernel moves an `int`.
nix::ioctl_read_bad!(get_flags, nix::request_code_read!(b'f', 1, size_of::<c_long>()), c_int);
nix::ioctl_write_ptr_bad!(set_flags, nix::request_code_write!(b'f', 2, size_of::<c_long>()), c_int);

#[derive(Debug)]
pub struct Linux;

impl Machine for Linux {
    fn systemd(&self) -> Option<&dyn Systemd> {
        if Path::new("/run/systemd/system").is_dir() && !host::is_chroot() { Some(&Systemctl) } else { None }
    }

    fn uptime(&self) -> Duration {
        clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default()
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    fn has_program(&self, program: &str) -> bool {
        command::find(program).is_ok()
    }

    fn run(&self, tool: &Tool) -> Result<Output> {
        let mut command = command::new(tool.program)?;
        if !tool.has_own_domain {
            selinux::keep_our_domain(&Host::new(None)?, &mut command);
        }

        command::output_with(
            command.args(&tool.arguments),
            &tool.unlogged_arguments,
            tool.input.as_deref(),
            tool.output_limit,
        )
    }

    fn shares_mounts_with_init(&self) -> bool {
        match (std::fs::read_link("/proc/self/ns/mnt"), std::fs::read_link("/proc/1/ns/mnt")) {
            (Ok(ours), Ok(inits)) => ours == inits,
            _ => true,
        }
    }

    fn mount(&self, device: &Path, filesystem: &str, options: &str, target: &Path) -> Result<()> {
        if mount_plainly(device, filesystem, options, target) {
            return Ok(());
        }

        Tool::new("mount").args(["-t", filesystem, "-o", options]).arg(device).arg(target).run(self)?;
        Ok(())
    }

    fn mount_from_fstab(&self, target: &Path) -> Result<()> {
        // systemd's unit for the line also runs the check that the line asks for.
        if self.systemd().is_some() && Systemctl.start_and_wait(&mount_unit(target)).is_ok() {
            return Ok(());
        }

        // systemd knows of a new line only after a reload.
        Tool::new("mount").arg("--target").arg(target).run(self)?;
        Ok(())
    }

    fn bind(&self, source: &Path, target: &Path) -> Result<()> {
        nix::mount::mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>)
            .with_context(|| format!("cannot mount on {}", target.display()))?;

        set_propagation(target, MsFlags::MS_PRIVATE)?;
        set_propagation(target, MsFlags::MS_SHARED)
    }

    fn make_private(&self, target: &Path) -> Result<()> {
        set_propagation(target, MsFlags::MS_PRIVATE)
    }

    fn unmount(&self, target: &Path, how: Unmount) -> Result<()> {
        let flags = match how {
            Unmount::WhenIdle => MntFlags::UMOUNT_NOFOLLOW,
            Unmount::Lazily => MntFlags::UMOUNT_NOFOLLOW | MntFlags::MNT_DETACH,
        };

        let deadline = BUSY_LIMIT.start();
        loop {
            match nix::mount::umount2(target, flags) {
                Err(Errno::EBUSY) if !deadline.has_passed() => self.sleep(Duration::from_millis(20)),
                result => return result.with_context(|| format!("cannot unmount {}", target.display())),
            }
        }
    }

    /// Once they have shut down, both ext4 and XFS fail the lookup of an extended attribute. Before that they answer
    /// it from memory, for a directory that has none.
    fn is_shut_down(&self, target: &Path) -> bool {
        let looked_up = target.with_nix_path(|path| {
            // SAFETY: both strings end in NUL and outlive the call, and with a size of 0 the kernel writes nothing.
            Errno::result(unsafe { libc::getxattr(path.as_ptr(), ABSENT_ATTRIBUTE.as_ptr(), std::ptr::null_mut(), 0) })
        });

        looked_up == Ok(Err(Errno::EIO))
    }

    /// To remove an attribute, ext4 first asks its journal, and only then finds that there is none to remove.
    fn refuses_writes(&self, target: &Path) -> bool {
        let removed = target.with_nix_path(|path| {
            // SAFETY: both strings end in NUL and outlive the call.
            Errno::result(unsafe { libc::removexattr(path.as_ptr(), ABSENT_ATTRIBUTE.as_ptr()) })
        });

        removed == Ok(Err(Errno::EROFS))
    }

    fn protect(&self, path: &Path, wanted: Protection) -> Result<bool> {
        let Some(dir) = unless_missing(fs_err::File::open(path))? else { return Ok(false) };
        // Looked up after the open, so that a mount in between cannot be what was opened.
        if Mounts::read(&Host::new(None)?)?.at(path).is_some() {
            return Ok(false);
        }

        let mut flags = 0;
        // SAFETY: the descriptor is open, and the kernel writes one int to `flags`.
        match unsafe { get_flags(dir.as_raw_fd(), &mut flags) } {
            // A filesystem without the flag has nothing to lift.
            Err(Errno::ENOTTY | Errno::EOPNOTSUPP) if wanted == Protection::Writable => return Ok(false),
            result => result?,
        };
        let is_immutable = flags & FS_IMMUTABLE_FL != 0;
        if is_immutable == (wanted == Protection::Immutable) {
            return Ok(false);
        }

        // SAFETY: the descriptor is open, and the kernel reads one int that outlives the call.
        unsafe { set_flags(dir.as_raw_fd(), &(flags ^ FS_IMMUTABLE_FL)) }?;
        dir.sync_all()?;
        Ok(true)
    }
}

/// Mounts without starting mount(8), and returns whether that worked.
///
/// The rest is left to that program. It knows the user's options, gives a mapped device its proper name, takes a
/// write-protected disk read-only, and has words for a failure.
fn mount_plainly(device: &Path, filesystem: &str, options: &str, target: &Path) -> bool {
    let words: Vec<&str> = options.split(',').filter(|word| !matches!(*word, "defaults" | "rw")).collect();
    let is_mapped = device.to_string_lossy().starts_with("/dev/dm-");
    if is_mapped || !matches!(words[..], [] | ["nouuid"]) {
        return false;
    }

    log::debug!("mounting {} on {}", device.display(), target.display());
    nix::mount::mount(Some(device), target, Some(filesystem), MsFlags::empty(), words.first().copied()).is_ok()
}

fn set_propagation(target: &Path, kind: MsFlags) -> Result<()> {
    nix::mount::mount(None::<&str>, target, None::<&str>, kind, None::<&str>)
        .with_context(|| format!("cannot set the propagation of {}", target.display()))
}
