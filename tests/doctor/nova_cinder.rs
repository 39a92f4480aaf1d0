//! Nova and Cinder, with the paths, fields and statuses of Nova 31 and Cinder 26. The real Keystone judges each token.

use crate::keystone::AUTH_URL;
use crate::support::http::{Reply, Request, Server};
use reqwest::blocking::Client;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

const PROJECT: &str = "0f5c2d7e1a9b4c38a6e0d4b7f2c9e1a3";
const USER: &str = "6b0e4d1f93a74c52b8d7e2a5c1f09d34";
/// The minor microversion of Nova 31. Below `/old`, the mock plays a Nova from before tags were listed.
const NEWEST_NOVA: u32 = 100;
const OLD_NOVA: u32 = 60;

/// Status and body, by the part of the path from `servers/`, `volumes/` or `attachments`.
type Answers = BTreeMap<String, (u16, Value)>;

pub struct NovaAndCinder {
    answers: Arc<Mutex<Answers>>,
    pub server: Server,
}

impl NovaAndCinder {
    pub fn start(keystone: Client) -> Self {
        let answers = Arc::<Mutex<Answers>>::default();
        let shared = answers.clone();
        let mut valid = BTreeSet::new();

        let server = Server::at("127.0.0.1:8774", move |request| {
            let token = header(request, "x-auth-token");
            let check = keystone.get(format!("{AUTH_URL}/auth/tokens?nocatalog"));
            let check = check.header("x-auth-token", token).header("x-subject-token", token);
            if !valid.contains(token) && check.send().unwrap().status() != 200 {
                let message = "The request you have made requires authentication.";
                return Reply::new(401, json!({"error": {"code": 401, "title": "Unauthorized", "message": message}}));
            }
            valid.insert(token.to_owned());

            let (status, body) = respond(request, &shared.lock().unwrap());
            Reply::new(status, body.to_string().replace("$TOKEN", token))
        });
        Self { answers, server }
    }

    pub fn answer(&self, resource: String, status: u16, body: Value) {
        self.answers.lock().unwrap().insert(resource, (status, body));
    }

    /// Changes the body of an answer that was given before.
    pub fn edit(&self, resource: &str, change: impl FnOnce(&mut Value)) {
        change(&mut self.answers.lock().unwrap().get_mut(resource).expect(resource).1);
    }
}

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
}

/// The 70 in a request for `compute 2.70`, and 0 in one that names no microversion.
fn minor_version(request: &Request) -> u32 {
    header(request, "openstack-api-version").split_once('.').map_or(0, |(_, minor)| minor.parse().unwrap())
}

fn respond(request: &Request, answers: &Answers) -> (u16, Value) {
    assert!(request.head.starts_with("GET "), "doctor only reads: {}", request.head);
    let newest = if request.path.starts_with("/old/") { OLD_NOVA } else { NEWEST_NOVA };
    let version = minor_version(request);

    let stored = |resource: String| answers.get(&resource).cloned();
    let fault =
        |status: u16, kind: &str, message: String| (status, json!({kind: {"code": status, "message": message}}));
    let not_found = |what: String| fault(404, "itemNotFound", format!("{what} could not be found."));

    let path = request.path.trim_start_matches("/internal").trim_start_matches("/old");
    let mut parts: Vec<&str> = path.split('/').skip(1).collect();
    // Cinder's paths may have the project's ID.
    if parts.len() > 2 && parts[0] == "v3" && parts[1].len() == PROJECT.len() {
        parts.remove(1);
    }

    match parts[..] {
        ["v2.1", ..] if version > newest => {
            fault(406, "computeFault", format!("Version 2.{version} is not supported by the API."))
        }
        ["v2.1", "servers", id, ..] => match stored(parts[1..].join("/")) {
            Some((status, body)) => (status, as_of_version(body, version)),
            None => not_found(format!("Instance {id}")),
        },
        ["servers", ..] => (300, json!({"choices": [{"id": "v2.1", "status": "CURRENT"}]})),
        ["v3", "volumes", id] => stored(format!("volumes/{id}")).unwrap_or_else(|| not_found(format!("Volume {id}"))),
        ["v3", query] if query.starts_with("attachments?") && version >= 27 => {
            stored(query.into()).unwrap_or((200, json!({"attachments": []})))
        }
        _ => not_found("The resource".into()),
    }
}

/// Takes out of a list of attachments the fields that came with later microversions.
fn as_of_version(mut body: Value, version: u32) -> Value {
    for attachment in body.get_mut("volumeAttachments").and_then(Value::as_array_mut).into_iter().flatten() {
        for (field, since) in [("tag", 70), ("delete_on_termination", 79)] {
            if version < since {
                attachment.as_object_mut().unwrap().remove(field);
            }
        }
    }
    body
}

/// A server that runs from an image, and has these volumes.
pub fn server(id: &str, name: &str, volumes: &[&str]) -> Value {
    json!({"server": {
        "id": id, "name": name, "status": "ACTIVE", "tenant_id": PROJECT, "user_id": USER, "metadata": {},
        "image": {"id": "2d9a7c41-0b6e-4f83-9c15-7e3a5b8d0f62", "links": []}, "flavor": {"id": "m1", "links": []},
        "addresses": {}, "config_drive": "True", "key_name": null, "OS-EXT-AZ:availability_zone": "zone-a",
        "OS-EXT-STS:task_state": null, "OS-EXT-STS:vm_state": "active", "OS-EXT-STS:power_state": 1,
        "os-extended-volumes:volumes_attached": volumes.iter().map(|id| json!({"id": id})).collect::<Value>(),
    }})
}

/// One of a server's volumes, with the fields of the latest microversion that doctor asks for.
pub fn server_volume(server: &str, id: &str, device: &str) -> Value {
    json!({"id": id, "volumeId": id, "serverId": server, "device": device, "tag": null, "delete_on_termination": false})
}

/// A volume with complete attachments to these servers. Its zone is not Nova's, as on many a healthy cloud.
pub fn volume(id: &str, status: &str, servers: &[&str]) -> Value {
    // Its `id` is the volume's too.
    let attachment = |server: &&str| {
        json!({
            "id": id, "attachment_id": attachment_id(server), "volume_id": id, "server_id": server,
            "host_name": null, "device": "/dev/vdb", "attached_at": "2026-03-01T09:00:00.000000",
        })
    };
    json!({
        "id": id, "status": status, "size": 1, "availability_zone": "nova", "name": "data", "metadata": {},
        "created_at": "2026-03-01T08:00:00.000000", "updated_at": "2026-03-01T09:00:01.000000",
        "volume_type": "__DEFAULT__", "user_id": USER, "os-vol-tenant-attr:tenant_id": PROJECT,
        "bootable": "false", "encrypted": false, "multiattach": false,
        "attachments": servers.iter().map(attachment).collect::<Value>(),
    })
}

/// The ID of Cinder's record of an attachment to this server.
pub fn attachment_id(server: &str) -> String {
    format!("a77ac4ed{}", server.get(8..).unwrap_or_default())
}
