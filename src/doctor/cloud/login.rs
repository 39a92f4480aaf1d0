//! Which credentials to use, and the request that the controllers would make of them.

use crate::cloud_config::{CredentialSource, Credentials, keys};
use crate::config::{CloudConfig, CredentialFile, CredentialFiles};
use crate::doctor::node::cloud_conf::CloudConf;
use crate::formats::gcfg::Parsed;
use crate::net::tls::{PEM_LIMIT, Trust};
use crate::sys::{Host, read_file};
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Keystone's name for signing in with an application credential.
const APPLICATION_CREDENTIAL: &str = "application_credential";

/// One set of credentials, under the keys of cloud.conf's `[Global]`, wherever they came from.
pub struct Login {
    /// Where they came from, for messages.
    pub origin: String,
    settings: BTreeMap<String, String>,
    /// The root under which the files that they name are.
    files: Host,
}

impl Login {
    /// Finds credentials: by `--os-cloud`, else in cloud.conf, which is what the controllers use, else in `OS_*`.
    pub fn find(host: &Host, os_cloud: Option<&str>, confs: &[CloudConf]) -> Result<Option<Self>> {
        if let Some(name) = os_cloud {
            let source = CredentialSource::CloudAndEnvironment(name.into());
            return Ok(Some(Self::load(host, format!("cloud {name} in clouds.yaml"), &source)?));
        }

        for conf in confs.iter().filter(|conf| conf.parsed.is_accepted()) {
            let login = Self::from_cloud_conf(host, conf)?;
            if login.get("auth-url").is_some() {
                return Ok(Some(login));
            }
            log::debug!("passing over {}: it has no auth-url", login.origin);
        }

        if is_in_environment("OS_AUTH_URL") || is_in_environment("OS_CLOUD") {
            return Ok(Some(Self::load(host, "the OS_* variables".into(), &CredentialSource::Environment)?));
        }
        Ok(None)
    }

    /// Reads credentials from clouds.yaml or the environment.
    fn load(host: &Host, origin: String, source: &CredentialSource) -> Result<Self> {
        let Credentials { settings, files, .. } = Credentials::load(host, source, None)?;
        let settings = settings.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Ok(Self { origin, settings, files })
    }

    /// Takes the credentials in a cloud.conf. Its own keys win over those of a clouds.yaml that it names.
    fn from_cloud_conf(host: &Host, conf: &CloudConf) -> Result<Self> {
        let parsed = &conf.parsed;
        let origin = conf.path.display().to_string();

        // An error would quote the URL, and what is left of it may end in a password.
        let auth_url = parsed.settings.iter().rfind(|setting| setting.is_global() && setting.key == "auth-url");
        if auth_url.is_some_and(|setting| setting.is_cut) {
            bail!("the auth-url of {origin} is cut short, so its credentials were not tried");
        }

        let mut login = match clouds_yaml_named_by(parsed) {
            Some(source) => Self::load(host, origin, &source)?,
            None => Self { origin, settings: BTreeMap::new(), files: host.clone() },
        };
        for setting in &parsed.settings {
            if let Some(value) = parsed.global(&setting.key) {
                login.settings.insert(setting.key.clone(), value.into());
            }
        }
        Ok(login)
    }

    /// The value of a key. An empty one counts as not set.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The values that must never be shown.
    pub fn secrets(&self) -> Vec<String> {
        let secret_settings = self.settings.iter().filter(|(key, _)| CloudConfig::is_secret(key));
        secret_settings.map(|(_, value)| value.clone()).collect()
    }

    /// The authorities to trust, and the client certificate to show.
    pub fn trust(&self) -> Result<Trust> {
        let client = match (self.read_pem("cert-file")?, self.read_pem("key-file")?) {
            (Some(certificate), Some(key)) => Some([certificate, key].join(&b'\n')),
            _ => None,
        };
        let authorities = match self.read_pem("ca-file")? {
            Some(from_file) => Some(from_file),
            None => self.get("cafilecontents").map(Vec::from),
        };
        Ok(Trust { authorities, client })
    }

