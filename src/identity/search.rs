//! The rule that chooses among the sources.

use super::race::{Race, Report};
use super::{DriveUse, Identity, Instance, Miss, SAVED};
use crate::config::{IdentityConfig, MetadataUrl, Source};
use crate::duration::{Reminder, Wait};
use crate::exit::stop;
use crate::sys::Host;
use crate::sys::firmware::Firmware;
use crate::text::joined;
use crate::uuid::Uuid;
use anyhow::Result;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long a source may keep the next one from being asked.
const HEAD_START: Duration = Duration::from_secs(2);
/// For a node that can prove who it is. The service is asked only for names and tags then.
const WAIT_WITH_PROOF: Wait = Wait::seconds(5);
/// Time for each source to answer once, even with a timeout of 0.
const SHORTEST_WAIT: Wait = Wait(Duration::from_millis(250));
const LOOK_FOR_INTERFACES: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct Search {
    pub sources: Vec<Source>,
    pub urls: Vec<MetadataUrl>,
    pub drive: Option<PathBuf>,
    pub timeout: Wait,
    /// Book requests in /run, beside other processes'.
    pub shares_pace: bool,
}

/// What the command line says in place of the config.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub urls: Vec<MetadataUrl>,
    pub drive: Option<PathBuf>,
    pub timeout: Option<Wait>,
}

