//! Keeps a clone from acting as the Node whose credentials it inherited.
//!
//! The instance's UUID is recorded beside the credentials, so that it goes wherever they go: into a snapshot, or onto
//! a volume that another server takes over.

use super::flags::Flags;
use crate::config::Flavor;
use crate::exit::stop;
use crate::identity::{Identity, SAVED};
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::sys::Host;
use crate::sys::write::{Writer, create_dirs, sync_parent};
use crate::uuid::Uuid;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const KUBEADM_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

/// The content of the file that says whose the credentials are.
#[derive(Serialize, Deserialize)]
struct Record {
    instance: Uuid,
}

/// How to treat credentials that may have been inherited from another instance.
#[derive(Clone, Copy, PartialEq)]
pub enum Inheritance {
    /// Refuse them if they are another instance's.
    Check,
    /// The same, but write the record even if there are none yet: the kubelet is about to start, and may get some.
    CheckAndRecord,
    /// Take them as this instance's, as `--accept-new-identity` asks.
    Accept,
}

/// Whether the kubelet has registered its Node. After that, the Node's provider ID can no longer change.
#[derive(Clone, Copy, PartialEq)]
pub enum Membership {
    NotJoined,
    Joined,
}

impl Membership {
    /// Whether the Node has been registered.
    pub fn has_joined(self) -> bool {
        self == Self::Joined
    }
}

/// What a kubelet holds to prove to the cluster which Node it is.
pub struct Credentials {
    /// One of the credential files that exist, or None if there are none.
    pub file: Option<PathBuf>,
    pub membership: Membership,
    /// Where their owner is recorded.
    pub record: catalog::Entry,
    /// The mode that the installer gives the record's directory, where that is stricter than ours would be.
    dir_mode: Option<u32>,
    /// What a person must do to get rid of them.
    how_to_drop: String,
}

impl Credentials {
    /// The credentials of a kubelet that runs as a program of its own, with these flags.
    pub fn of_kubelet(host: &Host, flags: &Flags) -> Self {
        let kubeconfig = Path::new(flags.get("kubeconfig").unwrap_or(KUBEADM_KUBECONFIG));
        let cert_dir = Path::new(flags.get("cert-dir").unwrap_or("/var/lib/kubelet/pki"));
        let root_dir = Path::new(flags.get("root-dir").unwrap_or("/var/lib/kubelet"));
        let client_cert = cert_dir.join("kubelet-client-current.pem");

        // A kubelet that bootstraps writes its kubeconfig as it joins. But `kubeadm init` writes it, and admin.conf,
        // before the kubelet has ever started, and so do Magnum and kOps, whose kubelets never bootstrap.
        let is_kubeadms = kubeconfig == Path::new(KUBEADM_KUBECONFIG);
        let is_written_ahead = host.exists(kubeconfig.with_file_name("admin.conf"))
            || !is_kubeadms && flags.all("bootstrap-kubeconfig").is_empty();
        let is_only_prepared = is_written_ahead && !host.exists(&client_cert) && !host.exists(root_dir.join("pods"));

        let how_to_drop = if is_kubeadms {
            "run `kubeadm reset` (on a control plane it also empties etcd's directory)".into()
        } else {
            format!("have its installer replace {} and the certificates", kubeconfig.display())
        };

        let file = first_existing(host, [kubeconfig.to_owned(), client_cert]);
        let membership = if file.is_some() && !is_only_prepared { Membership::Joined } else { Membership::NotJoined };

        Self { file, membership, record: catalog::credentials_owner(cert_dir), dir_mode: None, how_to_drop }
    }

    /// The credentials of the kubelet that k3s or RKE2 runs, which are in `agent_dir`.
    pub fn of_agent(host: &Host, flavor: Flavor, agent_dir: &Path) -> Self {
        let file = first_existing(host, [agent_dir.join("client-kubelet.crt"), agent_dir.join("kubelet.kubeconfig")]);
        let membership = if file.is_some() { Membership::Joined } else { Membership::NotJoined };

        Self {
            file,
            membership,
            record: catalog::credentials_owner(agent_dir),
            dir_mode: Some(if flavor == Flavor::Rke2 { 0o750 } else { 0o700 }),
            how_to_drop: format!(
                "remove /etc/rancher/node/password and {flavor}'s credentials in {}",
                agent_dir.display()
            ),
        }
    }

