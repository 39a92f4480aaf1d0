//! Work that may hang, such as a read of a stuck disk, on a thread that can be left behind.

use crate::duration::{Deadline, Wait};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

type Job = Box<dyn FnOnce() + Send>;

/// The threads that wait for a job. To start a thread takes longer than most jobs do.
static IDLE: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());

/// Work that is under way on another thread.
pub struct Background<T> {
    result: Arc<(Mutex<Option<T>>, Condvar)>,
    deadline: Deadline,
}

impl<T: Send + 'static> Background<T> {
    /// Starts `work`. The limit counts from now, and not from the call to [`Self::wait`].
    pub fn start(limit: Wait, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let started = Self { result: Arc::default(), deadline: limit.start() };
        let result = Arc::clone(&started.result);

        hand_to_a_thread(Box::new(move || {
            let value = work();
            let (slot, is_filled) = &*result;
            *locked(slot) = Some(value);
            is_filled.notify_one();
        }));
        started
    }

    /// Waits for the result. None if the limit passes first; the thread then stays for as long as it hangs.
    pub fn wait(self) -> Option<T> {
        let (slot, is_filled) = &*self.result;
        let waited = is_filled.wait_timeout_while(locked(slot), self.deadline.remaining(), |value| value.is_none());

        let value = waited.unwrap_or_else(PoisonError::into_inner).0.take();
        if value.is_none() {
            log::debug!("giving up on work that has not ended within {}", self.deadline.limit);
        }
        value
    }
}

fn hand_to_a_thread(job: Job) {
    let idle = locked(&IDLE).pop();

    // A thread that is idle or new is sure to be listening.
    let _ = idle.unwrap_or_else(start_thread).send(job);
}

fn start_thread() -> Sender<Job> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let own_sender = sender.clone();

    thread::spawn(move || {
        for job in jobs {
            job();
            locked(&IDLE).push(own_sender.clone());
        }
    });
    sender
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_never_ends_is_given_up_and_holds_up_no_other() {
        let (_never, blocked) = mpsc::channel::<()>();
        assert_eq!(Background::start(Wait::NONE, move || blocked.recv()).wait(), None);

        for number in 0..10 {
            assert_eq!(Background::start(Wait::FOREVER, move || number).wait(), Some(number));
        }
    }
}
