//! Whether the filesystem on a volume still works.

use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::disks::NodeDisk;
use crate::doctor::volume_views::VolumeViews;
use crate::reason::Class;
use crate::storage::fs::health::Failure;

/// Finds a filesystem that has given up, whoever mounted it.
pub fn check(volume: &VolumeViews, disk: &NodeDisk) -> Option<Finding> {
    let (mount, failure) = disk.failed.as_ref()?;

    // The check of declared volumes reports this one from its status.
    let obstacle = volume.declared.and_then(|declared| declared.obstacle.as_ref());
    if obstacle.is_some_and(|obstacle| obstacle.reason.class() == Class::Broken) {
        return None;
    }

    let target = mount.target.display();
    let (message, sign) = match failure {
        Failure::ReadOnly => (
            format!("the kernel has made the filesystem of {} read-only", volume.title()),
            format!("{target} was mounted for writing, and takes no writes"),
        ),
        Failure::ShutDown => {
            (format!("the filesystem of {} has shut down", volume.title()), format!("every request to {target} fails"))
        }
    };

    let mount_afresh = if volume.record.is_some() || volume.cluster.is_some() {
        "then stop every pod that uses it until it is unmounted, and start them again; \
         a pod that is only restarted keeps the same mount"
            .into()
    } else if let Some(name) = volume.name() {
        format!(
            "then stop its services, run `novanode volume unmount {name}` and `novanode volume mount {name}`, and start them"
        )
    } else {
        "then unmount it, check the filesystem, and mount it again".into()
    };

    let finding = Finding::new(Kind::VolumeBroken, message)
        .with_evidence(sign)
        .with_fix("`dmesg` says why; mend that first, and take a snapshot")
        .with_fix(mount_afresh);
    Some(finding)
}
