//! Work that may hang, such as a read of a stuck disk, on a thread that can be left behind.

use crate::duration::{Deadline, Wait};
use std::sync::mpsc::{self, Receiver};
use std::thread;

/// Work that is under way on its own thread.
pub struct Background<T> {
    result: Receiver<T>,
    deadline: Deadline,
}

impl<T: Send + 'static> Background<T> {
    /// Starts `work`. The limit counts from now, and not from the call to [`Self::wait`].
    pub fn start(limit: Wait, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, result) = mpsc::channel();
        let deadline = limit.start();

        thread::spawn(move || {
            // This fails only if the caller has given up waiting.
            let _ = sender.send(work());
        });
        Self { result, deadline }
    }

    /// Waits for the result. None if the limit passes first; the thread then stays until the process ends.
    pub fn wait(self) -> Option<T> {
        let result = self.result.recv_timeout(self.deadline.remaining()).ok();
        if result.is_none() {
            log::debug!("giving up on work that has not ended within {}", self.deadline.limit);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_never_ends_is_given_up() {
        let (_never, blocked) = mpsc::channel::<()>();
        assert_eq!(Background::start(Wait::NONE, move || blocked.recv()).wait(), None);
        assert_eq!(Background::start(Wait::FOREVER, || 7).wait(), Some(7));
    }
}
