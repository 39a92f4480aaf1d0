//! Works on many declared volumes side by side.
//!
//! A *round* tries each volume that is not finished. One that has to wait rests until the next round, which a device
//! event brings, or else the clock. Only a try takes a thread, so a wait costs next to nothing.

use super::lifecycle::Lifecycle;
use super::lookup::SharedLookup;
use crate::config::{Config, Volume};
use crate::duration::Deadline;
use crate::exit::Exit;
use crate::progress::Progress;
use crate::services::start_held::start_what_may_run;
use crate::sort;
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::block::events::Events;
use crate::sys::crew::Crew;
use anyhow::Result;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

/// How often device events are looked for while tries are under way.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// To start held services means a look at every volume. While tries are queueing, it gets only one part in so many of
/// the time, and the pause between two is within these limits.
const START_SHARE: u32 = 20;
const SHORTEST_START_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_START_PAUSE: Duration = Duration::from_secs(10);

/// What became of each volume, by its name.
pub type Results<'n> = BTreeMap<&'n str, Result<StepReport>>;

/// Tries each of these volumes until it is there or its time is up.
pub fn advance_all<'n>(lifecycle: &Lifecycle, config: &Config, names: &[&'n str]) -> Results<'n> {
    let host = lifecycle.host;
    let events = Events::listen(host);
    let last_timer = &AtomicU64::new(0);
    let mut queue = Queue::new(lifecycle, config, names);
    let mut starts = Starts::default();

    std::thread::scope(|scope| {
        let mut crew = Crew::new(host, scope);

        loop {
            if starts.begin_if_due(queue.due.is_empty()) {
                crew.start(|| {
                    start_what_may_run(host);
                    Done::Starts
                });
            }
            while crew.has_room()
                && let Some(turn) = queue.next_turn()
            {
                crew.start(move || turn.take(lifecycle, last_timer));
            }

            if crew.is_idle() {
                let Some(rest) = queue.shortest_rest() else { return queue.results };
                events.wait(rest);
                queue.begin_round();
                continue;
            }

            match crew.next_result(LOOK_INTERVAL) {
                Some(Done::Starts) => starts.end(),
                Some(Done::Waiting(turn, cause)) => queue.rest(turn, cause),
                Some(Done::Finished { name, result, is_newly_ready }) => {
                    starts.is_owed |= is_newly_ready;
                    queue.finish(name, result);
                }
                None => {}
            }
            if queue.has_only_resting() && events.is_worth_a_look(queue.round_began.elapsed()) {
                queue.begin_round();
            }
        }
    })
}

/// One volume that is not finished.
struct Task<'n, 'c> {
    name: &'n str,
    volume: &'c Volume,
    /// The volumes of this run that it lies on. It waits for as long as they are tried, whatever its own deadline.
    outer: Vec<&'n str>,
    deadline: Deadline,
    progress: Progress,
}

/// One try of a task.
struct Turn<'n, 'c> {
    task: Task<'n, 'c>,
    lookup: Arc<SharedLookup>,
    is_last: bool,
}

