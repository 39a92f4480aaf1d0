//! Sends one request to the metadata service, and knows the service's standard addresses.

use super::document::{self, Instance};
use super::miss::Miss;
use crate::config::MetadataUrl;
use crate::net::resolver::Resolver;
use crate::sys::{Host, read_at_most};
use reqwest::blocking::{Client, Response};
use reqwest::{StatusCode, Url, header, redirect};
use std::error::Error;
use std::io::ErrorKind;
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};
use std::path::Path;
use std::time::Duration;

const STANDARD_IPV4_URL: &str = "http://169.254.169.254";

/// The standard IPv6 address. It is link-local, so it is asked once on each interface.
const STANDARD_IPV6_ADDRESS: &str = "fe80::a9fe:a9fe";

/// How long connecting may take. It leaves room for one lost SYN.
const CONNECT_LIMIT: Duration = Duration::from_secs(2);

/// How long a request stays open. Neutron itself waits no longer than a minute for Nova.
pub const REQUEST_LIMIT: Duration = Duration::from_secs(70);

/// A name that stands in for a link-local address, since a URL cannot carry its interface to the socket.
const LINK_LOCAL_ALIAS: &str = "link-local.invalid";

const INTERFACES_DIR: &str = "/sys/class/net";

/// How many bonds, VLANs and bridges may lie between an interface and its network card.
const MOST_INTERFACE_LAYERS: u8 = 4;

/// The URLs to ask now: the named ones, or else the standard ones, which change as interfaces come and go.
///
/// A scratch root has no standard ones.
pub fn urls(host: &Host, named: &[MetadataUrl]) -> Vec<MetadataUrl> {
    if !named.is_empty() || !host.is_live() {
        return named.to_vec();
    }

    let mut standard = vec![STANDARD_IPV4_URL.to_owned()];
    for interface in uplinks(host) {
        standard.push(format!("http://[{STANDARD_IPV6_ADDRESS}%25{interface}]"));
    }
    standard.iter().filter_map(|url| url.parse().ok()).collect()
}

/// The interfaces with a network card below them. On any other, such as a veth, a pod could answer.
fn uplinks(host: &Host) -> Vec<String> {
    let mut interfaces = host.list(INTERFACES_DIR).unwrap_or_default();
    interfaces.retain(|interface| has_card(host, interface, 0));
    interfaces
}

/// Whether an interface is a network card, or is built on one. `depth` counts the layers above it.
fn has_card(host: &Host, interface: &str, depth: u8) -> bool {
    let dir = Path::new(INTERFACES_DIR).join(interface);
    if host.exists(dir.join("device")) {
        return true;
    }
    if depth >= MOST_INTERFACE_LAYERS {
        return false;
    }

    for entry in host.list(&dir).unwrap_or_default() {
        if let Some(lower) = entry.strip_prefix("lower_")
            && has_card(host, lower, depth + 1)
        {
            return true;
        }
    }
    false
}

/// How a try failed, which decides how soon the next one may follow.
pub enum Failure {
    /// No request went out, so trying again costs the service nothing.
    NotConnected(Miss),
    /// A request went out, and counts against the service's rate limit.
    RequestFailed(Miss),
}

/// An HTTP client for one address of the service. It uses no proxy and follows no redirect.
pub struct Endpoint {
    client: Client,
    /// The document's URL.
    url: Url,
    /// The host and port as they were given, since `url` may hold `LINK_LOCAL_ALIAS`.
    host_header: String,
}

