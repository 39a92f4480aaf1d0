//! When to ask the metadata service again.
//!
//! Neutron can limit a server to 10 requests in 10 s. It counts refused ones, and cloud-init shares the allowance.

use std::time::{Duration, Instant};

const MOST_REQUESTS: usize = 4;
/// 10 s, and a margin for the way there.
const WINDOW: Duration = Duration::from_millis(10_500);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);

/// The latest requests to any of the service's addresses, sent or booked, in order.
#[derive(Default)]
pub struct Pace(Vec<Instant>);

impl Pace {
    pub fn record(&mut self, at: Instant) {
        self.0.push(at);
        self.0.sort();
        self.0.drain(..self.0.len().saturating_sub(MOST_REQUESTS));
    }

    /// Books the next try of an address that has failed `failures` times.
    pub fn book(&mut self, now: Instant, failures: u32, rng: &mut fastrand::Rng) -> Instant {
        let backoff =
            FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF);
        let window_opens = self.0.first().filter(|_| self.0.len() == MOST_REQUESTS).map(|oldest| *oldest + WINDOW);
        let earliest = [window_opens, self.0.last().copied()].into_iter().flatten().fold(now + backoff, Instant::max);
        // Jitter keeps a cluster that booted together from asking together.
        let slot = earliest + backoff.mul_f64(rng.f64() / 2.0);
        self.record(slot);
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ten_seconds_hold_five_requests_however_many_addresses_fail() {
        for seed in 0..200 {
            let (mut rng, mut pace, start) = (fastrand::Rng::with_seed(seed), Pace::default(), Instant::now());
            let mut due = vec![(start, 0); 1 + seed as usize % 4];
            due.iter().for_each(|_| pace.record(start));
            let sent: Vec<Instant> = (0..50)
                .map(|_| {
                    let next = due.iter_mut().min().unwrap();
                    let (now, failures) = (next.0, next.1 + 1);
                    *next = (pace.book(now, failures, &mut rng), failures);
                    now
                })
                .collect();
            assert!(sent.windows(5).all(|five| five[4] - five[0] > Duration::from_secs(10)), "seed {seed}");
            assert!(sent.windows(2).all(|two| two[1] - two[0] < Duration::from_secs(13)), "seed {seed} stalls");
        }
    }
}
