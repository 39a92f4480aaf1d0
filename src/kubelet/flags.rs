//! Reads flags from the command line of a Go program, such as the kubelet or k3s.

use crate::formats::unit_file::UNKNOWN;

/// The words of a command line.
pub struct Flags(pub Vec<String>);

impl Flags {
    /// Every value given as `--name=value` or `--name value`, in order. The kubelet takes `_` for `-` in a name.
    pub fn all(&self, name: &str) -> Vec<&str> {
        let mut values = Vec::new();

        for (index, word) in self.0.iter().enumerate() {
            let next_word = self.0.get(index + 1).map_or("", String::as_str);
            let (flag, value) = word.split_once('=').unwrap_or((word, next_word));

            if flag.starts_with('-') && flag.trim_start_matches('-').replace('_', "-") == name {
                values.push(value);
            }
        }

        values
    }

    /// The value that is in force. The last one wins, and an empty one unsets the flag.
    ///
    /// None too for a value that is not known until the program starts.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).pop().filter(|value| !value.is_empty() && !value.contains(UNKNOWN))
    }

    /// Whether the flag is given, with a value that is not known until the program starts.
    pub fn is_unknown(&self, name: &str) -> bool {
        self.all(name).pop().is_some_and(|value| value.contains(UNKNOWN))
    }

    /// Whether a boolean flag is given, and not as `false`.
    pub fn is_on(&self, name: &str) -> bool {
        self.all(name).pop().is_some_and(|value| value != "false")
    }
}
