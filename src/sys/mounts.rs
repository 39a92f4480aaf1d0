//! The kernel's mount table, and fstab.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod watch;

use super::memo::Memo;
use super::{Host, read_file, unless_missing};
use anyhow::Result;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const TABLE: &str = "/proc/self/mountinfo";
/// Room for the kernel's default limit of 100,000 mounts.
const TABLE_LIMIT: u64 = 64 << 20;

/// The options that the kernel lists only if they were asked for.
const CHOSEN_OPTIONS: [&str; 15] = [
    "noatime",
    "nodiratime",
    "lazytime",
    "nodev",
    "nosuid",
    "noexec",
    "nosymfollow",
    "sync",
    "dirsync",
    "discard",
    "commit",
    "usrquota",
    "grpquota",
    "prjquota",
    "pqnoenforce",
];

/// One line of the mount table.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    id: String,
    parent: String,
    /// `major:minor`
    pub device: String,
    /// The directory of the filesystem that shows here.
    pub root: PathBuf,
    pub target: PathBuf,
    /// Whether this mount was asked to be read-only.
    pub read_only: bool,
    /// Whether the filesystem itself takes no writes, whatever this mount was asked to be.
    pub is_filesystem_read_only: bool,
    pub filesystem: String,
    pub source: PathBuf,
    /// Those of this mount, and then those of its filesystem, between commas.
    options: String,
    /// The bytes that it takes in the table, with any lines before it that are no mounts.
    line_length: usize,
}

impl Mount {
    /// Its options that a person will have chosen. The kernel also lists its own defaults, which may change.
    pub fn chosen_options(&self) -> Vec<String> {
        let is_chosen = |option: &&str| CHOSEN_OPTIONS.contains(&option.split('=').next().unwrap_or_default());
        let read_only = if self.read_only { Some("ro") } else { None };

        read_only.into_iter().chain(self.options.split(',').filter(is_chosen)).map(String::from).collect()
    }

    /// Whether its mount point lies directly on `outer`.
    pub fn is_on(&self, outer: &Self) -> bool {
        self.parent == outer.id && self.id != outer.id
    }
}

/// The mount table at one moment. Reading it touches no disk.
#[derive(Clone, Default)]
pub struct Mounts(Arc<Vec<Arc<Mount>>>);

impl Mounts {
    pub fn read(host: &Host) -> Result<Self> {
        static PARSED: Memo<Vec<Arc<Mount>>> = Memo::new();

        if host.is_live() {
            return watch::current();
        }

        // In a scratch root it is a plain file, of whose changes nothing tells.
        let table = unless_missing(read_file(&host.path(TABLE), TABLE_LIMIT))?.unwrap_or_default();
        PARSED.of(table, |table| Ok(parse_lines(table))).map(Self)
    }

    pub fn parse(table: &[u8]) -> Self {
        Self(Arc::new(parse_lines(table)))
    }

    /// Parses a later table, where these mounts are those of `earlier`. The lines that it starts with again are not parsed
    /// anew, which is most of them, since new mounts come last.
    fn parse_later(&self, earlier: &[u8], table: &[u8]) -> Self {
        let mut mounts = Vec::new();
        let mut same = 0;

        for mount in self.0.iter() {
            let line = same..same + mount.line_length;
            if table.get(line.clone()).is_none_or(|text| !text.ends_with(b"\n") || earlier.get(line) != Some(text)) {
                break;
            }
            mounts.push(Arc::clone(mount));
            same += mount.line_length;
        }

        mounts.extend(parse_lines(&table[same..]));
        Self(Arc::new(mounts))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter().map(Arc::as_ref)
    }

    /// A device's mounts, by its number. Btrfs makes up numbers of its own, so there its name counts.
    pub fn of_device(&self, number: Option<String>, node: PathBuf) -> impl Iterator<Item = &Mount> {
        self.iter().filter(move |mount| {
            Some(&mount.device) == number.as_ref() || mount.device.starts_with("0:") && mount.source == node
        })
    }

