//! An HTTPS client that always verifies the server, and needs nothing from the C library.

use super::resolver::Resolver;
use crate::sys::{Host, read_file, unless_missing};
use anyhow::{Context, Result, bail};
use reqwest::blocking::Client;
use reqwest::redirect;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};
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
    Client::builder()
        .user_agent(concat!("novanode/", env!("CARGO_PKG_VERSION")))
        .dns_resolver(Arc::new(Resolver::read(host)))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_LIMIT)
        .use_preconfigured_tls(settings(host, trust)?)
        .build()
        .context("cannot set up TLS")
}

/// Whom to trust, and which certificate to show.
fn settings(host: &Host, trust: &Trust) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    for authority in authorities(host, trust)? {
        roots.add(authority).context("the CA certificates are damaged")?;
    }

    #[allow(deprecated, reason = "it lacks post-quantum algorithms, and is the one that reqwest brings")]
    let provider = Arc::new(ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);

    let Some(pem) = &trust.client else { return Ok(builder.with_no_client_auth()) };
    let own = own_certificate(pem, &provider).context("the client certificate or its key is damaged")?;
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))))
}

/// Our certificate, which is for the server to judge.
///
/// rustls would refuse one of X.509 version 1. `openssl x509 -req` makes those, and Kubernetes accepts them.
fn own_certificate(pem: &[u8], provider: &CryptoProvider) -> Result<CertifiedKey> {
    // The parser's own words may quote a line of the key.
    let (Ok(chain), Ok(key)) = (parse_bundle(pem), PrivateKeyDer::from_pem_slice(pem)) else {
        bail!("they are not a certificate and a private key in PEM");
    };
    if chain.is_empty() {
        bail!("there is no PEM certificate");
    }

    let own = CertifiedKey::new(chain, provider.key_provider.load_private_key(key)?);
    if own.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        bail!("the key is not that certificate's");
    }
    Ok(own)
}

/// The CAs that `trust` names, or else the system's.
fn authorities(host: &Host, trust: &Trust) -> Result<Vec<CertificateDer<'static>>> {
    let Some(pem) = &trust.authorities else { return system_authorities(host) };

    let certificates = parse_bundle(pem)?;
    if certificates.is_empty() {
        bail!("the CA file holds no PEM certificate");
    }
    Ok(certificates)
}

/// The CAs in the system's bundle. Having none is no error, so that plain HTTP still works.
fn system_authorities(host: &Host) -> Result<Vec<CertificateDer<'static>>> {
    for path in SYSTEM_BUNDLES {
        if let Some(pem) = unless_missing(read_file(&host.path(path), PEM_LIMIT))? {
            log::debug!("trusting the CAs in {path}");
            return parse_bundle(&pem);
        }
    }

    log::debug!("this system has no bundle of CAs");
    Ok(Vec::new())
}

fn parse_bundle(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok().context("the CA certificates are damaged")
}
