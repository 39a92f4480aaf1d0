//! Nova and Cinder, with the paths and fields of their API references. The real Keystone judges each token.

use crate::keystone::AUTH_URL;
use crate::support::http::{Reply, Request, Server};
use reqwest::blocking::Client;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

/// Status and body, by the part of the path from `servers/` or `volumes/`.
type Answers = BTreeMap<String, (u16, Value)>;

pub struct NovaAndCinder {
    answers: Arc<Mutex<Answers>>,
    pub server: Server,
}

impl NovaAndCinder {
    pub fn start(keystone: Client) -> Self {
        let answers = Arc::<Mutex<Answers>>::default();
        let (shared, mut valid) = (answers.clone(), BTreeSet::new());
        let server = Server::at("127.0.0.1:8774", move |request| {
            let token = request.head.lines().find_map(|line| line.strip_prefix("x-auth-token: ")).unwrap_or_default();
            let check = keystone.get(format!("{AUTH_URL}/auth/tokens?nocatalog"));
            let check = check.header("x-auth-token", token).header("x-subject-token", token);
            if !valid.contains(token) && check.send().unwrap().status() != 200 {
                return Reply::new(401, json!({"error": {"code": 401, "message": "no valid token"}}));
            }
            valid.insert(token.to_owned());
            let missing = (404, json!({"itemNotFound": {"code": 404, "message": "could not be found"}}));
            let (status, body) =
                resource(request).and_then(|key| shared.lock().unwrap().get(&key).cloned()).unwrap_or(missing);
            Reply::new(status, body.to_string().replace("$TOKEN", token))
        });
        Self { answers, server }
    }

    pub fn answer(&self, resource: String, status: u16, body: Value) {
        self.answers.lock().unwrap().insert(resource, (status, body));
    }
}

fn resource(request: &Request) -> Option<String> {
    let parts: Vec<&str> = request.path.trim_start_matches("/internal").split('/').skip(1).collect();
    match parts[..] {
        _ if !request.head.starts_with("GET ") => None,
        ["v2.1", "servers", ..] => Some(parts[1..].join("/")),
        ["v3", "volumes", id] | ["v3", _, "volumes", id] => Some(format!("volumes/{id}")),
        _ => None,
    }
}
