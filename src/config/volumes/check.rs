//! Whether a volume's keys agree with each other.

use super::{Filesystem, FormatPolicy, Growth, KeySource, Selector, Volume};
use crate::config::mistake::Mistake;
use crate::storage::block::VolumeId;
use crate::text::quoted;

/// The longest name of a volume or of a subdirectory.
pub const LONGEST_NAME: usize = 64;

impl Volume {
    /// Checks the keys that depend on each other, and the names of the binds.
    pub(in crate::config) fn mistakes(&self, name: &str) -> Vec<Mistake> {
        let key = ["volumes", name];
        let sentence = |why: &str| format!("volume {} {why}", quoted(name));

        let mut mistakes = self.bad_bind_names(name);
        mistakes.extend(self.label_too_long(name));
        mistakes.extend(self.contradictions().map(|why| Mistake::new(&key, sentence(why))));
        mistakes.extend(self.lacks().map(|why| Mistake::lack(&key, sentence(why))));
        mistakes
    }

    /// The keys that cannot go together, each as the rest of a sentence about the volume.
    fn contradictions(&self) -> impl Iterator<Item = &'static str> {
        let is_local = matches!(self.selector, Selector::Local(_));
        let holds_its_key =
            matches!(&self.encryption, Some(KeySource::File(file)) if self.paths().any(|path| file.starts_with(path)));

        those_that_hold([
            (
                self.partition.is_some() && self.format != FormatPolicy::Never,
                "names a `partition`, which is never formatted; remove `format`",
            ),
            (is_local && self.partition.is_some(), "has both `local` and `partition`; a local disk is used whole"),
            (holds_its_key, "has its `key-file` on the volume itself, where it could never be read"),
        ])
    }

    /// The same for the keys that need another.
    fn lacks(&self) -> impl Iterator<Item = &'static str> {
        let is_local = matches!(self.selector, Selector::Local(_));
        let has_random_key = self.encryption == Some(KeySource::Random);
        let names_a_service = self.required_by.iter().any(|unit| unit != Self::AUTO);

        those_that_hold([
            (self.stripe && !is_local, "has `stripe`, which is only for the disks that `local` finds"),
            (is_local && !self.is_to_be_mounted(), "has `local` but no `mount` or `binds`"),
            (
                self.grow == Growth::Partition && self.partition.is_none(),
                "has `grow: partition` but names no `partition`",
            ),
            (
                has_random_key && !self.disposable,
                "has `key: random`, which loses its data at each boot; if you mean that, add `disposable: true`",
            ),
            (
                has_random_key && self.format == FormatPolicy::Never,
                "has `key: random`, so it has to be formatted at each boot; allow that with `format`",
            ),
            (names_a_service && !self.is_to_be_mounted(), "has `required-by` but no `mount` or `binds` to wait for"),
        ])
    }

    /// Checks that each bind names a directory right below the filesystem's root.
    fn bad_bind_names(&self, name: &str) -> Vec<Mistake> {
        let mut mistakes = Vec::new();

        for bind in self.binds.keys().filter(|bind| !is_plain_name(bind)) {
            let why = format!("{} cannot name a subdirectory; use letters, digits, `-`, `_` and `.`", quoted(bind));
            mistakes.push(Mistake::new(&["volumes", name, "binds", bind], why));
        }
        mistakes
    }

    /// Checks that the label fits the filesystem that would be made.
    fn label_too_long(&self, name: &str) -> Option<Mistake> {
        let filesystem = self.filesystem.unwrap_or(Filesystem::Ext4);
        let longest = match filesystem {
            Filesystem::Ext4 => 16,
            Filesystem::Xfs => 12,
        };

        let label = self.filesystem_label.as_ref().filter(|label| label.len() > longest)?;
        let why = format!("{}: {filesystem} takes a label of at most {longest} bytes", quoted(label));
        Some(Mistake::new(&["volumes", name, "filesystem-label"], why))
    }
}

fn those_that_hold<const N: usize>(rules: [(bool, &'static str); N]) -> impl Iterator<Item = &'static str> {
    rules.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why)
}

/// Whether `name` is plain, and could not be taken for an ID.
pub fn is_volume_name(name: &str) -> bool {
    is_plain_name(name) && name.parse::<VolumeId>().is_err()
}

/// Whether `name` is safe as a file name, and as a word on a command line.
pub fn is_plain_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
