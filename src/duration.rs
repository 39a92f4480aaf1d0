//! Time: how long to wait, which may be forever, and how much of that is left.

use nix::time::{ClockId, clock_gettime};
use serde::{Serialize, Serializer};
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

/// The longest wait that can be written as a duration: 100 years.
const LONGEST: Duration = Duration::from_secs(36_525 * 86_400);
/// The most bytes in a duration with units.
const LONGEST_TEXT: usize = 64;
/// The most digits in one of its numbers.
const MOST_DIGITS: usize = 10;

/// How long to wait. In a config or a flag it is written as `90`, `500ms`, `5m` or `forever`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait(pub Duration);

impl Wait {
    /// No wait at all.
    pub const NONE: Self = Self(Duration::ZERO);
    /// A wait that never runs out.
    pub const FOREVER: Self = Self(Duration::MAX);

    /// A wait of whole seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// Starts the wait now.
    pub fn start(self) -> Deadline {
        Deadline { started: Instant::now(), limit: self }
    }
}

impl FromStr for Wait {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self::FOREVER);
        }

        match parse_duration(text) {
            Some(duration) if duration <= LONGEST => Ok(Self(duration)),
            _ => Err("expected a duration such as 500ms, 30s, 5m or forever".into()),
        }
    }
}

/// Parses a bare number of seconds, or numbers with units, such as `1m 30s`.
fn parse_duration(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    if may_overflow(text) {
        return None;
    }

    // humantime reads M as months, which nobody means here.
    humantime::parse_duration(&text.to_ascii_lowercase()).ok()
}

/// Whether the text has too many numbers, or too long a one, for humantime, which panics where a sum just overflows.
fn may_overflow(text: &str) -> bool {
    // humantime reads on across a space within a number.
    let mut numbers = text.split(|c: char| !c.is_ascii_digit() && !c.is_whitespace());
    text.len() > LONGEST_TEXT || numbers.any(|number| number.trim().len() > MOST_DIGITS)
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::FOREVER => f.write_str("forever"),
            Self(duration) => humantime::format_duration(duration).fmt(f),
        }
    }
}

impl Serialize for Wait {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A wait that has started. It holds the start and not the end, since forever has none.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    started: Instant,
    /// The whole wait.
    pub limit: Wait,
}

impl Deadline {
    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The time that is left, which is zero once it has passed.
    pub fn remaining(&self) -> Duration {
        self.limit.0.saturating_sub(self.elapsed())
    }

    /// Whether no time is left.
    pub fn has_passed(&self) -> bool {
        self.remaining().is_zero()
    }
}

/// The seconds since the kernel started: the same in every process, and unmoved when the clock is set.
pub fn uptime() -> f64 {
    match clock_gettime(ClockId::CLOCK_BOOTTIME) {
        Ok(now) => Duration::from(now).as_secs_f64(),
        Err(_) => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_documented_form_and_its_own_output() {
        for (text, millis) in
            [("500ms", 500), ("30s", 30_000), ("5m", 300_000), ("5M", 300_000), ("90", 90_000), ("0.5", 500)]
        {
            let wait: Wait = text.parse().unwrap();
            assert_eq!(wait.0.as_millis(), millis, "{text}");
            assert_eq!(wait.to_string().parse(), Ok(wait));
        }
        let wordiest = Wait(LONGEST - Duration::from_nanos(1));
        assert_eq!(wordiest.to_string().parse(), Ok(wordiest));
        assert!(!"forever".parse::<Wait>().unwrap().start().has_passed());
    }

    #[test]
    fn refuses_other_text() {
        for text in [
            "",
            "-1",
            "soon",
            "nan",
            "inf",
            "1e99",
            "101years",
            "18446744073709551615s 1000ms",
            "1844674407 3709551615s 1000ms",
        ] {
            assert!(text.parse::<Wait>().is_err(), "{text}");
        }
    }
}
