//! The table of everything that doctor can find.

use super::finding::{Severity, Side};
use serde::Serialize;

/// What a finding is about. Its name in kebab case, such as `data-on-root-disk`, is the finding's public ID.
///
/// Findings are printed in this order, which is by severity. Among equals, what can lose data comes first, and then a
/// cause before its effects. docs/doctor.md explains each one, in the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    DataOnRootDisk,
    WrongDiskMounted,
    VolumeBroken,
    ServiceWithoutVolume,
    LinkWrongDisk,
    SerialDuplicated,
    IdentityConflict,
    ConfigInvalid,
    KubeletFlagRemoved,
    KubeletCloudConfigMissing,
    CloudConfBom,
    CloudConfInvalid,
    CloudConfValueCut,
    CloudCredentialsRefused,
    CloudRegionMissing,
    CloudEndpointMissing,
    CloudCertificateUntrusted,
    CloudUnreachable,
    ServerNotFound,
    NodeNotRegistered,
    NodeNameMismatch,
    ProviderIdForeign,
    ProviderIdOtherInstance,
    ProviderIdWrongRegion,
    CsiNodeIdMismatch,
    NodeUninitialized,
    VolumeNotFound,
    VolumeStuck,
    VolumeZoneMismatch,
    VolumeAttachedElsewhere,
    AttachmentFlapping,
    AttachmentNotRecorded,
    AttachmentStale,
    DiskMissing,
    VolumeNotAttached,
    VolumeNotStaged,
    VolumeNotPublished,
    VolumeNotMounted,
    VolumeFull,
    ServiceHeld,
    NodeUnavailable,
    ClusterUnavailable,
    CloudUnavailable,
    IdentityUnknown,
    IdentityInherited,
    KubeletNotRunning,
    KubeletNotExternal,
    NodeNeverInitialized,
    ProviderIdMissing,
    CloudConfKeyIgnored,
    CloudConfLookAlike,
    CloudConfExposed,
    AttachmentDisputed,
    TagLost,
    CsiLinkMissing,
    LinkMissing,
    UnitMissing,
    DeviceNotGrown,
    PartitionNotGrown,
    FilesystemNotGrown,
    VolumeMultiattached,
    DevicePathDiffers,
    DiskWithoutSerial,
    RulesNotInstalled,
    PartlyChecked,
    ClusterNotChecked,
    CloudNotChecked,
}

