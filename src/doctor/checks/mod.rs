//! Pure functions from the views to findings, a file for each thing that they look at.

mod attachments;
mod cloud_conf;
mod directories;
mod disks;
mod identity;
mod kubelet;
mod node_object;

use super::accounts::Accounts;
use super::finding::{Finding, Kind};
use super::node::installation::Installation;
use super::{Request, Views};

/// Said wherever the fault is a controller's.
const NOT_OURS: &str = "the fault is in the cluster's controllers, and novanode cannot mend it";
/// Said before every detach, which under a mount loses what is not yet written.
const UNMOUNT_FIRST: &str = "stop the pod and see that it is unmounted; the same goes for a service that uses it";

/// Worst first.
pub fn all(request: &Request, views: &Views, volumes: &[Accounts]) -> Vec<Finding> {
    let setup = &views.setup;
    let mut findings = unchecked(views);
    findings.extend(request.config_error.iter().map(|error| {
        let fix = "mend it; `novanode config check` says when it is right";
        Kind::ConfigInvalid.found("novanode's config does not load", &[fix]).because(error.lines().map(Into::into))
    }));
    findings.extend(installation(&setup.installation));
    findings.extend(identity::check(setup));
    findings.extend(kubelet::check(&setup.kubelet, &request.config));
    findings.extend(setup.cloud_confs.iter().flat_map(cloud_conf::check));
    findings.extend(node_object::check(views, &request.config));
    if let Ok(storage) = &views.storage {
        findings.extend(disks::check_all(storage));
        findings.extend(directories::check(storage));
    }
    for volume in volumes {
        let own = attachments::check(volume).into_iter().chain(disks::check_volume(volume));
        findings.extend(own.map(|finding| finding.about(&volume.id)));
    }
    findings.sort_by_key(|finding| finding.id as u8);
    findings
}

fn unchecked(views: &Views) -> Vec<Finding> {
    let whole_views = [views.storage.as_ref().err(), views.cluster.as_ref().err(), views.cloud.as_ref().err()];
    let mut findings: Vec<Finding> = whole_views.into_iter().flatten().map(|why| (**why).clone()).collect();
    if let (Some(Err(error)), Ok(_)) = (&views.watched, &views.cluster) {
        let finding = Kind::ClusterUnavailable.found("the Node's status could not be watched", &["try again"]);
        findings.push(finding.because([format!("{error:#}")]));
    }
    let mut gaps = views.setup.gaps.clone();
    gaps.extend(
        views.storage.iter().flat_map(|storage| storage.gaps.iter().cloned().chain(storage.unidentified_gaps())),
    );
    gaps.extend(views.cluster.iter().flat_map(|cluster| cluster.gaps.clone()));
    if !gaps.is_empty() {
        let fix = "take nothing above as a verdict on these";
        findings.push(Kind::PartlyChecked.found("some things were not checked", &[fix]).because(gaps));
    }
    findings
}

fn installation(installed: &Installation) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !installed.has_rules {
        let fix = "install the package or run `novanode install`, if you want links under /dev/disk/openstack";
        let finding = Kind::RulesNotInstalled.found("novanode's udev rules are not installed", &[fix]);
        findings.push(finding.because(["no udev/rules.d holds 62-novanode.rules".into()]));
    }
    if installed.is_armed && !installed.has_service {
        let message = "a config is in force, but nothing will apply it after a reboot";
        let finding = Kind::UnitMissing.found(message, &["install the package, or run `novanode install`"]);
        findings.push(finding.because(["novanode.service is not installed".into()]));
    }
    findings.extend(installed.ungated.iter().map(|unit| {
        let finding = Kind::UnitMissing.found(format!("{unit} does not wait for novanode"), &["run `novanode boot`"]);
        finding.because([format!("a config is in force, and {unit} lacks novanode's drop-in")])
    }));
    findings.extend(installed.held.iter().map(|unit| {
        let fix = format!("`journalctl -u {unit} -u novanode` says what it is waiting for");
        let finding = Kind::ServiceHeld.found(format!("novanode is keeping {unit} from running"), &[&fix]);
        finding.because(["its gate has not let it through since".into()])
    }));
    findings
}
