//! The text of the units that are left.

use super::source::Source;
use crate::config::{Filesystem, Volume};
use crate::storage::layer::luks;
use crate::storage::mount::copy::UNFINISHED;
use crate::storage::mount::{self, Target};
use crate::sys::mounts::Mounts;
use crate::sys::systemd::escape_path;
use std::path::{Path, PathBuf};

/// The target that wants the mounts. As with `nofail` in fstab, a missing volume holds up its services and not the boot.
pub const STARTED_WITH: &str = "local-fs.target";

/// How the name starts of a service that opens a LUKS container.
pub const UNLOCK_PREFIX: &str = "novanode-unlock-";

/// The service that opens a volume's container, with its name. None for a volume that has none.
pub fn unlock(name: &str, source: &Source) -> Option<(String, String)> {
    let Source::Container { link, key_file } = source else { return None };
    let device = format!("{}.device", escape_path(link.as_ref()));
    let mapping = luks::mapping_name(name);

    let text = format!(
        "[Unit]\nDescription=Open the LUKS container of volume {name}\nDefaultDependencies=no\n\
         Requires={device}\nAfter={device}\nRequiresMountsFor={key}\nConditionPathExists=!/dev/mapper/{mapping}\n\n\
         [Service]\nType=oneshot\nExecStart=cryptsetup open --disable-keyring --type luks --key-file {} {link} {mapping}\n",
        quoted(key_file).replace('$', "$$"),
        key = quoted(key_file)
    );
    Some((format!("{UNLOCK_PREFIX}{name}.service"), text))
}

/// The units that bring `targets` into place, each with its mount point. The filesystem's root goes to `root`.
pub fn mounts(
    name: &str,
    volume: &Volume,
    source: &Source,
    root: &Path,
    targets: &[&Target],
    table: &Mounts,
) -> Vec<(PathBuf, String)> {
    if targets.is_empty() {
        return Vec::new();
    }

    let filesystem = table.at(root).and_then(|mount| mount.filesystem.parse().ok()).or(volume.filesystem);
    let what = match source {
        Source::Device(link) => link.clone(),
        Source::Container { .. } => format!("/dev/mapper/{}", luks::mapping_name(name)),
    };
    let mut first = format!("systemd-fsck@{}.service", escape_path(what.as_ref()));
    if let Some((service, _)) = unlock(name, source) {
        first += &format!(" {service}");
    }

    let whole = MountUnit {
        needs: format!("Requires={first}\nAfter={first}"),
        what,
        path: root,
        kind: filesystem.map_or(format!("{},{}", Filesystem::Ext4, Filesystem::Xfs), |kind| kind.to_string()),
        options: mount::options(filesystem, &volume.options),
    };

    let mut units = vec![whole];
    for target in targets.iter().filter(|target| target.path != root) {
        units.push(MountUnit {
            needs: format!("RequiresMountsFor={}", quoted(root)),
            what: plain(&target.below(root)),
            path: &target.path,
            kind: "none".into(),
            // Private and then shared, or pods' mounts below it would show under the volume's root as well.
            options: "bind,private,shared".into(),
        });
    }
    units.iter().map(|unit| (unit.path.to_owned(), unit.text(name))).collect()
}

/// The settings in which one mount unit differs from another.
struct MountUnit<'a> {
    needs: String,
    what: String,
    path: &'a Path,
    kind: String,
    options: String,
}

impl MountUnit<'_> {
    fn text(&self, name: &str) -> String {
        let Self { needs, what, path, kind, options } = self;

        format!(
            "[Unit]\nDescription=Volume {name}\n{needs}\n\n\
             [Mount]\nWhat={what}\nWhere={}\nType={kind}\nOptions={},nofail\n\n\
             [Install]\nWantedBy={STARTED_WITH}\n",
            plain(path),
            options.replace('%', "%%")
        )
    }
}

/// A service's drop-in. `RequiresMountsFor=` takes whichever unit mounts the path, and the assertions hold where none does.
pub fn dependency(root: &Path, targets: &[Target]) -> String {
    let mut text = "[Unit]\n".to_owned();

    for Target { path, .. } in targets {
        text += &format!("RequiresMountsFor={}\nAssertPathIsMountPoint={}\n", quoted(path), plain(path));
    }
    text + &format!("AssertPathExists=!{}\n", plain(&root.join(UNFINISHED)))
}

/// A path for a setting that takes the rest of its line. A slash keeps a last backslash or space from being syntax.
fn plain(path: &Path) -> String {
    let text = path.to_string_lossy().replace('%', "%%");
    if text.ends_with(['\\', ' ']) { text + "/" } else { text }
}

/// A path for a setting that takes a list.
fn quoted(path: &Path) -> String {
    let text = plain(path);
    if text.contains([' ', '"', '\'', '\\']) {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        text
    }
}
