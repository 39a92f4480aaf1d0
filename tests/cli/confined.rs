//! Limits on the program that a test runs. They need no root, and bind root too.

use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// With room for a debug build under an emulator, whose own memory counts too.
const MOST_MEMORY: u64 = 512 << 20;
const MOST_CPU_SECONDS: u64 = 30;
/// CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH.
const PAST_PERMISSIONS: [libc::c_ulong; 2] = [1, 2];

pub trait Confined {
    /// It is killed if it takes more memory or CPU time.
    fn capped(&mut self) -> &mut Self;
    /// No file can grow, as on a disk that is full.
    fn without_space(&mut self) -> &mut Self;
    /// The permissions of files apply to it.
    fn without_privilege(&mut self) -> &mut Self;
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn limit(command: &mut Command, resource: libc::__rlimit_resource_t, most: u64) -> &mut Command {
    let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
    // SAFETY: the closure makes one system call, on a value that it owns, and neither allocates nor locks.
    unsafe { command.pre_exec(move || checked(libc::setrlimit(resource, &limit))) }
}

impl Confined for Command {
    fn capped(&mut self) -> &mut Self {
        limit(self, libc::RLIMIT_CORE, 0);
        limit(self, libc::RLIMIT_DATA, MOST_MEMORY);
        limit(self, libc::RLIMIT_CPU, MOST_CPU_SECONDS)
    }

    fn without_space(&mut self) -> &mut Self {
        // SAFETY: the closure makes one system call, and installs no handler.
        unsafe { self.pre_exec(|| Ok(signal(Signal::SIGXFSZ, SigHandler::SigIgn).map(drop)?)) };
        limit(self, libc::RLIMIT_FSIZE, 0)
    }

    fn without_privilege(&mut self) -> &mut Self {
        for capability in PAST_PERMISSIONS.into_iter().filter(|_| nix::unistd::geteuid().is_root()) {
            // SAFETY: the closure makes one system call, which takes no pointer.
            unsafe { self.pre_exec(move || checked(libc::prctl(libc::PR_CAPBSET_DROP, capability))) };
        }
        self
    }
}
