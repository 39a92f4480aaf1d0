//! A real Keystone on SQLite, behind TLS, with one project and one user who is only a member of it.

use crate::support::eventually;
use crate::support::process::{Daemon, run};
use crate::world::provided;
use base64::Engine;
use reqwest::blocking::Client;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::process::Command;

pub const AUTH_URL: &str = "https://keystone.test:5000/v3";
/// Every secret starts with this.
pub const SECRET: &str = "hunter2";
/// With all that cloud.conf's quoting can get wrong.
pub const PASSWORD: &str = "hunter2#; \"é\\";
pub const APPLICATION_SECRET: &str = "hunter2-application";
/// Type, region, interface and URL. Nothing listens on port 9.
const ENDPOINTS: [(&str, &str, &str, &str); 16] = [
    ("compute", "RegionOne", "public", "http://127.0.0.1:8774/v2.1"),
    ("compute", "RegionOne", "internal", "http://127.0.0.1:8774/internal/v2.1"),
    ("compute", "RegionTwo", "public", "http://127.0.0.1:9/v2.1"),
    ("volumev3", "RegionOne", "public", "http://127.0.0.1:8774/v3/$(project_id)s"),
    ("volumev3", "RegionTwo", "public", "http://127.0.0.1:9/v3/$(project_id)s"),
    ("block-storage", "RegionOne", "internal", "http://127.0.0.1:8774/internal"),
    ("compute", "RegionOne", "admin", "http://127.0.0.1:8774/v2.1"),
    ("compute", "Unversioned", "public", "http://127.0.0.1:8774/"),
    ("block-store", "Unversioned", "public", "http://127.0.0.1:8774"),
    ("compute", "Old", "public", "http://127.0.0.1:8774/old/v2.1"),
    ("volumev3", "Old", "public", "http://127.0.0.1:8774/v3/$(project_id)s"),
    ("compute", "NoCinder", "public", "http://127.0.0.1:8774/v2.1"),
    ("volume", "NoCinder", "public", "http://127.0.0.1:8774/v1/$(project_id)s"),
    ("compute", "Slow", "public", "http://127.0.0.1:8774/v2.1"),
    ("volumev3", "Slow", "public", "http://127.0.0.1:8776/v3"),
    ("volumev2", "Slow", "public", "http://127.0.0.1:9/v2"),
];

pub struct Keystone {
    pub client: Client,
    /// As PEM.
    pub authority: Vec<u8>,
    pub user: String,
    pub project: String,
    pub application_credential: String,
    pub trust: String,
    _daemon: Daemon,
}

fn program(name: &str, dir: &Path) -> Command {
    let mut command = Command::new(provided("NOVANODE_KEYSTONE").join("bin").join(name));
    command.env_clear().env("OS_KEYSTONE_CONFIG_DIR", dir).current_dir(dir);
    command
}

/// None while Keystone does not answer.
pub fn token(client: &Client, user: &str, password: &str, project: &str) -> Option<String> {
    let named = |name: &str| json!({"name": name, "domain": {"id": "default"}});
    let mut user = named(user);
    user["password"] = password.into();
    let identity = json!({"methods": ["password"], "password": {"user": user}});
    let body = json!({"auth": {"identity": identity, "scope": {"project": named(project)}}});
    let request = client.post(format!("{AUTH_URL}/auth/tokens")).header("content-type", "application/json");
    let answer = request.body(body.to_string()).send().ok()?;
    assert_eq!(answer.status(), 201, "{}", answer.text().unwrap());
    Some(answer.headers()["x-subject-token"].to_str().unwrap().into())
}

