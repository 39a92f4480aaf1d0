//! The list of stored files: where each is, the version of its format, and what its damage means.
//!
//! Every later release must read what an earlier one wrote here, in /run too, since an upgrade needs no reboot.
//! Raise a version only where an older release would misread the file. A new key with a default needs none.

use crate::formats::unit_file::DROP_IN;
use std::borrow::Cow;
use std::path::Path;

/// Lasts across reboots.
pub const STATE_DIR: &str = "/var/lib/novanode";
/// Lasts until the next reboot.
pub const RUNTIME_DIR: &str = "/run/novanode";
/// A file for each declared volume.
pub const STATUS_DIR: &str = "/run/novanode/volumes";
/// A file for each service that novanode has kept down.
pub const HOLDS_DIR: &str = "/run/novanode/held";
/// An empty file for each lock.
pub const LOCKS_DIR: &str = "/run/novanode/locks";
/// Where a filesystem is mounted before anything else sees it. Never remove this recursively.
pub const STAGING_DIR: &str = "/run/novanode/mnt";
/// How the names start of the places where the directory under a mount is looked at.
pub const UNCOVERED_DIR: &str = "/run/novanode/uncovered";

/// The identity as variables, for other programs. It is never read back.
pub const NODE_ENV: &str = "/run/novanode/node.env";
/// An empty file that novanode-ready.target asserts, so that nothing but readiness can reach it.
pub const READY_FLAG: &str = "/run/novanode/ready";
/// An empty file that is there from before a unit changes until systemd has read it, so that a kill loses no reload.
pub const RELOAD_FLAG: &str = "/run/novanode/reload-is-due";
/// A link to /var/lib, through which novanode-links.path watches the kubelet's directory. /proc/1/root would do as well,
/// but SELinux denies a watch there.
pub const WATCH_LINK: &str = "/run/novanode/var-lib";
/// Where udev's copies are on a node with SELinux. The first lasts across reboots.
pub const UDEV_COPY_DIRS: [&str; 2] = ["/etc/udev/novanode", "/run/udev/novanode"];
/// An empty file that tells the udev rules there that a config is in force.
pub const UDEV_HOOK_FLAG: &str = "/run/udev/novanode/config-in-force";

/// The name of the file beside a kubelet's credentials.
const CREDENTIALS_OWNER: &str = "novanode-instance.json";

/// Whether a file is novanode's own bookkeeping, as its state and its gates are.
pub fn is_internal(path: &Path) -> bool {
    let mut own_dirs = [STATE_DIR, RUNTIME_DIR].into_iter().chain(UDEV_COPY_DIRS);
    let is_gate = path.ends_with(DROP_IN) && path.to_string_lossy().contains(".service.d/");

    is_gate || path.ends_with(CREDENTIALS_OWNER) || own_dirs.any(|dir| path.starts_with(dir))
}

/// One stored JSON file.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: Cow<'static, str>,
    /// The version that this release writes. It reads every earlier one.
    pub version: u64,
    pub on_damage: OnDamage,
    /// Where udev's helper reads it on a node with SELinux.
    pub udev_copy: Option<&'static str>,
}

impl Entry {
    const fn copied_for_udev(mut self, copy: &'static str) -> Self {
        self.udev_copy = Some(copy);
        self
    }
}

/// What it means when a file cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnDamage {
    /// It may be all that keeps a service from the wrong data. The reader gets an error, and has to fail closed.
    Fail,
    /// It can be learned again. The reader is told that there is no file, and the log gets a warning.
    Warn,
    /// The same without the warning, for files that udev reads at every event.
    Ignore,
}

const fn entry(path: &'static str, version: u64, on_damage: OnDamage) -> Entry {
    Entry { path: Cow::Borrowed(path), version, on_damage, udev_copy: None }
}

