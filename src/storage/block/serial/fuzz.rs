//! A page that is cut short never yields a serial, and an ID is all of a serial.

use super::{VolumeId, designators, padded_text, payload};

pub fn vpd(page: &[u8]) -> bool {
    let serial = payload(page, 0x80);
    if let Some(serial) = serial {
        assert_eq!(payload(&page[..serial.len() + 3], 0x80), None);
        assert_eq!(designators(page).count(), 0);
    }
    let names: Vec<&[u8]> = designators(page).map(|(_, value)| value).collect();
    assert!(names.iter().map(|name| name.len() + 4).sum::<usize>() <= page.len().saturating_sub(4));
    let mut has_id = false;
    for text in serial.into_iter().chain(names).map(padded_text) {
        let Some(id) = VolumeId::from_serial(&text) else { continue };
        assert!(id.to_string().eq_ignore_ascii_case(&text));
        assert!(id.to_string().bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'));
        assert_eq!((id.short().len(), id.full().is_some()), (20, text.len() == 36));
        has_id = true;
    }
    has_id
}
