//! Waits for the two sources that may be slow: the config drive and the metadata service.
//!
//! They are started in order. Each has a head start, which ends early if it fails. From then on they are all retried
//! side by side, and the first identity that the firmware does not contradict wins.

use super::answers::{Answer, Answers};
use super::miss::Miss;
use super::race::{Race, Report, Requests};
use super::{Identity, Search};
use crate::config::Source;
use crate::duration::{Deadline, Wait};
use crate::progress::Progress;
use crate::sys::Host;
use crate::uuid::Uuid;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long a source may keep the next one from being asked.
const HEAD_START: Duration = Duration::from_secs(2);

/// The wait of a node that can prove who it is. The service is asked only for names and tags then.
const WAIT_WITH_PROOF: Wait = Wait::seconds(5);

/// The wait for a single round of requests. The proxy in front of the service gives up after 32 s.
const LONGEST_ROUND: Wait = Wait::seconds(35);

/// Time for each source to answer once, even with a timeout of 0.
const SHORTEST_WAIT: Wait = Wait(Duration::from_millis(250));

/// How often to look for new network interfaces, each of which gives the service another address.
const INTERFACE_POLL: Duration = Duration::from_millis(500);

/// How hard to try.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// There is nothing to fall back on, so every source is retried until the timeout.
    Full,
    /// There is proof at hand, so the wait is short, and a drive that is missing is not waited for.
    Brief,
    /// Each source is asked once.
    Once,
}

impl Patience {
    /// Whether a source is worth waiting for after a temporary miss.
    fn retries(self, source: Source) -> bool {
        match self {
            Self::Full => true,
            Self::Brief => source == Source::MetadataService,
            Self::Once => false,
        }
    }

    /// How long to wait for all sources together.
    fn time_limit(self, search: &Search) -> Wait {
        let limit = match self {
            Self::Full => search.timeout,
            Self::Brief => search.timeout.min(WAIT_WITH_PROOF),
            Self::Once => search.timeout.clamp(Wait(search.silence_limit()), LONGEST_ROUND),
        };
        limit.max(SHORTEST_WAIT)
    }
}

/// Asks `sources` until one gives an identity that agrees with `proof`. The error holds what each said instead.
pub fn ask(
    host: &Host,
    search: &Search,
    sources: Vec<Source>,
    proof: Option<&Uuid>,
    patience: Patience,
) -> Result<Identity, Answers> {
    let deadline = patience.time_limit(search).start();

    let inquiry = Inquiry {
        host,
        search,
        proof,
        patience,
        deadline,
        head_start: HEAD_START.min(deadline.limit.0 / 4),
        race: Race::new(),
        answers: Answers::default(),
        unstarted: sources.into(),
        next_start: Instant::now(),
        service_is_started: false,
    };
    inquiry.run()
}

/// The state of one call of `ask`.
struct Inquiry<'a> {
    host: &'a Host,
    search: &'a Search,
    proof: Option<&'a Uuid>,
    patience: Patience,
    deadline: Deadline,
    head_start: Duration,
    race: Race,
    answers: Answers,
    /// The sources whose turn has not come.
    unstarted: VecDeque<Source>,
    /// When the head start of the latest source ends.
    next_start: Instant,
    service_is_started: bool,
}

