//! Whether the sources agree on which instance this is.

use crate::config::Source;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::Setup;
use crate::identity::survey::Statement;
use crate::uuid::Uuid;
use std::collections::BTreeSet;

/// Finds at most one thing, with what each source said as its evidence.
pub fn check(setup: &Setup) -> Vec<Finding> {
    let believed = setup.instance.as_ref().map(|instance| &instance.uuid);

    // A saved identity that is not believed came with a clone's disk, which is no conflict among the sources.
    let mut rivals = BTreeSet::new();
    let mut all = BTreeSet::new();
    for statement in &setup.statements {
        if let Some(uuid) = uuid_in(statement) {
            all.insert(uuid);
            if statement.source != Source::Saved || Some(uuid) == believed {
                rivals.insert(uuid);
            }
        }
    }

    let finding = if rivals.len() > 1 {
        conflict()
    } else if believed.is_none() {
        unknown()
    } else if all.len() > 1 {
        inherited()
    } else {
        return Vec::new();
    };
    vec![finding.with_evidence_lines(setup.statements.iter().map(describe))]
}

fn uuid_in(statement: &Statement) -> Option<&Uuid> {
    statement.said.as_ref().ok().map(|instance| &instance.uuid)
}

fn conflict() -> Finding {
    Finding::new(Kind::IdentityConflict, "the sources disagree on which instance this is")
        .with_fix("a request that is routed through another server gets that server's metadata: check the route")
        .with_fix("a config drive may have come with a copied disk; Cinder CSI believes the first source that it finds")
}

fn unknown() -> Finding {
    Finding::new(Kind::IdentityUnknown, "no source says which instance this is, so nothing was compared with it")
        .with_fix("check the route to the metadata service, or give the server a config drive")
}

fn inherited() -> Finding {
    Finding::new(Kind::IdentityInherited, "the saved identity is another instance's, as on a clone")
        .with_fix("run `novanode boot`; if the kubelet's credentials came with the image too, it says what to do")
}

fn describe(statement: &Statement) -> String {
    match &statement.said {
        Ok(instance) => format!("{}: {}", statement.origin, instance.uuid),
        Err(why) => format!("{}: {why}", statement.origin),
    }
}
