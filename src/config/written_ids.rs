//! Finds a volume's ID in the config's text, for udev's helper, which has no time to parse the config.
//!
//! Such an ID only names a further link to a disk that shows its start. So it need not stand under the right key, and
//! the config need not be valid. `novanode-links.service` records the IDs of the parsed config, and those then count.

use super::files::{read_named_file, read_system_files};
use crate::storage::block::VolumeId;
use crate::sys::Host;
use std::path::Path;

/// The length of an ID's first group, which reads the same in each of its forms.
const FIRST_GROUP: usize = 8;
/// The short form, and two whole IDs, which already cancel each other out.
const MOST_FOUND: usize = 3;

/// The IDs in the config that agree with `shown`. A file that cannot be read counts as one without any.
pub fn written_ids(host: &Host, named_file: Option<&Path>, shown: &VolumeId) -> Vec<VolumeId> {
    let mut files = Vec::new();
    match named_file {
        Some(file) => files.extend(read_named_file(file).ok()),
        None => files.extend(read_system_files(host).into_iter().flatten().filter_map(|file| file.content.ok())),
    }

    let texts = files.iter().filter_map(|bytes| crate::text::decode(bytes).ok());
    texts.flat_map(|text| ids_in(text, shown)).collect()
}

pub(super) fn ids_in(mut text: String, shown: &VolumeId) -> Vec<VolumeId> {
    let first_group = &shown.short()[..FIRST_GROUP];
    let is_between_words = |c: char| !c.is_alphanumeric() && !"-_/.".contains(c);
    text.make_ascii_lowercase();

    let mut ids = Vec::new();
    for line in text.lines().filter(|line| line.contains(first_group)).flat_map(|line| line.split('\r')) {
        let before_comment = line.split('#').next().unwrap_or_default();

        for word in before_comment.split(is_between_words) {
            if let Ok(id) = word.parse::<VolumeId>()
                && id.matches(shown)
                && ids.len() < MOST_FOUND
                && !ids.contains(&id)
            {
                ids.push(id);
            }
        }
    }
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "17c1e9a2-4b6d-4f38-a5c0-91d2e3f40001";

    fn found(text: &str) -> Vec<String> {
        ids_in(text.replace("ID", ID), &ID[..20].parse().unwrap()).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn an_id_is_found_in_each_form_that_the_config_takes() {
        let without_hyphens = format!("id: {}", ID.replace('-', ""));

        for text in ["id: ID", "{id: 'ID'} # note", "# a\r  id: \"ID\"\r\n", &ID.to_uppercase(), &without_hyphens] {
            assert_eq!(found(text), [ID], "{text}");
        }
        assert_eq!(found(&format!("id: {ID:.20},")), [&ID[..20]]);
    }

    #[test]
    fn a_comment_a_path_and_another_volume_do_not_count() {
        for text in ["# id: ID", "a: b # ID", "mount: /srv/ID", "id: ID0", "id: 17c1e9a2-0000-4f38-a5c0-91d2e3f40001"] {
            assert!(found(text).is_empty(), "{text}");
        }
    }
}
