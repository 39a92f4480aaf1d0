//! Work on other threads: side by side, or with a limit on how long it may hang.

use super::Host;
use super::background::Background;
use crate::duration::Wait;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::ScopedJoinHandle;
use std::time::Duration;

/// The work that was given up on and has still not ended. To start it again would only leave another thread stuck.
static STUCK: Mutex<Vec<(String, Weak<()>)>> = Mutex::new(Vec::new());

/// Runs `work` for each item at once, and returns the results in order.
pub fn side_by_side<I: Sync, T: Send>(host: &Host, items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    if !host.allows_threads() {
        return items.iter().map(work).collect();
    }

    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(join).collect()
    })
}

/// Runs two pieces of work at once.
pub fn both<A, B: Send>(host: &Host, first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    if !host.allows_threads() {
        return (first(), second());
    }

    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), join(second))
    })
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs a read that a stalled disk could hang, and gives up on it after `limit`. `what` names the thing that is read.
pub fn with_time_limit<T: Send + 'static>(
    host: &Host,
    what: &str,
    limit: Duration,
    read: impl FnOnce(&Host) -> T + Send + 'static,
) -> Option<T> {
    if !host.allows_threads() {
        return Some(read(host));
    }
    if is_stuck(what) {
        return None;
    }

    // Whether the read has ended shows in whether this is still alive.
    let is_running = Arc::new(());
    let running = Arc::downgrade(&is_running);
    let own_host = host.clone();
    let value = Background::start(Wait(limit), move || {
        let _until_it_ends = is_running;
        read(&own_host)
    })
    .wait();

    if value.is_none() {
        log::debug!("giving up on {what}, which did not answer");
        stuck().push((what.into(), running));
    }
    value
}

fn is_stuck(what: &str) -> bool {
    let mut stuck = stuck();

    stuck.retain(|(_, running)| running.strong_count() > 0);
    stuck.iter().any(|(name, _)| name == what)
}

fn stuck() -> MutexGuard<'static, Vec<(String, Weak<()>)>> {
    STUCK.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_hangs_is_given_up_and_not_started_again_until_it_ends() {
        let (_dir, host) = crate::testing::host_with(&[]);
        let (release, blocked) = std::sync::mpsc::channel::<()>();
        let quick = || with_time_limit(&host, "a test", Duration::from_secs(600), |_| 7);

        assert_eq!(with_time_limit(&host, "a test", Duration::ZERO, move |_| blocked.recv()), None);
        assert_eq!(quick(), None);

        drop(release);
        assert_eq!(std::iter::repeat_with(quick).flatten().next(), Some(7));
    }
}
