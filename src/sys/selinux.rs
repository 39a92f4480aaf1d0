//! Whether SELinux is on, and the domain in which a tool runs.

use super::Host;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Whether it is enforcing or permissive. The udev rules make the same test.
pub fn is_on(host: &Host) -> bool {
    // A kernel can have SELinux on a system that has no policy for it.
    host.exists("/sys/fs/selinux/enforce") && host.exists("/etc/selinux/config")
}

/// Has a tool run in novanode's own domain, as `runcon` would.
///
/// Debian's policy otherwise moves a service's mkfs, mount and resize2fs into domains that may not use our open
/// device, mount on our staging directory or open a directory of container files.
pub fn keep_our_domain(host: &Host, command: &mut Command) {
    if !is_on(host) {
        return;
    }
    let Ok(Some(context)) = host.read("/proc/thread-self/attr/current") else { return };

    let ask_for_it = move || {
        // A policy that refuses this chooses the domain itself, and the tool may still work there.
        if let Ok(next) = open(c"/proc/thread-self/attr/exec", OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty()) {
            let _ = nix::unistd::write(next, &context);
        }
        Ok(())
    };
    // SAFETY: the closure makes three system calls and neither allocates nor locks, as is required after a fork.
    unsafe { command.pre_exec(ask_for_it) };
}
