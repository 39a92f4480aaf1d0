//! The control plane, as its administrator and its nodes reach it.

use crate::support::cluster::Cluster;
use crate::support::network::{HOST, Network};
use base64::Engine;
use reqwest::blocking::Client;
use reqwest::{Certificate, Identity};
use serde_json::{Value, json};
use std::path::Path;

pub struct Kubernetes {
    pub cluster: Cluster,
    admin: Client,
}

/// What a kubeconfig holds under `key-data`.
pub fn embedded(kubeconfig: &str, key: &str) -> Vec<u8> {
    let data = kubeconfig.lines().find_map(|line| line.trim().strip_prefix(&format!("{key}-data: ")));
    base64::prelude::BASE64_STANDARD.decode(data.unwrap()).unwrap()
}

pub fn client(kubeconfig: &str) -> Client {
    let [authority, certificate, key] =
        ["certificate-authority", "client-certificate", "client-key"].map(|key| embedded(kubeconfig, key));
    let builder = Client::builder().no_proxy().add_root_certificate(Certificate::from_pem(&authority).unwrap());
    builder.identity(Identity::from_pem(&[certificate, key].concat()).unwrap()).build().unwrap()
}

pub fn url(path: &str) -> String {
    format!("https://{HOST}:6443{path}")
}

fn collection(object: &Value) -> String {
    let group = if object["apiVersion"] == "v1" { "/api/v1" } else { "/apis/storage.k8s.io/v1" };
    let namespace =
        object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    url(&format!("{group}{namespace}/{}s", object["kind"].as_str().unwrap().to_lowercase()))
}

pub fn url_of(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap())
}

impl Kubernetes {
    pub fn start(network: &Network, dir: &Path) -> Self {
        let cluster = Cluster::start(network, dir);
        let admin = client(&std::fs::read_to_string(dir.join("super-admin.conf")).unwrap());
        crate::support::eventually("there is a service account for pods", || {
            (cluster.kubectl(&["create", "serviceaccount", "default"]).status == 0).then_some(())
        });
        Self { cluster, admin }
    }

    /// With a node's rights and no more.
    pub fn kubeconfig_of(&self, node: &str) -> String {
        self.cluster.kubeadm(&format!("kubeconfig user --org=system:nodes --client-name=system:node:{node}"))
    }

    /// With its status, which here no controller writes.
    pub fn create(&self, object: &Value) {
        let answer = self.admin.post(collection(object)).body(object.to_string()).send().unwrap();
        assert!(answer.status().is_success(), "{}", answer.text().unwrap());
        if !object["status"].is_null() {
            self.set_status(object, object["status"].clone());
        }
    }

    pub fn set_status(&self, object: &Value, status: Value) {
        self.patch(&format!("{}/status", url_of(object)), json!({"status": status}));
    }

    pub fn patch(&self, url: &str, patch: Value) {
        let request = self.admin.patch(url).header("content-type", "application/merge-patch+json");
        let answer = request.body(patch.to_string()).send().unwrap();
        assert!(answer.status().is_success(), "{}", answer.text().unwrap());
    }
}
