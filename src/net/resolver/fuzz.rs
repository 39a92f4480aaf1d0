//! The input as a DNS reply, as resolv.conf and as the hosts file. Nothing is sent.

use super::{A, Resolver, addresses, query};
use std::net::IpAddr;

pub fn resolver(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let resolver = Resolver::parse(text.to_string(), &text);
    let candidates = resolver.candidates("api.example");
    assert!(candidates.iter().any(|name| name == "api.example"));
    assert!(candidates.iter().filter_map(|name| query(name, A)).all(|query| query.len() <= 512));

    let mut query = query("api.example", A).unwrap();
    query[..2].copy_from_slice(b"id");
    let answers = addresses(&query, bytes).unwrap_or_default();
    for address in &answers {
        let octets = match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        assert!(bytes.starts_with(b"id") && bytes[query.len()..].windows(octets.len()).any(|part| part == octets));
    }
    answers.len() + resolver.listed("api.example").len() + resolver.servers.len() > 0
}
