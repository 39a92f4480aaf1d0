//! The fuzz target for openrc files.

use super::{global, variables};
use crate::formats::openrc::LONGEST_VALUE;
use crate::sys::Host;
use crate::text::decode;

/// Reads the input as an openrc file, which must be followed, or else refused without being quoted.
pub fn openrc(bytes: &[u8]) -> bool {
    let Ok(text) = decode(bytes) else { return false };
    let Ok(host) = Host::new(None) else { return false };

    if !text.contains('\r') && (1..=LONGEST_VALUE).contains(&text.len()) {
        check_quoted_password(&host, &text);
    }

    match variables::from_openrc(&host, "f", &text) {
        Ok(raw) => global::settings(&raw, None).is_ok(),
        Err(error) => {
            // Our own words are ASCII, so anything else would be a quote from a file of secrets.
            let message = error.to_string();
            assert!(message.starts_with('f') && message.is_ascii(), "{message}");
            false
        }
    }
}

/// Checks that any password survives a shell's single quotes.
fn check_quoted_password(host: &Host, password: &str) {
    let file = format!("export OS_PASSWORD='{}'\n", password.replace('\'', "'\\''"));
    let raw = variables::from_openrc(host, "f", &file).unwrap();

    assert_eq!(raw.item("password").unwrap().value.as_deref(), Ok(password));
}