    /// Any mount at or below `path` that no other covers.
    pub fn at_or_below(&self, path: &Path) -> Option<&Mount> {
        // Propagation can pile thousands on one path, and each look walks the whole table.
        let mut seen = HashSet::new();
        let path = PathBuf::from_iter(path);

        for mount in self.iter() {
            if is_at_or_below(&mount.target, &path)
                && seen.insert(mount.target.as_os_str())
                && let Some(visible) = self.at(&mount.target)
            {
                return Some(visible);
            }
        }
        None
    }

    /// Whether the device with this number shows at `path`.
    pub fn shows(&self, path: &Path, device: &str) -> bool {
        self.at(path).is_some_and(|mount| mount.device == device)
    }

    /// The mount that `path` leads to, if it is a mount point. One that another mount covers does not count.
    pub fn at(&self, path: &Path) -> Option<&Mount> {
        let path = PathBuf::from_iter(path);
        let on_the_way: Vec<&Mount> = self.iter().filter(|mount| is_at_or_below(&path, &mount.target)).collect();
        let nearness = |mount: &&Mount| mount.target.as_os_str().len();
        let mut current = on_the_way.iter().copied().min_by_key(nearness)?;

        let mut children: HashMap<&str, Vec<&Mount>> = HashMap::new();
        for mount in on_the_way {
            if mount.id != mount.parent {
                children.entry(&mount.parent).or_default().push(mount);
            }
        }

        // As the kernel walks a path: from each mount into the first child that it meets.
        while let Some(child) = children.remove(&*current.id).into_iter().flatten().min_by_key(nearness) {
            current = child;
        }
        if current.target == path { Some(current) } else { None }
    }
}

/// `starts_with` for paths in normal form. It goes by their bytes, which is many times faster.
fn is_at_or_below(path: &Path, outer: &Path) -> bool {
    let (path, outer) = (path.as_os_str().as_encoded_bytes(), outer.as_os_str().as_encoded_bytes());

    (outer == b"/" || matches!(path.get(outer.len()), None | Some(b'/'))) && path.starts_with(outer)
}

/// Whether this process has another root than init, by the mount tables, which anyone may read. False where there is
/// no /proc to tell.
pub fn root_is_not_inits() -> bool {
    let table_of = |process: &str| read_file(format!("/proc/{process}/mountinfo").as_ref(), TABLE_LIMIT);
    let (Ok(inits), Ok(ours)) = (table_of("1"), table_of("self")) else { return false };

    let root_in =
        |table: &[u8]| Mounts::parse(table).at(Path::new("/")).map(|top| (top.device.clone(), top.root.clone()));
    let inits_root = root_in(&inits);
    inits_root.is_some() && inits_root != root_in(&ours)
}

fn parse_lines(table: &[u8]) -> Vec<Arc<Mount>> {
    let mut mounts = Vec::new();
    let mut line_length = 0;

    for line in table.split(|&byte| byte == b'\n') {
        line_length += line.len() + 1;
        if let Some(mount) = parse_line(line) {
            mounts.push(Arc::new(Mount { line_length: std::mem::take(&mut line_length), ..mount }));
        }
    }
    mounts
}

