//! Keystone's catalog: which regions there are, and where Nova and Cinder are in each.

use super::login::Login;
use crate::doctor::View;
use crate::doctor::finding::{Finding, Kind};
use crate::text::{joined, quoted};
use serde::Deserialize;
use std::collections::BTreeSet;

/// Nova's service type.
const COMPUTE: &str = "compute";
/// The service types that Cinder goes by, best first.
const BLOCK_STORAGE: [&str; 4] = ["volumev3", "block-storage", "block-store", "volume"];

/// The cloud's services, as Keystone sends them.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Catalog(Vec<Service>);

#[derive(Deserialize)]
struct Service {
    #[serde(rename = "type")]
    service_type: String,
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    region_id: Option<String>,
    /// The older name of `region_id`.
    region: String,
    /// `public`, `internal` or `admin`.
    interface: Option<String>,
    url: Option<String>,
}

impl Endpoint {
    fn region(&self) -> &str {
        self.region_id.as_deref().unwrap_or(&self.region)
    }
}

impl Catalog {
    /// The region to ask in: the one that the login names, or else the only one that has servers.
    pub fn choose_region(&self, login: &Login) -> View<String> {
        if let Some(named) = login.get("region") {
            let endpoints = self.0.iter().flat_map(|service| &service.endpoints);
            let regions: BTreeSet<&str> = endpoints.map(Endpoint::region).collect();
            if regions.contains(named) {
                return Ok(named.into());
            }
            let message = format!("the cloud has no region {}, which {} names", quoted(named), login.origin);
            return Err(region_missing(message, regions));
        }

        let regions: BTreeSet<&str> = self.endpoints_of(COMPUTE).map(Endpoint::region).collect();
        if regions.len() > 1 {
            let message = format!("no region is named in {}, and the cloud has several", login.origin);
            return Err(region_missing(message, regions));
        }

        let only = regions.first().copied().unwrap_or_default();
        log::debug!("no region is named, so taking the only one: {}", quoted(only));
        Ok(only.into())
    }

    /// Nova's address in a region.
    pub fn nova_url(&self, login: &Login, region: &str) -> View<String> {
        self.url(login, region, "Nova", &[COMPUTE])
    }

    /// Cinder's address in a region, with the API's version. None if the region has no Cinder at all.
    pub fn cinder_url(&self, login: &Login, region: &str) -> View<Option<String>> {
        if self.endpoints_in(region, &BLOCK_STORAGE).is_empty() {
            return Ok(None);
        }

        // The catalog may leave the version to discovery.
        let url = self.url(login, region, "Cinder", &BLOCK_STORAGE)?;
        Ok(Some(if version_in(&url).is_some() { url } else { format!("{url}/v3") }))
    }

    /// The address of the first of `service_types` that has the login's interface in the region.
    fn url(&self, login: &Login, region: &str, name: &str, service_types: &[&str]) -> View<String> {
        let in_region = self.endpoints_in(region, service_types);

        let interface = login.get("os-endpoint-type").unwrap_or("public");
        let chosen = in_region.iter().find(|endpoint| endpoint.interface.as_deref() == Some(interface));
        if let Some(Endpoint { url: Some(url), .. }) = chosen {
            return Ok(url.trim_end_matches('/').into());
        }

        let message =
            format!("the catalog has no {} endpoint for {name} in region {}", quoted(interface), quoted(region));
        let mut finding = Finding::new(Kind::CloudEndpointMissing, message)
            .with_fix(format!("check region and os-endpoint-type in {}", login.origin));
        for other in in_region.iter().filter_map(|endpoint| endpoint.interface.as_deref()) {
            finding = finding.with_evidence(format!("it has one of type {}", quoted(other)));
        }
        Err(Box::new(finding))
    }

    /// A region's endpoints, in the order of `service_types`. Old catalogs still list Cinder's removed version 1.
    fn endpoints_in(&self, region: &str, service_types: &[&str]) -> Vec<&Endpoint> {
        let mut endpoints = Vec::new();
        for service_type in service_types {
            endpoints.extend(self.endpoints_of(service_type).filter(|endpoint| endpoint.region() == region));
        }

        endpoints.retain(|endpoint| endpoint.url.as_deref().and_then(version_in) != Some("v1"));
        endpoints
    }

    /// The endpoints of one type of service, in all regions.
    fn endpoints_of(&self, service_type: &str) -> impl Iterator<Item = &Endpoint> {
        let services = self.0.iter().filter(move |service| service.service_type == service_type);
        services.flat_map(|service| &service.endpoints)
    }
}

/// The segment of a URL's path that gives an API's version, such as `v3` or `v2.1`.
pub fn version_in(url: &str) -> Option<&str> {
    let is_number = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || c == '.');

    // The path starts after the third slash.
    url.split('/').skip(3).filter(|segment| segment.strip_prefix('v').is_some_and(is_number)).last()
}

/// The finding for a region that cannot be chosen from among `regions`.
fn region_missing(message: String, regions: BTreeSet<&str>) -> Box<Finding> {
    let finding = Finding::new(Kind::CloudRegionMissing, message)
        .with_evidence(format!("the catalog has: {}", joined(regions.into_iter().map(quoted), ", ")))
        .with_fix("set this server's region; case matters");
    Box::new(finding)
}
