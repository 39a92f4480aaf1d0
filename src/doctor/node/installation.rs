//! Which of novanode's rules, units and gates are in place.

use super::or_gap;
use crate::formats::unit_file::{DROP_IN, Service};
use crate::kubelet;
use crate::services::gate;
use crate::services::holds;
use crate::state::applied_config::{ACTIVE, APPLIED};
use crate::storage::history::Ledger;
use crate::sys::Host;

pub struct Installation {
    pub has_rules: bool,
    pub has_service: bool,
    /// `boot` has put a config in force.
    pub is_armed: bool,
    /// Installed, and meant to wait for novanode, but without its drop-in.
    pub ungated: Vec<&'static str>,
    pub held: Vec<String>,
}

impl Installation {
    pub fn observe(host: &Host, gaps: &mut Vec<String>) -> Self {
        let plan = or_gap(ACTIVE.load(host), gaps).flatten();
        // Read only to name a damaged one before a reboot or a new volume needs it.
        or_gap(APPLIED.load(host), gaps);
        or_gap(Ledger::load(host), gaps);
        let mut service = |unit: &str| or_gap(Service::load(host, unit), gaps).flatten();
        let has_gate = |service: Service| service.drop_ins.iter().any(|path| path.ends_with(DROP_IN));

        Self {
            has_rules: crate::storage::select::links::has_rules(host),
            has_service: service(gate::SERVICE).is_some(),
            is_armed: plan.is_some(),
            ungated: (plan.iter().flat_map(|plan| kubelet::gated_units(plan.kubelet.flavor)))
                .filter(|unit| service(unit).is_some_and(|service| !has_gate(service)))
                .collect(),
            held: or_gap(holds::all(host), gaps).unwrap_or_default(),
        }
    }
}
