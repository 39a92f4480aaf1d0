//! Which credentials to use, and the request that the controllers would make of them.

use crate::cloud_config::CredentialSource;
use crate::cloud_config::Credentials;
use crate::cloud_config::keys;
use crate::config::{CloudConfig, CredentialFile, CredentialFiles};
use crate::doctor::node::cloud_conf::CloudConf;
use crate::net::tls::{PEM_LIMIT, Trust};
use crate::sys::Host;
use crate::sys::read_file;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// The keys of cloud.conf's `[Global]`, wherever they came from.
pub struct Login {
    pub origin: String,
    settings: BTreeMap<String, String>,
    /// Where the files that they name are.
    files: Host,
}

impl Login {
    /// `--os-cloud`, else cloud.conf, which is what the controllers use, else the environment.
    pub fn find(host: &Host, os_cloud: Option<&str>, confs: &[CloudConf]) -> Result<Option<Self>> {
        if let Some(name) = os_cloud {
            let source = CredentialSource::CloudAndEnvironment(name.into());
            return Self::load(host, format!("cloud {name} in clouds.yaml"), &source).map(Some);
        }
        for conf in confs.iter().filter(|conf| conf.parsed.is_accepted()) {
            if let Some(login) = Self::of_cloud_conf(host, conf)? {
                return Ok(Some(login));
            }
        }
        let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let load = || Self::load(host, "the OS_* variables".into(), &CredentialSource::Environment);
        (is_set("OS_AUTH_URL") || is_set("OS_CLOUD")).then(load).transpose()
    }

    fn load(host: &Host, origin: String, source: &CredentialSource) -> Result<Self> {
        let Credentials { settings, files, .. } = Credentials::load(host, source, None)?;
        Ok(Self { origin, settings: settings.into_iter().map(|(key, value)| (key.into(), value)).collect(), files })
    }

    fn of_cloud_conf(host: &Host, conf: &CloudConf) -> Result<Option<Self>> {
        let (parsed, origin) = (&conf.parsed, conf.path.display().to_string());
        // An error would quote the URL, and what is left of it may end in a password.
        if parsed.settings.iter().rfind(|set| set.is_global() && set.key == "auth-url").is_some_and(|url| url.is_cut) {
            bail!("the auth-url of {origin} is cut short, so its credentials were not tried");
        }
        let mut login = Self { origin: origin.clone(), settings: BTreeMap::new(), files: host.clone() };
        if parsed.global("use-clouds").and_then(keys::boolean) == Some(true) {
            let path = parsed.global("clouds-file").unwrap_or("/etc/openstack/clouds.yaml").into();
            let file = CredentialFile::CloudsYaml { path, cloud: parsed.global("cloud").map(Into::into) };
            login = Self::load(host, origin, &CredentialSource::Files(CredentialFiles { file, password_file: None }))?;
        }
        let own = parsed.settings.iter().filter_map(|set| Some((set.key.clone(), parsed.global(&set.key)?.into())));
        login.settings.extend(own);
        Ok(login.get("auth-url").is_some().then_some(login))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn secrets(&self) -> Vec<String> {
        self.settings.iter().filter(|(key, _)| CloudConfig::is_secret(key)).map(|(_, value)| value.clone()).collect()
    }

    pub fn trust(&self) -> Result<Trust> {
        let file = |key: &str| {
            let read = self.get(key).map(|path| read_file(&self.files.path(path), PEM_LIMIT)).transpose();
            read.with_context(|| format!("the {key} of {}", self.origin))
        };
        let client =
            file("cert-file")?.zip(file("key-file")?).map(|(certificate, key)| [certificate, key].join(&b'\n'));
        Ok(Trust { authorities: file("ca-file")?.or(self.get("cafilecontents").map(Into::into)), client })
    }

    /// The body for Keystone's `POST /v3/auth/tokens`.
    pub fn request(&self) -> Result<Value> {
        let password = self.get("trustee-password").or(self.get("password"));
        let (method, proof) = match (password, self.get("token"), self.get("application-credential-secret")) {
            (Some(password), ..) => {
                let mut user = self.user()?;
                user["password"] = password.into();
                ("password", json!({"user": user}))
            }
            (_, Some(token), _) => ("token", json!({"id": token})),
            (.., Some(secret)) => {
                match (self.get("application-credential-id"), self.get("application-credential-name")) {
                    (Some(id), _) => ("application_credential", json!({"id": id, "secret": secret})),
                    (_, name) => {
                        ("application_credential", json!({"name": name, "secret": secret, "user": self.user()?}))
                    }
                }
            }
            _ => bail!("{} gives no password, token or application credential", self.origin),
        };
        let mut auth = json!({"identity": {"methods": [method], method: proof}});
        // An application credential carries its project, and Keystone refuses one that asks for a scope.
        if let Some(scope) = self.scope().filter(|_| method != "application_credential") {
            auth["scope"] = scope;
        }
        Ok(json!({"auth": auth}))
    }

    fn user(&self) -> Result<Value> {
        let id = self.get("trustee-id").or(self.get("user-id"));
        self.reference(id, "username", "user-domain").with_context(|| format!("{} names no user", self.origin))
    }

    fn scope(&self) -> Option<Value> {
        let project =
            || Some(json!({"project": self.reference(self.get("tenant-id"), "tenant-name", "tenant-domain")?}));
        self.get("trust-id").map(|id| json!({"OS-TRUST:trust": {"id": id}})).or_else(project)
    }

    /// A user or a project: by its ID, or by its name within a domain.
    fn reference(&self, id: Option<&str>, name_key: &str, domain_key: &str) -> Option<Value> {
        let domain = [domain_key, "domain"].into_iter().find_map(|key| {
            ["id", "name"].into_iter().find_map(|part| Some(json!({part: self.get(&format!("{key}-{part}"))?})))
        });
        id.map(|id| json!({"id": id})).or_else(|| Some(json!({"name": self.get(name_key)?, "domain": domain})))
    }
}
