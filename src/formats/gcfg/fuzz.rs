//! Whatever is written reads back unchanged.

use super::read::LONGEST_HEADER;
use super::{Document, Setting, parse};

pub fn cloud_conf(bytes: &[u8]) -> bool {
    let Ok(parsed) = parse(bytes) else { return false };
    let lines = bytes.split(|&byte| byte == b'\n').count();
    assert!(parsed.faults.iter().all(|fault| (1..=lines).contains(&fault.line)));
    for Setting { section, subsection, key, value, .. } in parsed.settings.iter().take(8) {
        round_trip(section, subsection.as_deref(), key, value.as_deref().unwrap_or_default());
    }
    let text = String::from_utf8_lossy(bytes);
    round_trip("global", None, "password", &text);
    round_trip("loadbalancerclass", Some(&text), "subnet-id", "");
    parsed.is_accepted() && !parsed.settings.is_empty()
}

fn round_trip(section: &str, subsection: Option<&str>, key: &str, value: &str) {
    let mut document = Document::default();
    if section.len() + subsection.map_or(0, str::len) <= LONGEST_HEADER
        && document.add(section, subsection, key, value).is_ok()
    {
        let parsed = parse(document.render().as_bytes()).unwrap();
        let ([read], true) = (&parsed.settings[..], parsed.is_accepted()) else { panic!("{parsed:?}") };
        assert_eq!((&*read.section, read.subsection.as_deref()), (section, subsection));
        assert_eq!((&*read.key, read.value.as_deref(), read.is_cut), (key, Some(value), false));
    }
}
