//! Narrows a report to what the command line names: a volume, a pod or a claim.

use super::View;
use super::cluster::Cluster;
use super::finding::Finding;
use super::volume_views::VolumeViews;
use crate::config::Config;
use crate::exit::stop;
use crate::text::{joined, quoted};
use anyhow::Result;

/// The kinds of object that lead to volumes.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Owner {
    Pod,
    Claim,
}

/// Keeps only the volumes that `subject` names, their findings, and the findings that are about no volume.
pub fn narrow_to(
    subject: &str,
    config: &Config,
    cluster: &View<Cluster>,
    volumes: &mut Vec<VolumeViews>,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let outcome = match split_owner(subject) {
        Some((owner, name)) => keep_those_of(owner, name, cluster, volumes),
        None => keep_one(subject, config, volumes),
    };

    findings.retain(|finding| finding.volume.as_ref().is_none_or(|id| volumes.iter().any(|kept| kept.id.matches(id))));
    outcome
}

/// Splits `pod/NAME` or `pvc/NAME`, in any of kubectl's spellings. No volume's name or tag has a slash.
fn split_owner(subject: &str) -> Option<(Owner, &str)> {
    let (kind, name) = subject.split_once('/')?;

    match kind.to_ascii_lowercase().as_str() {
        "pod" | "pods" | "po" => Some((Owner::Pod, name)),
        "pvc" | "persistentvolumeclaim" | "persistentvolumeclaims" => Some((Owner::Claim, name)),
        _ => None,
    }
}

fn keep_one(subject: &str, config: &Config, volumes: &mut Vec<VolumeViews>) -> Result<()> {
    volumes.retain(|volume| volume.is_called(subject) && volume.is_known());
    volumes.truncate(1);

    // A declared volume has no ID on local disks, or while its tag leads nowhere, and its findings then name none.
    if volumes.is_empty() && !config.volumes.contains_key(subject) {
        stop!(
            NotYet,
            "no view that was checked knows a volume or PersistentVolume called {}\n\
             for a pod or a claim, write pod/NAME or pvc/NAME\n\
             run `novanode doctor` alone to see all volumes; with --cloud, Cinder is asked for a whole volume ID",
            quoted(subject)
        );
    }
    Ok(())
}

fn keep_those_of(owner: Owner, name: &str, cluster: &View<Cluster>, volumes: &mut Vec<VolumeViews>) -> Result<()> {
    let full_name = full_name(owner, name, cluster).inspect_err(|_| volumes.clear())?;

    volumes.retain(|volume| {
        volume.cluster.is_some_and(|in_cluster| match owner {
            Owner::Pod => in_cluster.pods.contains(full_name),
            Owner::Claim => in_cluster.claim.as_ref() == Some(full_name),
        })
    });
    if volumes.is_empty() {
        log::info!("{owner} {} leads to no Cinder volume", quoted(full_name));
    }
    Ok(())
}

/// The `namespace/name` of the one pod or claim on this node that `typed` means. Its namespace may be left out.
fn full_name<'a>(owner: Owner, typed: &str, cluster: &'a View<Cluster>) -> Result<&'a String> {
    let Ok(cluster) = cluster else {
        stop!(NotYet, "only the cluster knows the volumes of {owner} {}, and it was not checked", quoted(typed))
    };

    let (known, where_to_look) = match owner {
        Owner::Pod => (&cluster.users.pods, "`kubectl get pod -o wide` shows its node"),
        Owner::Claim => (&cluster.users.claims, "`kubectl describe pvc` shows its pods"),
    };
    let is_meant = |full: &&String| *full == typed || full.split_once('/').is_some_and(|(_, name)| name == typed);

    match known.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => stop!(
            NotYet,
            "no {owner} called {} is in use on this node\nrun doctor on the node that has the pod; {where_to_look}",
            quoted(typed)
        ),
        ref several => stop!(
            BadInput,
            "this node has a {owner} of that name in several namespaces; name one of {}",
            joined(several.iter().map(|name| quoted(name)), ", ")
        ),
    }
}