impl Inquiry<'_> {
    fn run(mut self) -> Result<Identity, Answers> {
        let mut progress = Progress::start("waiting for this instance's identity", self.deadline.limit);

        loop {
            if self.answers.none_is_pending() || Instant::now() >= self.next_start {
                self.start_next_source();
            }
            if self.service_is_started {
                self.ask_new_addresses();
            }

            if self.deadline.has_passed() || self.is_hopeless() {
                return Err(self.give_up());
            }
            if !self.unstarted.is_empty() && self.answers.none_is_pending() {
                // Nothing is under way, so the next source need not wait for its turn.
                continue;
            }

            let longest_pause = self.deadline.remaining().min(self.head_start).min(INTERFACE_POLL);
            if let Some(report) = self.race.next_report(longest_pause)
                && let Some(identity) = self.judge(report)
            {
                return Ok(identity);
            }

            if self.patience != Patience::Once {
                progress.waiting(self.answers.lines().join("\n"));
            }
        }
    }

    /// Gives the next source its turn, if there is one.
    fn start_next_source(&mut self) {
        match self.unstarted.pop_front() {
            Some(Source::ConfigDrive) => {
                let origin = self.race.ask_drive(self.host, self.search);
                self.answers.add_pending(Source::ConfigDrive, origin);
            }
            Some(Source::MetadataService) => self.service_is_started = true,
            Some(Source::Saved | Source::Dmi) | None => {}
        }

        self.next_start = Instant::now() + self.head_start;
    }

    /// Starts on the addresses of the service that have appeared since the last call.
    fn ask_new_addresses(&mut self) {
        let requests =
            if self.patience.retries(Source::MetadataService) { Requests::UntilSettled } else { Requests::One };

        for origin in self.race.ask_service(self.host, self.search, requests) {
            self.answers.add_pending(Source::MetadataService, origin);
        }
    }

    /// Whether every source has had its turn, and none is worth waiting for.
    fn is_hopeless(&self) -> bool {
        self.unstarted.is_empty() && !self.answers.iter().any(|answer| self.is_worth_waiting_for(answer))
    }

    fn is_worth_waiting_for(&self, answer: &Answer) -> bool {
        match &answer.miss {
            None => true,
            Some(miss) => !miss.is_permanent && self.patience.retries(answer.source),
        }
    }

    /// Returns the report's identity if it can be used, and else records why not.
    fn judge(&mut self, report: Report) -> Option<Identity> {
        let miss = match report.result {
            Ok(identity) => match self.contradiction(&identity, &report.origin) {
                Some(miss) => miss,
                None => {
                    log::debug!("using the identity from the {}", report.origin);
                    return Some(identity);
                }
            },
            Err(miss) => miss,
        };

        self.answers.record(report.source, report.origin, miss);
        None
    }

    /// The miss for an identity that the proof contradicts, which is warned of once.
    ///
    /// A request that is routed through another VM gets that VM's identity.
    fn contradiction(&self, identity: &Identity, origin: &str) -> Option<Miss> {
        let proof = self.proof?;
        let claimed = &identity.instance.uuid;
        if claimed == proof {
            return None;
        }

        let miss = Miss::permanent(format!("it says {claimed}, but the firmware proves that this is {proof}"));
        if !self.answers.is_repeat(origin, &miss) {
            log::warn!("ignoring the {origin}: {}", miss.reason);
        }
        Some(miss)
    }

    /// Ends the race, and returns what each source said.
    fn give_up(mut self) -> Answers {
        let service_was_asked = self.answers.iter().any(|answer| answer.source == Source::MetadataService);

        if self.service_is_started && !service_was_asked {
            let reason = "not asked, since --root allows no default address; name one with --metadata-url";
            self.answers.record(Source::MetadataService, "metadata service".into(), Miss::permanent(reason));
        }
        self.answers
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::IdentityConfig;
    use crate::identity::Overrides;

    #[test]
    fn a_round_for_tags_outwaits_a_slow_service_unless_a_mount_waits_for_it() {
        for (timeout, round, hurried) in [(0, 1, 1), (5, 5, 2), (20, 20, 10), (300, 35, 10)] {
            let overrides = Overrides { timeout: Some(Wait::seconds(timeout)), ..Overrides::default() };
            let search = Search::new(&IdentityConfig::default(), &overrides);

            let limits = [&search, &search.in_a_hurry()].map(|search| Patience::Once.time_limit(search).0.as_secs());
            assert_eq!(limits, [round, hurried], "with a timeout of {timeout} s");
        }
    }
}
