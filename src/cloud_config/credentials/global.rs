//! Turns what a source says into the keys of `[Global]`.
//!
//! Only the keys that one login needs are written. Python's clients overlook a surplus, but the controllers' library
//! refuses a user ID beside a name or a domain, and a domain given both ways; and any password beats an application
//! credential there.

use super::given::Given;
use crate::cloud_config::keys;
use crate::text::quoted;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

const APPLICATION_SECRET: &str = "application_credential_secret";
const APPLICATION_KEYS: [&str; 3] = ["application_credential_id", "application_credential_name", APPLICATION_SECRET];
const PROJECT_IDS: [&str; 2] = ["project_id", "tenant_id"];
const PROJECT_NAMES: [&str; 2] = ["project_name", "tenant_name"];

#[derive(PartialEq)]
enum Method {
    Password,
    ApplicationCredential,
}

struct Global<'a> {
    given: &'a Given,
    settings: Vec<(&'static str, String)>,
    has_domains: bool,
}

pub fn settings(given: &Given, region: Option<&str>) -> Result<Vec<(&'static str, String)>> {
    let region = agreed_region(given, region)?;
    let url = auth_url(given, region)?;
    // The controllers, too, tell Keystone's version 2 by its URL.
    let mut global = Global { given, has_domains: !url.contains("/v2.0"), settings: vec![("auth-url", url)] };
    match method(given)? {
        Method::Password => global.add_password()?,
        Method::ApplicationCredential => global.add_application_credential()?,
    }
    global.settings.extend(region.map(|region| ("region", region.to_owned())));
    global.add_interface()?;
    global.add_tls()?;
    Ok(global.settings)
}

/// The key that a password from elsewhere stands in for.
pub fn secret_key(given: &Given) -> &'static str {
    if method(given).is_ok_and(|method| method == Method::ApplicationCredential) {
        APPLICATION_SECRET
    } else {
        "password"
    }
}

pub fn agreed_region<'a>(given: &'a Given, wanted: Option<&'a str>) -> Result<Option<&'a str>> {
    match (given.text("region_name")?, wanted) {
        (Some(own), Some(wanted)) if own != wanted => Err(given.error(
            "region_name",
            format!(
                "is {}, but the config's region is {}\nmake them the same; letter case counts",
                quoted(own),
                quoted(wanted)
            ),
        )),
        (own, wanted) => Ok(own.or(wanted)),
    }
}

fn auth_url(given: &Given, region: Option<&str>) -> Result<String> {
    const KEY: &str = "auth_url";
    let hint = "give Keystone's URL; Horizon shows it under API Access";
    let url = given.text(KEY)?.ok_or_else(|| given.missing(&[KEY], hint))?.trim();
    let url = region.map_or_else(|| url.to_owned(), |region| url.replace("{region_name}", region));
    if url.contains(['{', '}']) {
        return Err(given.error(KEY, "has an unfilled {placeholder}; only {region_name} is filled, given a region"));
    }
    match reqwest::Url::parse(&url) {
        Ok(parsed) if parsed.authority().contains('@') => {
            Err(given.error(KEY, "holds a user or a password, which would end up in logs; remove that part"))
        }
        Ok(parsed) if matches!(parsed.scheme(), "http" | "https") && url.contains("://") && !url.contains(' ') => {
            Ok(url)
        }
        _ => Err(given.error(KEY, "is not a URL such as https://keystone.example.com:5000/v3")),
    }
}

fn method(given: &Given) -> Result<Method> {
    let key = given.first(&["auth_type", "auth_plugin"]).unwrap_or("auth_type");
    let way_out = "use an application credential (`openstack application credential create`), or a password";
    match given.text(key)?.map(str::to_ascii_lowercase).as_deref() {
        Some("password" | "v2password" | "v3password") => Ok(Method::Password),
        Some("v3applicationcredential") => Ok(Method::ApplicationCredential),
        Some(other) => Err(given.error(
            key,
            format!("is {}, which OCCM and Cinder CSI cannot stay logged in with\n{way_out}", quoted(other)),
        )),
        None => match (given.first(&APPLICATION_KEYS), given.has("password")) {
            (Some(application), true) => Err(given.error(
                application,
                format!("is set beside a password\nset {} to password or v3applicationcredential", given.name(key)),
            )),
            (Some(_), false) => Ok(Method::ApplicationCredential),
            (None, false) if given.has("token") => Err(given.error("token", format!("would expire\n{way_out}"))),
            (None, _) => Ok(Method::Password),
        },
    }
}

