//! Which of novanode's rules, units and gates are in place.

use super::or_note_gap;
use crate::commands::Context;
use crate::commands::status::{NodeStatus, ServiceRow};
use crate::formats::unit_file::{DROP_IN, Service};
use crate::kubelet;
use crate::services::holds;
use crate::services::own_units::SERVICE;
use crate::state::applied_config;
use crate::storage::history::MountHistory;
use crate::storage::select::links;
use crate::sys::Host;
use anyhow::Result;

/// The state of novanode itself on this node.
pub struct Installation {
    /// Whether its udev rules are installed.
    pub has_rules: bool,
    /// Whether novanode.service is installed.
    pub has_service: bool,
    /// Whether `boot` has put a config in force.
    pub has_applied_config: bool,
    /// The units that are installed and meant to wait for novanode, but lack its drop-in.
    pub ungated: Vec<&'static str>,
    /// The services whose gate is shut, each with the reason, as `status` has them.
    pub shut_gates: Vec<ServiceRow>,
}

impl Installation {
    /// Reads novanode's own files. One that is damaged is a gap.
    pub fn observe(host: &Host, gaps: &mut Vec<String>) -> Self {
        let applied = or_note_gap(applied_config::in_force(host), gaps).flatten();
        note_damaged_state(host, gaps);
        let has_service = load_service(host, SERVICE, gaps).is_some();

        let mut ungated = Vec::new();
        if let Some(applied) = &applied {
            for unit in kubelet::gated_units(applied.config.kubelet.flavor) {
                if load_service(host, unit, gaps).is_some_and(|service| !has_gate(&service)) {
                    ungated.push(unit);
                }
            }
        }

        Self {
            has_rules: links::has_rules(host),
            has_service,
            has_applied_config: applied.is_some(),
            ungated,
            shut_gates: or_note_gap(shut_gates(host), gaps).unwrap_or_default(),
        }
    }
}

/// Reads stored files that doctor has no use for, only to name a damaged one before a reboot or a new volume needs it.
fn note_damaged_state(host: &Host, gaps: &mut Vec<String>) {
    or_note_gap(applied_config::for_later_boots(host), gaps);
    or_note_gap(MountHistory::load(host), gaps);
}

fn shut_gates(host: &Host) -> Result<Vec<ServiceRow>> {
    let mut rows = NodeStatus::observe(&Context { host: host.clone(), config_file: None })?.services;

    // With no systemd to say what is running, only a gate's own mark shows that it has held a service.
    if host.systemd().is_none() {
        let marked = holds::all(host)?;
        rows.retain(|row| marked.iter().any(|(unit, _)| *unit == row.unit));
    }
    Ok(rows)
}

/// A unit's files. None if it is not installed, or if they cannot be read, which is a gap.
fn load_service(host: &Host, unit: &str, gaps: &mut Vec<String>) -> Option<Service> {
    or_note_gap(Service::load(host, unit), gaps).flatten()
}

/// Whether a unit has novanode's drop-in.
fn has_gate(service: &Service) -> bool {
    service.drop_ins.iter().any(|path| path.ends_with(DROP_IN))
}
