//! OpenStack's view: what Nova says of this server, and Cinder of its volumes.

mod catalog;
mod cinder;
mod keystone;
mod login;
mod nova;

pub use cinder::{CinderAttachment, CinderVolume, InNova};
pub use nova::NovaAttachment;

use super::View;
use super::api::{Cause, Failure};
use super::finding::{Finding, Kind, Side};
use super::forgiving::{self, non_empty};
use super::node::Setup;
use crate::storage::block::VolumeId;
use crate::sys::Host;
use crate::sys::threads::side_by_side;
use crate::uuid::Uuid;
use keystone::Session;
use login::Login;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt::Display;

/// How many volumes Cinder is asked about at once. A node can have hundreds, and each answer can take a second.
const AT_ONCE: usize = 16;

/// What OpenStack says of this server.
pub struct Cloud {
    /// Where the credentials came from.
    pub credentials_from: String,
    pub region: String,
    pub server_name: Option<String>,
    pub server_status: Option<String>,
    /// The volumes that Nova has on the server, and those that another view knows by their whole ID.
    pub volumes: Vec<CloudVolume>,
    /// Whether Nova gives the volumes' tags.
    pub has_tags: bool,
    /// Whether the region has a Cinder. A cloud with only local disks needs none.
    pub has_cinder: bool,
}

/// What Nova and Cinder say of one volume.
pub struct CloudVolume {
    pub id: VolumeId,
    /// None if Nova does not list it among this server's.
    pub nova: Option<NovaAttachment>,
    /// Cinder's record. None if Cinder has no such volume in this project, or there is no Cinder.
    pub cinder: Option<CinderVolume>,
}

/// Signs in, and asks about this server and its volumes. `known_ids` are the volumes that the other views know of.
pub fn observe(host: &Host, os_cloud: Option<&str>, setup: &Setup, known_ids: &BTreeSet<VolumeId>) -> View<Cloud> {
    let Some(login) = Login::find(host, os_cloud, &setup.cloud_confs).map_err(unavailable)? else {
        return Err(skipped(&why_no_login(setup), setup, known_ids));
    };
    log::debug!("signing in with the credentials from {}", login.origin);
    let mut session = keystone::sign_in(host, &login)?;

    let Some(instance) = &setup.instance else {
        return Err(unavailable("Keystone accepts the credentials, but nothing says which server this is"));
    };
    let Some(server) = find_server(&mut session, &instance.uuid)? else {
        return Err(server_not_found(&instance.uuid, &session, &login));
    };
    let attached = nova::attachments(&session, &instance.uuid, &server)?;
    let volumes = observe_volumes(host, &session, &instance.uuid, &attached, known_ids)?;

    Ok(Cloud {
        credentials_from: login.origin,
        region: session.region,
        server_name: non_empty(&server.name),
        server_status: non_empty(&server.status),
        volumes,
        has_tags: attached.has_tags,
        has_cinder: session.cinder_url.is_some(),
    })
}

/// Asks Nova for this server. If the catalog gives Nova's address without a version, this settles which one to use.
fn find_server(session: &mut Session, id: &Uuid) -> View<Option<nova::Server>> {
    if catalog::version_in(&session.nova_url).is_some() {
        return nova::server(session, id);
    }

    let as_listed = session.nova_url.clone();
    session.nova_url = format!("{as_listed}/v2.1");
    if let Some(server) = nova::server(session, id)? {
        return Ok(Some(server));
    }

    // A proxy may add the version itself. Nova's own root answers with an error, which changes nothing.
    session.nova_url = as_listed;
    Ok(nova::server(session, id).unwrap_or(None))
}

/// Asks Cinder about the volumes that Nova has on this server, and about the known ones.
fn observe_volumes(
    host: &Host,
    session: &Session,
    server: &Uuid,
    attached: &nova::Attachments,
    known_ids: &BTreeSet<VolumeId>,
) -> View<Vec<CloudVolume>> {
    let mut ids: BTreeSet<&VolumeId> = attached.by_volume.keys().chain(known_ids).collect();
    // Cinder cannot be asked by the first 20 characters.
    ids.retain(|id| id.full().is_some());

    let observe_one = |&id: &&VolumeId| -> View<CloudVolume> {
        let cinder = match &session.cinder_url {
            Some(url) => cinder::volume(session, url, id, server)?,
            None => None,
        };
        Ok(CloudVolume { id: id.clone(), nova: attached.by_volume.get(id).cloned(), cinder })
    };

    let mut volumes = Vec::new();
    for batch in Vec::from_iter(ids).chunks(AT_ONCE) {
        for volume in side_by_side(host, batch, observe_one) {
            volumes.push(volume?);
        }
    }
    Ok(volumes)
}

