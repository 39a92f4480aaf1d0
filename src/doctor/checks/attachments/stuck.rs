//! A volume that Cinder has left in a state in which nobody can attach it.

use crate::doctor::checks::openstack;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::volume_views::{Presence, VolumeViews};
use crate::text::quoted;

/// The states that an attach or a detach passes through within seconds.
const PASSING: [&str; 3] = ["reserved", "attaching", "detaching"];

/// Finds such a volume among those that have no disk here.
pub fn check(volume: &VolumeViews) -> Option<Finding> {
    let cinder = volume.cinder()?;
    let is_passing = PASSING.contains(&cinder.status.as_str());
    let has_failed = cinder.status.starts_with("error") || cinder.status == "maintenance";
    if volume.on_node() == Presence::Present || !(is_passing || has_failed) {
        return None;
    }

    let message = format!("Cinder has {} as {}, so it cannot be attached", volume.title(), quoted(&cinder.status));
    let mut finding = Finding::new(Kind::VolumeStuck, message);
    if let Some(time) = &cinder.updated_at {
        finding = finding.with_evidence(format!("openstack: its record last changed at {time} UTC"));
    }
    if is_passing {
        finding = finding.with_fix("an attach or a detach passes through that state: look again in a minute first");
    }

    if cinder.reservations.is_empty() {
        return Some(
            finding.with_fix("if it stays so, ask the cloud's operator to find the cause and reset its state"),
        );
    }
    for reservation in &cinder.reservations {
        finding = finding.with_fix_steps(openstack::end_reservation(volume, reservation));
    }
    Some(finding)
}