impl Global<'_> {
    /// From the first of `sources` that is set. False if none is.
    fn copy(&mut self, key: &'static str, sources: &[&str]) -> Result<bool> {
        let value = self.given.first(sources).map(|source| self.given.text(source)).transpose()?.flatten();
        self.settings.extend(value.map(|value| (key, keys::with_lower_case_id(key, value))));
        Ok(value.is_some())
    }

    fn add_secret(&mut self, key: &'static str, source: &str) -> Result<()> {
        let given = self.given;
        let secret = given.secret(source)?.ok_or_else(|| given.missing(&[source], given.how_to_supply(source)))?;
        self.settings.push((key, secret.to_owned()));
        Ok(())
    }

    fn add_password(&mut self) -> Result<()> {
        let given = self.given;
        if let Some(key) = given.first(&APPLICATION_KEYS).filter(|_| !given.has("password")) {
            let advice = format!(
                "is set, but {} asks for a password\nmake that v3applicationcredential",
                given.name("auth_type")
            );
            return Err(given.error(key, advice));
        }
        self.add_user()?;
        self.add_secret("password", "password")?;
        if self.copy("trust-id", &["trust_id"])? {
            return match given.first(&PROJECT_IDS).or(given.first(&PROJECT_NAMES)) {
                Some(key) => Err(given.error(key, "is set beside a trust, which has its own project; remove one")),
                None => Ok(()),
            };
        }
        if self.copy("tenant-id", &PROJECT_IDS)? {
            return Ok(());
        }
        if !self.copy("tenant-name", &PROJECT_NAMES)? {
            return Err(
                given.missing(&["project_id", "project_name"], "name the project that the cluster's servers are in")
            );
        }
        self.add_domain(["tenant-domain-id", "tenant-domain-name"], ["project_domain_id", "project_domain_name"])
    }

    fn add_application_credential(&mut self) -> Result<()> {
        let [id, name, _] = APPLICATION_KEYS;
        if self.given.has("trust_id") {
            return Err(self.given.error("trust_id", "cannot be used with an application credential; remove one"));
        }
        if !self.copy("application-credential-id", &[id])? {
            if !self.copy("application-credential-name", &[name])? {
                return Err(self.given.missing(&[id, name], "`openstack application credential list` shows them"));
            }
            self.add_user()?;
        }
        self.add_secret("application-credential-secret", APPLICATION_SECRET)
    }

    fn add_user(&mut self) -> Result<()> {
        if self.copy("user-id", &["user_id"])? {
            return Ok(());
        }
        if !self.copy("username", &["username", "user_name"])? {
            let hint = "a password needs its user, and so does an application credential that is given by name";
            return Err(self.given.missing(&["username", "user_id"], hint));
        }
        self.add_domain(["user-domain-id", "user-domain-name"], ["user_domain_id", "user_domain_name"])
    }

    fn add_domain(&mut self, [id_key, name_key]: [&'static str; 2], own: [&str; 2]) -> Result<()> {
        if !self.has_domains {
            return Ok(());
        }
        let most_specific_first = [
            (id_key, own[0]),
            (name_key, own[1]),
            (id_key, "domain_id"),
            (name_key, "domain_name"),
            (id_key, "default_domain_id"),
            (name_key, "default_domain_name"),
            (id_key, "default_domain"),
        ];
        for (key, source) in most_specific_first {
            if self.copy(key, &[source])? {
                return Ok(());
            }
        }
        Err(self.given.missing(&own, "a name needs its domain; on many clouds that is named Default"))
    }

    fn add_interface(&mut self) -> Result<()> {
        let Some(key) = self.given.first(&["endpoint_type", "interface"]) else { return Ok(()) };
        let typed = self.given.text(key)?.unwrap_or_default().to_ascii_lowercase();
        match typed.strip_suffix("url").unwrap_or(&typed) {
            interface @ ("public" | "internal" | "admin") => self.settings.push(("os-endpoint-type", interface.into())),
            _ => return Err(self.given.error(key, "must be public, internal or admin")),
        }
        Ok(())
    }

    fn add_tls(&mut self) -> Result<()> {
        if self.boolean("insecure")? == Some(true) || self.boolean("verify")? == Some(false) {
            self.settings.push(("tls-insecure", "true".into()));
        } else if let Some(authority) = self.path("cacert")? {
            self.settings.push(("ca-file", authority));
        }
        match (self.path("cert")?, self.path("key")?) {
            // A certificate alone holds its key too. The controllers would ignore it unless it is named twice.
            (Some(cert), key) => self.settings.extend([("cert-file", cert.clone()), ("key-file", key.unwrap_or(cert))]),
            (None, Some(_)) => return Err(self.given.missing(&["cert"], "a client key needs its certificate")),
            (None, None) => {}
        }
        Ok(())
    }

    fn boolean(&self, key: &str) -> Result<Option<bool>> {
        let wrong =
            || self.given.error(key, format!("must be true or false; a CA goes in {}", self.given.name("cacert")));
        self.given.text(key)?.map(|text| keys::boolean(text).ok_or_else(wrong)).transpose()
    }

    fn path(&self, key: &str) -> Result<Option<String>> {
        let Some(text) = self.given.text(key)? else { return Ok(None) };
        let path = match text.strip_prefix("~/") {
            _ if Path::new(text).is_absolute() => PathBuf::from(text),
            _ if !self.given.is_interactive => return Err(self.given.error(key, "must be an absolute path")),
            Some(rest) => std::env::home_dir().context("HOME is not set")?.join(rest),
            None => std::path::absolute(text)?,
        };
        Ok(Some(path.display().to_string()))
    }
}
