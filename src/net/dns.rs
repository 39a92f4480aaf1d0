//! Puts one question to one DNS server, by RFC 1035, and reads the addresses from its reply.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

/// The type of record that holds an IPv4 address.
pub const A: u16 = 1;

/// The type of record that holds an IPv6 address, from RFC 3596.
pub const AAAA: u16 = 28;

const PORT: u16 = 53;
const INTERNET_CLASS: u16 = 1;

/// How long a server gets for each step of an exchange.
const QUERY_LIMIT: Duration = Duration::from_secs(1);

// Sizes in bytes. A name's includes its final dot.
const HEADER_SIZE: usize = 12;
const LONGEST_LABEL: usize = 63;
const LONGEST_NAME: usize = 254;
const LARGEST_UDP_REPLY: usize = 4096;

// The flags in the third byte of the header.
const IS_REPLY: u8 = 0x80;
const IS_TRUNCATED: u8 = 0x02;
const WANTS_RECURSION: u8 = 0x01;

// The result codes, in the low half of the fourth byte, that settle a question.
const NO_ERROR: u8 = 0;
const NO_SUCH_NAME: u8 = 3;

/// Builds a query for one type of record. None for a name that DNS cannot hold.
pub fn query(name: &str, record_type: u16) -> Option<Vec<u8>> {
    if name.len() > LONGEST_NAME {
        return None;
    }

    // The header: a random ID, the flags, and the counts of one question and no records.
    let mut query = Vec::new();
    query.extend(fastrand::u16(..).to_be_bytes());
    query.extend([WANTS_RECURSION, 0]);
    query.extend([0, 1, 0, 0, 0, 0, 0, 0]);

    for label in name.trim_end_matches('.').split('.') {
        if label.is_empty() || label.len() > LONGEST_LABEL {
            return None;
        }
        query.push(label.len() as u8);
        query.extend(label.bytes());
    }
    query.push(0);

    query.extend(record_type.to_be_bytes());
    query.extend(INTERNET_CLASS.to_be_bytes());
    Some(query)
}

/// Sends a query and returns the reply. A reply that does not fit into UDP is asked for again over TCP.
pub fn exchange(server: IpAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let server = SocketAddr::new(server, PORT);
    let reply = exchange_over_udp(server, query)?;

    if reply.get(2).is_some_and(|flags| flags & IS_TRUNCATED != 0) {
        return exchange_over_tcp(server, query);
    }
    Ok(reply)
}

fn exchange_over_udp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.set_read_timeout(Some(QUERY_LIMIT))?;
    socket.connect(server)?;

    socket.send(query)?;

    let mut reply = vec![0; LARGEST_UDP_REPLY];
    let length = socket.recv(&mut reply)?;
    reply.truncate(length);
    Ok(reply)
}

/// Exchanges the messages over TCP, where each has its length before it.
fn exchange_over_tcp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect_timeout(&server, QUERY_LIMIT)?;
    stream.set_read_timeout(Some(QUERY_LIMIT))?;

    let query_length = (query.len() as u16).to_be_bytes();
    stream.write_all(&[&query_length, query].concat())?;

    let mut reply_length = [0; 2];
    stream.read_exact(&mut reply_length)?;
    let mut reply = vec![0; u16::from_be_bytes(reply_length).into()];
    stream.read_exact(&mut reply)?;
    Ok(reply)
}

/// The addresses in a reply, of which there are none if there is no such name.
///
/// None if the server failed, or if this is not a whole reply to `query`.
pub fn addresses(query: &[u8], reply: &[u8]) -> Option<Vec<IpAddr>> {
    // A reply starts with a header and the question again, so its records start where the query ends.
    let (start, mut records) = reply.split_at_checked(query.len())?;
    if !settles(query, start) {
        return None;
    }
    let answer_count = u16::from_be_bytes([start[6], start[7]]);

    // A recursive server has followed any CNAME, so every address here is the name's.
    let mut found = Vec::new();
    for _ in 0..answer_count {
        let record = take_record(&mut records)?;

        match record.record_type {
            A => found.push(IpAddr::from(<[u8; 4]>::try_from(record.data).ok()?)),
            AAAA => found.push(IpAddr::from(<[u8; 16]>::try_from(record.data).ok()?)),
            _ => {}
        }
    }
    Some(found)
}

/// Whether the start of a reply shows it to be a definite answer to this very query.
fn settles(query: &[u8], start: &[u8]) -> bool {
    let has_same_id = start[..2] == query[..2];
    let is_reply = start[2] & IS_REPLY != 0;
    let is_definite = matches!(start[3] & 0x0f, NO_ERROR | NO_SUCH_NAME);
    let has_same_question = start[HEADER_SIZE..].eq_ignore_ascii_case(&query[HEADER_SIZE..]);

    has_same_id && is_reply && is_definite && has_same_question
}

/// One record of a reply.
struct Record<'a> {
    record_type: u16,
    data: &'a [u8],
}

/// Takes the first record off `bytes`. None if it is cut short.
fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
    // After the name come the type, the class, the time to live, and the length of the data.
    let (fields, rest) = skip_name(bytes)?.split_first_chunk::<10>()?;
    let record_type = u16::from_be_bytes([fields[0], fields[1]]);
    let length = u16::from_be_bytes([fields[8], fields[9]]);

    let (data, rest) = rest.split_at_checked(length.into())?;
    *bytes = rest;
    Some(Record { record_type, data })
}

/// Returns what follows a name. A name ends in an empty label or in a pointer, which need not be followed for this.
fn skip_name(mut bytes: &[u8]) -> Option<&[u8]> {
    const POINTER: u8 = 0xc0;

    loop {
        match *bytes.first()? {
            0 => return bytes.get(1..),
            POINTER.. => return bytes.get(2..),
            label_length => bytes = bytes.get(1 + usize::from(label_length)..)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
