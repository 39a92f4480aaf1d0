//! Host names and TLS, for the metadata service and for `doctor`.

pub mod resolver;
pub mod tls;
