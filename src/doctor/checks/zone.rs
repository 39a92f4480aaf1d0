//! Whether a PersistentVolume may be used in this Node's zone.

use super::AS_CLUSTER_ADMIN;
use crate::doctor::cluster::volumes::ZoneDemand;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::volume_views::VolumeViews;
use crate::text::{joined, quoted, shell_word};
use std::collections::BTreeMap;

type Labels = BTreeMap<String, String>;

/// Compares the volume's demands with the Node's labels only: Cinder and Nova may have different names for one zone.
pub fn check(volume: &VolumeViews) -> Option<Finding> {
    let labels = &volume.views.cluster.as_ref().ok()?.labels;
    let alternatives = &volume.cluster?.zones;
    if alternatives.is_empty() || alternatives.iter().any(|demands| are_all_met(demands, labels)) {
        return None;
    }

    let mut evidence = Vec::new();
    for demand in alternatives.iter().flatten() {
        if !is_met(demand, labels) {
            evidence.push(describe_unmet(demand, labels));
        }
    }

    let name = shell_word(volume.persistent_volume()?);
    let finding = Finding::new(Kind::VolumeZoneMismatch, format!("the zone of {} is not the Node's", volume.title()))
        .with_evidence_lines(evidence)
        .with_fix("run the pod in the volume's zone")
        .with_fix("if only the names differ between Cinder and Nova, the PersistentVolume has to be replaced")
        .with_fix(format!(
            "first run this {AS_CLUSTER_ADMIN}, \
             or the volume and its data are deleted with the PersistentVolume or its claim:"
        ))
        .with_fix(format!(r#"kubectl patch pv {name} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#))
        .with_fix(
            "then set ignore-volume-az in [BlockStorage], and make the PersistentVolume again without its zone; \
             keep its volumeHandle",
        );
    Some(finding)
}

fn are_all_met(demands: &[ZoneDemand], labels: &Labels) -> bool {
    demands.iter().all(|demand| is_met(demand, labels))
}

fn is_met(demand: &ZoneDemand, labels: &Labels) -> bool {
    labels.get(&demand.label).is_some_and(|zone| demand.one_of.contains(zone))
}

fn describe_unmet(demand: &ZoneDemand, labels: &Labels) -> String {
    let needed = joined(demand.one_of.iter().map(|zone| quoted(zone)), " or ");
    let actual = match labels.get(&demand.label) {
        Some(zone) => quoted(zone),
        None => "no such label".into(),
    };
    format!("it needs {} to be {needed}, and the Node has {actual}", demand.label)
}