    /// Whether there are credentials, and no mount at these paths could cover them or their record.
    pub fn are_outside(&self, host: &Host, paths: &[PathBuf]) -> bool {
        let Some(file) = &self.file else { return false };
        let places = [host.resolve(file), host.resolve(&*self.record.path)];

        !paths.iter().any(|path| places.iter().any(|place| place.starts_with(path)))
    }

    /// Records the credentials as this instance's. If they are another's, it refuses instead.
    pub fn claim(&self, writer: &mut Writer, identity: &Identity, unit: &str, inheritance: Inheritance) -> Result<()> {
        let host = writer.host;
        let this = &identity.instance.uuid;

        if let Some(file) = &self.file {
            if inheritance == Inheritance::Accept {
                log::debug!("taking {} as this instance's without a check, as asked", file.display());
            } else {
                self.refuse_if_inherited(host, file, this, unit)?;
            }
        }

        // The record is not written ahead of need: it would count as data in a directory that a volume is still to be
        // mounted on.
        let record = self.record_file();
        if self.file.is_some() || inheritance == Inheritance::CheckAndRecord || record.exists(host) {
            self.make_directory(writer)?;
            record.save(writer, &Record { instance: *this })?;
        }
        Ok(())
    }

    /// Makes the record's directory as its installer would, which sets the mode only if it is the one to make it.
    fn make_directory(&self, writer: &Writer) -> Result<()> {
        let (Some(mode), Some(dir)) = (self.dir_mode, Path::new(&*self.record.path).parent()) else { return Ok(()) };
        if writer.mode.is_dry_run() || writer.host.exists(dir) {
            return Ok(());
        }

        let path = writer.host.path(dir);
        let make = || {
            create_dirs(path.parent().unwrap_or(&path))?;
            DirBuilder::new().mode(mode).create(&path)?;
            sync_parent(&path)
        };
        make().with_context(|| format!("cannot make {}", dir.display()))
    }

    /// Fails with `Refused` if the credentials in `file` are not this instance's, or if that cannot be told.
    fn refuse_if_inherited(&self, host: &Host, file: &Path, this: &Uuid, unit: &str) -> Result<()> {
        let file = file.display();

        match self.owner(host) {
            Ok(None) => log::debug!("{file} has no owner on record, so it is taken as this instance's"),
            Ok(Some(owner)) if owner == *this => log::debug!("{file} is on record as this instance's"),
            Ok(Some(owner)) => stop!(
                Refused,
                "holding {unit}: this is instance {this}, but {file} belongs to instance {owner}\n\
                 to join as a new node: {}, delete the old Node if its server is gone, \
                 run `novanode boot` and join again\n\
                 to start with these credentials anyway: novanode boot --accept-new-identity",
                self.how_to_drop
            ),
            Err(error) => stop!(
                Refused,
                "holding {unit}: cannot tell which instance {file} belongs to: {error:#}\n\
                 if it is this one's, run `novanode boot --accept-new-identity`"
            ),
        }
        Ok(())
    }

    /// The instance that the credentials belong to: by their record, or else by the root disk's saved identity.
    fn owner(&self, host: &Host) -> Result<Option<Uuid>> {
        if let Some(record) = self.record_file().load(host)? {
            return Ok(Some(record.instance));
        }

        let saved = SAVED.load(host)?;
        Ok(saved.map(|identity| identity.instance.uuid))
    }

    fn record_file(&self) -> StateFile<Record> {
        StateFile::new(self.record.clone())
    }
}

fn first_existing(host: &Host, files: [PathBuf; 2]) -> Option<PathBuf> {
    files.into_iter().find(|file| host.exists(file))
}
