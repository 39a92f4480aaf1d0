//! A Go program's command line.

pub struct Flags(pub Vec<String>);

impl Flags {
    /// The values of `--name=value` and `--name value`. The kubelet takes `_` for `-` in a name.
    pub fn all(&self, name: &str) -> Vec<&str> {
        let value = |at: usize| {
            let (flag, inline) =
                self.0[at].split_once('=').map_or((self.0[at].as_str(), None), |(flag, value)| (flag, Some(value)));
            let is_it = flag.starts_with('-') && flag.trim_start_matches('-').replace('_', "-") == name;
            is_it.then(|| inline.or(self.0.get(at + 1).map(String::as_str)).unwrap_or_default())
        };
        (0..self.0.len()).filter_map(value).collect()
    }

    /// The last one wins, and an empty one unsets.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).pop().filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.all(name).pop().is_some_and(|value| value != "false")
    }
}
