//! Signs in, and finds Nova and Cinder in the catalog.

use super::login::Login;
use super::{failed, unavailable};
use crate::doctor::View;
use crate::doctor::api::{self, Api, Cause, Failure, items};
use crate::doctor::finding::Kind;
use crate::net::tls;
use crate::sys::Host;
use crate::text::{joined, quoted};
use serde_json::Value;
use std::collections::BTreeSet;

pub struct Session {
    pub api: Api,
    pub region: String,
    pub nova: String,
    pub cinder: String,
}

pub fn sign_in(host: &Host, login: &Login) -> View<Session> {
    let client = login.trust().and_then(|trust| tls::client(host, &trust)).map_err(unavailable)?;
    let mut api = Api::new(client, login.secrets());
    let base = login.get("auth-url").unwrap_or_default().trim_end_matches('/');
    let url = format!("{}/v3/auth/tokens", base.strip_suffix("/v3").unwrap_or(base));
    let request = login.request().map_err(unavailable)?;
    let response = api.post(&url, &request).map_err(|failure| match failure.cause {
        // Keystone says 404 of an application credential that was deleted, but also of a wrong path.
        Cause::Status(status)
            if matches!(status, 400 | 401 | 403) || failure.to_string().contains("Application Credential") =>
        {
            let fix =
                "check the secret, the user, the project and their domains; an application credential may have expired";
            let message = format!("Keystone refuses the credentials from {}", login.origin);
            Box::new(Kind::CloudCredentialsRefused.found(message, &[fix]).because([failure.to_string()]))
        }
        _ => failed("Keystone", &failure),
    })?;
    let token = response.headers().get("x-subject-token").and_then(|token| token.to_str().ok()).map(str::to_owned);
    let token = token.ok_or_else(|| unavailable(Failure::garbled(&url, "the answer has no token")))?;
    api.authorize("x-auth-token", "", &token);
    let answer = api::json(&url, response).map_err(unavailable)?;
    if !answer["token"]["project"].is_object() {
        let message = format!("Keystone knows the user from {}, but gives it no project", login.origin);
        let fix = "set tenant-id or tenant-name: cloud.conf has no project-id";
        return Err(Box::new(Kind::CloudCredentialsRefused.found(message, &[fix])));
    }
    let catalog = items(&answer["token"]["catalog"]);
    let region = region(catalog, login)?;
    let cinder = endpoint(catalog, login, &region, "Cinder", &["volumev3", "block-storage", "volume"])?;
    // The catalog may leave the version to discovery.
    let is_versioned = cinder.split('/').skip(3).any(|part| matches!(part, "v2" | "v3"));
    let cinder = if is_versioned { cinder } else { cinder + "/v3" };
    Ok(Session { api, nova: endpoint(catalog, login, &region, "Nova", &["compute"])?, cinder, region })
}

fn region_of(endpoint: &Value) -> &str {
    endpoint["region_id"].as_str().or(endpoint["region"].as_str()).unwrap_or_default()
}

/// The named one, or the only one that has servers.
fn region(catalog: &[Value], login: &Login) -> View<String> {
    let named = login.get("region");
    let services = catalog.iter().filter(|service| named.is_some() || service["type"] == "compute");
    let known: BTreeSet<&str> = services.flat_map(|service| items(&service["endpoints"])).map(region_of).collect();
    let message = match named {
        Some(region) if known.contains(region) => return Ok(region.into()),
        None if known.len() < 2 => return Ok(known.first().copied().unwrap_or_default().into()),
        Some(region) => format!("the cloud has no region {}, which {} names", quoted(region), login.origin),
        None => format!("no region is named in {}, and the cloud has several", login.origin),
    };
    let evidence = format!("the catalog has: {}", joined(known.into_iter().map(quoted), ", "));
    Err(Box::new(
        Kind::CloudRegionMissing.found(message, &["set this server's region; case matters"]).because([evidence]),
    ))
}

fn endpoint(catalog: &[Value], login: &Login, region: &str, name: &str, types: &[&str]) -> View<String> {
    let interface = login.get("os-endpoint-type").unwrap_or("public");
    let services = types.iter().flat_map(|kind| catalog.iter().filter(move |service| service["type"] == *kind));
    let here: Vec<&Value> =
        services.flat_map(|service| items(&service["endpoints"])).filter(|found| region_of(found) == region).collect();
    if let Some(url) = here.iter().find(|found| found["interface"] == interface).and_then(|found| found["url"].as_str())
    {
        return Ok(url.trim_end_matches('/').into());
    }
    let message = format!("the catalog has no {} endpoint for {name} in region {}", quoted(interface), quoted(region));
    let others =
        here.iter().filter_map(|found| Some(format!("it has one of type {}", quoted(found["interface"].as_str()?))));
    let fix = format!("check region and os-endpoint-type in {}", login.origin);
    Err(Box::new(Kind::CloudEndpointMissing.found(message, &[&fix]).because(others)))
}
