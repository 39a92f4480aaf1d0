//! Reads a kubeconfig: the API server's address, and the credentials of the current context.

use crate::doctor::api::Api;
use crate::formats::yaml::{self, Node};
use crate::net::tls::{self, PEM_LIMIT, Trust};
use crate::sys::{FILE_LIMIT, Host, read_file};
use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use std::path::Path;

/// How the user's name starts in a node's certificate. The Node's name follows.
const NODE_USER: &[u8] = b"system:node:";

/// The current context of a kubeconfig, with the files that it names read in.
pub struct Kubeconfig {
    /// The API server's URL, with no slash at its end.
    pub server: String,
    trust: Trust,
    token: Option<String>,
}

impl Kubeconfig {
    /// Reads one that was named on the command line. It and its files are the caller's, so `--root` does not apply.
    pub fn read_typed(path: &Path) -> Result<Self> {
        Self::read(&Host::new(None)?, path)
    }

    /// Reads the one at `path`. That, and the paths in it, are under `root`.
    pub fn read(root: &Host, path: &Path) -> Result<Self> {
        let bytes = read_file(&root.path(path), FILE_LIMIT)?;
        // The parser's own words may quote a key or a token.
        let Ok(document) = yaml::parse_forgiving("", &bytes) else {
            bail!("it is not YAML");
        };

        let context = entry(&document, "context", text(&document, "current-context"))?;
        let cluster = entry(&document, "cluster", text(context, "cluster"))?;
        let user = entry(&document, "user", text(context, "user"))?;

        let files = NamedFiles { root, kubeconfig: path };
        let client = files.client_certificate(user)?;
        let token = files.token(user)?;
        if client.is_none() && token.is_none() {
            bail!("its user has no client certificate or token, and novanode runs no credential plugin");
        }

        let server = text(cluster, "server").context("it names no server")?;
        let authorities = files.pem(cluster, "certificate-authority")?;
        Ok(Self { server: server.trim_end_matches('/').into(), trust: Trust { authorities, client }, token })
    }

    /// Makes a client that uses these credentials.
    pub fn client(&self, host: &Host) -> Result<Api> {
        let mut api = Api::new(tls::client(host, &self.trust)?, Vec::new());
        if let Some(token) = &self.token {
            api.authorize("authorization", "Bearer ", token);
        }
        Ok(api)
    }

    /// The Node that the client certificate was issued to. None if there is no certificate, or it is not a node's.
    pub fn node_name(&self) -> Option<String> {
        let der = first_certificate(self.trust.client.as_ref()?)?;
        let start = der.windows(NODE_USER.len()).position(|window| window == NODE_USER)?;

        // In DER, the byte before a short string is its length.
        let length = usize::from(*der.get(start.checked_sub(1)?)?);
        let name = der.get(start + NODE_USER.len()..start + length)?;
        String::from_utf8(name.to_vec()).ok()
    }
}

/// Reads the credentials that a kubeconfig either holds or names the files of.
struct NamedFiles<'a> {
    root: &'a Host,
    kubeconfig: &'a Path,
}

impl NamedFiles<'_> {
    /// The user's certificate and key as one PEM text. None unless it has both.
    fn client_certificate(&self, user: &Node) -> Result<Option<Vec<u8>>> {
        match (self.pem(user, "client-certificate")?, self.pem(user, "client-key")?) {
            (Some(certificate), Some(key)) => Ok(Some([certificate, key].join(&b'\n'))),
            _ => Ok(None),
        }
    }

    /// The user's token. One in a file wins over one that is written out.
    fn token(&self, user: &Node) -> Result<Option<String>> {
        if let Some(name) = text(user, "tokenFile") {
            let bytes = self.read(name)?;
            return Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned()));
        }
        Ok(text(user, "token").map(String::from))
    }

    /// The PEM text in `KEY-data`, or else in the file that `KEY` names.
    fn pem(&self, owner: &Node, key: &str) -> Result<Option<Vec<u8>>> {
        if let Some(data) = text(owner, &format!("{key}-data")) {
            let pem = decode_base64(data).with_context(|| format!("its {key}-data is not base64"))?;
            return Ok(Some(pem));
        }

        match text(owner, key) {
            Some(name) => Ok(Some(self.read(name)?)),
            None => Ok(None),
        }
    }

    /// Reads a file. A relative name starts in the kubeconfig's directory.
    fn read(&self, name: &str) -> std::io::Result<Vec<u8>> {
        let directory = self.kubeconfig.with_file_name("");
        read_file(&self.root.path(directory.join(name)), PEM_LIMIT)
    }
}

/// The text under `key`, unless it is empty.
fn text<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.get(key)?.text().ok().filter(|text| !text.is_empty())
}

/// A context, a cluster or a user: the one of that name, or the only one if none is named.
fn entry<'a>(document: &'a Node, kind: &str, name: Option<&str>) -> Result<&'a Node> {
    let all = document.get(&format!("{kind}s")).map(Node::items).unwrap_or_default();
    let found = match name {
        Some(name) => all.iter().find(|item| text(item, "name") == Some(name)),
        None if all.len() == 1 => all.first(),
        None => None,
    };
    found.and_then(|item| item.get(kind)).with_context(|| format!("it has no current {kind}"))
}

/// The DER of the first certificate in a PEM text.
fn first_certificate(pem: &[u8]) -> Option<Vec<u8>> {
    let pem = String::from_utf8_lossy(pem);
    let (_, after_begin) = pem.split_once("-----BEGIN CERTIFICATE-----")?;
    let (base64, _) = after_begin.split_once('-')?;
    decode_base64(base64)
}

/// Decodes base64 that may be wrapped over several lines.
fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let unwrapped: String = text.split_whitespace().collect();
    BASE64_STANDARD.decode(unwrapped).ok()
}
