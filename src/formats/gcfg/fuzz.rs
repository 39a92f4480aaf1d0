//! The fuzz target for cloud.conf. It checks that whatever is written reads back unchanged.

use super::read::LONGEST_HEADER;
use super::{Document, Setting, parse};

/// Reads the input as cloud.conf, and also writes it as a value and as the name of a subsection.
pub fn cloud_conf(bytes: &[u8]) -> bool {
    let Ok(parsed) = parse(bytes) else { return false };

    let line_count = bytes.split(|&byte| byte == b'\n').count();
    assert!(parsed.faults.iter().all(|fault| (1..=line_count).contains(&fault.line)));

    for Setting { section, subsection, key, value, .. } in parsed.settings.iter().take(8) {
        check_round_trip(section, subsection.as_deref(), key, value.as_deref().unwrap_or_default());
    }

    let text = String::from_utf8_lossy(bytes);
    check_round_trip("global", None, "password", &text);
    check_round_trip("loadbalancerclass", Some(&text), "subnet-id", "");

    parsed.is_accepted() && !parsed.settings.is_empty()
}

/// Checks that a setting is either refused by the writer, or read back as it was.
fn check_round_trip(section: &str, subsection: Option<&str>, key: &str, value: &str) {
    if section.len() + subsection.map_or(0, str::len) > LONGEST_HEADER {
        return;
    }

    let mut document = Document::default();
    if document.add(section, subsection, key, value).is_err() {
        return;
    }

    let parsed = parse(document.render().as_bytes()).unwrap();
    assert!(parsed.is_accepted(), "{parsed:?}");
    let [read] = &parsed.settings[..] else { panic!("{parsed:?}") };

    assert_eq!((&*read.section, read.subsection.as_deref()), (section, subsection));
    assert_eq!((&*read.key, read.value.as_deref(), read.is_cut), (key, Some(value), false));
}
