//! Asks every source once and chooses none, for a person to compare.

use super::race::Race;
use super::search::proof;
use super::{Instance, SAVED, Search};
use crate::config::Source;
use crate::duration::Wait;
use crate::sys::Host;
use crate::sys::firmware::Firmware;

#[derive(Clone, Debug)]
pub struct Statement {
    pub source: Source,
    pub origin: String,
    pub said: Result<Instance, String>,
}

/// In the search's order. A source that is silent for `limit` is reported as such.
pub fn take(host: &Host, search: &Search, limit: Wait) -> Vec<Statement> {
    let (mut race, deadline, silence) = (Race::new(), limit.start(), format!("no answer within {limit}"));
    let (mut statements, mut awaited) = (Vec::new(), Vec::new());
    for &source in &search.sources {
        let (origins, said) = match source {
            Source::ConfigDrive => (vec![race.ask_drive(host, search)], Err(silence.clone())),
            Source::MetadataService => match race.ask_service(host, search, false) {
                origins if origins.is_empty() => (origins, Err("not asked: --root allows no default address".into())),
                origins => (origins, Err(silence.clone())),
            },
            Source::Saved => (Vec::new(), saved(host)),
            Source::Dmi => {
                (Vec::new(), Firmware::read(host).proof.map(Instance::bare).ok_or("it proves no instance UUID".into()))
            }
        };
        awaited.extend(origins.clone());
        let origins = if origins.is_empty() { vec![source.to_string().replace('-', " ")] } else { origins };
        statements.extend(origins.into_iter().map(|origin| Statement { source, origin, said: said.clone() }));
    }
    while !awaited.is_empty() && !deadline.has_passed() {
        let Some(report) = race.next(deadline.remaining()) else { break };
        awaited.retain(|origin| *origin != report.origin);
        if report.source == Source::MetadataService && report.result.is_ok() {
            // Most clouds serve one address family, and the other would be waited for in vain.
            let is_spare = |other: &Statement| other.source == report.source && awaited.contains(&other.origin);
            statements.retain(|other| !is_spare(other));
            awaited.retain(|origin| statements.iter().any(|other| other.origin == *origin));
        }
        if let Some(statement) = statements.iter_mut().find(|statement| statement.origin == report.origin) {
            statement.said = report.result.map(|identity| identity.instance).map_err(|miss| miss.reason);
        }
    }
    statements
}

/// The statement to go by: the first that the firmware does not contradict. A saved one needs its support.
pub fn believed(host: &Host, statements: &[Statement]) -> Option<Instance> {
    let proof = proof(host, &Firmware::read(host));
    let holds = |statement: &Statement| {
        let instance = statement.said.clone().ok()?;
        proof.as_ref().map_or(statement.source != Source::Saved, |proof| *proof == instance.uuid).then_some(instance)
    };
    statements.iter().find_map(holds)
}

fn saved(host: &Host) -> Result<Instance, String> {
    let saved = SAVED.load(host).map_err(|error| format!("{error:#}"))?;
    saved.map(|identity| identity.instance).ok_or("there is none".into())
}
