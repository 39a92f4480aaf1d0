//! A few threads for many jobs, any of which may hang.

use super::Host;
use nix::time::{ClockId, clock_gettime};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

/// How many jobs run at once, unless they hang.
const USUAL_SIZE: usize = 8;
/// If no job ends for this long, the crew grows. So disks that stall keep the others waiting only for seconds.
const PATIENCE: Duration = Duration::from_secs(1);
/// Jobs that use less processor time than this meanwhile are taken to hang.
const SIGN_OF_LIFE: Duration = Duration::from_millis(50);

/// Runs jobs that each give a `T`.
pub struct Crew<'scope, 'env, T> {
    /// None where there may be no threads. A job then runs at once, on the caller's.
    scope: Option<&'scope Scope<'scope, 'env>>,
    sender: Sender<thread::Result<T>>,
    results: Receiver<thread::Result<T>>,
    size: usize,
    /// The jobs whose results have not been taken.
    open_jobs: usize,
    last_change: Instant,
    /// What the process had used by then.
    processor_time: Duration,
}

impl<'scope, 'env, T: Send + 'scope> Crew<'scope, 'env, T> {
    pub fn new(host: &Host, scope: &'scope Scope<'scope, 'env>) -> Self {
        let (sender, results) = mpsc::channel();
        let (scope, size) = if host.allows_threads() { (Some(scope), USUAL_SIZE) } else { (None, 1) };

        Self {
            scope,
            sender,
            results,
            size,
            open_jobs: 0,
            last_change: Instant::now(),
            processor_time: processor_time(),
        }
    }

    pub fn has_room(&self) -> bool {
        self.open_jobs < self.size
    }

    pub fn is_idle(&self) -> bool {
        self.open_jobs == 0
    }

    /// Starts a job, whether or not there is room.
    pub fn start(&mut self, job: impl FnOnce() -> T + Send + 'scope) {
        let sender = self.sender.clone();
        // The send fails only if the caller has panicked.
        let run = move || drop(sender.send(catch_unwind(AssertUnwindSafe(job))));

        match self.scope {
            Some(scope) => drop(scope.spawn(run)),
            None => run(),
        }
        self.open_jobs += 1;
        self.note_a_change();
    }

    /// The result of the next job that ends, if one does in time.
    pub fn next_result(&mut self, at_most: Duration) -> Option<T> {
        let Ok(result) = self.results.recv_timeout(at_most) else {
            if !self.has_room() && self.last_change.elapsed() >= PATIENCE {
                self.size = grown_size(self.size, processor_time().saturating_sub(self.processor_time));
            }
            return None;
        };

        self.open_jobs -= 1;
        self.note_a_change();
        Some(result.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    fn note_a_change(&mut self) {
        self.last_change = Instant::now();
        self.processor_time = processor_time();
    }
}

/// A crew whose jobs all hang doubles. Many more jobs would not help a machine that is merely busy.
fn grown_size(size: usize, time_used: Duration) -> usize {
    if time_used < SIGN_OF_LIFE { size * 2 } else { size + 1 }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::RwLock;

    #[test]
    fn a_crew_doubles_only_if_its_jobs_hang() {
        assert_eq!(grown_size(8, Duration::from_millis(1)), 16);
        assert_eq!(grown_size(8, Duration::from_millis(900)), 9);
    }

    #[test]
    fn a_full_crew_that_hangs_makes_room_for_more() {
        let (_dir, host) = crate::testing::host_with(&[]);
        let stall = RwLock::new(());

        thread::scope(|scope| {
            let stalling = stall.write().unwrap();
            let mut crew = Crew::new(&host, scope);
            while crew.has_room() {
                crew.start(|| stall.read().map(|_| "stalled").unwrap());
            }
            assert_eq!(crew.open_jobs, USUAL_SIZE);

            while !crew.has_room() {
                assert_eq!(crew.next_result(Duration::from_millis(50)), None);
            }
            // Which of the two depends on whether other tests keep this process busy.
            assert!([USUAL_SIZE + 1, USUAL_SIZE * 2].contains(&crew.size), "{}", crew.size);
            crew.start(|| "healthy");
            assert_eq!(crew.next_result(Duration::from_secs(600)), Some("healthy"));
            drop(stalling);
        });
    }
}
