//! What doctor could not look at, so that no silence is taken for health.

use crate::doctor::Views;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::volume_views::VolumeViews;
use crate::text::{joined, quoted};

/// A finding for each view that is missing, and one for all the gaps in the others.
pub fn check(views: &Views, volumes: &[VolumeViews]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let reasons = [views.storage.as_ref().err(), views.cluster.as_ref().err(), views.cloud.as_ref().err()];
    for why in reasons.into_iter().flatten() {
        findings.push(Finding::clone(why));
    }

    // Where the whole cluster was not checked, that says it all.
    if views.cluster.is_ok()
        && let Some(Err(error)) = &views.watched
    {
        let finding = Finding::new(Kind::ClusterUnavailable, "the Node's status could not be watched")
            .with_evidence(format!("{error:#}"))
            .with_fix("try again");
        findings.push(finding);
    }

    findings.extend(check_cinder(views));

    let mut gaps = all_gaps(views);
    gaps.extend(volumes.iter().filter_map(unidentified));
    if !gaps.is_empty() {
        let finding = Finding::new(Kind::PartlyChecked, "some things were not checked")
            .with_evidence_lines(gaps)
            .with_fix("take nothing above as a verdict on these");
        findings.push(finding);
    }
    findings
}

/// Finds a region without Cinder, on a node where Cinder CSI is meant to work.
fn check_cinder(views: &Views) -> Option<Finding> {
    let (Ok(cloud), Ok(cluster)) = (&views.cloud, &views.cluster) else { return None };
    let needs_cinder = cluster.csi_node_id.is_some() || !cluster.volumes.is_empty();
    if cloud.has_cinder || !needs_cinder {
        return None;
    }

    let message = format!("the catalog has no Cinder in region {}", quoted(&cloud.region));
    let finding = Finding::new(Kind::CloudEndpointMissing, message)
        .with_evidence("Cinder CSI is registered on this node, or a pod here wants a Cinder volume")
        .with_fix(format!("check the region in {}", cloud.credentials_from));
    Some(finding)
}

/// The gap for a volume that is said to be attached, on a machine whose disks do not show their volumes' IDs.
fn unidentified(volume: &VolumeViews) -> Option<String> {
    let disks = volume.disks_that_may_be_it();
    if disks.is_empty() {
        return None;
    }

    let devices = joined(disks.iter().map(|disk| disk.device.display()), " or ");
    Some(format!("{} cannot be identified: no disk shows its ID, and it may be {devices}", volume.title()))
}

fn all_gaps(views: &Views) -> Vec<String> {
    let mut gaps = views.setup.gaps.clone();
    if let Ok(storage) = &views.storage {
        gaps.extend_from_slice(&storage.gaps);
        gaps.extend(storage.silent_disk_gaps());
    }
    if let Ok(cluster) = &views.cluster {
        gaps.extend_from_slice(&cluster.gaps);
    }
    if views.cloud.as_ref().is_ok_and(|cloud| !cloud.has_cinder && !cloud.volumes.is_empty()) {
        gaps.push("what Cinder says of the volumes: the catalog has none in this region".into());
    }
    gaps
}