impl Overrides {
    pub fn names_a_source(&self) -> bool {
        self.drive.is_some() || !self.urls.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Patience {
    Full,
    /// There is proof at hand, so a drive that is missing is not waited for.
    Brief,
    Once,
}

impl Patience {
    fn retries(self, source: Source) -> bool {
        self == Self::Full || self == Self::Brief && source == Source::MetadataService
    }
}

impl Search {
    pub fn new(config: &IdentityConfig, overrides: &Overrides) -> Self {
        let named =
            [(Source::ConfigDrive, overrides.drive.is_some()), (Source::MetadataService, !overrides.urls.is_empty())];
        let mut sources: Vec<Source> =
            named.into_iter().filter_map(|(source, named)| named.then_some(source)).collect();
        for &source in &config.sources {
            if !sources.contains(&source)
                && (!overrides.names_a_source() || matches!(source, Source::Saved | Source::Dmi))
            {
                sources.push(source);
            }
        }
        Self {
            sources,
            urls: if overrides.urls.is_empty() { &config.metadata_urls } else { &overrides.urls }.clone(),
            drive: overrides.drive.clone(),
            timeout: overrides.timeout.unwrap_or(config.timeout),
            shares_pace: false,
        }
    }

    pub(super) fn request_limit(&self) -> Duration {
        (self.timeout.0 / 2).clamp(Duration::from_secs(1), Duration::from_secs(10))
    }

    /// One round of requests to the service, for what may have changed since the identity was found.
    pub fn ask_service_once(&self, host: &Host) -> Option<Instance> {
        let sources = self.sources.iter().copied().filter(|&source| source == Source::MetadataService).collect();
        self.ask(host, sources, Firmware::read(host).proof.as_ref(), Patience::Once, &mut Answers::default())
            .map(|identity| identity.instance)
    }

    pub fn run(&self, host: &Host) -> Result<Identity> {
        let firmware = Firmware::read(host);
        let (mut remote, mut local_misses, mut proven) = (Vec::new(), Vec::new(), None);
        for &source in &self.sources {
            let result = match source {
                Source::ConfigDrive | Source::MetadataService => {
                    remote.push(source);
                    continue;
                }
                Source::Saved => saved(host, &firmware),
                Source::Dmi => dmi(&firmware),
            };
            match result {
                Ok(identity) => proven = Some(identity),
                Err(reason) => local_misses.push(format!("{source}: {reason}")),
            }
            if proven.is_some() {
                break;
            }
        }
        let mut answers = Answers::default();
        let patience = if proven.is_some() { Patience::Brief } else { Patience::Full };
        if let Some(identity) = self.ask(host, remote, proof(host, &firmware).as_ref(), patience, &mut answers) {
            return Ok(identity);
        }
        let Some(identity) = proven else {
            let said = joined(answers.lines().chain(local_misses), "\n");
            match answers.are_final() {
                true => stop!(NotYet, "no source gave a usable identity\n{said}"),
                false => stop!(NotYet, "found no identity within {}\n{said}", self.timeout),
            }
        };
        if !answers.0.is_empty() {
            log::info!(
                "using {}, since no earlier source gave an identity\n{}",
                identity.describe_source(),
                joined(answers.lines(), "\n")
            );
        }
        Ok(identity)
    }

    fn ask(
        &self,
        host: &Host,
        sources: Vec<Source>,
        proof: Option<&Uuid>,
        patience: Patience,
        answers: &mut Answers,
    ) -> Option<Identity> {
        let limit = match patience {
            Patience::Full => self.timeout,
            Patience::Brief => self.timeout.min(WAIT_WITH_PROOF),
            Patience::Once => Wait(self.request_limit()),
        };
        let deadline = limit.max(SHORTEST_WAIT).start();
        let head_start = HEAD_START.min(deadline.limit.0 / 4);
        let (mut race, mut reminder) = (Race::new(), Reminder::new());
        let (mut waiting, mut next_start, mut service_started) = (sources.into_iter(), Instant::now(), false);
        loop {
            if answers.all_spoke() || Instant::now() >= next_start {
                match waiting.next() {
                    Some(Source::ConfigDrive) => answers.expect(Source::ConfigDrive, [race.ask_drive(host, self)]),
                    Some(_) => service_started = true,
                    None => {}
                }
                next_start = Instant::now() + head_start;
            }
            if service_started {
                answers.expect(
                    Source::MetadataService,
                    race.ask_service(host, self, patience.retries(Source::MetadataService)),
                );
            }
            let is_open = |answer: &Answer| {
                answer.miss.as_ref().is_none_or(|miss| !miss.lasting && patience.retries(answer.source))
            };
            if deadline.has_passed() || waiting.len() == 0 && !answers.0.iter().any(is_open) {
                if service_started && !answers.0.iter().any(|answer| answer.source == Source::MetadataService) {
                    answers.note_no_address();
                }
                return None;
            }
            if waiting.len() > 0 && answers.all_spoke() {
                continue;
            }
            if let Some(Report { source, origin, result }) =
                race.next(deadline.remaining().min(head_start).min(LOOK_FOR_INTERFACES))
            {
                match result.and_then(|identity| uncontradicted(identity, proof, &origin, answers)) {
                    Ok(identity) => return Some(identity),
                    Err(miss) => answers.record(source, origin, miss),
                }
            }
            if patience != Patience::Once && reminder.is_due() {
                log::info!(
                    "waiting for this instance's identity (limit: {})\n{}",
                    deadline.limit,
                    joined(answers.lines(), "\n")
                );
            }
        }
    }
}

/// Where the firmware is not Nova's own, its agreeing with the saved identity is proof too.
pub(super) fn proof(host: &Host, firmware: &Firmware) -> Option<Uuid> {
    firmware.proof.clone().or_else(|| saved(host, firmware).ok().map(|saved| saved.instance.uuid))
}

/// A request that is routed through another VM gets that VM's identity.
fn uncontradicted(identity: Identity, proof: Option<&Uuid>, origin: &str, answers: &Answers) -> Result<Identity, Miss> {
    let Some(proof) = proof.filter(|proof| **proof != identity.instance.uuid) else {
        return Ok(identity);
    };
    let miss =
        Miss::for_good(format!("it says {}, but the firmware proves that this is {proof}", identity.instance.uuid));
    if !answers.0.iter().any(|answer| answer.origin == origin && answer.miss.as_ref() == Some(&miss)) {
        log::warn!("ignoring the {origin}: {}", miss.reason);
    }
    Err(miss)
}

fn saved(host: &Host, firmware: &Firmware) -> Result<Identity, String> {
    match SAVED.load(host).map_err(|error| format!("{error:#}"))? {
        Some(identity) if firmware.is(&identity.instance.uuid) => Ok(Identity { source: Source::Saved, ..identity }),
        Some(identity) => Err(format!("the firmware does not show that this is still {}", identity.instance.uuid)),
        None => Err("there is none".into()),
    }
}

fn dmi(firmware: &Firmware) -> Result<Identity, String> {
    let uuid = firmware.proof.clone().ok_or("the firmware does not prove an instance UUID")?;
    Ok(Identity { instance: Instance::bare(uuid), source: Source::Dmi, drive: DriveUse::Never })
}

struct Answer {
    source: Source,
    origin: String,
    miss: Option<Miss>,
}

/// The last word from each origin.
#[derive(Default)]
struct Answers(Vec<Answer>);

impl Answers {
    fn expect(&mut self, source: Source, origins: impl IntoIterator<Item = String>) {
        self.0.extend(origins.into_iter().map(|origin| Answer { source, origin, miss: None }));
    }

    fn record(&mut self, source: Source, origin: String, miss: Miss) {
        match self.0.iter_mut().find(|answer| answer.origin == origin) {
            Some(answer) if answer.miss.as_ref() == Some(&miss) => {}
            Some(answer) => {
                log::debug!("{origin}: {}", miss.reason);
                answer.miss = Some(miss);
            }
            None => self.0.push(Answer { source, origin, miss: Some(miss) }),
        }
    }

    fn note_no_address(&mut self) {
        let miss = Miss::for_good("not asked, since --root allows no default address; name one with --metadata-url");
        self.record(Source::MetadataService, "metadata service".into(), miss);
    }

    fn all_spoke(&self) -> bool {
        self.0.iter().all(|answer| answer.miss.is_some())
    }

    fn are_final(&self) -> bool {
        self.0.iter().all(|answer| answer.miss.as_ref().is_some_and(|miss| miss.lasting))
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|answer| {
            format!("{}: {}", answer.origin, answer.miss.as_ref().map_or("no answer yet", |miss| &miss.reason))
        })
    }
}
