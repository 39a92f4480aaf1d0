//! novanode's own config, rules, units and gates.

use crate::commands::status::{ServiceRow, ServiceState};
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::installation::Installation;
use crate::reason::Class;

/// Checks that novanode is whole, and holds no service back. `config_error` is why its config does not load.
pub fn check(installation: &Installation, config_error: Option<&str>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(error) = config_error {
        findings.push(config_invalid(error));
    }
    if !installation.has_rules {
        findings.push(rules_missing());
    }
    if installation.has_applied_config && !installation.has_service {
        findings.push(service_missing());
    }

    for unit in &installation.ungated {
        findings.push(gate_missing(unit));
    }
    for unit in &installation.held {
        findings.push(service_held(unit, installation.shut_gates.iter().find(|row| row.unit == *unit)));
    }
    for row in &installation.shut_gates {
        if row.state == ServiceState::Running && row.reason.class() == Class::Unmounted {
            findings.push(service_without_volume(row));
        }
    }
    findings
}

fn config_invalid(error: &str) -> Finding {
    Finding::new(Kind::ConfigInvalid, "novanode's config does not load")
        .with_evidence_lines(error.lines())
        .with_fix("mend it; `novanode config check` says when it is right")
}

fn rules_missing() -> Finding {
    Finding::new(Kind::RulesNotInstalled, "novanode's udev rules are not installed")
        .with_evidence("no udev/rules.d holds 62-novanode.rules")
        .with_fix("install the package or run `novanode install`, if you want links under /dev/disk/openstack")
}

fn service_missing() -> Finding {
    Finding::new(Kind::UnitMissing, "a config is in force, but nothing will apply it after a reboot")
        .with_evidence("novanode.service is not installed")
        .with_fix("install the package, or run `novanode install`")
}

fn gate_missing(unit: &str) -> Finding {
    Finding::new(Kind::UnitMissing, format!("{unit} does not wait for novanode"))
        .with_evidence(format!("a config is in force, and {unit} lacks novanode's drop-in"))
        .with_fix("run `novanode boot`")
}

/// `row` says why its gate is shut, if it still is.
fn service_held(unit: &str, row: Option<&ServiceRow>) -> Finding {
    let why = row.map_or("its gate is open now, and it has not been started since", |row| &row.message);

    Finding::new(Kind::ServiceHeld, format!("novanode is keeping {unit} from running"))
        .with_evidence_lines(why.lines())
        .with_fix("`novanode status` says what it is waiting for, and what to do")
}

fn service_without_volume(row: &ServiceRow) -> Finding {
    let unit = &row.unit;

    Finding::new(Kind::ServiceWithoutVolume, format!("{unit} is running without its {}", row.waiting_for.join(", ")))
        .with_evidence_lines(row.message.lines())
        .with_fix(format!("run `systemctl stop {unit}`, mount the volume, and start it again"))
}
