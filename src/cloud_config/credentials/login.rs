//! Picks the keys of `[Global]` that say who logs in, and to which project.
//!
//! Only the keys that one login needs are written. Python's clients overlook a surplus, but the controllers' library
//! refuses a user ID beside a name or a domain, and a domain given both ways; and any password beats an application
//! credential there.
//!
//! Names with underscores are the source's, and names with hyphens are cloud.conf's.

use super::global::Settings;
use super::raw::RawCredentials;
use crate::cloud_config::keys;
use crate::text::quoted;
use anyhow::Result;

const APPLICATION_ID: &str = "application_credential_id";
const APPLICATION_NAME: &str = "application_credential_name";
const APPLICATION_SECRET: &str = "application_credential_secret";
const APPLICATION_KEYS: [&str; 3] = [APPLICATION_ID, APPLICATION_NAME, APPLICATION_SECRET];

// "Tenant" is the old word for a project.
const PROJECT_IDS: [&str; 2] = ["project_id", "tenant_id"];
const PROJECT_NAMES: [&str; 2] = ["project_name", "tenant_name"];

/// The advice for a login that would not last.
const USE_A_LASTING_LOGIN: &str =
    "use an application credential (`openstack application credential create novanode`), or a password";

/// The keys for the domain of a user or of a project.
struct DomainKeys {
    id_key: &'static str,
    name_key: &'static str,
    id_source: &'static str,
    name_source: &'static str,
}

const USER_DOMAIN: DomainKeys = DomainKeys {
    id_key: "user-domain-id",
    name_key: "user-domain-name",
    id_source: "user_domain_id",
    name_source: "user_domain_name",
};

const PROJECT_DOMAIN: DomainKeys = DomainKeys {
    id_key: "tenant-domain-id",
    name_key: "tenant-domain-name",
    id_source: "project_domain_id",
    name_source: "project_domain_name",
};

/// The ways in which the controllers can stay logged in.
enum Method {
    Password,
    ApplicationCredential,
}

/// The keys of the login at the Keystone with this URL.
pub fn settings(raw: &RawCredentials, auth_url: &str) -> Result<Settings> {
    // Keystone's version 2 has no domains. The controllers, too, tell it by its URL.
    let has_domains = !auth_url.contains("/v2.0");
    let mut login = Login { raw, has_domains, settings: Vec::new() };

    match method(raw)? {
        Method::Password => {
            log::debug!("the login is by password");
            login.add_password_login()?;
        }
        Method::ApplicationCredential => {
            log::debug!("the login is by application credential");
            login.add_application_credential()?;
        }
    }

    Ok(login.settings)
}

/// The source's key that a secret from elsewhere, such as a password file, stands in for.
pub fn secret_key(raw: &RawCredentials) -> &'static str {
    match method(raw) {
        Ok(Method::ApplicationCredential) => APPLICATION_SECRET,
        Ok(Method::Password) | Err(_) => "password",
    }
}

/// The method that the source names, or else the one that its keys imply.
fn method(raw: &RawCredentials) -> Result<Method> {
    let key = raw.first_set(&["auth_type", "auth_plugin"]).unwrap_or("auth_type");
    let Some(named) = raw.text(key)? else { return implied_method(raw) };

    match named.to_ascii_lowercase().as_str() {
        "password" | "v2password" | "v3password" => Ok(Method::Password),
        "v3applicationcredential" => Ok(Method::ApplicationCredential),
        other => {
            let problem = format!("is {}, which OCCM and Cinder CSI cannot stay logged in with", quoted(other));
            Err(raw.error(key, format!("{problem}\n{USE_A_LASTING_LOGIN}")))
        }
    }
}

/// The method of a source that names none.
fn implied_method(raw: &RawCredentials) -> Result<Method> {
    if let Some(application_key) = raw.first_set(&APPLICATION_KEYS) {
        if raw.has("password") {
            let advice = format!("set {} to password or v3applicationcredential", raw.spelled("auth_type"));
            return Err(raw.error(application_key, format!("is set beside a password\n{advice}")));
        }
        return Ok(Method::ApplicationCredential);
    }

    if raw.has("token") && !raw.has("password") {
        return Err(raw.error("token", format!("would expire\n{USE_A_LASTING_LOGIN}")));
    }
    Ok(Method::Password)
}

/// A login that is being put together.
struct Login<'a> {
    raw: &'a RawCredentials,
    has_domains: bool,
    settings: Settings,
}

