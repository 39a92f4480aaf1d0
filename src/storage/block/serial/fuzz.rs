//! A page that is cut short never yields a serial, and an ID is all of a serial.

use super::VolumeId;
use super::vpd::{SERIAL_PAGE, designators, padded_text, payload};

/// The bytes of a page's header, and of each designator's.
const HEADER: usize = 4;

/// Checks those properties on one page, and returns whether it held a volume ID.
pub fn vpd(page: &[u8]) -> bool {
    let mut fields: Vec<&[u8]> = designators(page).into_iter().map(|(_, value)| value).collect();
    let bytes_used: usize = fields.iter().map(|name| HEADER + name.len()).sum();
    assert!(bytes_used <= page.len().saturating_sub(HEADER));

    if let Some(serial) = payload(page, SERIAL_PAGE) {
        let one_byte_short = &page[..HEADER + serial.len() - 1];
        assert_eq!(payload(one_byte_short, SERIAL_PAGE), None);
        assert!(fields.is_empty());
        fields.push(serial);
    }

    let mut has_id = false;
    for text in fields.into_iter().map(padded_text) {
        let Some(id) = VolumeId::from_serial(&text) else { continue };

        assert!(id.to_string().eq_ignore_ascii_case(&text));
        assert!(id.to_string().bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'));
        assert_eq!(id.short().len(), 20);
        assert_eq!(id.full().is_some(), text.len() == 36);
        has_id = true;
    }

    has_id
}
