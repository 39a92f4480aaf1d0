//! The error of one source of identity.

use std::fmt::Display;

/// Why a source gave no identity.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    /// The cause, as words for a message.
    pub reason: String,
    /// Whether the source is given up, because waiting will not change its answer.
    pub is_permanent: bool,
}

impl Miss {
    /// A miss that may pass, so that the source is worth asking again.
    pub fn temporary(reason: impl Display) -> Self {
        Self { reason: format!("{reason:#}"), is_permanent: false }
    }

    /// A miss that waiting will not change.
    pub fn permanent(reason: impl Display) -> Self {
        Self { reason: format!("{reason:#}"), is_permanent: true }
    }
}
