//! When to ask the metadata service again.
//!
//! Neutron can limit a server to 10 requests in 10 s. It counts refused ones, and cloud-init shares the allowance.

use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::{Lock, LockName};
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use serde::{Deserialize, Serialize};

const SHARED: StateFile<Pace> = StateFile::new(catalog::METADATA_REQUESTS);
const MOST_REQUESTS: usize = 4;
/// 10 s, and a margin for the way there.
const WINDOW: f64 = 10.5;
const FIRST_BACKOFF: f64 = 0.5;
const LONGEST_BACKOFF: f64 = 4.0;

/// All times are in seconds of uptime.
#[derive(Default, Serialize, Deserialize)]
pub struct Pace {
    /// The latest to any of the service's addresses, sent or booked, in order.
    requests: Vec<f64>,
}

impl Pace {
    pub fn record(&mut self, at: f64) {
        self.requests.push(at);
        self.requests.sort_by(f64::total_cmp);
        self.requests.drain(..self.requests.len().saturating_sub(MOST_REQUESTS));
    }

    /// Books the next try of an address that has failed `failures` times.
    pub fn book(&mut self, now: f64, failures: u32, rng: &mut fastrand::Rng) -> f64 {
        let backoff = (FIRST_BACKOFF * f64::from(failures.saturating_sub(1)).exp2()).min(LONGEST_BACKOFF);
        let window_opens =
            self.requests.first().filter(|_| self.requests.len() == MOST_REQUESTS).map(|oldest| oldest + WINDOW);
        let earliest =
            [window_opens, self.requests.last().copied()].into_iter().flatten().fold(now + backoff, f64::max);
        // Jitter keeps a cluster that booted together from asking together.
        let slot = earliest + backoff * rng.f64() / 2.0;
        self.record(slot);
        slot
    }

    /// On the bookings of every `boot`, since runcmd's and the service's often run at once. On our own if that fails.
    pub fn shared(&mut self, host: &Host, now: f64, book: impl FnOnce(&mut Self) -> f64) -> f64 {
        let lock = Lock::exclusive(host, LockName::MetadataRequests);
        if let Ok(Some(stored)) = SHARED.load(host) {
            self.requests = stored.requests;
            // A scratch root's file can be from before this machine started.
            self.requests.retain(|&at| at < now + 10.0 * WINDOW);
        }
        let slot = book(self);
        if let Err(error) = lock.and_then(|_lock| SHARED.save(&mut Writer::new(host, RunMode::Act), self)) {
            log::debug!("{error:#}");
        }
        slot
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