/// Reads what an answer holds under `key`, which is how Nova and Cinder wrap everything.
///
/// Unlike a field within it, the key has to be there: an answer of another shape must not pass for one that says
/// "nothing is attached".
fn content_of<T: DeserializeOwned + Default>(url: &str, answer: &Value, key: &str) -> View<T> {
    match answer.get(key) {
        Some(content) if content.is_object() || content.is_array() => Ok(forgiving::read(content)),
        _ => Err(unavailable(Failure::garbled(url, format!("the answer has no `{key}`")))),
    }
}

/// Says why no credentials were found.
fn why_no_login(setup: &Setup) -> String {
    match setup.cloud_confs.iter().find(|conf| !conf.parsed.is_accepted()) {
        Some(conf) => format!("{} does not parse, so its credentials were not tried", conf.path.display()),
        None => "there are no credentials in cloud.conf or OS_*, and no --os-cloud".into(),
    }
}

/// The finding for a cloud that was not asked. Its fix gives the commands that would answer the same questions.
pub fn skipped(why: &str, setup: &Setup, known_ids: &BTreeSet<VolumeId>) -> Box<Finding> {
    log::debug!("not asking OpenStack: {why}");
    let mut finding = Finding::new(Kind::CloudNotChecked, format!("OpenStack was not checked: {why}"));
    let Some(instance) = &setup.instance else {
        return Box::new(finding.with_fix("once this instance's identity is known, use --cloud with credentials"));
    };

    finding = finding
        .with_fix("use --cloud with credentials, or run these where you have some:")
        .with_fix(format!("openstack server show {} -c name -c status", instance.uuid))
        .with_fix(format!("openstack server volume list {}", instance.uuid));
    for id in known_ids.iter().filter_map(VolumeId::full) {
        finding = finding.with_fix(format!("openstack volume show {id} -c status -c size -c attachments"));
    }
    Box::new(finding)
}

/// The finding for a server that Nova does not show to these credentials.
fn server_not_found(server: &Uuid, session: &Session, login: &Login) -> Box<Finding> {
    let finding = Finding::new(Kind::ServerNotFound, format!("Nova has no server {server} in this project and region"))
        .with_evidence(format!("asked in region {} with the credentials from {}", session.region, login.origin))
        .with_fix(
            "use the project and region of this server: \
             with these, the cloud controller deletes the Node once it is not ready",
        );
    Box::new(finding)
}

/// The finding for an error that has no finding of its own.
fn unavailable(error: impl Display) -> Box<Finding> {
    let finding = Finding::new(Kind::CloudUnavailable, "OpenStack was not checked")
        .with_evidence(format!("{error:#}"))
        .with_fix("mend that, or name other credentials with --os-cloud");
    Box::new(finding)
}

/// The finding for a request to `service` that failed.
fn request_failed(service: &str, failure: &Failure) -> Box<Finding> {
    let finding = match failure.cause {
        Cause::Untrusted => {
            let message = format!("{service}'s certificate cannot be verified");
            Finding::new(Kind::CloudCertificateUntrusted, message).with_fix(
                "name the cloud's CA in ca-file, and check the host name and the clock; doctor ignores tls-insecure",
            )
        }
        Cause::Unreachable => {
            Finding::new(Kind::CloudUnreachable, format!("{service} cannot be reached from this node"))
                .with_fix("check DNS, routes, proxies and security groups; another os-endpoint-type may be reachable")
        }
        Cause::Status(500..) => Finding::new(Kind::CloudUnreachable, format!("{service} is failing"))
            .with_fix("try again, and then tell the cloud's operator")
            .blaming(Side::OpenStack),
        Cause::Status(_) | Cause::Garbled => return unavailable(failure),
    };
    Box::new(finding.with_evidence(failure.to_string()))
}
