//! The kernel's mount table, and fstab.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use super::{Host, read_file, unless_missing};
use anyhow::Result;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Room for the kernel's default limit of 100,000 mounts.
const TABLE_LIMIT: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    id: String,
    parent: String,
    /// `major:minor`
    pub device: String,
    /// The directory of the filesystem that shows here.
    pub root: PathBuf,
    pub target: PathBuf,
    pub read_only: bool,
    pub filesystem: String,
    pub source: PathBuf,
}

impl Mount {
    pub fn is_on(&self, outer: &Self) -> bool {
        self.parent == outer.id && self.id != outer.id
    }
}

pub struct Mounts(Vec<Mount>);

impl Mounts {
    pub fn read(host: &Host) -> Result<Self> {
        Ok(Self::parse(
            &unless_missing(read_file(&host.path("/proc/self/mountinfo"), TABLE_LIMIT))?.unwrap_or_default(),
        ))
    }

    pub fn parse(table: &[u8]) -> Self {
        Self(table.split(|&byte| byte == b'\n').filter_map(parse_line).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    /// By number, or for Btrfs, which makes up numbers of its own, by name.
    pub fn of_device(&self, number: Option<String>, node: PathBuf) -> impl Iterator<Item = &Mount> {
        self.iter().filter(move |mount| {
            Some(&mount.device) == number.as_ref() || mount.device.starts_with("0:") && mount.source == node
        })
    }

    /// Any such mount that no other covers.
    pub fn at_or_below(&self, path: &Path) -> Option<&Mount> {
        // Propagation can pile thousands on one path, and each look walks the whole table.
        let mut seen = HashSet::new();
        let targets = self.iter().map(|mount| &mount.target).filter(|target| target.starts_with(path));
        targets.filter(|target| seen.insert(target.as_os_str())).find_map(|target| self.at(target))
    }

    /// The mount that `path` leads to, if it is a mount point. One that another mount covers does not count.
    pub fn at(&self, path: &Path) -> Option<&Mount> {
        let on_the_way: Vec<&Mount> = self.iter().filter(|mount| path.starts_with(&mount.target)).collect();
        let nearness = |mount: &&Mount| mount.target.as_os_str().len();
        let mut current = on_the_way.iter().copied().min_by_key(nearness)?;
        // As the kernel walks a path: from each mount into the first child that it meets.
        let mut children: HashMap<&str, Vec<&Mount>> = HashMap::new();
        for mount in on_the_way.into_iter().filter(|mount| mount.id != mount.parent) {
            children.entry(&mount.parent).or_default().push(mount);
        }
        while let Some(child) = children.remove(&*current.id).into_iter().flatten().min_by_key(nearness) {
            current = child;
        }
        (current.target == path).then_some(current)
    }
}

/// By the mount tables, which anyone may read. False where there is no /proc to tell.
pub fn root_is_not_inits() -> bool {
    let root = |process: &str| {
        let table = Mounts::parse(&read_file(format!("/proc/{process}/mountinfo").as_ref(), TABLE_LIMIT).ok()?);
        Some(table.at(Path::new("/")).map(|mount| (mount.device.clone(), mount.root.clone())))
    };
    matches!((root("1"), root("self")), (Some(Some(inits)), Some(ours)) if ours.as_ref() != Some(&inits))
}

fn parse_line(line: &[u8]) -> Option<Mount> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let [id, parent, device, root, target, options, rest @ ..] = &fields[..] else { return None };
    // Only the first `-` ends the optional fields. A source can be one too.
    let [_, filesystem, source, ..] = rest[rest.iter().position(|field| *field == b"-")?..] else { return None };
    let text = |field: &[u8]| String::from_utf8_lossy(field).into_owned();
    Some(Mount {
        id: text(id),
        parent: text(parent),
        device: text(device),
        root: unescape(root),
        target: unescape(target),
        read_only: options.starts_with(b"ro"),
        filesystem: text(filesystem),
        source: unescape(source),
    })
}

/// What fstab's line for a mount point names as its source.
pub fn fstab_source(host: &Host, target: &Path) -> Result<Option<String>> {
    let fstab = host.read("/etc/fstab")?.unwrap_or_default();
    let found = fstab_lines(&fstab).find(|(_, path)| path.is_absolute() && host.resolve(path) == target);
    Ok(found.map(|(source, _)| source.display().to_string()))
}

/// Source and mount point. As for mount(8), only spaces and tabs part the columns.
fn fstab_lines(fstab: &[u8]) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    fstab.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut columns = line.trim_ascii().split(|byte| b" \t".contains(byte)).filter(|column| !column.is_empty());
        let source = columns.next().filter(|source| !source.starts_with(b"#"))?;
        Some((unescape(source), unescape(columns.next()?)))
    })
}

/// Both tables write a space as `\040`.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    while let [first, rest @ ..] = field {
        let digits = rest.get(..3).filter(|digits| *first == b'\\' && digits[0].is_ascii_digit());
        let escaped = digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        bytes.push(escaped.unwrap_or(*first));
        field = if escaped.is_some() { &rest[3..] } else { rest };
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_mount_that_a_path_leads_to() {
        let mounts = Mounts::parse(
            b"20 1 254:0 / / rw - ext4 /dev/vda rw\n\
              21 20 254:16 / /a/b rw shared:1 - ext4 /dev/vdb rw\n\
              22 20 254:32 / /a rw - ext4 /dev/vdc rw\n\
              23 20 254:48 / /my\\040data rw - ext4 /dev/vdd rw\n\
              24 23 254:64 /sub /my\\040data ro,relatime shared:2 master:1 - xfs /dev/vde rw\n\
              cut short\n",
        );
        let top = mounts.at("/my data".as_ref()).unwrap();
        assert_eq!((&*top.device, &*top.filesystem, top.read_only), ("254:64", "xfs", true));
        assert_eq!(top.root, Path::new("/sub"));
        assert_eq!(mounts.at("/a/b".as_ref()), None, "covered by /a");
        assert_eq!(mounts.at("/etc".as_ref()), None);
    }

    #[test]
    fn a_mount_whose_source_is_a_dash_is_seen() {
        let mounts = Mounts::parse(b"20 1 0:30 / / rw shared:1 - tmpfs - rw\n");
        assert_eq!(mounts.at("/".as_ref()).unwrap().source, Path::new("-"));
    }

    #[test]
    fn fstab_has_the_columns_that_mount_sees() {
        let lines: Vec<_> = fstab_lines(" #a /b\nLABEL=a\u{3000}b\t/c\\040d\\+12\r\nlone\n".as_bytes()).collect();
        assert_eq!(lines, [("LABEL=a\u{3000}b".into(), "/c d\\+12".into())]);
    }
}
