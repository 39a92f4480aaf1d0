//! SCSI's Vital Product Data: the pages in which a disk gives its serial and its other names.

/// The code of the page "Unit Serial Number".
pub const SERIAL_PAGE: u8 = 0x80;
/// The code of the page "Device Identification", which holds a list of names. SPC-4 calls them designators.
const NAMES_PAGE: u8 = 0x83;

/// The type of a name that is free text, in SPC-4's table "DESIGNATOR TYPE field".
pub const VENDOR_SPECIFIC: u8 = 0;
/// The type of a World Wide Name, in the same table.
pub const NAA: u8 = 3;

/// The bits of a designator's second byte that give its type.
const TYPE_BITS: u8 = 0x0f;
/// The bits of that byte that say what it names. They are zero for the disk itself.
const ASSOCIATION_BITS: u8 = 0x30;

/// What follows the header of the page with this `code`. None if the page is another, or is cut short.
pub fn payload(page: &[u8], code: u8) -> Option<&[u8]> {
    let (&[_, actual_code, length_high, length_low], rest) = page.split_first_chunk()?;
    if actual_code != code {
        return None;
    }

    let length = u16::from_be_bytes([length_high, length_low]);
    rest.get(..usize::from(length))
}

/// The type and value of each name that `NAMES_PAGE` gives the disk itself, as opposed to its port or target.
pub fn designators(page: &[u8]) -> Vec<(u8, &[u8])> {
    let mut names = Vec::new();
    let mut rest = payload(page, NAMES_PAGE).unwrap_or_default();

    while let Some((&[_, flags, _, length], after_header)) = rest.split_first_chunk() {
        let Some((value, after_value)) = after_header.split_at_checked(usize::from(length)) else { break };

        if flags & ASSOCIATION_BITS == 0 {
            names.push((flags & TYPE_BITS, value));
        }
        rest = after_value;
    }

    names
}

/// The text of a field, without the spaces or NULs that pad it.
pub fn padded_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_matches([' ', '\0']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_page_yields_no_part_of_a_serial() {
        let page = b"\x00\x80\x00\x2417c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6";
        assert_eq!(payload(page, 0x80), Some(&page[4..]));
        assert!((0..page.len()).all(|length| payload(&page[..length], 0x80).is_none()));
    }

    #[test]
    fn names_of_the_port_are_not_the_disks() {
        let page = b"\x00\x83\x00\x0c\x01\x13\x00\x02po\x02\x00\x00\x02lu";
        assert_eq!(designators(page), [(VENDOR_SPECIFIC, &b"lu"[..])]);
    }
}
