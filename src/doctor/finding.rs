//! What the checks say. The IDs are public, and docs/doctor.md has a row for each.

use crate::formats::yaml::choices;
use crate::storage::block::VolumeId;
use serde::Serialize;
use std::fmt::Display;

choices! {
    /// Worst first.
    Severity { Error = "error", Warning = "warning", Info = "info" }
}

choices! {
    /// Whose account is wrong, and so where the repair has to be made.
    Side { Node = "node", Kubernetes = "kubernetes", OpenStack = "openstack", Unknown = "unknown" }
}

macro_rules! kinds {
    ($($kind:ident = $id:literal, $severity:ident, $side:ident;)+) => {
        choices! { Kind { $($kind = $id),+ } }

        impl Kind {
            /// The side is the usual one. A check that knows better says so.
            fn traits(self) -> (Severity, Side) {
                match self {
                    $(Self::$kind => (Severity::$severity, Side::$side)),+
                }
            }
        }
    };
}

// Among equals in severity, what can lose data comes first, and then a cause before its effects.
kinds! {
    DataOnRootDisk = "data-on-root-disk", Error, Node;
    WrongDiskMounted = "wrong-disk-mounted", Error, Node;
    LinkWrongDisk = "link-wrong-disk", Error, Node;
    SerialDuplicated = "serial-duplicated", Error, OpenStack;
    IdentityConflict = "identity-conflict", Error, Node;
    ConfigInvalid = "config-invalid", Error, Node;
    KubeletFlagRemoved = "kubelet-flag-removed", Error, Node;
    KubeletCloudConfigMissing = "kubelet-cloud-config-missing", Error, Node;
    CloudConfBom = "cloud-conf-bom", Error, Node;
    CloudConfInvalid = "cloud-conf-invalid", Error, Node;
    CloudConfValueCut = "cloud-conf-value-cut", Error, Node;
    CloudCredentialsRefused = "cloud-credentials-refused", Error, Node;
    CloudRegionMissing = "cloud-region-missing", Error, Node;
    CloudEndpointMissing = "cloud-endpoint-missing", Error, Node;
    CloudCertificateUntrusted = "cloud-certificate-untrusted", Error, Unknown;
    CloudUnreachable = "cloud-unreachable", Error, Unknown;
    ServerNotFound = "server-not-found", Error, Unknown;
    NodeNotRegistered = "node-not-registered", Error, Kubernetes;
    NodeNameMismatch = "node-name-mismatch", Error, Kubernetes;
    ProviderIdForeign = "provider-id-foreign", Error, Kubernetes;
    ProviderIdOtherInstance = "provider-id-other-instance", Error, Kubernetes;
    ProviderIdWrongRegion = "provider-id-wrong-region", Error, Kubernetes;
    CsiNodeIdMismatch = "csi-node-id-mismatch", Error, Kubernetes;
    NodeUninitialized = "node-uninitialized", Error, Kubernetes;
    VolumeNotFound = "volume-not-found", Error, Kubernetes;
    VolumeZoneMismatch = "volume-zone-mismatch", Error, Kubernetes;
    VolumeAttachedElsewhere = "volume-attached-elsewhere", Error, OpenStack;
    AttachmentFlapping = "attachment-flapping", Error, Kubernetes;
    AttachmentNotRecorded = "attachment-not-recorded", Error, Kubernetes;
    AttachmentStale = "attachment-stale", Error, Kubernetes;
    DiskMissing = "disk-missing", Error, OpenStack;
    VolumeNotAttached = "volume-not-attached", Error, Kubernetes;
    VolumeNotStaged = "volume-not-staged", Error, Node;
    VolumeNotPublished = "volume-not-published", Error, Node;
    VolumeNotMounted = "volume-not-mounted", Error, Node;
    NodeUnavailable = "node-unavailable", Error, Node;
    ClusterUnavailable = "cluster-unavailable", Warning, Unknown;
    CloudUnavailable = "cloud-unavailable", Warning, Unknown;
    IdentityUnknown = "identity-unknown", Warning, Unknown;
    IdentityInherited = "identity-inherited", Warning, Node;
    ServiceHeld = "service-held", Warning, Node;
    KubeletNotRunning = "kubelet-not-running", Warning, Node;
    KubeletNotExternal = "kubelet-not-external", Warning, Node;
    NodeNeverInitialized = "node-never-initialized", Warning, Kubernetes;
    ProviderIdMissing = "provider-id-missing", Warning, Kubernetes;
    CloudConfKeyIgnored = "cloud-conf-key-ignored", Warning, Node;
    CloudConfExposed = "cloud-conf-exposed", Warning, Node;
    AttachmentDisputed = "attachment-disputed", Warning, OpenStack;
    CsiLinkMissing = "csi-link-missing", Warning, Node;
    LinkMissing = "link-missing", Warning, Node;
    UnitMissing = "unit-missing", Warning, Node;
    DeviceNotGrown = "device-not-grown", Warning, Node;
    FilesystemNotGrown = "filesystem-not-grown", Warning, Node;
    VolumeMultiattached = "volume-multiattached", Info, OpenStack;
    DevicePathDiffers = "device-path-differs", Info, OpenStack;
    DiskWithoutSerial = "disk-without-serial", Info, OpenStack;
    RulesNotInstalled = "rules-not-installed", Info, Node;
    PartlyChecked = "partly-checked", Info, Unknown;
    ClusterNotChecked = "cluster-not-checked", Info, Unknown;
    CloudNotChecked = "cloud-not-checked", Info, Unknown;
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: Kind,
    pub severity: Severity,
    pub side: Side,
    pub volume: Option<VolumeId>,
    pub message: String,
    pub evidence: Vec<String>,
    /// A step on each line.
    pub fix: String,
}

impl Kind {
    pub fn found(self, message: impl Display, steps: &[&str]) -> Finding {
        let (severity, side) = self.traits();
        let (message, fix) = (format!("{message:#}"), steps.iter().map(|step| crate::text::printable(step)));
        let fix = crate::text::joined(fix, "\n");
        Finding { id: self, severity, side, volume: None, message, evidence: Vec::new(), fix }
    }
}

impl Finding {
    pub fn because(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub fn about(self, volume: &VolumeId) -> Self {
        Self { volume: Some(volume.clone()), ..self }
    }

    pub fn blaming(self, side: Side) -> Self {
        Self { side, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::yaml::Choice;

    #[test]
    fn the_docs_have_a_row_for_each_id_and_no_other() {
        let docs = include_str!("../../docs/doctor.md");
        let rows = docs.split("\n## ").find(|section| section.starts_with("Findings")).unwrap();
        let documented: Vec<String> = (rows.lines().filter(|line| line.starts_with("| `")))
            .map(|line| {
                let cells: Vec<&str> = line.split(" | ").collect();
                assert!(["prevents", "explains"].contains(&cells[2]), "{line}");
                format!("{} {}", cells[0].trim_matches(['|', ' ', '`']), cells[1])
            })
            .collect();
        assert_eq!(documented, Kind::ALL.iter().map(|kind| format!("{kind} {}", kind.traits().0)).collect::<Vec<_>>());
    }

    #[test]
    fn the_table_is_in_order_of_severity() {
        assert!(Kind::ALL.is_sorted_by_key(|kind| kind.traits().0 as u8));
    }
}
