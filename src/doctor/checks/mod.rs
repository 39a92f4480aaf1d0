//! Pure functions from the views to findings, with a file for each thing that they look at.
//!
//! To add a finding, give it a [`Kind`](super::finding::Kind) and a row in docs/doctor.md, and return it from a check.

mod attachments;
mod cloud_conf;
mod directories;
mod disks;
mod evidence;
mod growth;
mod health;
mod identity;
mod installation;
mod kubelet;
mod links;
mod node_object;
mod openstack;
mod tags;
mod unchecked;
mod zone;

use super::finding::Finding;
use super::volume_views::VolumeViews;
use super::{Request, Views};
use crate::sort;

/// A step of the fix wherever the fault is a controller's.
const NOT_OURS: &str = "the fault is in the cluster's controllers, and novanode cannot mend it";
/// Said of every `kubectl` command, since the kubelet's own kubeconfig may run none of them.
const AS_CLUSTER_ADMIN: &str = "with a cluster administrator's kubeconfig";
/// The step before every detach, which under a mount loses what is not yet written.
const UNMOUNT_FIRST: &str = "stop the pod and see that it is unmounted; the same goes for a service that uses it";

/// Runs every check, and returns the findings worst first.
pub fn all(request: &Request, views: &Views, volumes: &[VolumeViews]) -> Vec<Finding> {
    let setup = &views.setup;

    let mut findings = unchecked::check(views, volumes);
    findings.extend(installation::check(&setup.installation, request.config_error.as_deref()));
    findings.extend(identity::check(setup));
    findings.extend(kubelet::check(setup, &request.config));
    for conf in &setup.cloud_confs {
        findings.extend(cloud_conf::check(conf));
    }
    findings.extend(node_object::check(views, &request.config));

    if let Ok(storage) = &views.storage {
        findings.extend(links::check(storage));
        findings.extend(disks::check(storage));
        findings.extend(directories::check(storage));
    }

    for volume in volumes {
        for finding in check_volume(volume) {
            findings.push(finding.about(&volume.id));
        }
    }

    sort::sort_by_key(&mut findings, |finding| finding.id);
    findings
}

/// Runs the checks that look at one volume across the views.
fn check_volume(volume: &VolumeViews) -> Vec<Finding> {
    let mut findings = attachments::check(volume);
    findings.extend(zone::check(volume));
    findings.extend(tags::check(volume));

    let Ok(storage) = &volume.views.storage else {
        return findings;
    };
    if let Some(disk) = volume.disk() {
        findings.extend(health::check(volume, disk));
        findings.extend(links::check_volume(volume, disk, storage));
        findings.extend(disks::check_device_path(volume, disk, storage));
        findings.extend(growth::check(volume, disk));
    } else if !volume.disks.is_empty() {
        findings.push(disks::serial_duplicated(volume));
    }
    findings
}

/// The findings of those checks that found something.
fn found<const N: usize>(results: [Option<Finding>; N]) -> Vec<Finding> {
    results.into_iter().flatten().collect()
}
