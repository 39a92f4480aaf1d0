//! The text of the units that are left.

use crate::config::{Filesystem, Volume};
use crate::storage::Target;
use crate::storage::mount::copy::UNFINISHED;
use crate::storage::mount::kernel;
use crate::sys::mounts::Mounts;
use crate::sys::systemd::escape_path;
use crate::text::joined;
use std::path::{Path, PathBuf};

/// As for `nofail` in fstab: a missing volume then holds up its services, and not the boot.
pub const STARTED_WITH: &str = "local-fs.target";

/// The units that bring `targets` into place, each with its mount point. The filesystem's root goes to `root`.
pub fn mounts(
    name: &str,
    volume: &Volume,
    source: &str,
    root: &Path,
    targets: &[&Target],
    table: &Mounts,
) -> Vec<(PathBuf, String)> {
    let unit = |needs: &str, what: &str, path: &Path, kind: &str, options: &str| {
        let text = format!(
            "[Unit]\nDescription=Cinder volume {name}\n{needs}\n\n\
             [Mount]\nWhat={what}\nWhere={}\nType={kind}\nOptions={},nofail\n\n\
             [Install]\nWantedBy={STARTED_WITH}\n",
            plain(path),
            options.replace('%', "%%")
        );
        (path.to_owned(), text)
    };
    let filesystem = table.at(root).and_then(|mount| mount.filesystem.parse().ok()).or(volume.filesystem);
    let kind = filesystem.map_or_else(|| format!("{},{}", Filesystem::Ext4, Filesystem::Xfs), |kind| kind.to_string());
    let check = format!("systemd-fsck@{}.service", escape_path(source.as_ref()));
    let options = kernel::options(filesystem, &volume.options);
    let whole = unit(&format!("Requires={check}\nAfter={check}"), source, root, &kind, &options);
    // Made private and then shared, or pods' mounts below it would show under the volume's root as well.
    let bind = |target: &&Target| {
        let needs = format!("RequiresMountsFor={}", quoted(root));
        unit(&needs, &plain(&target.below(root)), &target.path, "none", "bind,private,shared")
    };
    let binds = targets.iter().filter(|target| target.path != root).map(bind);
    (!targets.is_empty()).then_some(whole).into_iter().chain(binds).collect()
}

/// `RequiresMountsFor=` takes whichever unit mounts the path. The assertions hold where there is none.
pub fn dependency(root: &Path, targets: &[Target]) -> String {
    let needs = |Target { path, .. }: &Target| {
        format!("RequiresMountsFor={}\nAssertPathIsMountPoint={}\n", quoted(path), plain(path))
    };
    format!("[Unit]\n{}AssertPathExists=!{}\n", joined(targets.iter().map(needs), ""), plain(&root.join(UNFINISHED)))
}

/// For a setting that takes the rest of its line. A slash keeps a last backslash or space from being taken for syntax.
fn plain(path: &Path) -> String {
    let text = path.to_string_lossy().replace('%', "%%");
    if text.ends_with(['\\', ' ']) { text + "/" } else { text }
}

/// For a setting that takes a list.
fn quoted(path: &Path) -> String {
    let text = plain(path);
    if text.contains([' ', '"', '\'', '\\']) {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        text
    }
}
