//! Turns host names into addresses, by /etc/hosts and then DNS.
//!
//! A static glibc would load the host's NSS modules for this, and they may be of another glibc or absent.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use super::dns;
use crate::duration::{Deadline, Wait};
use crate::sys::Host;
use log::Level;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// The most search domains that are used, which is as many as Kubernetes allows.
const MOST_DOMAINS: usize = 32;

/// How long the search for one name may go on, over all domains and servers.
const LOOKUP_LIMIT: Wait = Wait::seconds(5);

const TRIES_PER_SERVER: usize = 2;

/// What /etc/hosts and /etc/resolv.conf said when they were read.
pub struct Resolver {
    /// The text of /etc/hosts.
    hosts: String,
    servers: Vec<IpAddr>,
    search_domains: Vec<String>,
    /// The number of dots from which a name is tried as it is before any domain is added.
    ndots: usize,
}

impl Resolver {
    /// Reads the two files. One that cannot be read is warned of, and counts as empty.
    pub fn read(host: &Host) -> Self {
        Self::read_logging_at(host, Level::Warn)
    }

    /// Like `read`, but without the warning. This is for a caller that reads the files again at each retry.
    pub fn read_quietly(host: &Host) -> Self {
        Self::read_logging_at(host, Level::Debug)
    }

    fn read_logging_at(host: &Host, level: Level) -> Self {
        let hosts = read_or_empty(host, "/etc/hosts", level);
        let resolv_conf = read_or_empty(host, "/etc/resolv.conf", level);
        let mut resolver = Self::parse(hosts, &resolv_conf);

        // This is the C library's default. A scratch root has none.
        if resolver.servers.is_empty() && host.is_live() {
            resolver.servers.push(Ipv4Addr::LOCALHOST.into());
        }
        resolver
    }

    /// Makes a resolver from the text of the two files. What it does not understand is skipped.
    fn parse(hosts: String, resolv_conf: &str) -> Self {
        let mut resolver = Self { hosts, servers: Vec::new(), search_domains: Vec::new(), ndots: 1 };

        for line in resolv_conf.lines() {
            match &words(line)[..] {
                ["nameserver", address, ..] => {
                    if let Ok(address) = address.parse() {
                        resolver.servers.push(address);
                    }
                }
                ["search" | "domain", domains @ ..] => {
                    resolver.search_domains = domains.iter().take(MOST_DOMAINS).map(ToString::to_string).collect();
                }
                ["options", options @ ..] => {
                    if let Some(ndots) = options.iter().find_map(|option| parse_ndots(option)) {
                        resolver.ndots = ndots;
                    }
                }
                _ => {}
            }
        }

        resolver
    }

    /// The addresses of a name, of which there is at least one. The error is a sentence for a message.
    pub fn look_up(&self, name: &str) -> Result<Vec<IpAddr>, String> {
        let listed = self.in_hosts_file(name.trim_end_matches('.'));
        if !listed.is_empty() {
            return Ok(listed);
        }
        if name == "localhost" {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }

        self.in_dns(name).map_err(|why| format!("cannot resolve {name}: {why}"))
    }

    /// The addresses that /etc/hosts lists for a name.
    fn in_hosts_file(&self, name: &str) -> Vec<IpAddr> {
        let mut addresses = Vec::new();

        for line in self.hosts.lines() {
            if let [address, names @ ..] = &words(line)[..]
                && names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
                && let Ok(address) = address.parse()
            {
                addresses.push(address);
            }
        }

        addresses
    }

    /// The addresses of the first candidate that DNS knows.
    fn in_dns(&self, name: &str) -> Result<Vec<IpAddr>, String> {
        let deadline = LOOKUP_LIMIT.start();
        let mut servers = self.servers.clone();

        for candidate in self.candidates(name) {
            let mut found = ask_in_turn(&mut servers, &candidate, dns::A, deadline)?;
            if let Ok(ipv6) = ask_in_turn(&mut servers, &candidate, dns::AAAA, deadline) {
                found.extend(ipv6);
            }

            if !found.is_empty() {
                log::debug!("DNS has {found:?} for {candidate}");
                return Ok(found);
            }
        }

        Err("neither /etc/hosts nor DNS knows it".into())
    }

    /// The full names that a name may stand for, in the order in which to try them.
    fn candidates(&self, name: &str) -> Vec<String> {
        if name.ends_with('.') {
            return vec![name.into()];
        }

        let mut names: Vec<String> = self.search_domains.iter().map(|domain| format!("{name}.{domain}")).collect();
        if name.matches('.').count() >= self.ndots {
            names.insert(0, name.into());
        } else {
            names.push(name.into());
        }
        names
    }
}

impl Resolve for Resolver {
    /// Looks up a name for an HTTP client. It blocks the client's own thread, which has nothing else to do meanwhile.
    fn resolve(&self, name: Name) -> Resolving {
        let result = match self.look_up(name.as_str()) {
            Ok(addresses) => {
                // The client fills in the port.
                let sockets: Addrs = Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0)));
                Ok(sockets)
            }
            Err(why) => Err(why.into()),
        };

        Box::pin(std::future::ready(result))
    }
}

/// The text of a file, which is empty if the file is missing or cannot be read. The latter is logged at `level`.
fn read_or_empty(host: &Host, path: &str, level: Level) -> String {
    match host.read_text(path) {
        Ok(text) => text.unwrap_or_default(),
        Err(error) => {
            log::log!(level, "{error}; going on without it");
            String::new()
        }
    }
}

/// The words of a line, up to any comment.
fn words(line: &str) -> Vec<&str> {
    let before_comment = line.split(['#', ';']).next().unwrap_or_default();

    before_comment.split_whitespace().collect()
}

/// The number in an option of the form `ndots:2`.
fn parse_ndots(option: &str) -> Option<usize> {
    option.strip_prefix("ndots:")?.parse().ok()
}

/// Asks one server after another until one gives a definite answer.
///
/// A server that fails goes to the back of `servers`, so that the next question does not wait for it again.
fn ask_in_turn(
    servers: &mut [IpAddr],
    name: &str,
    record_type: u16,
    deadline: Deadline,
) -> Result<Vec<IpAddr>, String> {
    let Some(query) = dns::query(name, record_type) else { return Ok(Vec::new()) };
    let mut last_failure = "/etc/resolv.conf names no server".to_owned();

    for _ in 0..TRIES_PER_SERVER * servers.len() {
        if deadline.has_passed() {
            break;
        }

        let server = servers[0];
        last_failure = match dns::exchange(server, &query) {
            Ok(reply) => match dns::addresses(&query, &reply) {
                Some(found) => return Ok(found),
                None => format!("name server {server} gave no usable answer"),
            },
            Err(_) => format!("name server {server} does not answer"),
        };
        servers.rotate_left(1);
    }

    Err(last_failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::host_with;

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