    /// Reads the file that `key` names. None if the key is not set.
    fn read_pem(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.get(key) else {
            return Ok(None);
        };
        let pem =
            read_file(&self.files.path(path), PEM_LIMIT).with_context(|| format!("the {key} of {}", self.origin))?;
        Ok(Some(pem))
    }

    /// The body for Keystone's `POST /v3/auth/tokens`.
    pub fn token_request(&self) -> Result<Value> {
        let (method, proof) = self.method_and_proof()?;
        log::debug!("signing in by the method {method}");
        let identity = json!({"methods": [method], method: proof});

        // An application credential carries its project, and Keystone refuses one that asks for a scope.
        if method != APPLICATION_CREDENTIAL
            && let Some(scope) = self.scope()
        {
            return Ok(json!({"auth": {"identity": identity, "scope": scope}}));
        }
        Ok(json!({"auth": {"identity": identity}}))
    }

    /// How to sign in: with a password, else a token, else an application credential.
    fn method_and_proof(&self) -> Result<(&'static str, Value)> {
        if let Some(password) = self.get("trustee-password").or(self.get("password")) {
            let mut user = self.user()?;
            user["password"] = password.into();
            return Ok(("password", json!({"user": user})));
        }

        if let Some(token) = self.get("token") {
            return Ok(("token", json!({"id": token})));
        }

        let Some(secret) = self.get("application-credential-secret") else {
            bail!("{} gives no password, token or application credential", self.origin);
        };
        let proof = match self.get("application-credential-id") {
            Some(id) => json!({"id": id, "secret": secret}),
            None => json!({"name": self.get("application-credential-name"), "secret": secret, "user": self.user()?}),
        };
        Ok((APPLICATION_CREDENTIAL, proof))
    }

    /// The user: by its ID, or by its name within a domain.
    fn user(&self) -> Result<Value> {
        if let Some(id) = self.get("trustee-id").or(self.get("user-id")) {
            return Ok(json!({"id": id}));
        }

        let Some(name) = self.get("username") else {
            bail!("{} names no user", self.origin);
        };
        Ok(json!({"name": name, "domain": self.domain("user-domain")}))
    }

    /// What the token is to be good for: a trust, or a project by its ID or by its name within a domain.
    fn scope(&self) -> Option<Value> {
        if let Some(id) = self.get("trust-id") {
            return Some(json!({"OS-TRUST:trust": {"id": id}}));
        }
        if let Some(id) = self.get("tenant-id") {
            return Some(json!({"project": {"id": id}}));
        }

        let name = self.get("tenant-name")?;
        Some(json!({"project": {"name": name, "domain": self.domain("tenant-domain")}}))
    }

    /// The domain in the keys that start with `own_prefix`, else the one that the user and the project share.
    fn domain(&self, own_prefix: &str) -> Option<Value> {
        for prefix in [own_prefix, "domain"] {
            if let Some(id) = self.get(&format!("{prefix}-id")) {
                return Some(json!({"id": id}));
            }
            if let Some(name) = self.get(&format!("{prefix}-name")) {
                return Some(json!({"name": name}));
            }
        }
        None
    }
}

/// The entry of clouds.yaml that a cloud.conf with `use-clouds` refers to.
fn clouds_yaml_named_by(parsed: &Parsed) -> Option<CredentialSource> {
    if parsed.global("use-clouds").and_then(keys::boolean) != Some(true) {
        return None;
    }

    let path = parsed.global("clouds-file").unwrap_or("/etc/openstack/clouds.yaml").into();
    let cloud = parsed.global("cloud").map(Into::into);
    Some(CredentialSource::Files(CredentialFiles {
        file: CredentialFile::CloudsYaml { path, cloud },
        password_file: None,
    }))
}

/// Whether an environment variable is set, and not empty.
fn is_in_environment(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}
