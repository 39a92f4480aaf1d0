//! The kubelet's records of the Cinder volumes that CSI has staged here.

use crate::storage::block::VolumeId;
use crate::sys::Host;
use crate::uuid::Uuid;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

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

#[derive(Clone, Debug)]
pub struct Record {
    pub id: Uuid,
    pub persistent_volume: Option<String>,
    pub dir: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolData {
    driver_name: String,
    volume_handle: Uuid,
    #[serde(rename = "specVolID")]
    name: Option<String>,
}

/// What cannot be read is passed over: the kubelet may be writing or removing it.
pub fn records(host: &Host) -> Vec<Record> {
    survey(host, &crate::kubelet::root_dirs(host).unwrap_or_default(), &mut Vec::new())
}

/// Also looks under `root_dirs`, and adds a line to `gaps` for whatever it passes over.
pub fn survey(host: &Host, root_dirs: &[PathBuf], gaps: &mut Vec<String>) -> Vec<Record> {
    let mut kubelet_dirs = Vec::from(KUBELET_DIRS.map(PathBuf::from));
    for dir in root_dirs {
        if !kubelet_dirs.iter().any(|known| host.resolve(known) == host.resolve(dir)) {
            kubelet_dirs.push(dir.clone());
        }
    }
    let mut records = Vec::new();
    for kubelet_dir in kubelet_dirs.iter().filter(|dir| host.exists(dir)) {
        for pattern in RECORD_DIRS {
            for dir in expand(host, kubelet_dir, pattern, gaps) {
                match read(host, &dir) {
                    Ok(record) => records.extend(record),
                    Err(why) => gaps.push(format!("the CSI record in {}: {why}", dir.display())),
                }
            }
        }
    }
    records
}

/// None if there is no record, or it is another driver's.
fn read(host: &Host, dir: &Path) -> Result<Option<Record>, String> {
    let Some(bytes) = host.read(dir.join("vol_data.json")).map_err(|error| error.to_string())? else { return Ok(None) };
    // Another driver's handle need not be a UUID.
    let is_foreign = |any: Value| any["driverName"].as_str().is_some_and(|name| name != DRIVER);
    let data = match serde_json::from_slice::<VolData>(&bytes) {
        Ok(data) if data.driver_name == DRIVER => data,
        _ if serde_json::from_slice(&bytes).is_ok_and(is_foreign) => return Ok(None),
        _ => return Err("it does not parse, or names no volume ID".into()),
    };
    let old_style_name = dir.file_name().filter(|_| dir.parent().is_some_and(|parent| parent.ends_with("csi/pv")));
    let persistent_volume = data.name.or_else(|| Some(old_style_name?.to_string_lossy().into_owned()));
    Ok(Some(Record { id: data.volume_handle, persistent_volume, dir: dir.into() }))
}

/// A volume's record, by preference one that names its PersistentVolume.
pub fn find<'a>(records: &'a [Record], id: &VolumeId) -> Option<&'a Record> {
    records
        .iter()
        .filter(|record| id.matches(&record.id.clone().into()))
        .max_by_key(|record| record.persistent_volume.is_some())
}

fn expand(host: &Host, start: &Path, pattern: &str, gaps: &mut Vec<String>) -> Vec<PathBuf> {
    let mut children = |dir: PathBuf, part: &str| {
        let names = if part == "*" { host.list(&dir) } else { Ok(vec![part.to_owned()]) };
        let names = names.map_err(|error| gaps.push(format!("the CSI records in {}: {error}", dir.display())));
        names.unwrap_or_default().into_iter().map(move |name| dir.join(name))
    };
    pattern
        .split('/')
        .fold(vec![start.into()], |dirs, part| dirs.into_iter().flat_map(|dir| children(dir, part)).collect())
}
