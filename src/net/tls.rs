//! An HTTPS client that always verifies the server, and needs nothing from the C library.

use super::resolver::Resolver;
use crate::sys::{Host, read_file, unless_missing};
use anyhow::{Context, Result, bail};
use reqwest::blocking::Client;
use reqwest::{Certificate, Identity, redirect};
use std::sync::Arc;
use std::time::Duration;

/// The size of the largest PEM file that is read, in bytes.
pub const PEM_LIMIT: u64 = 4 << 20;

/// Where distributions keep their bundle of CA certificates.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",                // Debian and Alpine
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora and RHEL
    "/etc/pki/tls/certs/ca-bundle.crt",                  // Fedora and RHEL
    "/etc/ssl/ca-bundle.pem",                            // SUSE
    "/etc/ssl/cert.pem",                                 // The rest
];

const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// The certificates for a connection, as PEM.
#[derive(Default)]
pub struct Trust {
    /// The CAs to trust in place of the system's.
    pub authorities: Option<Vec<u8>>,
    /// Our own certificate and its key, for a server that asks for one.
    pub client: Option<Vec<u8>>,
}

/// Builds the client. It follows no redirect, since that would hand a token to another host.
pub fn client(host: &Host, trust: &Trust) -> Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("novanode/", env!("CARGO_PKG_VERSION")))
        .dns_resolver(Arc::new(Resolver::read(host)))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_LIMIT);

    for authority in authorities(host, trust)? {
        builder = builder.add_root_certificate(authority);
    }

    if let Some(pem) = &trust.client {
        let identity = Identity::from_pem(pem).context("the client certificate or its key is damaged")?;
        builder = builder.identity(identity);
    }

    builder.build().context("cannot set up TLS")
}

/// The CAs that `trust` names, or else the system's.
fn authorities(host: &Host, trust: &Trust) -> Result<Vec<Certificate>> {
    let Some(pem) = &trust.authorities else { return system_authorities(host) };

    let certificates = parse_bundle(pem)?;
    if certificates.is_empty() {
        bail!("the CA file holds no PEM certificate");
    }
    Ok(certificates)
}

/// The CAs in the system's bundle. Having none is no error, so that plain HTTP still works.
fn system_authorities(host: &Host) -> Result<Vec<Certificate>> {
    for path in SYSTEM_BUNDLES {
        if let Some(pem) = unless_missing(read_file(&host.path(path), PEM_LIMIT))? {
            log::debug!("trusting the CAs in {path}");
            return parse_bundle(&pem);
        }
    }

    log::debug!("this system has no bundle of CAs");
    Ok(Vec::new())
}

fn parse_bundle(pem: &[u8]) -> Result<Vec<Certificate>> {
    Certificate::from_pem_bundle(pem).context("the CA certificates are damaged")
}
