//! Decides when to ask the metadata service again.
//!
//! Neutron can limit a server to 10 requests in 10 s. It counts refused ones, and cloud-init shares the allowance.
//! So each retry books a time first. All times here are in seconds of uptime, which is the same in every process.

use crate::sort;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::{Lock, LockName};
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The bookings of all runs of `boot`.
const SHARED: StateFile<Pace> = StateFile::new(catalog::METADATA_REQUESTS);

/// The most requests that we send within one `WINDOW`.
const MOST_REQUESTS: usize = 4;

/// Neutron's 10 s, and a margin for the way there.
const WINDOW: f64 = 10.5;

/// The pause after the first failure. It doubles with each further one, up to `LONGEST_BACKOFF`.
const FIRST_BACKOFF: f64 = 0.5;
const LONGEST_BACKOFF: f64 = 4.0;

/// How far ahead a real booking can be. A scratch root's file can be from before this machine started, and its times
/// may then lie anywhere.
const FURTHEST_BOOKING: f64 = 10.0 * WINDOW;

/// The times of the latest requests to the service.
#[derive(Default, Serialize, Deserialize)]
pub struct Pace {
    /// The last `MOST_REQUESTS` to any of the service's addresses, whether sent or only booked, oldest first.
    requests: Vec<f64>,
}

impl Pace {
    /// Counts a request that was sent, or will be, at this time.
    pub fn record(&mut self, at: f64) {
        self.requests.push(at);
        sort::sort_by(&mut self.requests, f64::total_cmp);

        let surplus = self.requests.len().saturating_sub(MOST_REQUESTS);
        self.requests.drain(..surplus);
    }

    /// Books the next try of an address that has failed `failures` times, and returns its time.
    pub fn book(&mut self, now: f64, failures: u32, rng: &mut fastrand::Rng) -> f64 {
        let doublings = f64::from(failures.saturating_sub(1));
        let backoff = (FIRST_BACKOFF * doublings.exp2()).min(LONGEST_BACKOFF);

        let mut earliest = now + backoff;
        if let Some(&latest) = self.requests.last() {
            earliest = earliest.max(latest);
        }
        if self.requests.len() == MOST_REQUESTS {
            earliest = earliest.max(self.requests[0] + WINDOW);
        }

        // Jitter keeps a cluster that booted together from asking together.
        let slot = earliest + backoff * rng.f64() / 2.0;
        self.record(slot);
        slot
    }

    /// Runs `book` on the bookings of every `boot`, since runcmd's and the service's often run at once.
    ///
    /// If the shared file cannot be used, this process goes by its own bookings.
    pub fn with_shared_bookings(&mut self, host: &Host, now: f64, book: impl FnOnce(&mut Self) -> f64) -> f64 {
        let lock = Lock::exclusive(host, LockName::MetadataRequests);

        if let Ok(Some(stored)) = SHARED.load(host) {
            self.requests = stored.requests;
            self.requests.retain(|&at| at < now + FURTHEST_BOOKING);
        }

        let slot = book(self);

        if let Err(error) = self.publish(host, lock) {
            log::debug!("{error:#}");
        }
        slot
    }

    /// Writes the bookings for other processes if the lock was taken, and then lets go of it.
    fn publish(&self, host: &Host, lock: Result<Lock>) -> Result<()> {
        let _lock = lock?;

        SHARED.save(&mut Writer::new(host, RunMode::Act), self)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ten_seconds_hold_five_requests_however_many_addresses_fail() {
        for seed in 0..200 {
            let (mut rng, mut pace) = (fastrand::Rng::with_seed(seed), Pace::default());
            let mut due = vec![(0.0_f64, 0); 1 + seed as usize % 4];
            due.iter().for_each(|_| pace.record(0.0));
            let sent: Vec<f64> = (0..50)
                .map(|_| {
                    let next = due.iter_mut().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
                    let (now, failures) = (next.0, next.1 + 1);
                    *next = (pace.book(now, failures, &mut rng), failures);
                    now
                })
                .collect();
            assert!(sent.windows(5).all(|five| five[4] - five[0] > 10.0), "seed {seed}");
            assert!(sent.windows(2).all(|two| two[1] - two[0] < 13.0), "seed {seed} stalls");
        }
    }
}
