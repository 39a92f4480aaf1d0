//! Signs in to Keystone.

use super::catalog::{Catalog, version_in};
use super::login::Login;
use super::{request_failed, unavailable};
use crate::doctor::api::{self, Api, Cause, Failure};
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::{View, forgiving};
use crate::net::tls;
use crate::sys::Host;
use reqwest::blocking::Response;
use serde::Deserialize;
use serde_json::Value;

/// A client that holds a token, and where to use it.
pub struct Session {
    pub api: Api,
    pub region: String,
    pub nova_url: String,
    /// None if the region has no Cinder.
    pub cinder_url: Option<String>,
}

/// The body of Keystone's answer. The token itself comes in a header.
#[derive(Default, Deserialize)]
struct Answer {
    token: TokenDetails,
}

#[derive(Default, Deserialize)]
struct TokenDetails {
    /// An object, if the token is good for a project.
    project: Value,
    catalog: Catalog,
}

/// Gets a token, and finds Nova and Cinder in the catalog that comes with it.
pub fn sign_in(host: &Host, login: &Login) -> View<Session> {
    let trust = login.trust().map_err(unavailable)?;
    let client = tls::client(host, &trust).map_err(unavailable)?;
    let mut api = Api::new(client, login.secrets());

    let url = tokens_url(login)?;
    let request = login.token_request().map_err(unavailable)?;
    let response = api.post(&url, &request).map_err(|failure| sign_in_failed(login, &failure))?;
    let Some(token) = token_in(&response) else {
        return Err(unavailable(Failure::garbled(&url, "the answer has no token")));
    };
    api.authorize("x-auth-token", "", token);

    let body = api::read_json(&url, response).map_err(unavailable)?;
    let TokenDetails { project, catalog } = forgiving::read::<Answer>(&body).token;
    if !project.is_object() {
        return Err(no_project(login));
    }

    let region = catalog.choose_region(login)?;
    let cinder_url = catalog.cinder_url(login, &region)?;
    let nova_url = catalog.nova_url(login, &region)?;
    Ok(Session { api, region, nova_url, cinder_url })
}

/// Where to ask for a token. The auth-url may or may not end in the API's version.
///
/// The controllers use version 3 for a trust, whatever the URL says. Otherwise they go by the URL, so to sign in by
/// another version would prove nothing.
fn tokens_url(login: &Login) -> View<String> {
    let auth_url = login.get("auth-url").unwrap_or_default().trim_end_matches('/');
    let version = version_in(auth_url).filter(|version| auth_url.ends_with(&format!("/{version}")));

    if version == Some("v2.0") && login.get("trust-id").is_none() {
        return Err(unavailable(format!(
            "the auth-url of {} ends in /v2.0, an API that Keystone removed in release 13; end it in /v3",
            login.origin
        )));
    }

    let base = version.and_then(|version| auth_url.strip_suffix(version)).unwrap_or(auth_url);
    Ok(format!("{}/v3/auth/tokens", base.trim_end_matches('/')))
}

fn token_in(response: &Response) -> Option<&str> {
    response.headers().get("x-subject-token")?.to_str().ok()
}

/// The finding for a request for a token that failed.
fn sign_in_failed(login: &Login, failure: &Failure) -> Box<Finding> {
    let is_refusal = match failure.cause {
        Cause::Status(400 | 401 | 403) => true,
        // Keystone says 404 of an application credential that was deleted, but also of a wrong path.
        Cause::Status(_) => failure.to_string().contains("Application Credential"),
        Cause::Unreachable | Cause::Untrusted | Cause::Garbled => false,
    };
    if !is_refusal {
        return request_failed("Keystone", failure);
    }

    let message = format!("Keystone refuses the credentials from {}", login.origin);
    let finding = Finding::new(Kind::CloudCredentialsRefused, message).with_evidence(failure.to_string()).with_fix(
        "check the secret, the user, the project and their domains; an application credential may have expired",
    );
    Box::new(finding)
}

/// The finding for a token that is good for no project.
fn no_project(login: &Login) -> Box<Finding> {
    let message = format!("Keystone knows the user from {}, but gives it no project", login.origin);
    let finding = Finding::new(Kind::CloudCredentialsRefused, message)
        .with_fix("set tenant-id or tenant-name: cloud.conf has no project-id");
    Box::new(finding)
}
