//! Where the three accounts of one volume part ways.

use super::{NOT_OURS, UNMOUNT_FIRST};
use crate::doctor::accounts::Accounts;
use crate::doctor::cluster::volumes::ZoneDemand;
use crate::doctor::cluster::watch::FLAPPING;
use crate::doctor::finding::{Finding, Kind, Side};
use crate::doctor::node::directories::{Content, Directory, is_of_pod};
use crate::storage::select::csi::DRIVER;
use crate::text::{joined, quoted};
use crate::uuid::Uuid;

const MAY_BE_UNDER_WAY: &str = "if the pod is less than a minute old, this may still be under way: look again first";
const ATTACHER_LOG: &str = "read the csi-attacher and cinder-csi-plugin logs of the Cinder CSI controller";
const PLUGIN_LOG: &str = "read the log of this node's Cinder CSI pod, and the pod's events";
const ASK_THE_CLOUD: &str = "run again with --cloud to learn which side is wrong";

pub fn check(volume: &Accounts) -> Vec<Finding> {
    let (elsewhere, flapping) = (elsewhere(volume), flapping(volume));
    let is_held_elsewhere = elsewhere.as_ref().is_some_and(|finding| finding.id == Kind::VolumeAttachedElsewhere);
    let parting = match volume.has_disk() {
        // One moment of a status that keeps changing says nothing.
        _ if flapping.is_some() => None,
        Some(true) => with_disk(volume),
        Some(false) => {
            without_disk(volume).filter(|finding| !is_held_elsewhere || finding.id != Kind::VolumeNotAttached)
        }
        None => None,
    };
    let findings = [elsewhere, flapping, parting, disputed(volume)].into_iter().flatten();
    findings.map(|finding| finding.because(volume.evidence())).chain(zone(volume)).collect()
}

fn with_disk(volume: &Accounts) -> Option<Finding> {
    let wanted = volume.cluster.filter(|wanted| !wanted.pods.is_empty())?;
    let has_driver = volume.views.cluster.as_ref().is_ok_and(|cluster| cluster.csi_node_id.is_some());
    let is_mapped = volume.views.storage.iter().flat_map(|storage| &storage.mapped).any(|id| id.matches(&volume.id));
    let is_staged = volume.disks.iter().any(|disk| disk.is_in_use())
        || wanted.is_raw_block && (is_mapped || wanted.has_running_pod);
    if !is_staged && (wanted.is_listed || !has_driver) {
        return Some(not_staged(volume, has_driver));
    }
    if wanted.is_listed && !wanted.has_running_pod && !wanted.is_raw_block {
        return not_published(volume);
    }
    if wanted.is_listed || volume.is_attached_in_cloud() == Some(false) {
        return None;
    }
    let message = format!(
        "{} is attached, but the Node's status does not list it, so the controller keeps attaching it",
        volume.title()
    );
    let restart = "if they show it attached, restart kube-controller-manager, which writes the Node's status";
    Some(Kind::AttachmentNotRecorded.found(message, &[NOT_OURS, MAY_BE_UNDER_WAY, ATTACHER_LOG, restart]))
}

fn not_staged(volume: &Accounts, has_driver: bool) -> Finding {
    let message = format!("{} is attached and was never staged, so its pod has no directory for it", volume.title());
    let directory = match volume.directories().find(|dir| dir.content != Content::Absent) {
        Some(dir) => format!("nothing is mounted at {}", dir.place.path.display()),
        None if volume.cluster.is_some_and(|wanted| wanted.is_raw_block) => "its device is mapped to no pod".into(),
        None => "the kubelet has no staging directory for it".into(),
    };
    let mut evidence = vec![format!("node: {directory}")];
    let finding = if has_driver {
        Kind::VolumeNotStaged.found(message, &[MAY_BE_UNDER_WAY, PLUGIN_LOG])
    } else {
        evidence.push(format!("kubernetes: {DRIVER} is not registered on this node"));
        let fix = "install Cinder CSI, and see that its node plugin runs here";
        Kind::VolumeNotStaged.found(message, &[NOT_OURS, fix]).blaming(Side::Kubernetes)
    };
    if volume.cluster.is_some_and(|wanted| wanted.is_in_tree) {
        evidence.push("kubernetes: it is an old `cinder:` volume, which only Cinder CSI serves since 1.26".into());
    }
    finding.because(evidence)
}

