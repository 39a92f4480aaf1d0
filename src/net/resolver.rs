//! Host names to addresses, by /etc/hosts and then DNS.
//!
//! A static glibc would load the host's NSS modules for this, and they may be of another glibc or absent.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use crate::duration::{Deadline, Wait};
use crate::sys::Host;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

const PORT: u16 = 53;
/// Record types, RFC 1035 and RFC 3596.
const A: u8 = 1;
const AAAA: u8 = 28;
const HEADER: usize = 12;
/// As many as Kubernetes allows.
const MOST_DOMAINS: usize = 32;
const QUERY_LIMIT: Duration = Duration::from_secs(1);
const LOOKUP_LIMIT: Wait = Wait::seconds(5);

pub struct Resolver {
    hosts: String,
    servers: Vec<IpAddr>,
    domains: Vec<String>,
    /// A name with this many dots is tried as it is before any domain is added.
    dots: usize,
}

impl Resolver {
    pub fn read(host: &Host) -> Self {
        let text = |path: &str| {
            host.read_text(path)
                .inspect_err(|error| log::warn!("{error}; going on without it"))
                .ok()
                .flatten()
                .unwrap_or_default()
        };
        let mut resolver = Self::parse(text("/etc/hosts"), &text("/etc/resolv.conf"));
        if resolver.servers.is_empty() && host.is_live() {
            resolver.servers.push(Ipv4Addr::LOCALHOST.into());
        }
        resolver
    }

    fn parse(hosts: String, resolv_conf: &str) -> Self {
        let mut resolver = Self { hosts, servers: Vec::new(), domains: Vec::new(), dots: 1 };
        for line in resolv_conf.lines() {
            match &words(line)[..] {
                ["nameserver", address, ..] => resolver.servers.extend(address.parse::<IpAddr>()),
                ["search" | "domain", domains @ ..] => {
                    resolver.domains = domains.iter().take(MOST_DOMAINS).map(|&d| d.into()).collect()
                }
                ["options", options @ ..] => {
                    let dots = options.iter().find_map(|option| option.strip_prefix("ndots:")?.parse().ok());
                    resolver.dots = dots.unwrap_or(resolver.dots);
                }
                _ => {}
            }
        }
        resolver
    }

    fn look_up(&self, name: &str) -> Result<Vec<IpAddr>, String> {
        let listed = self.listed(name.trim_end_matches('.'));
        if !listed.is_empty() {
            return Ok(listed);
        }
        if name == "localhost" {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        let (deadline, mut servers) = (LOOKUP_LIMIT.start(), self.servers.clone());
        for candidate in self.candidates(name) {
            let mut ask = |kind| ask_in_turn(&mut servers, &candidate, kind, deadline);
            let mut found = ask(A).map_err(|why| format!("cannot resolve {name}: {why}"))?;
            found.extend(ask(AAAA).unwrap_or_default());
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Err(format!("cannot resolve {name}: neither /etc/hosts nor DNS knows it"))
    }

    fn listed(&self, name: &str) -> Vec<IpAddr> {
        let address = |line: &str| match &words(line)[..] {
            [address, names @ ..] if names.iter().any(|other| other.eq_ignore_ascii_case(name)) => address.parse().ok(),
            _ => None,
        };
        self.hosts.lines().filter_map(address).collect()
    }

    fn candidates(&self, name: &str) -> Vec<String> {
        if name.ends_with('.') {
            return vec![name.into()];
        }
        let mut names: Vec<String> = self.domains.iter().map(|domain| format!("{name}.{domain}")).collect();
        names.insert(if name.matches('.').count() >= self.dots { 0 } else { names.len() }, name.into());
        names
    }
}

impl Resolve for Resolver {
    /// It blocks the client's own thread, which has nothing else to do meanwhile.
    fn resolve(&self, name: Name) -> Resolving {
        let sockets = |found: Vec<IpAddr>| Box::new(found.into_iter().map(|ip| SocketAddr::new(ip, 0))) as Addrs;
        Box::pin(std::future::ready(self.look_up(name.as_str()).map(sockets).map_err(Into::into)))
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split(['#', ';']).next().unwrap_or_default().split_whitespace().collect()
}

/// Twice round. A server that fails goes to the back, so that the next question does not wait for it again.
fn ask_in_turn(servers: &mut [IpAddr], name: &str, kind: u8, deadline: Deadline) -> Result<Vec<IpAddr>, String> {
    let mut why = "/etc/resolv.conf names no server".to_owned();
    let Some(query) = query(name, kind) else { return Ok(Vec::new()) };
    for _ in (0..2 * servers.len()).take_while(|_| !deadline.has_passed()) {
        match exchange((servers[0], PORT).into(), &query).map(|reply| addresses(&query, &reply)) {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => why = format!("name server {} gave no usable answer", servers[0]),
            Err(_) => why = format!("name server {} does not answer", servers[0]),
        }
        servers.rotate_left(1);
    }
    Err(why)
}

/// None for a name that DNS cannot hold.
fn query(name: &str, kind: u8) -> Option<Vec<u8>> {
    let mut query = [&fastrand::u16(..).to_be_bytes()[..], &[1, 0, 0, 1, 0, 0, 0, 0, 0, 0]].concat();
    for label in name.trim_end_matches('.').split('.') {
        query.push(u8::try_from(label.len()).ok().filter(|length| (1..64).contains(length))?);
        query.extend(label.bytes());
    }
    query.extend([0, 0, kind, 0, 1]);
    (name.len() <= 254).then_some(query)
}

fn exchange(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.set_read_timeout(Some(QUERY_LIMIT))?;
    socket.connect(server)?;
    socket.send(query)?;
    let mut reply = vec![0; 4096];
    let length = socket.recv(&mut reply)?;
    reply.truncate(length);
    let is_truncated = reply.get(2).is_some_and(|flags| flags & 2 != 0);
    if is_truncated {
        let (mut stream, mut length) = (TcpStream::connect_timeout(&server, QUERY_LIMIT)?, [0; 2]);
        stream.set_read_timeout(Some(QUERY_LIMIT))?;
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), query].concat())?;
        stream.read_exact(&mut length)?;
        reply.resize(u16::from_be_bytes(length).into(), 0);
        stream.read_exact(&mut reply)?;
    }
    Ok(reply)
}

