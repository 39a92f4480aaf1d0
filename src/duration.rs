//! How long to wait, which may be forever.

use serde::{Serialize, Serializer};
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

/// 100 years.
const LONGEST: Duration = Duration::from_secs(36_525 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait(pub Duration);

impl Wait {
    pub const NONE: Self = Self(Duration::ZERO);
    pub const FOREVER: Self = Self(Duration::MAX);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn start(self) -> Deadline {
        Deadline { started: Instant::now(), limit: self }
    }
}

impl FromStr for Wait {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // humantime panics where a sum just overflows.
        let may_overflow = text.len() > 64
            || text.split(|c: char| !c.is_ascii_digit() && !c.is_whitespace()).any(|number| number.trim().len() > 10);
        let parsed = match text.parse::<f64>() {
            _ if text.eq_ignore_ascii_case("forever") => return Ok(Self::FOREVER),
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) if may_overflow => None,
            // humantime reads M as months, which nobody means here.
            Err(_) => humantime::parse_duration(&text.to_ascii_lowercase()).ok(),
        };
        parsed
            .filter(|duration| *duration <= LONGEST)
            .map(Self)
            .ok_or_else(|| "expected a duration such as 500ms, 30s, 5m or forever".into())
    }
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

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    started: Instant,
    pub limit: Wait,
}

impl Deadline {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn remaining(&self) -> Duration {
        self.limit.0.saturating_sub(self.elapsed())
    }

    pub fn has_passed(&self) -> bool {
        self.remaining().is_zero()
    }
}

/// Seconds since the kernel started: the same in every process, and unmoved when the clock is set.
pub fn uptime() -> f64 {
    nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).map_or(0.0, |now| Duration::from(now).as_secs_f64())
}

/// Paces the messages of a long wait: one soon, then one now and then.
pub struct Reminder(Instant);

impl Reminder {
    pub fn new() -> Self {
        Self(Instant::now() + Duration::from_secs(2))
    }

    pub fn is_due(&mut self) -> bool {
        let due = Instant::now() >= self.0;
        if due {
            self.0 = Instant::now() + Duration::from_secs(30);
        }
        due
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
