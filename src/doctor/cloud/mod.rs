//! OpenStack's account: Nova's of this server, and Cinder's of its volumes.

mod keystone;
mod login;

use super::View;
use super::api::{Cause, Failure, items, text};
use super::finding::{Finding, Kind, Side};
use super::node::Setup;
use crate::storage::block::VolumeId;
use crate::sys::Host;
use crate::uuid::Uuid;
use keystone::Session;
use login::Login;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub struct Cloud {
    /// Where the credentials came from.
    pub credentials: String,
    pub region: String,
    pub server: Uuid,
    pub server_name: Option<String>,
    pub server_status: Option<String>,
    pub volumes: Vec<CloudVolume>,
}

pub struct CloudVolume {
    pub id: VolumeId,
    /// Nova lists it among this server's.
    pub is_on_server: bool,
    pub device: Option<String>,
    /// None if Cinder has no such volume in this project.
    pub cinder: Option<CinderVolume>,
}

pub struct CinderVolume {
    pub status: String,
    pub gibibytes: u64,
    pub zone: Option<String>,
    pub is_multiattach: bool,
    pub is_here: bool,
    pub other_servers: Vec<String>,
}

/// `volumes` are those that the other views know of.
pub fn observe(host: &Host, os_cloud: Option<&str>, setup: &Setup, volumes: &BTreeSet<VolumeId>) -> View<Cloud> {
    let Some(login) = Login::find(host, os_cloud, &setup.cloud_confs).map_err(unavailable)? else {
        let why = match setup.cloud_confs.iter().find(|conf| !conf.parsed.is_accepted()) {
            Some(conf) => format!("{} does not parse, so its credentials were not tried", conf.path.display()),
            None => "there are no credentials in cloud.conf or OS_*, and no --os-cloud".into(),
        };
        return Err(skipped(&why, setup, volumes));
    };
    let session = keystone::sign_in(host, &login)?;
    let Some(server) = setup.instance.as_ref().map(|instance| instance.uuid.clone()) else {
        return Err(unavailable("Keystone accepts the credentials, but nothing says which server this is"));
    };
    let (url, nova) = (format!("{}/servers/{server}", session.nova), |failure| failed("Nova", &failure));
    let Some(answer) = session.api.get_unless(&url, &[404]).map_err(nova)? else {
        let message = format!("Nova has no server {server} in this project and region");
        let evidence = format!("asked in region {} with the credentials from {}", session.region, login.origin);
        let fix = "use the project and region of this server: with these, the cloud controller deletes the Node once it is not ready";
        return Err(Box::new(Kind::ServerNotFound.found(message, &[fix]).because([evidence])));
    };
    let about = part(&url, &answer, "server")?;
    let url = format!("{url}/os-volume_attachments");
    let attachments = session.api.get(&url).map_err(nova)?;
    let attached: BTreeMap<VolumeId, Option<String>> = (items(part(&url, &attachments, "volumeAttachments")?).iter())
        .filter_map(|entry| Some((entry["volumeId"].as_str()?.parse().ok()?, text(&entry["device"]))))
        .collect();
    // Cinder cannot be asked by the first 20 characters.
    let ids: BTreeSet<&VolumeId> = attached.keys().chain(volumes).filter(|id| id.full().is_some()).collect();
    let volume = |id: &VolumeId| {
        let (device, cinder) = (attached.get(id), ask_cinder(&session, id, &server)?);
        Ok(CloudVolume { id: id.clone(), is_on_server: device.is_some(), device: device.cloned().flatten(), cinder })
    };
    Ok(Cloud {
        volumes: ids.into_iter().map(volume).collect::<View<_>>()?,
        credentials: login.origin,
        region: session.region,
        server_name: text(&about["name"]),
        server_status: text(&about["status"]),
        server,
    })
}

fn ask_cinder(session: &Session, id: &VolumeId, server: &Uuid) -> View<Option<CinderVolume>> {
    let url = format!("{}/volumes/{id}", session.cinder);
    let Some(answer) = session.api.get_unless(&url, &[404]).map_err(|failure| failed("Cinder", &failure))? else {
        return Ok(None);
    };
    let volume = part(&url, &answer, "volume")?;
    let servers = items(&volume["attachments"]).iter().filter_map(|attachment| text(&attachment["server_id"]));
    let (here, other_servers): (Vec<String>, _) =
        servers.partition(|other| other.eq_ignore_ascii_case(server.as_str()));
    Ok(Some(CinderVolume {
        status: text(&volume["status"]).unwrap_or_default(),
        gibibytes: volume["size"].as_u64().unwrap_or_default(),
        zone: text(&volume["availability_zone"]),
        is_multiattach: volume["multiattach"] == true,
        is_here: !here.is_empty(),
        other_servers,
    }))
}

/// An answer of another shape must not pass for one that says "nothing is attached".
fn part<'a>(url: &str, answer: &'a Value, key: &str) -> View<&'a Value> {
    let found = answer.get(key).filter(|part| part.is_object() || part.is_array());
    found.ok_or_else(|| unavailable(Failure::garbled(url, format!("the answer has no `{key}`"))))
}

/// With the commands that would answer the same questions.
pub fn skipped(why: &str, setup: &Setup, volumes: &BTreeSet<VolumeId>) -> Box<Finding> {
    let server = setup.instance.as_ref().map_or("SERVER", |instance| instance.uuid.as_str());
    let mut steps = vec![
        "use --cloud with credentials, or run these where you have some:".to_owned(),
        format!("openstack server show {server} -c name -c status"),
        format!("openstack server volume list {server}"),
    ];
    let show = |id: Uuid| format!("openstack volume show {id} -c status -c size -c attachments");
    steps.extend(volumes.iter().filter_map(VolumeId::full).map(show));
    let steps: Vec<&str> = steps.iter().map(String::as_str).collect();
    Box::new(Kind::CloudNotChecked.found(format!("OpenStack was not checked: {why}"), &steps))
}

fn unavailable(error: impl std::fmt::Display) -> Box<Finding> {
    let fix = "mend that, or name other credentials with --os-cloud";
    Box::new(Kind::CloudUnavailable.found("OpenStack was not checked", &[fix]).because([format!("{error:#}")]))
}

fn failed(service: &str, failure: &Failure) -> Box<Finding> {
    let finding = match failure.cause {
        Cause::Untrusted => Kind::CloudCertificateUntrusted.found(
            format!("{service}'s certificate cannot be verified"),
            &["name the cloud's CA in ca-file, and check the host name and the clock; doctor ignores tls-insecure"],
        ),
        Cause::Unreachable => Kind::CloudUnreachable.found(
            format!("{service} cannot be reached from this node"),
            &["check DNS, routes, proxies and security groups; another os-endpoint-type may be reachable"],
        ),
        Cause::Status(500..) => (Kind::CloudUnreachable)
            .found(format!("{service} is failing"), &["try again, and then tell the cloud's operator"])
            .blaming(Side::OpenStack),
        Cause::Status(_) | Cause::Garbled => return unavailable(failure),
    };
    Box::new(finding.because([failure.to_string()]))
}