/// Empty if there is no such name. None if the server failed, or this is not the reply to `query`.
fn addresses(query: &[u8], reply: &[u8]) -> Option<Vec<IpAddr>> {
    let (start, mut rest) = reply.split_at_checked(query.len())?;
    let is_reply = start[..2] == query[..2] && start[2] & 0x80 != 0;
    let is_definite = matches!(start[3] & 0x0f, 0 | 3);
    if !is_reply || !is_definite || !start[HEADER..].eq_ignore_ascii_case(&query[HEADER..]) {
        return None;
    }
    let mut found = Vec::new();
    // A recursive server has followed any CNAME, so every address here is the name's.
    for _ in 0..u16::from_be_bytes([start[6], start[7]]) {
        let ([kind_high, kind, .., high, low], tail) = after_name(rest)?.split_first_chunk::<10>()?;
        let (data, tail) = tail.split_at_checked(u16::from_be_bytes([*high, *low]).into())?;
        match (kind_high, *kind) {
            (0, A) => found.push(IpAddr::from(<[u8; 4]>::try_from(data).ok()?)),
            (0, AAAA) => found.push(IpAddr::from(<[u8; 16]>::try_from(data).ok()?)),
            _ => {}
        }
        rest = tail;
    }
    Some(found)
}

/// A name ends in an empty label or a pointer, which need not be followed to be skipped.
fn after_name(mut bytes: &[u8]) -> Option<&[u8]> {
    loop {
        match *bytes.first()? {
            0 => return bytes.get(1..),
            0xc0.. => return bytes.get(2..),
            length => bytes = bytes.get(1 + usize::from(length)..)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::host_with;

    fn exchange_through_an_alias() -> (Vec<u8>, Vec<u8>) {
        let query = query("api.example", A).unwrap();
        let alias = b"\xc0\x0c\0\x05\0\x01\0\0\0\x3c\0\x05\x02lb\xc0\x10";
        let address = b"\x02lb\xc0\x10\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x07";
        let mut reply = [&query[..], alias, address].concat();
        (reply[2], reply[7]) = (0x81, 2);
        (query, reply)
    }

    #[test]
    fn only_a_whole_reply_to_this_query_counts() {
        let (query, reply) = exchange_through_an_alias();
        assert_eq!(addresses(&query, &reply), Some(vec![[192, 0, 2, 7].into()]));
        assert!((0..reply.len()).all(|length| addresses(&query, &reply[..length]).is_none()));
        for (at, flip) in [(0, 1), (2, 0x80), (3, 2), (13, 1)] {
            let mut other = reply.clone();
            other[at] ^= flip;
            assert_eq!(addresses(&query, &other), None, "byte {at}");
        }
    }

    #[test]
    fn a_damaged_reply_yields_no_more_addresses_than_it_has_records() {
        let ((query, reply), mut rng) = (exchange_through_an_alias(), fastrand::Rng::with_seed(1));
        for _ in 0..50_000 {
            let mut damaged = reply.clone();
            (0..3).for_each(|_| damaged[rng.usize(..reply.len())] = rng.u8(..));
            assert!(addresses(&query, &damaged).is_none_or(|found| found.len() <= 2));
        }
    }

    #[test]
    fn the_hosts_file_comes_first_and_a_scratch_root_has_no_default_server() {
        let (_dir, host) = host_with(&[("/etc/hosts", "192.0.2.9 other # api\n2001:db8::1\tlong.example API\n")]);
        let resolver = Resolver::read(&host);
        assert_eq!(resolver.look_up("api"), Ok(vec!["2001:db8::1".parse().unwrap()]));
        assert_eq!(resolver.look_up("x").unwrap_err(), "cannot resolve x: /etc/resolv.conf names no server");
    }

    #[test]
    fn short_names_are_tried_in_the_search_domains_first() {
        let (_dir, host) = host_with(&[("/etc/resolv.conf", "domain old\nsearch a b\noptions edns0 ndots:2\n")]);
        let resolver = Resolver::read(&host);
        assert_eq!(resolver.candidates("x.y"), ["x.y.a", "x.y.b", "x.y"]);
        assert_eq!(resolver.candidates("x.y.z"), ["x.y.z", "x.y.z.a", "x.y.z.b"]);
        assert_eq!(resolver.candidates("x."), ["x."]);
    }
}