fn not_published(volume: &Accounts) -> Option<Finding> {
    let of_pods: Vec<&Directory> = volume.directories().filter(|dir| is_of_pod(&dir.place.path)).collect();
    // The mount table still tells where a record is damaged.
    let is_bound = volume.disks.iter().flat_map(|disk| &disk.mounts).any(|mount| is_of_pod(&mount.target));
    if is_bound || of_pods.iter().any(|dir| !matches!(dir.content, Content::Absent | Content::Empty)) {
        return None;
    }
    let evidence = match of_pods.first() {
        Some(dir) => format!("node: nothing is mounted at {}", dir.place.path.display()),
        None => "node: the kubelet has no directory for it in any pod".into(),
    };
    let message = format!("{} is staged, but not mounted into its pod, which is not running", volume.title());
    Some(Kind::VolumeNotPublished.found(message, &[MAY_BE_UNDER_WAY, PLUGIN_LOG]).because([evidence]))
}

fn without_disk(volume: &Accounts) -> Option<Finding> {
    let (title, id, in_cloud) = (volume.title(), &volume.id, volume.is_attached_in_cloud());
    let is_settled = volume.cinder().is_none_or(|cinder| cinder.status == "in-use");
    if let Some(cloud) = volume.views.cloud.as_ref().ok().filter(|_| in_cloud == Some(true) && is_settled) {
        let steps = [
            "look in `dmesg` for a failed hot-plug, and at any disk without a serial; if that does not explain it:",
            UNMOUNT_FIRST,
            "then detach it and attach it again:",
            &format!("openstack server remove volume {0} {id} && openstack server add volume {0} {id}", cloud.server),
        ];
        return Some(
            Kind::DiskMissing.found(format!("OpenStack says that {title} is attached, and there is no disk"), &steps),
        );
    }
    let is_wanted = volume.cluster.is_some() || volume.declared.is_some();
    if is_wanted && volume.cloud.is_some_and(|asked| asked.cinder.is_none()) {
        let fix = "check the ID, project and region; if it was deleted, only a backup brings it back";
        let finding = Kind::VolumeNotFound.found(format!("Cinder does not know {title}"), &[fix]);
        return Some(if volume.cluster.is_some() { finding } else { finding.blaming(Side::Node) });
    }
    let wanted = volume.cluster?;
    let attachment = wanted.attachment.as_ref();
    if wanted.is_listed || attachment.is_some_and(|attachment| attachment.is_attached) {
        let message = format!("Kubernetes says that {title} is attached, and there is no disk");
        if in_cloud.is_none() {
            return Some(Kind::AttachmentStale.found(message, &[ASK_THE_CLOUD]).blaming(Side::Unknown));
        }
        let Some(attachment) = attachment else {
            let restart = "restart kube-controller-manager, which writes the Node's status";
            return Some(Kind::AttachmentStale.found(message, &[NOT_OURS, restart]));
        };
        let delete = format!("then have it attached anew: kubectl delete volumeattachment {}", attachment.name);
        return Some(Kind::AttachmentStale.found(message, &[NOT_OURS, UNMOUNT_FIRST, &delete]));
    }
    let message = format!("a pod here wants {title}, and no view shows it attached");
    Some(match volume.cinder().filter(|cinder| !["available", "in-use"].contains(&cinder.status.as_str())) {
        Some(cinder) => {
            let fix = format!("if it stays {}, ask the cloud's operator to reset its state", quoted(&cinder.status));
            Kind::VolumeNotAttached.found(message, &[MAY_BE_UNDER_WAY, &fix]).blaming(Side::OpenStack)
        }
        None if in_cloud.is_none() => Kind::VolumeNotAttached
            .found(message, &[MAY_BE_UNDER_WAY, ASK_THE_CLOUD, ATTACHER_LOG])
            .blaming(Side::Unknown),
        None => Kind::VolumeNotAttached.found(message, &[NOT_OURS, MAY_BE_UNDER_WAY, ATTACHER_LOG]),
    })
}

