//! The fuzz target for the resolver. Nothing is sent.

use super::Resolver;
use crate::net::dns;
use std::net::IpAddr;

const NAME: &str = "api.example";

/// Reads the input as resolv.conf, as the hosts file and as a DNS reply.
pub fn resolver(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let resolver = Resolver::parse(text.to_string(), &text);

    let candidates = resolver.candidates(NAME);
    assert!(candidates.iter().any(|name| name == NAME));
    assert!(candidates.iter().filter_map(|name| dns::query(name, dns::A)).all(|query| query.len() <= 512));

    let answers = read_as_reply(bytes);
    !answers.is_empty() || !resolver.in_hosts_file(NAME).is_empty() || !resolver.servers.is_empty()
}

/// The addresses in a reply. Each must stand in its records, and the reply must have the query's ID.
fn read_as_reply(reply: &[u8]) -> Vec<IpAddr> {
    let mut query = dns::query(NAME, dns::A).unwrap();
    query[..2].copy_from_slice(b"id");

    let answers = dns::addresses(&query, reply).unwrap_or_default();
    for address in &answers {
        let octets = match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        assert!(reply.starts_with(b"id"));
        assert!(reply[query.len()..].windows(octets.len()).any(|part| part == octets));
    }
    answers
}
