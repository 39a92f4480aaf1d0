//! The real paths of all declared volumes, for the checks that set one volume against the others.

use super::Target;
use crate::config::Volumes;
use crate::sys::Host;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The names of the volumes at each path, as the symlinks led at one moment. Only a symlink can give a path two.
pub struct DeclaredPaths(BTreeMap<PathBuf, Vec<String>>);

impl DeclaredPaths {
    pub fn resolve(host: &Host, volumes: &Volumes) -> Self {
        let mut names: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();

        for (name, volume) in volumes {
            for target in Target::all(host, volume) {
                names.entry(target.path).or_default().push(name.clone());
            }
        }
        Self(names)
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// Whether it is a path of this volume.
    pub fn has(&self, path: &Path, volume: &str) -> bool {
        self.0.get(path).is_some_and(|names| names.iter().any(|name| name == volume))
    }

    /// The declared paths that `path` lies below.
    pub fn above<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors().skip(1).filter(|outer| self.contains(outer))
    }

    /// Each declared path that is above, at or below `path`, with its volume's name.
    pub fn meeting(&self, path: &Path) -> Vec<(&Path, &str)> {
        let above = self.above(path).filter_map(|outer| self.0.get_key_value(outer));
        // Paths are ordered name by name, so those below one come right after it.
        let at_or_below = self.0.range(path.to_owned()..).take_while(|(inner, _)| inner.starts_with(path));

        let mut found = Vec::new();
        for (path, names) in above.chain(at_or_below) {
            found.extend(names.iter().map(|name| (path.as_path(), name.as_str())));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_meets_those_above_and_below_it_and_none_that_only_starts_alike() {
        let declared = ["/a", "/a/b", "/a/b-c", "/a/b.c/d", "/a/b/c/d", "/a/bc", "/b"];
        let paths = DeclaredPaths(declared.map(|path| (path.into(), vec![path.into()])).into());

        let met: Vec<&str> = paths.meeting("/a/b".as_ref()).into_iter().map(|(_, name)| name).collect();
        assert_eq!(met, ["/a", "/a/b", "/a/b/c/d"]);
    }
}
