//! Keeps a clone from acting as the Node whose credentials it inherited.
//!
//! The instance's UUID is recorded beside the credentials, so that it goes wherever they go.

use super::flags::Flags;
use crate::config::Flavor;
use crate::exit::stop;
use crate::identity::{Identity, SAVED};
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::write::Writer;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
struct Record {
    instance: Uuid,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Inheritance {
    Check,
    /// The kubelet is about to start, and may then be given credentials.
    CheckAndRecord,
    Accept,
}

pub struct Credentials {
    /// One that exists.
    pub file: Option<PathBuf>,
    pub has_joined: bool,
    pub record: catalog::Entry,
    how_to_drop: String,
}

impl Credentials {
    pub fn of_kubelet(host: &Host, flags: &Flags) -> Self {
        let kubeconfig = Path::new(flags.get("kubeconfig").unwrap_or("/etc/kubernetes/kubelet.conf"));
        let cert_dir = Path::new(flags.get("cert-dir").unwrap_or("/var/lib/kubelet/pki"));
        let client_cert = cert_dir.join("kubelet-client-current.pem");
        // A worker's kubelet writes the kubeconfig as it joins. `kubeadm init` writes it, and admin.conf, before any start.
        let is_prepared_only = host.exists(kubeconfig.with_file_name("admin.conf"))
            && !host.exists(&client_cert)
            && !host.exists(Path::new(flags.get("root-dir").unwrap_or("/var/lib/kubelet")).join("pods"));
        let file = [kubeconfig.to_owned(), client_cert].into_iter().find(|file| host.exists(file));
        Self {
            has_joined: file.is_some() && !is_prepared_only,
            file,
            record: catalog::credentials_owner(cert_dir),
            how_to_drop: "run `kubeadm reset` (on a control plane it also empties etcd's directory)".into(),
        }
    }

    pub fn of_agent(host: &Host, flavor: Flavor, agent_dir: &Path) -> Self {
        let file = ["client-kubelet.crt", "kubelet.kubeconfig"]
            .map(|name| agent_dir.join(name))
            .into_iter()
            .find(|file| host.exists(file));
        Self {
            has_joined: file.is_some(),
            file,
            record: catalog::credentials_owner(agent_dir),
            how_to_drop: format!(
                "remove /etc/rancher/node/password and {flavor}'s credentials in {}",
                agent_dir.display()
            ),
        }
    }

    /// Refuses credentials that are another instance's, and else records them as this one's.
    pub fn claim(&self, writer: &mut Writer, identity: &Identity, unit: &str, inheritance: Inheritance) -> Result<()> {
        let (host, this) = (writer.host, &identity.instance.uuid);
        let record = StateFile::<Record>::new(self.record.clone());
        if let Some(file) = self.file.as_ref().filter(|_| inheritance != Inheritance::Accept) {
            let saved = || Ok(SAVED.load(host)?.map(|saved| saved.instance.uuid));
            match record.load(host).and_then(|record| record.map_or_else(saved, |record| Ok(Some(record.instance)))) {
                Ok(Some(other)) if other != *this => stop!(
                    Refused,
                    "holding {unit}: this is instance {this}, but {} belongs to instance {other}\n\
                     to join as a new node: {}, delete the old Node if its server is gone, run `novanode boot` and join again\n\
                     to start with these credentials anyway: novanode boot --accept-new-identity",
                    file.display(),
                    self.how_to_drop
                ),
                Ok(_) => {}
                Err(error) => stop!(
                    Refused,
                    "holding {unit}: cannot tell which instance {} belongs to: {error:#}\n\
                     if it is this one's, run `novanode boot --accept-new-identity`",
                    file.display()
                ),
            }
        }
        // Not ahead of need: the file would count as data in a directory that a volume is still to be mounted on.
        if self.file.is_some() || inheritance == Inheritance::CheckAndRecord || record.exists(host) {
            record.save(writer, &Record { instance: this.clone() })?;
        }
        Ok(())
    }
}
