//! Makes the Kubernetes Secret from which the controllers' manifests mount cloud.conf.

use super::{CloudConf, NamedFile, credentials};
use crate::formats::yaml;
use crate::text::{decode, printable, size};
use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, json};
use std::path::Path;

/// Where the manifests and charts of both controllers mount the Secret.
const POD_DIR: &str = "/etc/config";

/// The API server's limit on a Secret's data.
const LARGEST_DATA: usize = 1 << 20;

/// The API server's limit on annotations, less a margin. A plain `kubectl apply` keeps a copy of the object in one.
const LARGEST_TO_APPLY: usize = (256 << 10) - 1024;

/// One file in the Secret.
struct SecretFile {
    name: &'static str,
    text: String,
}

impl CloudConf {
    /// Returns the Secret's manifest, and the warnings.
    ///
    /// The Secret also carries the files that the credentials name, and its cloud.conf points to those copies.
    pub fn into_secret(mut self, name: &str, namespace: &str) -> Result<(String, Vec<String>)> {
        let mut files = Vec::new();
        for named in &self.named_files {
            let file = read_pem_file(named)?;
            self.document.replace("Global", named.key, &format!("{POD_DIR}/{}", file.name));
            files.push(file);
        }
        files.insert(0, SecretFile { name: "cloud.conf", text: self.text() });

        let manifest = manifest(name, namespace, &files)?;

        if manifest.len() > LARGEST_TO_APPLY {
            self.warnings.push("this Secret is so large that `kubectl apply` needs --server-side".into());
        }
        if !self.has_login() {
            self.warnings.push(
                "this Secret holds no credentials, and would replace those in the cluster\n\
                 add --os-cloud NAME or --from-env, or cloud-config.credentials to the config"
                    .into(),
            );
        }

        Ok((manifest, self.warnings))
    }

    /// Whether it tells the controllers where to log in, by itself or through a clouds.yaml.
    fn has_login(&self) -> bool {
        self.document.get("Global", "auth-url").is_some() || self.document.get("Global", "use-clouds").is_some()
    }
}

/// Reads a certificate or a key for the Secret, and checks that it is one.
fn read_pem_file(NamedFile { key, path, host }: &NamedFile) -> Result<SecretFile> {
    let (name, label) = match *key {
        "ca-file" => ("ca.crt", "CERTIFICATE"),
        "cert-file" => ("tls.crt", "CERTIFICATE"),
        _ => ("tls.key", "PRIVATE KEY"),
    };
    let bytes = credentials::read_required(host, Path::new(path)).with_context(|| format!("cannot add the {key}"))?;

    // Decoding drops a BOM, behind which Go would not find the first block.
    match decode(&bytes) {
        Ok(text) if text.contains(&format!("{label}-----")) => Ok(SecretFile { name, text }),
        _ => bail!("the {key} {} holds no {label} in PEM format", printable(path)),
    }
}

/// The YAML of a Secret that holds these files.
fn manifest(name: &str, namespace: &str, files: &[SecretFile]) -> Result<String> {
    let total_size: usize = files.iter().map(|file| file.text.len()).sum();
    if total_size > LARGEST_DATA {
        bail!("a Secret holds at most {}; name a CA file with only your cloud's CA", size(LARGEST_DATA as u64));
    }

    let mut data = Map::new();
    for file in files {
        data.insert(file.name.into(), STANDARD.encode(&file.text).into());
    }

    Ok(yaml::emit(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "type": "Opaque",
        "data": data,
    })))
}

/// Checks the name of a Secret by Kubernetes' rules, for the command line.
pub fn name(text: &str) -> Result<String, &'static str> {
    if text.len() > 253 || !text.split('.').all(is_dns_label) {
        return Err("expected up to 253 of a-z, 0-9, `-` and `.`, with `-` and `.` only inside");
    }
    Ok(text.into())
}

/// Checks the name of a namespace by Kubernetes' rules, for the command line.
pub fn namespace(text: &str) -> Result<String, &'static str> {
    if text.len() > 63 || !is_dns_label(text) {
        return Err("expected up to 63 of a-z, 0-9 and `-`, with `-` only inside");
    }
    Ok(text.into())
}

fn is_dns_label(text: &str) -> bool {
    let has_only_allowed = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');

    !text.is_empty() && has_only_allowed && !text.starts_with('-') && !text.ends_with('-')
}
