//! Keeps what the drive and each address of the service last said, for deciding when to stop and for telling why.

use super::miss::Miss;
use crate::config::Source;

/// The last word from the drive, or from one address of the service.
pub struct Answer {
    pub source: Source,
    origin: String,
    /// None until it has answered. An identity is never kept here, since it ends the search.
    pub miss: Option<Miss>,
}

/// One `Answer` for each origin, in the order in which they were first asked.
#[derive(Default)]
pub struct Answers(Vec<Answer>);

impl Answers {
    /// Notes that an origin has been asked.
    pub fn add_pending(&mut self, source: Source, origin: String) {
        self.0.push(Answer { source, origin, miss: None });
    }

    /// Notes why an origin gave no identity. A reason is logged only when it is new, since retries repeat it.
    pub fn record(&mut self, source: Source, origin: String, miss: Miss) {
        let Some(answer) = self.0.iter_mut().find(|answer| answer.origin == origin) else {
            self.0.push(Answer { source, origin, miss: Some(miss) });
            return;
        };

        if answer.miss.as_ref() != Some(&miss) {
            log::debug!("{origin}: {}", miss.reason);
            answer.miss = Some(miss);
        }
    }

    /// Every answer, including those that are pending.
    pub fn iter(&self) -> impl Iterator<Item = &Answer> {
        self.0.iter()
    }

    /// Whether nothing has been asked.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this miss is what the origin said last.
    pub fn is_repeat(&self, origin: &str, miss: &Miss) -> bool {
        self.iter().any(|answer| answer.origin == origin && answer.miss.as_ref() == Some(miss))
    }

    /// Whether every origin that was asked has answered at least once.
    pub fn none_is_pending(&self) -> bool {
        self.iter().all(|answer| answer.miss.is_some())
    }

    /// Whether every origin has been given up, so that a longer wait would not have helped.
    pub fn are_all_permanent(&self) -> bool {
        self.iter().all(|answer| answer.miss.as_ref().is_some_and(|miss| miss.is_permanent))
    }

    /// One line for each origin, for a message.
    pub fn lines(&self) -> Vec<String> {
        self.iter().map(Answer::line).collect()
    }
}

impl Answer {
    fn line(&self) -> String {
        match &self.miss {
            Some(miss) => format!("{}: {}", self.origin, miss.reason),
            None => format!("{}: no answer yet", self.origin),
        }
    }
}
