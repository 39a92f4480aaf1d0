//! Whether a line in fstab would mount the volume that we mean.

use crate::config::Volume;
use crate::storage::Observation;
use crate::storage::block::probe::Content;
use crate::storage::decide::Action;
use crate::sys::Host;

/// False only where the line provably leads elsewhere. What it mounts is checked again afterwards.
pub fn may_lead_to(host: &Host, source: &str, observation: &Observation, action: Action, volume: &Volume) -> bool {
    let is_unformatted = matches!(action, Action::Format(_));
    let is_another = |link: String| host.exists(&link) && host.resolve(&link) != observation.node();
    match source.split_once('=').map(|(kind, value)| (kind, value.trim_matches('"'))) {
        Some(("UUID", uuid)) => {
            matches!(&observation.facts.content, Content::Filesystem { uuid: Some(own), .. } if own.eq_ignore_ascii_case(uuid))
        }
        Some(("LABEL", label)) if is_unformatted && volume.filesystem_label.as_deref() != Some(label) => false,
        Some((kind @ ("LABEL" | "PARTUUID" | "PARTLABEL" | "ID"), value)) => {
            !is_another(format!("/dev/disk/by-{}/{value}", kind.to_lowercase()))
        }
        _ if source.starts_with("/dev/disk/") => !is_another(source.into()),
        _ if source.starts_with("/dev/") => host.resolve(source) == observation.node(),
        // A bind, perhaps of another of this volume's paths.
        _ => source.starts_with('/'),
    }
}
