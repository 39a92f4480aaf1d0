//! An openrc file is followed or refused by line, and any password survives a shell's quotes.

use super::given::LONGEST_VALUE;
use super::{global, openrc};
use crate::sys::Host;

pub fn openrc(bytes: &[u8]) -> bool {
    let (Ok(text), Ok(host)) = (crate::text::decode(bytes), Host::new(None)) else { return false };
    if !text.contains('\r') && (1..=LONGEST_VALUE).contains(&text.len()) {
        let given = openrc::read(&host, "f", &format!("export OS_PASSWORD='{}'\n", text.replace('\'', "'\\''")));
        assert_eq!(given.unwrap().item("password").unwrap().value.as_ref(), Ok(&text));
    }
    match openrc::read(&host, "f", &text) {
        Ok(given) => global::settings(&given, None).is_ok(),
        Err(error) => {
            // Our own words are ASCII, so anything else would be a quote from a file of secrets.
            let message = error.to_string();
            assert!(message.starts_with('f') && message.is_ascii(), "{message}");
            false
        }
    }
}
