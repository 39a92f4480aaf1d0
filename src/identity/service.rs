//! One request to the metadata service, and where to send it.

use super::Miss;
use super::document::{self, Instance};
use crate::config::MetadataUrl;
use crate::sys::Host;
use crate::sys::read_at_most;
use reqwest::blocking::Client;
use reqwest::{StatusCode, header, redirect};
use std::net::{Ipv6Addr, SocketAddrV6};
use std::path::Path;
use std::time::Duration;

const IPV4: &str = "http://169.254.169.254";
const IPV6: &str = "fe80::a9fe:a9fe";
/// Room for one lost SYN.
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// Stands in for a link-local address, since a URL cannot carry its interface to the socket.
const ZONED_HOST: &str = "link-local.invalid";

/// The URLs to ask now: the named ones, else the standard ones. Interfaces come and go.
pub fn urls(host: &Host, named: &[MetadataUrl]) -> Vec<MetadataUrl> {
    if !named.is_empty() || !host.is_live() {
        return named.to_vec();
    }
    let link_local = uplinks(host).into_iter().map(|interface| format!("http://[{IPV6}%25{interface}]"));
    [IPV4.to_owned()].into_iter().chain(link_local).filter_map(|url| url.parse().ok()).collect()
}

/// Interfaces with a network card below them. On any other, such as a veth, a pod could answer.
fn uplinks(host: &Host) -> Vec<String> {
    fn has_card(host: &Host, interface: &str, depth: u8) -> bool {
        let dir = Path::new("/sys/class/net").join(interface);
        let below = |entry: &String| entry.strip_prefix("lower_").is_some_and(|lower| has_card(host, lower, depth + 1));
        host.exists(dir.join("device")) || depth < 4 && host.list(&dir).unwrap_or_default().iter().any(below)
    }
    host.list("/sys/class/net").unwrap_or_default().into_iter().filter(|name| has_card(host, name, 0)).collect()
}

pub enum Failure {
    /// No request went out, so trying again costs the service nothing.
    NotConnected(Miss),
    Answered(Miss),
}

pub struct Endpoint {
    client: Client,
    url: reqwest::Url,
    authority: String,
    limit: Duration,
}

impl Endpoint {
    pub fn new(base: &MetadataUrl, limit: Duration) -> Result<Self, Miss> {
        let mut url = base.base.clone();
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), document::PATH));
        let authority = url.authority().to_owned();
        let mut client = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .pool_max_idle_per_host(0);
        let address = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse::<Ipv6Addr>().ok());
        if let (Some(interface), Some(address)) = (&base.interface, address) {
            let scope = nix::net::if_::if_nametoindex(interface.as_str())
                .map_err(|_| Miss::for_now("there is no such interface"))?;
            client = client.resolve(ZONED_HOST, SocketAddrV6::new(address, url.port().unwrap_or(80), 0, scope).into());
            url.set_host(Some(ZONED_HOST)).map_err(Miss::for_good)?;
        }
        Ok(Self { client: client.build().map_err(|error| Miss::for_now(root_cause(&error)))?, url, authority, limit })
    }

    pub fn get(&self) -> Result<Instance, Failure> {
        let request = self.client.get(self.url.clone()).header(header::HOST, &self.authority).timeout(self.limit);
        match request.send() {
            Ok(response) => read(response).map_err(Failure::Answered),
            Err(error) if error.is_connect() && error.is_timeout() => {
                Err(Failure::NotConnected(Miss::for_now("connecting timed out")))
            }
            Err(error) if error.is_connect() => Err(Failure::NotConnected(Miss::for_now(root_cause(&error)))),
            Err(error) if error.is_timeout() => Err(Failure::Answered(Miss::for_now("the request timed out"))),
            Err(error) => Err(Failure::Answered(Miss::for_now(root_cause(&error)))),
        }
    }
}

fn read(response: reqwest::blocking::Response) -> Result<Instance, Miss> {
    match response.status() {
        StatusCode::OK => {}
        status if status.is_redirection() => {
            return Err(Miss::for_now(format!("HTTP {status}; redirects are not followed")));
        }
        status => return Err(Miss::for_now(format!("HTTP {status}"))),
    }
    if response.content_length().is_some_and(|length| length > document::LIMIT) {
        return Err(Miss::for_good("the document is larger than 1 MiB"));
    }
    match read_at_most(response, document::LIMIT, "the document") {
        Ok(body) => document::parse(&body),
        Err(error) if error.kind() == std::io::ErrorKind::FileTooLarge => Err(Miss::for_good(error)),
        Err(error) => Err(Miss::for_now(format!("the document is cut short ({})", root_cause(&error)))),
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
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
