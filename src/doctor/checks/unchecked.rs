//! What doctor could not look at, so that no silence is taken for health.

use crate::doctor::Views;
use crate::doctor::finding::{Finding, Kind};

/// A finding for each view that is missing, and one for all the gaps in the others.
pub fn check(views: &Views) -> Vec<Finding> {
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

    let gaps = all_gaps(views);
    if !gaps.is_empty() {
        let finding = Finding::new(Kind::PartlyChecked, "some things were not checked")
            .with_evidence_lines(gaps)
            .with_fix("take nothing above as a verdict on these");
        findings.push(finding);
    }
    findings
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
    gaps
}