impl Keystone {
    /// Its config, keys, certificates and database.
    pub fn prepare(dir: &Path) {
        let (keys, at) = (dir.join("keys"), dir.display());
        fs::create_dir_all(&keys).unwrap();
        fs::write(keys.join("0"), base64::prelude::BASE64_URL_SAFE.encode([7; 32])).unwrap();
        let repositories = ["fernet_tokens", "fernet_receipts", "credential"];
        let config = repositories.map(|section| format!("[{section}]\nkey_repository = {at}/keys\n")).concat()
            + &format!("[database]\nconnection = sqlite:///{at}/keystone.db\n[identity]\npassword_hash_rounds = 4\n");
        fs::write(dir.join("keystone.conf"), config).unwrap();
        for certificate in [
            "-subj /CN=authority -keyout ca.key -out ca.crt",
            "-subj /CN=keystone -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
             -addext subjectAltName=DNS:keystone.test -addext basicConstraints=CA:FALSE",
        ] {
            let arguments = format!("req -x509 -newkey rsa:2048 -nodes {certificate}");
            run(Command::new("openssl").current_dir(dir).args(arguments.split_whitespace()));
        }
        for step in ["db_sync", "bootstrap --bootstrap-password admin --bootstrap-region-id RegionOne"] {
            run(program("keystone-manage", dir).args(["--config-file", "keystone.conf"]).args(step.split(' ')));
        }
    }

    pub fn start(dir: &Path) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doctor/tools/serve_keystone.py");
        let mut daemon = Daemon::start(program("python", dir).arg(script), &dir.join("keystone.log"));
        let authority = fs::read(dir.join("ca.crt")).unwrap();
        let builder = Client::builder().no_proxy().resolve("keystone.test", ([127, 0, 0, 1], 0).into());
        let client = builder.add_root_certificate(reqwest::Certificate::from_pem(&authority).unwrap()).build().unwrap();
        let admin = eventually("Keystone answers", || {
            assert!(!daemon.has_ended(), "Keystone died; see the log in {}", dir.display());
            token(&client, "admin", "admin", "admin")
        });
        let call = |token: &str, method: &str, path: &str, body: Value| {
            let request = client.request(method.parse().unwrap(), format!("{AUTH_URL}/{path}"));
            let request = request.header("x-auth-token", token).header("content-type", "application/json");
            let answer = request.body(body.to_string()).send().unwrap();
            assert!(answer.status().is_success(), "{path}: {}", answer.text().unwrap());
            serde_json::from_str::<Value>(&answer.text().unwrap()).unwrap_or_default()
        };
        let create = |token: &str, parent: &str, kind: &str, object: Value| {
            let created = call(token, "POST", &format!("{parent}{kind}s"), json!({kind: object}));
            created[kind]["id"].as_str().unwrap().to_owned()
        };
        for region in ["RegionTwo", "Unversioned", "Old", "NoCinder", "Slow"] {
            create(&admin, "", "region", json!({"id": region}));
        }
        for (kind, region, interface, url) in ENDPOINTS {
            let service = create(&admin, "", "service", json!({"type": kind}));
            let endpoint = json!({"service_id": service, "region_id": region, "interface": interface, "url": url});
            create(&admin, "", "endpoint", endpoint);
        }
        let project = create(&admin, "", "project", json!({"name": "kube", "domain_id": "default"}));
        let user = create(&admin, "", "user", json!({"name": "kube", "domain_id": "default", "password": PASSWORD}));
        let member = call(&admin, "GET", "roles?name=member", json!({}))["roles"][0]["id"].clone();
        call(&admin, "PUT", &format!("projects/{project}/users/{user}/roles/{}", member.as_str().unwrap()), json!({}));

        let own = token(&client, "kube", PASSWORD, "kube").unwrap();
        let credential = json!({"name": "controllers", "secret": APPLICATION_SECRET});
        let application_credential = create(&own, &format!("users/{user}/"), "application_credential", credential);
        let trust = json!({
            "trustor_user_id": user, "trustee_user_id": user, "project_id": project,
            "roles": [{"id": member}], "impersonation": true,
        });
        let trust = create(&own, "OS-TRUST/", "trust", trust);
        Self { client, authority, user, project, application_credential, trust, _daemon: daemon }
    }
}
