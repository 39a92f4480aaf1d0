//! Host names and TLS, for the metadata service and for `doctor`.
//!
//! Neither uses the C library, so both work in a static binary on any distribution.

mod dns;
pub mod resolver;
pub mod tls;
