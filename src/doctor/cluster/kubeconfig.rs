//! From a kubeconfig to a connection.

use crate::doctor::api::Api;
use crate::formats::yaml::{self, Node};
use crate::net::tls::{self, PEM_LIMIT, Trust};
use crate::sys::FILE_LIMIT;
use crate::sys::Host;
use crate::sys::read_file;
use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use std::path::Path;

const NODE_USER: &[u8] = b"system:node:";

pub struct Kubeconfig {
    pub server: String,
    trust: Trust,
    token: Option<String>,
}

impl Kubeconfig {
    /// `files` is where the paths in it lead.
    pub fn read(files: &Host, path: &Path) -> Result<Self> {
        let bytes = read_file(&files.path(path), FILE_LIMIT)?;
        // The parser's own words may quote a key or a token.
        let document = yaml::parse_forgiving("", &bytes).map_err(|_| anyhow!("it is not YAML"))?;
        let context = entry(&document, "context", word(&document, "current-context"))?;
        let cluster = entry(&document, "cluster", word(context, "cluster"))?;
        let user = entry(&document, "user", word(context, "user"))?;
        let file = |name: &str| read_file(&files.path(path.with_file_name("").join(name)), PEM_LIMIT);
        let pem = |owner: &Node, key: &str| match word(owner, &format!("{key}-data")) {
            Some(data) => decode(data).map(Some).with_context(|| format!("its {key}-data is not base64")),
            None => Ok(word(owner, key).map(file).transpose()?),
        };
        let client = pem(user, "client-certificate")?.zip(pem(user, "client-key")?);
        let token_file = word(user, "tokenFile").map(file).transpose()?;
        let token = token_file.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        let token = token.or(word(user, "token").map(Into::into));
        if client.is_none() && token.is_none() {
            bail!("its user has no client certificate or token, and novanode runs no credential plugin");
        }
        let server = word(cluster, "server").context("it names no server")?.trim_end_matches('/').to_owned();
        let client = client.map(|(certificate, key)| [certificate, key].join(&b'\n'));
        Ok(Self { server, trust: Trust { authorities: pem(cluster, "certificate-authority")?, client }, token })
    }

    pub fn connect(&self, host: &Host) -> Result<Api> {
        let mut api = Api::new(tls::client(host, &self.trust)?, Vec::new());
        if let Some(token) = &self.token {
            api.authorize("authorization", "Bearer ", token);
        }
        Ok(api)
    }

    /// The Node that the certificate was issued to. In DER, the byte before a short string is its length.
    pub fn node_name(&self) -> Option<String> {
        let pem = String::from_utf8_lossy(self.trust.client.as_ref()?);
        let der = decode(pem.split_once("-----BEGIN CERTIFICATE-----")?.1.split_once('-')?.0)?;
        let at = der.windows(NODE_USER.len()).position(|window| window == NODE_USER)?;
        let length = usize::from(*der.get(at.checked_sub(1)?)?);
        String::from_utf8(der.get(at + NODE_USER.len()..at + length)?.to_vec()).ok()
    }
}

fn word<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.get(key)?.text().ok().filter(|text| !text.is_empty())
}

/// The one of that name, or the only one if none is named.
fn entry<'a>(document: &'a Node, kind: &str, name: Option<&str>) -> Result<&'a Node> {
    let all = document.get(&format!("{kind}s")).map(Node::items).unwrap_or_default();
    let found = all.iter().find(|item| name.map_or(all.len() == 1, |name| word(item, "name") == Some(name)));
    found.and_then(|item| item.get(kind)).with_context(|| format!("it has no current {kind}"))
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()
}