impl Endpoint {
    /// Prepares a client, and resolves the URL's host name if it has one. The service is not contacted yet.
    pub fn new(host: &Host, base: &MetadataUrl) -> Result<Self, Miss> {
        let mut url = base.base.clone();
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), document::PATH));
        let host_header = url.authority().to_owned();

        let mut builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .pool_max_idle_per_host(0);

        if let Some(address) = link_local_address(base)? {
            builder = builder.resolve(LINK_LOCAL_ALIAS, address);
            url.set_host(Some(LINK_LOCAL_ALIAS)).map_err(Miss::permanent)?;
        } else if let Some(name) = url.domain() {
            builder = builder.resolve_to_addrs(name, &resolve(host, name)?);
        }

        let client = builder.build().map_err(|error| Miss::temporary(root_cause(&error)))?;
        Ok(Self { client, url, host_header })
    }

    /// Fetches the document and reads the instance from it.
    pub fn get(&self) -> Result<Instance, Failure> {
        let request = self.client.get(self.url.clone()).header(header::HOST, &self.host_header).timeout(REQUEST_LIMIT);

        let response = request.send().map_err(classify)?;
        read_response(response).map_err(Failure::RequestFailed)
    }
}

/// The socket address of a URL that names an IPv6 address and an interface. None for any other URL.
fn link_local_address(url: &MetadataUrl) -> Result<Option<SocketAddr>, Miss> {
    let Some(interface) = &url.interface else { return Ok(None) };
    let host = url.base.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let Ok(address) = host.parse::<Ipv6Addr>() else { return Ok(None) };

    let Ok(scope) = nix::net::if_::if_nametoindex(interface.as_str()) else {
        return Err(Miss::temporary("there is no such interface"));
    };
    let port = url.base.port().unwrap_or(80);

    Ok(Some(SocketAddrV6::new(address, port, 0, scope).into()))
}

/// The addresses of a host name, by our own resolver. The client would otherwise ask glibc's NSS.
///
/// This is done before the request, so that a slow name server does not use up the time for connecting. The resolver's
/// files are read at each try, since they may be written while we wait.
fn resolve(host: &Host, name: &str) -> Result<Vec<SocketAddr>, Miss> {
    let addresses = Resolver::read_quietly(host).look_up(name).map_err(Miss::temporary)?;

    // The client fills in the URL's port.
    Ok(addresses.into_iter().map(|address| SocketAddr::new(address, 0)).collect())
}

/// Tells a failure to connect from a failure of the request itself.
fn classify(error: reqwest::Error) -> Failure {
    if error.is_connect() {
        let reason = if error.is_timeout() { "connecting timed out".into() } else { root_cause(&error) };
        return Failure::NotConnected(Miss::temporary(reason));
    }

    let reason = if error.is_timeout() { "the request timed out".into() } else { root_cause(&error) };
    Failure::RequestFailed(Miss::temporary(reason))
}

/// Reads the instance from a response, within the limit on the document's size.
fn read_response(response: Response) -> Result<Instance, Miss> {
    let status = response.status();
    if status.is_redirection() {
        return Err(Miss::temporary(format!("HTTP {status}; redirects are not followed")));
    }
    if status != StatusCode::OK {
        return Err(Miss::temporary(format!("HTTP {status}")));
    }
    if response.content_length().is_some_and(|length| length > document::LIMIT) {
        return Err(Miss::permanent("the document is larger than 1 MiB"));
    }

    match read_at_most(response, document::LIMIT, "the document") {
        Ok(body) => document::parse(&body),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(Miss::permanent(error)),
        Err(error) => Err(Miss::temporary(format!("the document is cut short ({})", root_cause(&error)))),
    }
}

/// The innermost error, such as "Connection refused". The outer ones say only that a request failed.
fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use crate::testing::host_with;

    #[test]
    fn only_interfaces_over_a_card_are_asked() {
        let files = ["eth0/device", "bond0/lower_eth0", "vlan7/lower_bond0", "lo/mtu", "veth1/mtu", "cni0/lower_veth1"];
        let files = files.map(|file| format!("/sys/class/net/{file}"));
        let (_dir, host) = host_with(&files.each_ref().map(|file| (file.as_str(), "")));
        assert_eq!(super::uplinks(&host), ["bond0", "eth0", "vlan7"]);
        assert_eq!(super::urls(&host, &[]), [], "a scratch root has no default address");
    }
}
