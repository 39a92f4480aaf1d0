//! The kubelet's records of the Cinder volumes that CSI has staged here.

use crate::disk::VolumeId;
use crate::host::Host;
use crate::uuid::Uuid;
use serde::Deserialize;
use std::path::PathBuf;

const DRIVER: &str = "cinder.csi.openstack.org";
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
    let mut records = Vec::new();
    for kubelet_dir in KUBELET_DIRS.into_iter().filter(|dir| host.exists(dir)) {
        for dir in RECORD_DIRS.into_iter().flat_map(|pattern| expand(host, kubelet_dir, pattern)) {
            let Ok(Some(bytes)) = host.read(dir.join("vol_data.json")) else { continue };
            let Some(data) = serde_json::from_slice::<VolData>(&bytes).ok().filter(|data| data.driver_name == DRIVER)
            else {
                continue;
            };
            let old_style_name =
                dir.file_name().filter(|_| dir.parent().is_some_and(|parent| parent.ends_with("csi/pv")));
            let persistent_volume = data.name.or_else(|| Some(old_style_name?.to_string_lossy().into_owned()));
            records.push(Record { id: data.volume_handle, persistent_volume, dir });
        }
    }
    records
}

/// A volume's record, by preference one that names its PersistentVolume.
pub fn find<'a>(records: &'a [Record], id: &VolumeId) -> Option<&'a Record> {
    records
        .iter()
        .filter(|record| id.matches(&record.id.clone().into()))
        .max_by_key(|record| record.persistent_volume.is_some())
}

fn expand(host: &Host, start: &str, pattern: &str) -> Vec<PathBuf> {
    let children = |dir: PathBuf, part: &str| {
        let names = if part == "*" { host.list(&dir).unwrap_or_default() } else { vec![part.to_owned()] };
        names.into_iter().map(move |name| dir.join(name))
    };
    pattern
        .split('/')
        .fold(vec![start.into()], |dirs, part| dirs.into_iter().flat_map(|dir| children(dir, part)).collect())
}
