//! Errors that choose the exit status.

use crate::reason::Obstacle;
use std::fmt;

/// An exit status other than 0. They are ordered by which one to report when several steps fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Failed,
    NotYet,
    Refused,
    BadInput,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::NotYet => 3,
            Self::Refused => 4,
        }
    }

    /// An error that ends the command with this status.
    pub fn because(self, message: impl fmt::Display) -> anyhow::Error {
        Stop { exit: self, message: format!("{message:#}") }.into()
    }

    /// The status that an error asks for. A plain error is a failure.
    pub fn of(error: &anyhow::Error) -> Self {
        if let Some(obstacle) = error.downcast_ref::<Obstacle>() {
            return obstacle.reason.exit();
        }

        error.downcast_ref::<Stop>().map_or(Self::Failed, |stop| stop.exit)
    }
}

#[derive(Debug)]
struct Stop {
    exit: Exit,
    message: String,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Stop {}

/// Like `bail!`, with an exit status: `stop!(Refused, "...")`.
macro_rules! stop {
    ($exit:ident, $($message:tt)+) => {
        return Err($crate::exit::Exit::$exit.because(format_args!($($message)+)))
    };
}
pub(crate) use stop;
