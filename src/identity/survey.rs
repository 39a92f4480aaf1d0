//! Asks every source once and chooses none, so that `doctor` can show a person where they differ.

use super::race::{Race, Requests};
use super::{Instance, Search, local};
use crate::config::Source;
use crate::duration::{Deadline, Wait};
use crate::sys::Host;
use crate::sys::firmware::Firmware;

/// What one source says about this machine.
#[derive(Clone, Debug)]
pub struct Statement {
    pub source: Source,
    /// The name of the source and, for the service, the address.
    pub origin: String,
    /// The instance, or why the source names none.
    pub said: Result<Instance, String>,
}

/// Collects the statements, in the search's order. A source that is silent for `limit` is reported as such.
pub fn take(host: &Host, search: &Search, limit: Wait) -> Vec<Statement> {
    let deadline = limit.start();
    let mut race = Race::new();
    let mut survey = Survey { statements: Vec::new(), pending: Vec::new(), deadline };

    for &source in &search.sources {
        match source {
            Source::ConfigDrive => survey.add_pending(source, race.ask_drive(host, search)),
            Source::MetadataService => {
                let origins = race.ask_service(host, search, Requests::One);
                if origins.is_empty() {
                    survey.add(source, Err("not asked: --root allows no default address".into()));
                }
                for origin in origins {
                    survey.add_pending(source, origin);
                }
            }
            Source::Saved => survey.add(source, local::saved_unchecked(host).map(|saved| saved.instance)),
            Source::Dmi => survey.add(source, firmware_instance(host)),
        }
    }

    survey.collect_reports(&race);
    survey.statements
}

/// The instance to go by: the first that the firmware does not contradict. A saved one needs the firmware's support.
pub fn credible_instance(host: &Host, statements: &[Statement]) -> Option<Instance> {
    let proof = local::proven_uuid(host, &Firmware::read(host));

    for statement in statements {
        let Ok(instance) = &statement.said else { continue };

        let is_credible = match &proof {
            Some(proof) => *proof == instance.uuid,
            None => statement.source != Source::Saved,
        };
        if is_credible {
            return Some(instance.clone());
        }
    }
    None
}

/// The instance that the firmware proves.
fn firmware_instance(host: &Host) -> Result<Instance, String> {
    match Firmware::read(host).proved_uuid {
        Some(uuid) => Ok(Instance::bare(uuid)),
        None => Err("it proves no instance UUID".into()),
    }
}

/// A survey that is under way.
struct Survey {
    statements: Vec<Statement>,
    /// The origins that have been asked and have not answered.
    pending: Vec<String>,
    deadline: Deadline,
}

impl Survey {
    /// Adds a statement that needed no waiting.
    fn add(&mut self, source: Source, said: Result<Instance, String>) {
        let origin = source.to_string().replace('-', " ");
        self.statements.push(Statement { source, origin, said });
    }

    /// Adds the statement that stands if the origin stays silent.
    fn add_pending(&mut self, source: Source, origin: String) {
        let said = Err(format!("no answer within {}", self.deadline.limit));

        self.pending.push(origin.clone());
        self.statements.push(Statement { source, origin, said });
    }

    /// Fills in the pending statements as their reports come, until the deadline.
    fn collect_reports(&mut self, race: &Race) {
        while !self.pending.is_empty() && !self.deadline.has_passed() {
            let Some(report) = race.next_report(self.deadline.remaining()) else { break };
            self.pending.retain(|origin| *origin != report.origin);

            if report.source == Source::MetadataService && report.result.is_ok() {
                self.drop_silent_addresses();
            }

            if let Some(statement) = self.statements.iter_mut().find(|statement| statement.origin == report.origin) {
                statement.said = match report.result {
                    Ok(identity) => Ok(identity.instance),
                    Err(miss) => Err(miss.reason),
                };
            }
        }
    }

    /// Forgets the addresses of the service that have not answered.
    ///
    /// Most clouds serve one address family, and the other would be waited for in vain.
    fn drop_silent_addresses(&mut self) {
        self.statements.retain(|statement| {
            statement.source != Source::MetadataService || !self.pending.contains(&statement.origin)
        });
        self.pending.retain(|origin| self.statements.iter().any(|statement| statement.origin == *origin));
    }
}