impl Login<'_> {
    /// Adds a user, their password, and a trust or a project.
    fn add_password_login(&mut self) -> Result<()> {
        if let Some(application_key) = self.raw.first_set(&APPLICATION_KEYS)
            && !self.raw.has("password")
        {
            let auth_type = self.raw.spelled("auth_type");
            let problem = format!("is set, but {auth_type} asks for a password\nmake that v3applicationcredential");
            return Err(self.raw.error(application_key, problem));
        }

        self.add_user()?;
        self.add_secret("password", "password")?;

        if self.raw.has("trust_id") { self.add_trust() } else { self.add_project() }
    }

    /// Adds an application credential, which has its own project. One that is given by name needs its user too.
    fn add_application_credential(&mut self) -> Result<()> {
        if self.raw.has("trust_id") {
            return Err(self.raw.error("trust_id", "cannot be used with an application credential; remove one"));
        }

        if self.raw.has(APPLICATION_ID) {
            self.copy("application-credential-id", APPLICATION_ID)?;
        } else if self.raw.has(APPLICATION_NAME) {
            self.copy("application-credential-name", APPLICATION_NAME)?;
            self.add_user()?;
        } else {
            let hint = "`openstack application credential list` shows them";
            return Err(self.raw.missing(&[APPLICATION_ID, APPLICATION_NAME], hint));
        }

        self.add_secret("application-credential-secret", APPLICATION_SECRET)
    }

    /// Adds the user: by ID, or else by name and domain.
    fn add_user(&mut self) -> Result<()> {
        if self.raw.has("user_id") {
            return self.copy("user-id", "user_id");
        }

        let Some(source) = self.raw.first_set(&["username", "user_name"]) else {
            let hint = "a password needs its user, and so does an application credential that is given by name";
            return Err(self.raw.missing(&["username", "user_id"], hint));
        };
        self.copy("username", source)?;
        self.add_domain(&USER_DOMAIN, &PROJECT_DOMAIN)
    }

    /// Adds the trust, beside which there may be no project.
    fn add_trust(&mut self) -> Result<()> {
        self.copy("trust-id", "trust_id")?;

        if let Some(project_key) = self.raw.first_set(&PROJECT_IDS).or(self.raw.first_set(&PROJECT_NAMES)) {
            return Err(self.raw.error(project_key, "is set beside a trust, which has its own project; remove one"));
        }
        Ok(())
    }

    /// Adds the project: by ID, or else by name and domain.
    fn add_project(&mut self) -> Result<()> {
        if let Some(source) = self.raw.first_set(&PROJECT_IDS) {
            return self.copy("tenant-id", source);
        }

        let Some(source) = self.raw.first_set(&PROJECT_NAMES) else {
            let hint = "name the project that the cluster's servers are in";
            return Err(self.raw.missing(&["project_id", "project_name"], hint));
        };
        self.copy("tenant-name", source)?;
        self.add_domain(&PROJECT_DOMAIN, &USER_DOMAIN)
    }

    /// Adds the domain that a name belongs to, in one way only. `other` is only offered, if that one is missing.
    fn add_domain(&mut self, domain: &DomainKeys, other: &DomainKeys) -> Result<()> {
        if !self.has_domains {
            return Ok(());
        }

        let most_specific_first = [
            (domain.id_key, domain.id_source),
            (domain.name_key, domain.name_source),
            (domain.id_key, "domain_id"),
            (domain.name_key, "domain_name"),
            (domain.id_key, "default_domain_id"),
            (domain.name_key, "default_domain_name"),
            (domain.id_key, "default_domain"),
        ];
        for (key, source) in most_specific_first {
            if self.raw.has(source) {
                return self.copy(key, source);
            }
        }

        let hint = format!("a name needs its domain; {}", self.likely_domain(domain, other)?);
        Err(self.raw.missing(&[domain.id_source, domain.name_source], hint))
    }

    /// What a missing domain probably is. It is not taken unasked, since two domains may each have such a name.
    fn likely_domain(&self, missing: &DomainKeys, other: &DomainKeys) -> Result<String> {
        for (wanted, given) in [(missing.id_source, other.id_source), (missing.name_source, other.name_source)] {
            if let Some(value) = self.raw.text(given)? {
                let wanted = self.raw.spelled(wanted);
                return Ok(format!(
                    "if the user and the project are in the same one, set {wanted} to {}",
                    quoted(value)
                ));
            }
        }

        Ok("on many clouds that is named Default".into())
    }

    /// Adds `key`, with the value of `source` if that is set.
    fn copy(&mut self, key: &'static str, source: &str) -> Result<()> {
        if let Some(value) = self.raw.text(source)? {
            self.settings.push((key, keys::with_lower_case_id(key, value)));
        }
        Ok(())
    }

    /// Adds `key`, with the secret in `source`, which must be set.
    fn add_secret(&mut self, key: &'static str, source: &str) -> Result<()> {
        let Some(secret) = self.raw.secret(source)? else {
            return Err(self.raw.missing(&[source], self.raw.how_to_supply(source)));
        };

        self.settings.push((key, secret.to_owned()));
        Ok(())
    }
}
