//! An HTTPS client that always verifies, and needs nothing from the C library.

use crate::net::resolver::Resolver;
use crate::sys::Host;
use crate::sys::read_file;
use crate::sys::unless_missing;
use anyhow::{Context, Result, bail};
use reqwest::blocking::Client;
use reqwest::{Certificate, Identity, redirect};
use std::sync::Arc;
use std::time::Duration;

/// Debian and Alpine, Fedora and RHEL (two), SUSE, and the rest.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
pub const PEM_LIMIT: u64 = 4 << 20;
const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// As PEM.
#[derive(Default)]
pub struct Trust {
    /// In place of the system's.
    pub authorities: Option<Vec<u8>>,
    /// A certificate and its key.
    pub client: Option<Vec<u8>>,
}

/// It follows no redirect, which would hand a token to another host.
pub fn client(host: &Host, trust: &Trust) -> Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("novanode/", env!("CARGO_PKG_VERSION")))
        .dns_resolver(Arc::new(Resolver::read(host)))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_LIMIT);
    let pem = trust.authorities.clone().map_or_else(|| system_bundle(host), Ok)?;
    let authorities = Certificate::from_pem_bundle(&pem).context("the CA certificates are damaged")?;
    if authorities.is_empty() && trust.authorities.is_some() {
        bail!("the CA file holds no PEM certificate");
    }
    for authority in authorities {
        builder = builder.add_root_certificate(authority);
    }
    if let Some(pem) = &trust.client {
        builder = builder.identity(Identity::from_pem(pem).context("the client certificate or its key is damaged")?);
    }
    builder.build().context("cannot set up TLS")
}

/// Empty where there is none, so that plain HTTP still works.
fn system_bundle(host: &Host) -> Result<Vec<u8>> {
    for path in SYSTEM_BUNDLES {
        if let Some(pem) = unless_missing(read_file(&host.path(path), PEM_LIMIT))? {
            return Ok(pem);
        }
    }
    Ok(Vec::new())
}