impl Kind {
    /// How bad it is, and which side is usually at fault. A check that knows better names another side.
    pub fn severity_and_side(self) -> (Severity, Side) {
        match self {
            Self::DataOnRootDisk => (Severity::Error, Side::Node),
            Self::WrongDiskMounted => (Severity::Error, Side::Node),
            Self::VolumeBroken => (Severity::Error, Side::Node),
            Self::ServiceWithoutVolume => (Severity::Error, Side::Node),
            Self::LinkWrongDisk => (Severity::Error, Side::Node),
            Self::SerialDuplicated => (Severity::Error, Side::OpenStack),
            Self::IdentityConflict => (Severity::Error, Side::Node),
            Self::ConfigInvalid => (Severity::Error, Side::Node),
            Self::KubeletFlagRemoved => (Severity::Error, Side::Node),
            Self::KubeletCloudConfigMissing => (Severity::Error, Side::Node),
            Self::CloudConfBom => (Severity::Error, Side::Node),
            Self::CloudConfInvalid => (Severity::Error, Side::Node),
            Self::CloudConfValueCut => (Severity::Error, Side::Node),
            Self::CloudCredentialsRefused => (Severity::Error, Side::Node),
            Self::CloudRegionMissing => (Severity::Error, Side::Node),
            Self::CloudEndpointMissing => (Severity::Error, Side::Node),
            Self::CloudCertificateUntrusted => (Severity::Error, Side::Unknown),
            Self::CloudUnreachable => (Severity::Error, Side::Unknown),
            Self::ServerNotFound => (Severity::Error, Side::Unknown),
            Self::NodeNotRegistered => (Severity::Error, Side::Kubernetes),
            Self::NodeNameMismatch => (Severity::Error, Side::Kubernetes),
            Self::ProviderIdForeign => (Severity::Error, Side::Kubernetes),
            Self::ProviderIdOtherInstance => (Severity::Error, Side::Kubernetes),
            Self::ProviderIdWrongRegion => (Severity::Error, Side::Kubernetes),
            Self::CsiNodeIdMismatch => (Severity::Error, Side::Kubernetes),
            Self::NodeUninitialized => (Severity::Error, Side::Kubernetes),
            Self::VolumeNotFound => (Severity::Error, Side::Kubernetes),
            Self::VolumeStuck => (Severity::Error, Side::OpenStack),
            Self::VolumeZoneMismatch => (Severity::Error, Side::Kubernetes),
            Self::VolumeAttachedElsewhere => (Severity::Error, Side::OpenStack),
            Self::AttachmentFlapping => (Severity::Error, Side::Kubernetes),
            Self::AttachmentNotRecorded => (Severity::Error, Side::Kubernetes),
            Self::AttachmentStale => (Severity::Error, Side::Kubernetes),
            Self::DiskMissing => (Severity::Error, Side::OpenStack),
            Self::VolumeNotAttached => (Severity::Error, Side::Kubernetes),
            Self::VolumeNotStaged => (Severity::Error, Side::Node),
            Self::VolumeNotPublished => (Severity::Error, Side::Node),
            Self::VolumeNotMounted => (Severity::Error, Side::Node),
            Self::VolumeFull => (Severity::Error, Side::Node),
            Self::ServiceHeld => (Severity::Error, Side::Node),
            Self::NodeUnavailable => (Severity::Error, Side::Node),
            Self::ClusterUnavailable => (Severity::Warning, Side::Unknown),
            Self::CloudUnavailable => (Severity::Warning, Side::Unknown),
            Self::IdentityUnknown => (Severity::Warning, Side::Unknown),
            Self::IdentityInherited => (Severity::Warning, Side::Node),
            Self::KubeletNotRunning => (Severity::Warning, Side::Node),
            Self::KubeletNotExternal => (Severity::Warning, Side::Node),
            Self::NodeNeverInitialized => (Severity::Warning, Side::Kubernetes),
            Self::ProviderIdMissing => (Severity::Warning, Side::Kubernetes),
            Self::CloudConfKeyIgnored => (Severity::Warning, Side::Node),
            Self::CloudConfLookAlike => (Severity::Warning, Side::Node),
            Self::CloudConfExposed => (Severity::Warning, Side::Node),
            Self::AttachmentDisputed => (Severity::Warning, Side::OpenStack),
            Self::TagLost => (Severity::Warning, Side::OpenStack),
            Self::CsiLinkMissing => (Severity::Warning, Side::Node),
            Self::LinkMissing => (Severity::Warning, Side::Node),
            Self::UnitMissing => (Severity::Warning, Side::Node),
            Self::DeviceNotGrown => (Severity::Warning, Side::Node),
            Self::PartitionNotGrown => (Severity::Warning, Side::Node),
            Self::FilesystemNotGrown => (Severity::Warning, Side::Node),
            Self::VolumeMultiattached => (Severity::Info, Side::OpenStack),
            Self::DevicePathDiffers => (Severity::Info, Side::OpenStack),
            Self::DiskWithoutSerial => (Severity::Info, Side::OpenStack),
            Self::RulesNotInstalled => (Severity::Info, Side::Node),
            Self::PartlyChecked => (Severity::Info, Side::Unknown),
            Self::ClusterNotChecked => (Severity::Info, Side::Unknown),
            Self::CloudNotChecked => (Severity::Info, Side::Unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use strum::VariantArray;

    #[test]
    fn the_docs_have_a_row_for_each_id_and_no_other() {
        let docs = include_str!("../../docs/doctor.md");
        let section = docs.split("\n## ").find(|section| section.starts_with("Findings")).unwrap();

        let mut documented = Vec::new();
        for line in section.lines().filter(|line| line.starts_with("| `")) {
            let cells: Vec<&str> = line.split(" | ").collect();
            assert!(["prevents", "explains"].contains(&cells[2]), "{line}");
            documented.push(format!("{} {}", cells[0].trim_matches(['|', ' ', '`']), cells[1]));
        }

        let known: Vec<_> =
            Kind::VARIANTS.iter().map(|kind| format!("{kind} {}", kind.severity_and_side().0)).collect();
        assert_eq!(documented, known);
    }

    #[test]
    fn the_table_is_in_order_of_severity() {
        assert!(Kind::VARIANTS.is_sorted_by_key(|kind| kind.severity_and_side().0 as u8));
    }

    #[test]
    fn each_id_is_the_same_in_json_and_in_text() {
        for kind in Kind::VARIANTS {
            assert_eq!(serde_json::to_value(kind).unwrap(), kind.to_string());
        }
    }
}
