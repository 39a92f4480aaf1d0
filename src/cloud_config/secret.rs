//! The Kubernetes Secret that the controllers' manifests mount.

use crate::cloud_config::CloudConf;
use crate::cloud_config::credentials;
use crate::text::{printable, size};
use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, json};
use std::path::Path;

/// Where the manifests and charts of both controllers mount it.
const POD_DIR: &str = "/etc/config";
/// The API server's limit on a Secret's data.
const LARGEST_DATA: usize = 1 << 20;
/// Its limit on annotations, in one of which a plain `kubectl apply` keeps a copy of the object.
const LARGEST_TO_APPLY: usize = 256 << 10;

impl CloudConf {
    /// The manifest, and the warnings. It carries the files that the credentials name.
    pub fn into_secret(mut self, name: &str, namespace: &str) -> Result<(String, Vec<String>)> {
        let mut files = Vec::new();
        for (key, path, host) in self.files() {
            let (name, label) = match key {
                "ca-file" => ("ca.crt", "CERTIFICATE"),
                "cert-file" => ("tls.crt", "CERTIFICATE"),
                _ => ("tls.key", "PRIVATE KEY"),
            };
            let bytes = credentials::read(host, Path::new(path)).with_context(|| format!("cannot add the {key}"))?;
            // Go would not find a first block behind a BOM.
            let pem = crate::text::decode(&bytes).ok().filter(|text| text.contains(&format!("{label}-----")));
            let pem = pem.with_context(|| format!("the {key} {} holds no {label} in PEM format", printable(path)))?;
            files.push((key, name, pem));
        }
        for (key, name, _) in &files {
            self.document.replace("Global", key, &format!("{POD_DIR}/{name}"));
        }
        let mut contents = vec![("cloud.conf", self.text())];
        contents.extend(files.into_iter().map(|(_, name, pem)| (name, pem)));
        if contents.iter().map(|(_, text)| text.len()).sum::<usize>() > LARGEST_DATA {
            bail!("a Secret holds at most {}; name a CA file with only your cloud's CA", size(LARGEST_DATA as u64));
        }
        let data: Map<_, _> =
            contents.iter().map(|(name, text)| ((*name).into(), STANDARD.encode(text).into())).collect();
        let manifest = crate::formats::yaml::emit(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace},
            "type": "Opaque",
            "data": data,
        }));
        if manifest.len() > LARGEST_TO_APPLY - 1024 {
            self.warnings.push("this Secret is so large that `kubectl apply` needs --server-side".into());
        }
        if ["auth-url", "use-clouds"].iter().all(|key| self.document.get("Global", key).is_none()) {
            self.warnings.push(
                "this Secret holds no credentials, and would replace those in the cluster\n\
                 add --os-cloud NAME or --from-env, or cloud-config.credentials to the config"
                    .into(),
            );
        }
        Ok((manifest, self.warnings))
    }
}

pub fn name(text: &str) -> Result<String, &'static str> {
    let fits = text.len() <= 253 && text.split('.').all(is_label);
    fits.then(|| text.into()).ok_or("expected up to 253 of a-z, 0-9, `-` and `.`, with `-` and `.` only inside")
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let fits = text.len() <= 63 && is_label(text);
    fits.then(|| text.into()).ok_or("expected up to 63 of a-z, 0-9 and `-`, with `-` only inside")
}

fn is_label(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(is_allowed) && text.trim_matches('-') == text
}