/// How a job on another thread has ended.
enum Done<'n, 'c> {
    Starts,
    Waiting(Turn<'n, 'c>, anyhow::Error),
    Finished { name: &'n str, result: Result<StepReport>, is_newly_ready: bool },
}

impl<'n, 'c> Turn<'n, 'c> {
    fn take(self, lifecycle: &Lifecycle, last_timer: &AtomicU64) -> Done<'n, 'c> {
        let Task { name, volume, .. } = self.task;

        let (result, is_newly_ready) = match lifecycle.advance(name, volume, &self.lookup) {
            Ok(advanced) => (Ok(advanced.report), advanced.is_newly_ready),
            Err(cause) if Exit::of(&cause) == Exit::NotYet && !self.is_last => return Done::Waiting(self, cause),
            Err(error) => (Err(error), false),
        };

        log_if_failed(lifecycle.set_timer(name, volume, last_timer));
        Done::Finished { name, result, is_newly_ready }
    }
}

/// The volumes on which no try is under way.
struct Queue<'n, 'c> {
    due: VecDeque<Task<'n, 'c>>,
    resting: Vec<Task<'n, 'c>>,
    results: Results<'n>,
    /// The volumes that others of this run lie on.
    outer: Vec<&'n str>,
    /// That of the current round.
    lookup: Arc<SharedLookup>,
    round_began: Instant,
}

impl<'n, 'c> Queue<'n, 'c> {
    fn new(lifecycle: &Lifecycle, config: &'c Config, names: &[&'n str]) -> Self {
        let volumes: Vec<(&str, &Volume)> = names.iter().map(|&name| (name, &config.volumes[name])).collect();

        let mut tasks = Vec::new();
        for &(name, volume) in &volumes {
            let outer = volumes.iter().filter(|(_, other)| volume.is_inside(other)).map(|(name, _)| *name).collect();
            let wait = lifecycle.wait.unwrap_or(volume.wait);
            let progress = Progress::start(format!("waiting for volume {name}"), wait);
            tasks.push(Task { name, volume, outer, deadline: wait.start(), progress });
        }
        sort::sort_by_key(&mut tasks, |task| task.outer.len());

        Self {
            outer: tasks.iter().flat_map(|task| task.outer.clone()).collect(),
            due: tasks.into(),
            resting: Vec::new(),
            results: Results::new(),
            lookup: Arc::default(),
            round_began: Instant::now(),
        }
    }

    fn next_turn(&mut self) -> Option<Turn<'n, 'c>> {
        let task = self.due.pop_front()?;
        let is_last = task.deadline.has_passed() && !self.awaits_an_outer(&task);

        Some(Turn { task, lookup: Arc::clone(&self.lookup), is_last })
    }

    fn awaits_an_outer(&self, task: &Task) -> bool {
        task.outer.iter().any(|outer| !self.results.contains_key(outer))
    }

    fn rest(&mut self, Turn { mut task, lookup, .. }: Turn<'n, 'c>, cause: anyhow::Error) {
        task.progress.waiting(cause);

        // What began a later round may have come too late for this try.
        if Arc::ptr_eq(&lookup, &self.lookup) { self.resting.push(task) } else { self.due.push_back(task) }
    }

    fn finish(&mut self, name: &'n str, result: Result<StepReport>) {
        self.results.insert(name, result);

        // The paths of the volumes inside it have only now come into being.
        if self.outer.contains(&name) {
            self.begin_round();
        }
    }

    fn begin_round(&mut self) {
        self.due.extend(self.resting.drain(..));
        self.lookup = Arc::default();
        self.round_began = Instant::now();
    }

    fn has_only_resting(&self) -> bool {
        self.due.is_empty() && !self.resting.is_empty()
    }

    /// The time until the first resting volume has its last try. None if none rests.
    fn shortest_rest(&self) -> Option<Duration> {
        let rest = |task: &Task| if self.awaits_an_outer(task) { Duration::MAX } else { task.deadline.remaining() };

        self.resting.iter().map(rest).min()
    }
}

/// The starting of held services, which need not wait for the other volumes.
#[derive(Default)]
struct Starts {
    is_owed: bool,
    running_since: Option<Instant>,
    /// The earliest time for the next, while tries are queueing.
    next: Option<Instant>,
}

impl Starts {
    /// Whether the caller is to start them now.
    fn begin_if_due(&mut self, is_queue_empty: bool) -> bool {
        let is_too_soon = !is_queue_empty && self.next.is_some_and(|next| Instant::now() < next);
        if !self.is_owed || self.running_since.is_some() || is_too_soon {
            return false;
        }

        self.is_owed = false;
        self.running_since = Some(Instant::now());
        true
    }

    fn end(&mut self) {
        let took = self.running_since.take().map(|began| began.elapsed()).unwrap_or_default();

        self.next = Some(Instant::now() + (took * START_SHARE).clamp(SHORTEST_START_PAUSE, LONGEST_START_PAUSE));
    }
}
