//! Whether the sources agree on which instance this is.

use crate::config::Source;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::Setup;
use crate::identity::survey::Statement;
use std::collections::BTreeSet;

pub fn check(setup: &Setup) -> Option<Finding> {
    let uuids = |with_saved: bool| {
        let statements = setup.statements.iter().filter(|statement| with_saved || statement.source != Source::Saved);
        statements.filter_map(|statement| Some(&statement.said.as_ref().ok()?.uuid)).collect::<BTreeSet<_>>().len()
    };
    let is_believed = |statement: &Statement| {
        statement.said.as_ref().ok().map(|said| &said.uuid) == setup.instance.as_ref().map(|instance| &instance.uuid)
    };
    let is_saved_ours =
        setup.statements.iter().any(|statement| statement.source == Source::Saved && is_believed(statement));
    let finding = if uuids(is_saved_ours) > 1 {
        Kind::IdentityConflict.found(
            "the sources disagree on which instance this is",
            &[
                "a request that is routed through another server gets that server's metadata: check the route",
                "a config drive may have come with a copied disk; Cinder CSI believes the first source that it finds",
            ],
        )
    } else if setup.instance.is_none() {
        let fix = "check the route to the metadata service, or give the server a config drive";
        Kind::IdentityUnknown.found("no source says which instance this is, so nothing was compared with it", &[fix])
    } else if uuids(true) > 1 {
        let fix = "run `novanode boot`; if the kubelet's credentials came with the image too, it says what to do";
        Kind::IdentityInherited.found("the saved identity is another instance's, as on a clone", &[fix])
    } else {
        return None;
    };
    let line = |Statement { origin, said, .. }: &Statement| match said {
        Ok(instance) => format!("{origin}: {}", instance.uuid),
        Err(why) => format!("{origin}: {why}"),
    };
    Some(finding.because(setup.statements.iter().map(line)))
}
