//! This machine's IP addresses, as the kernel lists them. Asking sends nothing over any network.

use super::Host;
use anyhow::{Context, Result, bail};
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, Parseable};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags as Flags, AddressMessage, AddressScope};
use nix::libc::{RTM_GETADDR, RTM_NEWADDR, nlmsghdr};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use std::net::IpAddr;
use std::os::fd::AsRawFd;

/// The kernel sends at most 32 KiB of a list at once.
const LARGEST_ANSWER: usize = 32 << 10;
/// A header, and a `struct ifaddrmsg`. All zeros in that ask for the addresses of every family.
const REQUEST_SIZE: usize = size_of::<nlmsghdr>() + 8;
/// The lifetime in seconds that kube-vip gives an address which it has looked up in DNS. A lease lasts far longer.
const VIRTUAL_LIFETIME: u32 = 60;

/// A network interface that is up.
#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    /// In lower case, with colons. None for a VLAN, which only borrows that of its card, and is on another network.
    pub mac: Option<String>,
    /// Those by which another machine could reach this one, today and tomorrow.
    pub addresses: Vec<Address>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub ip: IpAddr,
    pub prefix_length: u8,
    /// Whether it has a lifetime of more than a minute, as one from DHCP or a router has.
    pub is_leased: bool,
    /// Whether it is not to be used as the source of new connections.
    pub is_deprecated: bool,
}

/// Those of this process's network namespace, also under `--root`.
pub fn interfaces(host: &Host) -> Result<Vec<Interface>> {
    let listed = list_addresses().context("cannot list this machine's addresses")?;
    let mut interfaces = Vec::new();

    for entry in nix::ifaddrs::getifaddrs().context("cannot list this machine's network interfaces")? {
        let Some(link) = entry.address.as_ref().and_then(|address| address.as_link_addr()) else { continue };
        if !entry.flags.contains(InterfaceFlags::IFF_UP) {
            continue;
        }

        let own = listed.iter().filter(|message| message.header.index as usize == link.ifindex());
        let mac = link.addr().filter(|_| !is_vlan(host, &entry.interface_name));
        interfaces.push(Interface {
            name: entry.interface_name,
            mac: mac.map(|bytes| bytes.map(|byte| format!("{byte:02x}")).join(":")),
            addresses: own.filter_map(usable_address).collect(),
        });
    }
    Ok(interfaces)
}

fn is_vlan(host: &Host, name: &str) -> bool {
    let properties = host.attribute(format!("/sys/class/net/{name}/uevent")).unwrap_or_default();

    properties.lines().any(|line| line == "DEVTYPE=vlan")
}

/// None for an address that is local to a link, is still being checked for duplicates, or is one of IPv6's temporary ones.
fn usable_address(message: &AddressMessage) -> Option<Address> {
    let mut local = None;
    let mut other = None;
    let mut lifetime = 0;
    for attribute in &message.attributes {
        match attribute {
            AddressAttribute::Local(ip) => local = Some(*ip),
            AddressAttribute::Address(ip) => other = Some(*ip),
            AddressAttribute::CacheInfo(times) => lifetime = times.ifa_valid,
            _ => {}
        }
    }
    // Where both are given, the second is that of the link's far end.
    let ip = local.or(other)?;

    let flags = message.header.flags;
    let is_unfit = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        // For IPv6 that bit means temporary.
        IpAddr::V6(_) => flags.intersects(Flags::Tentative | Flags::Dadfailed | Flags::Secondary),
    };
    if is_unfit || message.header.scope != AddressScope::Universe {
        return None;
    }

    Some(Address {
        ip,
        prefix_length: message.header.prefix_len,
        is_leased: !flags.contains(Flags::Permanent) && lifetime > VIRTUAL_LIFETIME,
        is_deprecated: flags.contains(Flags::Deprecated),
    })
}

/// Asks over netlink, since the C library's own list leaves out each address's flags.
fn list_addresses() -> Result<Vec<AddressMessage>> {
    let socket =
        socket::socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;

    let mut request = NetlinkBuffer::new([0; REQUEST_SIZE]);
    request.set_length(REQUEST_SIZE as u32);
    request.set_message_type(RTM_GETADDR);
    request.set_flags(NLM_F_REQUEST | NLM_F_DUMP);
    socket::send(socket.as_raw_fd(), &request.into_inner(), MsgFlags::empty())?;

    let mut messages = Vec::new();
    let mut answer = vec![0; LARGEST_ANSWER];
    loop {
        let length = socket::recv(socket.as_raw_fd(), &mut answer, MsgFlags::empty())?;
        let mut rest = &answer[..length];

        while !rest.is_empty() {
            let packet = NetlinkBuffer::new_checked(rest)?;
            match packet.message_type() {
                NLMSG_DONE => return Ok(messages),
                NLMSG_ERROR => bail!("the kernel refused the request"),
                RTM_NEWADDR => messages.push(AddressMessage::parse(packet.payload())?),
                _ => {}
            }
            rest = rest.get(packet.length().next_multiple_of(4) as usize..).unwrap_or_default();
        }
    }
}
