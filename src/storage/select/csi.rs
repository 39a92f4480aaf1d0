//! The kubelet's records of the Cinder volumes that CSI has staged here.

use crate::kubelet;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::state::lock::with_files;
use crate::storage::block::VolumeId;
use crate::sys::Host;
use crate::sys::threads::with_time_limit;
use crate::text::printable;
use crate::uuid::Uuid;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const DRIVER: &str = "cinder.csi.openstack.org";
/// The kubelet's default directory, then k0s's and MicroK8s's.
const KUBELET_DIRS: [&str; 3] =
    ["/var/lib/kubelet", "/var/lib/k0s/kubelet", "/var/snap/microk8s/common/var/lib/kubelet"];
/// Staged since Kubernetes 1.24, staged before, raw block, and published to a pod.
const RECORD_DIRS: [&str; 4] = [
    "plugins/kubernetes.io/csi/cinder.csi.openstack.org/*",
    "plugins/kubernetes.io/csi/pv/*",
    "plugins/kubernetes.io/csi/volumeDevices/*/data",
    "pods/*/volumes/kubernetes.io~csi/*",
];

/// The kubelet's directory may be on a volume, and that may have stalled.
const READ_LIMIT: Duration = Duration::from_secs(10);

const NOTED_DIRS: StateFile<NotedDirs> = StateFile::new(catalog::KUBELET_DIRS);

/// Each `--root-dir` of a kubelet. It only helps to name disks. What decides on a format reads the units anew.
#[derive(Serialize, Deserialize)]
struct NotedDirs {
    root_dirs: Vec<PathBuf>,
}

/// One volume that the kubelet has a record of.
#[derive(Clone, Debug)]
pub struct Record {
    pub id: Uuid,
    pub persistent_volume: Option<String>,
    pub dir: PathBuf,
}

/// Whether Kubernetes manages a volume.
#[derive(Clone, Debug)]
pub enum CsiUse {
    None,
    /// CSI has staged it, for this PersistentVolume or in this directory.
    Staged(String),
    /// No record names it, but this one cannot be read, and might.
    Unknown(String),
}

/// The kubelet's vol_data.json.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolData {
    volume_handle: Uuid,
    #[serde(rename = "specVolID")]
    name: Option<String>,
}

/// The part of it that is read first, since another driver's handle need not be a UUID.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Driver {
    driver_name: String,
}

impl CsiUse {
    pub fn of(host: &Host, id: &VolumeId) -> Self {
        let (records, gaps) = records_and_gaps(host, None);

        match (find(&records, id), gaps.first()) {
            (Some(Record { persistent_volume: Some(name), .. }), _) => {
                Self::Staged(printable(&format!("PersistentVolume {name}")))
            }
            (Some(record), _) => Self::Staged(printable(&record.dir.to_string_lossy())),
            (None, Some(gap)) => Self::Unknown(printable(gap)),
            (None, None) => Self::None,
        }
    }
}

/// The records that can be read, for naming volumes. The kubelet may be writing or removing the others.
pub fn records(host: &Host) -> Vec<Record> {
    records_and_gaps(host, None).0
}

/// The same for udev's helper, which has no time to read the kubelets' units.
pub fn records_for_udev(host: &Host) -> Vec<Record> {
    // novanode-links.service reads them, and passes on the IDs.
    if host.is_confined() {
        return Vec::new();
    }

    records_and_gaps(host, NOTED_DIRS.load_if_readable(host).map(|noted| noted.root_dirs)).0
}

/// Notes for udev's helper where the kubelets keep their state. If that cannot be told, the helper looks for itself.
pub fn note_root_dirs(host: &Host) -> Result<()> {
    let found = with_time_limit(host, "the kubelet's settings", READ_LIMIT, kubelet::root_dirs);

    with_files(host, |writer| match found {
        Some(Ok(root_dirs)) => NOTED_DIRS.save(writer, &NotedDirs { root_dirs }).map(drop),
        _ => writer.remove(NOTED_DIRS.path()).map(drop),
    })
}

