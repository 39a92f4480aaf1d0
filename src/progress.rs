//! Shows that a long wait or a long piece of work is still going on.
//!
//! A terminal gets one line that counts the seconds. A log gets a line soon, one for each new cause, and otherwise
//! fewer and fewer.

use crate::duration::Wait;
use crate::text::printable;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

/// Work that ends sooner than this says nothing.
const FIRST_LINE: Duration = Duration::from_secs(2);
/// The pause after a log's first line. Each later pause is four times the one before, up to `LONGEST_PAUSE`.
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The most causes of one wait that get a line of their own, so that one which keeps changing cannot fill a log.
const MOST_CAUSES: usize = 8;

/// Goes to the start of the line, and erases it.
const ERASE_LINE: &str = "\r\x1b[K";
/// While wrapping is off a terminal cuts a long line, which can then still be erased as one.
const WRAPPING_OFF: &str = "\x1b[?7l";
const WRAPPING_ON: &str = "\x1b[?7h";

static AUDIENCE: OnceLock<Audience> = OnceLock::new();
/// What each piece of work last said for the terminal's line, oldest first.
static ON_TERMINAL: Mutex<BTreeMap<u64, String>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

/// Where stderr leads.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Terminal,
    /// systemd's journal.
    Journal,
    /// A file or a pipe.
    Log,
}

/// Says once, at the start of the program, where stderr leads.
pub fn set_audience(audience: Audience) {
    AUDIENCE.get_or_init(|| audience);
}

pub fn audience() -> Audience {
    AUDIENCE.get().copied().unwrap_or(Audience::Log)
}

/// One wait, or one piece of work. It must be safe to interrupt, since it says so.
pub struct Progress {
    number: u64,
    /// Such as "waiting for volume etcd".
    doing: String,
    started: Instant,
    limit: Wait,
    /// The last whole second in which it was looked at.
    last_second: u64,
    next_line: Duration,
    pause: Duration,
    causes: Vec<String>,
}

impl Progress {
    /// Starts the clock. Nothing is shown yet.
    pub fn start(doing: impl Into<String>, limit: Wait) -> Self {
        Self {
            number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
            doing: doing.into(),
            started: Instant::now(),
            limit,
            last_second: 0,
            next_line: FIRST_LINE,
            pause: FIRST_PAUSE,
            causes: Vec::new(),
        }
    }

    /// Called on each round of a wait, with what is still in the way.
    pub fn waiting(&mut self, cause: impl Display) {
        let Some(elapsed) = self.new_second() else { return };
        let cause = format!("{cause:#}");

        let is_news = self.causes.len() < MOST_CAUSES && !self.causes.contains(&cause);
        self.show(elapsed, &cause, is_news);
        if is_news {
            self.causes.push(cause);
        }
    }

    /// Runs work that blocks. `how_far` is asked each second, and may have nothing to say.
    pub fn during<T>(mut self, how_far: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
        let (is_working, has_ended) = mpsc::channel::<()>();

        std::thread::scope(|scope| {
            scope.spawn(move || {
                while has_ended.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
                    if let Some(elapsed) = self.new_second() {
                        self.show(elapsed, &how_far(), false);
                    }
                }
            });

            let result = work();
            drop(is_working);
            result
        })
    }

    /// The time since the start, once in each second from `FIRST_LINE` on.
    fn new_second(&mut self) -> Option<Duration> {
        let second = self.started.elapsed().as_secs();
        if second < FIRST_LINE.as_secs() || second == self.last_second {
            return None;
        }

        self.last_second = second;
        Some(Duration::from_secs(second))
    }

    fn show(&mut self, elapsed: Duration, detail: &str, is_news: bool) {
        let time = match self.limit {
            Wait::FOREVER => format!("{} so far", Wait(elapsed)),
            limit => format!("{} of at most {limit}", Wait(elapsed)),
        };
        let colon = if detail.is_empty() { "" } else { ": " };
        let text = format!("{} ({time}){colon}{detail}", self.doing);

        let is_first = self.next_line == FIRST_LINE;
        let is_due = self.is_line_due(elapsed) && audience() != Audience::Terminal;
        if is_first && audience() != Audience::Journal {
            log::info!("{text}\nit is safe to stop this with Ctrl-C, and to run it again");
        } else if is_due || is_news {
            log::info!("{text}");
        }

        if audience() == Audience::Terminal {
            let mut lines = on_terminal();
            lines.insert(self.number, printable(text.lines().next().unwrap_or_default()));
            write(&terminal_line(&lines));
        }
    }

    /// Whether a log is owed a line. If so, the next is further off.
    fn is_line_due(&mut self, elapsed: Duration) -> bool {
        if elapsed < self.next_line {
            return false;
        }

        self.next_line = elapsed + self.pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 4);
        true
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let mut lines = on_terminal();

        if lines.remove(&self.number).is_some() {
            write(&terminal_line(&lines));
        }
    }
}

/// Writes whole lines to stderr. On a terminal they go above the line that counts.
pub fn write_lines(text: &str) {
    let lines = on_terminal();

    if lines.is_empty() {
        write(text);
    } else {
        write(&format!("{ERASE_LINE}{text}{}", terminal_line(&lines)));
    }
}

fn on_terminal() -> MutexGuard<'static, BTreeMap<u64, String>> {
    ON_TERMINAL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What replaces the terminal's last line: the oldest piece of work, and how many others there are.
fn terminal_line(lines: &BTreeMap<u64, String>) -> String {
    let Some(oldest) = lines.values().next() else { return ERASE_LINE.into() };
    let count = if lines.len() > 1 { format!("[1 of {}] ", lines.len()) } else { String::new() };

    format!("{ERASE_LINE}{WRAPPING_OFF}{count}{oldest}{WRAPPING_ON}")
}

fn write(text: &str) {
    // With stderr closed there is nowhere left to complain.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gets_six_lines_in_the_first_two_hours() {
        let mut progress = Progress::start("waiting", Wait::FOREVER);
        let due: Vec<u64> = (0..7200).filter(|&second| progress.is_line_due(Duration::from_secs(second))).collect();

        assert_eq!(due, [2, 32, 152, 632, 2552, 6152]);
    }
}