/// The config as it was last applied from /etc/novanode. It stands in for a broken one, on later boots too.
pub const SAVED_CONFIG: Entry = entry("/var/lib/novanode/plan.json", 1, OnDamage::Fail);
/// The config that gates and disk events follow until the next reboot.
pub const ACTIVE_CONFIG: Entry = entry("/run/novanode/plan.json", 1, OnDamage::Fail);
/// The identity of an earlier boot, or of the server that this one's image was made from.
pub const SAVED_IDENTITY: Entry = entry("/var/lib/novanode/identity.json", 1, OnDamage::Fail);
/// The identity that was found since the kernel started.
pub const CURRENT_IDENTITY: Entry =
    entry("/run/novanode/identity.json", 1, OnDamage::Fail).copied_for_udev("/run/udev/novanode/identity.json");
/// The node IP that was chosen last, and that is chosen again while the node has it.
pub const SAVED_NODE_IP: Entry = entry("/var/lib/novanode/node-ip.json", 1, OnDamage::Warn);
/// The same since the kernel started.
pub const CURRENT_NODE_IP: Entry = entry("/run/novanode/node-ip.json", 1, OnDamage::Warn);
/// Why the last search for the identity failed, for `status` to show.
pub const IDENTITY_FAILURE: Entry = entry("/run/novanode/identity-failure.json", 1, OnDamage::Ignore);
/// What was mounted on this node, and where. While it is damaged, nothing is formatted.
pub const MOUNT_HISTORY: Entry = entry("/var/lib/novanode/volumes.json", 1, OnDamage::Fail);
/// The mount points that were made immutable. Without it, `chattr -i` gives one back.
pub const PROTECTED_PATHS: Entry = entry("/var/lib/novanode/mount-points.json", 1, OnDamage::Warn);
/// Whole volume IDs, for the buses that show only a part.
pub const VOLUME_IDS: Entry = entry("/var/lib/novanode/volume-ids.json", 1, OnDamage::Ignore)
    .copied_for_udev("/etc/udev/novanode/volume-ids.json");
/// This instance's device tags.
pub const TAGS: Entry =
    entry("/var/lib/novanode/tags.json", 1, OnDamage::Ignore).copied_for_udev("/etc/udev/novanode/tags.json");
/// When the metadata service was last asked for tags.
pub const TAGS_ASKED: Entry = entry("/run/novanode/tags-asked.json", 1, OnDamage::Warn);
/// The disks that have been looked at.
pub const ARRIVALS: Entry =
    entry("/run/novanode/arrivals.json", 1, OnDamage::Warn).copied_for_udev("/run/udev/novanode/arrivals.json");
/// The name of the event unit to start next. Without it, each event starts a unit of its own.
pub const NEXT_EVENT_UNIT: Entry = entry("/run/novanode/next-event-unit.json", 1, OnDamage::Ignore)
    .copied_for_udev("/run/udev/novanode/next-event-unit.json");
/// Where the kubelets keep their state, as novanode-links.service last found.
pub const KUBELET_DIRS: Entry = entry("/run/novanode/kubelet-dirs.json", 1, OnDamage::Ignore);
/// The latest requests to the metadata service, so that all runs keep to one rate.
pub const METADATA_REQUESTS: Entry = entry("/run/novanode/metadata-requests.json", 1, OnDamage::Ignore);

/// What became of one declared volume. Without it the volume's gates are shut until it is looked at again.
pub fn volume_status(name: &str) -> Entry {
    Entry { path: format!("{STATUS_DIR}/{name}.json").into(), version: 2, on_damage: OnDamage::Warn, udev_copy: None }
}

/// Why one service was kept down. Without it, novanode does not start the service. Version 1 was a few plain words.
pub fn hold(unit: &str) -> Entry {
    Entry { path: format!("{HOLDS_DIR}/{unit}").into(), version: 2, on_damage: OnDamage::Warn, udev_copy: None }
}

/// Which instance the kubelet's credentials in `dir` belong to. It lies beside them, to go wherever they go.
pub fn credentials_owner(dir: &Path) -> Entry {
    let path = dir.join(CREDENTIALS_OWNER).display().to_string();

    Entry { path: path.into(), version: 1, on_damage: OnDamage::Fail, udev_copy: None }
}
