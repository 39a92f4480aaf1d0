//! Hears and causes the kernel's device events.

use super::Block;
use crate::sys::Host;
use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

const KERNEL_EVENTS: u32 = 1;
/// Some changes send no event: a serial that could not be read at first, or another run's mount.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
const SLEEP_WITHOUT_EVENTS: Duration = Duration::from_millis(50);

/// A subscription to the kernel's device events. Start it before looking, and no arrival is missed.
pub struct Events<'a> {
    host: &'a Host,
    /// None in a scratch root, or where the kernel refuses it.
    socket: Option<OwnedFd>,
}

impl<'a> Events<'a> {
    pub fn listen(host: &'a Host) -> Self {
        Self { host, socket: if host.is_live() { subscribe().ok() } else { None } }
    }

    /// Returns when it is worth looking again.
    pub fn wait(&self, at_most: Duration) {
        let Some(socket) = &self.socket else { return self.host.sleep(at_most.min(SLEEP_WITHOUT_EVENTS)) };

        let timeout = at_most.min(LONGEST_SLEEP) + Duration::from_millis(1);
        let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::ZERO);
        if poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], timeout).is_ok() {
            take_all(socket);
        }
    }

    /// The same without waiting, for a caller whose last look was this long ago.
    pub fn is_worth_a_look(&self, since_last_look: Duration) -> bool {
        match &self.socket {
            Some(socket) => take_all(socket) || since_last_look >= LONGEST_SLEEP,
            None => since_last_look >= SLEEP_WITHOUT_EVENTS,
        }
    }
}

/// Returns whether there were any events. What they say does not matter, since the caller looks at everything again.
fn take_all(socket: &OwnedFd) -> bool {
    let mut has_any = false;

    while socket::recv(socket.as_raw_fd(), &mut [0; 64], MsgFlags::empty()).is_ok() {
        has_any = true;
    }
    has_any
}

fn subscribe() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket::socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkKObjectUEvent)?;

    socket::bind(socket.as_raw_fd(), &NetlinkAddr::new(0, KERNEL_EVENTS))?;
    Ok(socket)
}

/// Has udev run its rules again for a disk and its partitions.
pub fn announce_change(host: &Host, disk: &Block) -> Result<()> {
    if !host.is_live() {
        return Ok(());
    }

    for block in disk.with_partitions(host) {
        crate::sys::unless_missing(fs_err::write(block.sys().join("uevent"), "change"))?;
    }
    Ok(())
}