/// The kernel, Nova and Cinder should all say the same.
fn disputed(volume: &Accounts) -> Option<Finding> {
    let has_unknown_disk = volume.has_disk() == Some(true) && !volume.is_attached_in_cloud()?;
    let nova_and_cinder_differ =
        volume.cinder().zip(volume.cloud).is_some_and(|(cinder, nova)| cinder.is_here != nova.is_on_server);
    // With no disk, `disk-missing` says more.
    let only_nova_knows = volume.has_disk() != Some(false)
        && volume.cloud.is_some_and(|asked| asked.is_on_server && asked.cinder.is_none());
    (has_unknown_disk || nova_and_cinder_differ || only_nova_knows).then(|| {
        let message = format!("OpenStack's records of {} do not match each other, or the disk", volume.title());
        let fix = "if this lasts, the cloud's operator has to mend the attachment; until then, attach it nowhere else";
        let project = only_nova_knows.then_some("see whether the volume is in another project than these credentials");
        Kind::AttachmentDisputed.found(message, &Vec::from_iter(project.into_iter().chain([fix])))
    })
}

fn elsewhere(volume: &Accounts) -> Option<Finding> {
    let cinder = volume.cinder()?;
    let (other, title) = (cinder.other_servers.first()?, volume.title());
    let mut mounts = volume.disks.iter().flat_map(|disk| &disk.mounts);
    let is_for_one_writer = mounts.any(|mount| ["ext2", "ext3", "ext4", "xfs", "btrfs"].contains(&&*mount.filesystem));
    if cinder.is_multiattach && !is_for_one_writer {
        let fix = "nothing, if what uses it is made for a shared disk; ext4 and XFS are not";
        return Some(Kind::VolumeMultiattached.found(format!("{title} is shared with another server"), &[fix]));
    }
    let is_also_here = cinder.is_here || !volume.disks.is_empty();
    if !is_also_here && volume.cluster.is_none() && volume.declared.is_none() {
        return None;
    }
    let message = format!("{title} is {} attached to another server", if is_also_here { "also" } else { "still" });
    // People will paste this, so it holds no outside text but an ID.
    let server = Uuid::parse(other).map_or("SERVER".into(), |id| id.to_string());
    let detach = format!("openstack server remove volume {server} {}", volume.id);
    let first =
        "on that server, stop the pod and see that it is unmounted, since two writers destroy a filesystem; then:";
    let finding = Kind::VolumeAttachedElsewhere.found(message, &[first, &detach]);
    Some(if is_also_here || volume.cluster.is_none() { finding } else { finding.blaming(Side::Kubernetes) })
}

fn flapping(volume: &Accounts) -> Option<Finding> {
    let watched = volume.views.watched.as_ref()?.as_ref().ok()?;
    let changes = watched.changes.get(&volume.id).filter(|&&changes| changes >= FLAPPING)?;
    watched.steady.iter().find(|id| id.matches(&volume.id))?;
    let message = format!("the Node's status keeps gaining and losing {}, while its disk never moves", volume.title());
    let fix = "look for a second controller that writes the status, or one that cannot find this server: \
               read kube-controller-manager's log for the volume's ID";
    let evidence = format!("kubernetes: {changes} changes in {}", watched.duration);
    Some(Kind::AttachmentFlapping.found(message, &[NOT_OURS, fix]).because([evidence]))
}

/// Only against the Node's labels: Cinder and Nova may have different names for one zone.
fn zone(volume: &Accounts) -> Option<Finding> {
    let (labels, terms) = (&volume.views.cluster.as_ref().ok()?.labels, &volume.cluster?.zones);
    let is_met = |demand: &ZoneDemand| labels.get(&demand.label).is_some_and(|own| demand.one_of.contains(own));
    if terms.is_empty() || terms.iter().any(|term| term.iter().all(is_met)) {
        return None;
    }
    let evidence = terms.iter().flatten().filter(|demand| !is_met(demand)).map(|ZoneDemand { label, one_of }| {
        let own = labels.get(label).map_or("no such label".into(), |own| quoted(own));
        format!(
            "it needs {label} to be {}, and the Node has {own}",
            joined(one_of.iter().map(|zone| quoted(zone)), " or ")
        )
    });
    // People will paste this, so it holds nothing that a shell would act on.
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    let name = volume.persistent_volume().filter(is_plain).unwrap_or("NAME");
    let steps = [
        "run the pod in the volume's zone",
        "if only the names differ between Cinder and Nova, the PersistentVolume has to be replaced",
        "first run this, or the volume and its data are deleted with the PersistentVolume or its claim:",
        &format!(r#"kubectl patch pv {name} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#),
        "then set ignore-volume-az in [BlockStorage], and make the PersistentVolume again without its zone; keep its volumeHandle",
    ];
    Some(
        Kind::VolumeZoneMismatch
            .found(format!("the zone of {} is not the Node's", volume.title()), &steps)
            .because(evidence),
    )
}
