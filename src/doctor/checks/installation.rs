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
    for row in &installation.shut_gates {
        match row.state {
            ServiceState::Held => findings.push(service_held(row)),
            ServiceState::Running if row.reason.class() == Class::Unmounted => {
                findings.push(service_without_volume(row))
            }
            ServiceState::Running => {}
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

fn service_held(row: &ServiceRow) -> Finding {
    let ServiceRow { unit, reason, waiting_for, message, .. } = row;
    let what_next = if reason.class().needs_a_person() {
        "a person has to act; once that is mended, run `novanode boot`, which starts it"
    } else {
        "supply what it waits for, and novanode starts it by itself; if the config is wrong, correct it and run `novanode boot`"
    };

    Finding::new(
        Kind::ServiceHeld,
        format!("novanode is keeping {unit} from running: it waits for {} ({reason})", waiting_for.join(", ")),
    )
    .with_evidence_lines(message.lines())
    .with_fix(what_next)
}

fn service_without_volume(row: &ServiceRow) -> Finding {
    let unit = &row.unit;

    Finding::new(Kind::ServiceWithoutVolume, format!("{unit} is running without its {}", row.waiting_for.join(", ")))
        .with_evidence_lines(row.message.lines())
        .with_fix(format!("run `systemctl stop {unit}`, mount the volume, and start it again"))
}