fn parse_line(line: &[u8]) -> Option<Mount> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let [id, parent, device, root, target, options, rest @ ..] = &fields[..] else { return None };

    // Only the first `-` ends the optional fields. A source can be one too.
    let separator = rest.iter().position(|field| *field == b"-")?;
    let [_, filesystem, source, filesystem_options @ ..] = &rest[separator..] else { return None };

    // Since Linux 6.15, an ext4 that has given up keeps `rw` and adds one of the other two.
    let filesystem_options = filesystem_options.first().copied().unwrap_or_default();
    let is_filesystem_read_only = filesystem_options
        .split(|&byte| byte == b',')
        .any(|word| matches!(word, b"ro" | b"emergency_ro" | b"shutdown"));

    let text = |field: &[u8]| String::from_utf8_lossy(field).into_owned();
    Some(Mount {
        id: text(id),
        parent: text(parent),
        device: text(device),
        root: unescape(root),
        target: unescape(target),
        read_only: options.starts_with(b"ro"),
        is_filesystem_read_only,
        filesystem: text(filesystem),
        source: unescape(source),
        // Only a block device's are ever asked for, and an overlay's can be very long.
        options: if source.starts_with(b"/dev/") {
            text(&[options, filesystem_options].join(&b','))
        } else {
            String::new()
        },
        line_length: 0,
    })
}

/// One line of fstab.
#[derive(Debug, PartialEq)]
pub struct FstabLine {
    pub source: PathBuf,
    pub target: PathBuf,
    /// False with `noauto`, where nothing mounts it at start-up.
    pub is_automatic: bool,
    /// Its fourth column.
    pub options: String,
}

/// The lines of /etc/fstab that have a mount point, with its symlinks resolved.
pub fn read_fstab(host: &Host, mounts: &Mounts) -> Result<Vec<FstabLine>> {
    let fstab = host.read("/etc/fstab")?.unwrap_or_default();

    let mut lines = Vec::new();
    for mut line in fstab_lines(&fstab).filter(|line| line.target.is_absolute()) {
        // A path in the mount table has no symlinks, and to look at a network mount could hang.
        if !mounts.iter().any(|mount| mount.target == line.target) {
            line.target = host.resolve(&line.target);
        }
        lines.push(line);
    }
    Ok(lines)
}

/// As for mount(8), only spaces and tabs part the columns.
fn fstab_lines(fstab: &[u8]) -> impl Iterator<Item = FstabLine> {
    fstab.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut columns = line.trim_ascii().split(|byte| b" \t".contains(byte)).filter(|column| !column.is_empty());
        let source = columns.next().filter(|source| !source.starts_with(b"#"))?;
        let target = columns.next()?;

        let options = String::from_utf8_lossy(columns.nth(1).unwrap_or_default()).into_owned();
        let is_automatic = !options.split(',').any(|option| option == "noauto");
        Some(FstabLine { source: unescape(source), target: unescape(target), is_automatic, options })
    })
}

/// Undoes the octal escapes of both tables, which write a space as `\040`.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());

    while let [first, rest @ ..] = field {
        if *first == b'\\'
            && let Some(byte) = octal_byte(rest)
        {
            bytes.push(byte);
            field = &rest[3..];
        } else {
            bytes.push(*first);
            field = rest;
        }
    }
    OsString::from_vec(bytes).into()
}

/// The byte that three octal digits at the start of `text` stand for.
fn octal_byte(text: &[u8]) -> Option<u8> {
    let digits = text.get(..3).filter(|digits| digits[0].is_ascii_digit())?;

    u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()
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
        assert_eq!(mounts.at("//a/./".as_ref()).unwrap().device, "254:32");
        assert_eq!(mounts.at_or_below("/my".as_ref()), None);
    }

    #[test]
    fn a_mount_whose_source_is_a_dash_is_seen() {
        let mounts = Mounts::parse(b"20 1 0:30 / / rw shared:1 - tmpfs - rw\n");
        assert_eq!(mounts.at("/".as_ref()).unwrap().source, Path::new("-"));
    }

    #[test]
    fn fstab_has_the_columns_that_mount_sees() {
        let lines: Vec<_> = fstab_lines(" #a /b\nLABEL=a\u{3000}b\t/c\\040d\\+12\r\nlone\n".as_bytes())
            .map(|line| (line.source, line.target))
            .collect();
        assert_eq!(lines, [("LABEL=a\u{3000}b".into(), "/c d\\+12".into())]);
    }
}