/// Without `known_dirs`, it reads the kubelets' units to find them.
fn records_and_gaps(host: &Host, known_dirs: Option<Vec<PathBuf>>) -> (Vec<Record>, Vec<String>) {
    let read = with_time_limit(host, "the kubelet's CSI records", READ_LIMIT, |host| {
        let mut gaps = Vec::new();
        let root_dirs = known_dirs.map_or_else(|| kubelet::root_dirs(host), Ok).unwrap_or_else(|error| {
            gaps.push(format!("where the kubelet keeps its CSI records: {error:#}"));
            Vec::new()
        });

        (survey(host, &root_dirs, &mut gaps), gaps)
    });

    read.unwrap_or_else(|| (Vec::new(), vec!["the kubelet's directory does not answer".into()]))
}

/// Those of the kubelet's usual directories, and of `root_dirs`, that may exist. Each comes once.
pub fn kubelet_dirs(host: &Host, root_dirs: &[PathBuf]) -> Vec<PathBuf> {
    let mut kubelet_dirs = Vec::from(KUBELET_DIRS.map(PathBuf::from));
    for dir in root_dirs {
        if !kubelet_dirs.iter().any(|known| host.resolve(known) == host.resolve(dir)) {
            kubelet_dirs.push(dir.clone());
        }
    }
    kubelet_dirs.retain(|dir| host.path(dir).try_exists().unwrap_or(true));
    kubelet_dirs
}

/// The records in the usual directories and under `root_dirs`. It adds a line to `gaps` for whatever it passes over.
pub fn survey(host: &Host, root_dirs: &[PathBuf], gaps: &mut Vec<String>) -> Vec<Record> {
    let mut records = Vec::new();
    for kubelet_dir in &kubelet_dirs(host, root_dirs) {
        for pattern in RECORD_DIRS {
            for dir in expand(host, kubelet_dir, pattern, gaps) {
                match read(host, &dir) {
                    Ok(Some(record)) => records.push(record),
                    Ok(None) => {}
                    Err(why) => gaps.push(format!("the CSI record in {}: {why}", dir.display())),
                }
            }
        }
    }
    records
}

/// The record in one directory. None if there is none, or it is another driver's.
fn read(host: &Host, dir: &Path) -> Result<Option<Record>, String> {
    let Some(bytes) = host.read(dir.join("vol_data.json")).map_err(|error| error.to_string())? else { return Ok(None) };
    let damaged = |_| "it does not parse, or names no volume ID".to_owned();

    if serde_json::from_slice::<Driver>(&bytes).map_err(damaged)?.driver_name != DRIVER {
        return Ok(None);
    }
    let VolData { volume_handle, mut name } = serde_json::from_slice(&bytes).map_err(damaged)?;

    // Before Kubernetes 1.24, the directory had the PersistentVolume's name.
    if name.is_none() && dir.parent().is_some_and(|parent| parent.ends_with("csi/pv")) {
        name = dir.file_name().map(|name| name.to_string_lossy().into_owned());
    }
    Ok(Some(Record { id: volume_handle, persistent_volume: name, dir: dir.into() }))
}

/// A volume's record, by preference one that names its PersistentVolume.
pub fn find<'a>(records: &'a [Record], id: &VolumeId) -> Option<&'a Record> {
    records
        .iter()
        .filter(|record| id.matches(&record.id.into()))
        .max_by_key(|record| record.persistent_volume.is_some())
}

/// The directories below `start` that fit a pattern, in which a `*` stands for one whole name.
fn expand(host: &Host, start: &Path, pattern: &str, gaps: &mut Vec<String>) -> Vec<PathBuf> {
    let mut dirs = vec![start.to_owned()];

    for part in pattern.split('/') {
        for dir in std::mem::take(&mut dirs) {
            if part != "*" {
                dirs.push(dir.join(part));
                continue;
            }
            match host.list(&dir) {
                Ok(names) => dirs.extend(names.iter().map(|name| dir.join(name))),
                Err(error) => gaps.push(format!("the CSI records in {}: {error}", dir.display())),
            }
        }
    }
    dirs
}
