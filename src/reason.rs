//! Why a volume or a service is not ready. The codes are public, and docs/status.md has a row for each.

use crate::exit::Exit;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A stable code for one kind of obstacle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    NoConfig,
    IdentityUnknown,
    AddressMissing,
    RebootNeeded,
    NotTried,
    Working,
    DiskMissing,
    TagUnknown,
    PartitionMissing,
    OuterVolumeNotReady,
    ParentNotMounted,
    StackNotMounted,
    MemberMissing,
    DiskNotReady,

    DiskUnreadable,
    DiskBusy,
    MountPointBusy,
    CsiRecordUnreadable,
    ProgramMissing,
    KeyUnavailable,
    Failed,

    ConfigBroken,
    ConfigConflict,
    PathDisplaced,
    IdentityConflict,
    KubeletRefused,
    SeveralAddresses,
    SeveralDisks,
    IdMismatch,
    TagOnLocalDisk,
    LocalDiskInDoubt,
    NotEmpty,
    NotEncrypted,
    KeyRejected,
    CannotGrow,
    TagMoved,
    StagedByCsi,
    DiskInUse,
    UnknownData,
    ForeignSignature,
    OtherFilesystem,
    FilesystemDamaged,
    FormatNotAllowed,
    Emptied,
    FilesystemReplaced,
    DirectoryChanged,
    HistoryUnreadable,
    DiskReadOnly,
    DiskTooSmall,
    UnfinishedCopy,
    FilesInTheWay,
    FilesInUse,
    PathOccupied,
    NotADirectory,
    SystemDirectory,
    FstabConflict,
    FailedBeforeUpgrade,

    Released,
    UnmountedByHand,

    FilesystemReadOnly,
    FilesystemShutDown,
    DiskGone,
    MountCovered,
}

/// What has to happen before an obstacle goes away. It is also the state that `status` shows for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Class {
    /// Something has yet to arrive.
    Waiting,
    /// An error may pass, so novanode tries again by itself.
    Retrying,
    /// A person has to decide.
    Refused,
    /// A person released the volume, and only a person brings it back.
    Unmounted,
    /// The volume is mounted and cannot be used. A person has to recover it.
    Broken,
}

impl Class {
    pub fn needs_a_person(self) -> bool {
        !matches!(self, Self::Waiting | Self::Retrying)
    }
}

impl Reason {
    pub fn class(self) -> Class {
        use Reason::*;

        match self {
            NoConfig | IdentityUnknown | AddressMissing | RebootNeeded | NotTried | Working | DiskMissing
            | TagUnknown | PartitionMissing | OuterVolumeNotReady | ParentNotMounted | StackNotMounted
            | MemberMissing | DiskNotReady => Class::Waiting,

            DiskUnreadable | DiskBusy | MountPointBusy | CsiRecordUnreadable | ProgramMissing | KeyUnavailable
            | Failed => Class::Retrying,

            ConfigBroken | ConfigConflict | PathDisplaced | IdentityConflict | KubeletRefused | SeveralAddresses
            | SeveralDisks | IdMismatch | TagOnLocalDisk | LocalDiskInDoubt | NotEmpty | NotEncrypted | KeyRejected
            | CannotGrow | TagMoved | StagedByCsi | DiskInUse | UnknownData | ForeignSignature | OtherFilesystem
            | FilesystemDamaged | FormatNotAllowed | Emptied | FilesystemReplaced | DirectoryChanged
            | HistoryUnreadable | DiskReadOnly | DiskTooSmall | UnfinishedCopy | FilesInTheWay | FilesInUse
            | PathOccupied | NotADirectory | SystemDirectory | FstabConflict | FailedBeforeUpgrade => Class::Refused,

            Released | UnmountedByHand => Class::Unmounted,

            FilesystemReadOnly | FilesystemShutDown | DiskGone | MountCovered => Class::Broken,
        }
    }

    /// The exit status of a command that ends on it. One that left a disk alone to protect it says "refused", even if
    /// novanode will try again.
    pub fn exit(self) -> Exit {
        match self {
            Self::ConfigBroken | Self::ConfigConflict => Exit::BadInput,
            Self::ProgramMissing | Self::KeyUnavailable | Self::Failed => Exit::Failed,
            _ if self.class() == Class::Waiting => Exit::NotYet,
            _ => Exit::Refused,
        }
    }

    /// Whether it comes from what the node remembers, so that only `--accept-new-volume` gets past it.
    pub fn needs_acceptance(self) -> bool {
        use Reason::*;

        matches!(self, TagMoved | Emptied | FilesystemReplaced | DirectoryChanged | HistoryUnreadable)
    }

    /// Whether it can go away without any disk event, so that only a timer would notice.
    pub fn passes_unannounced(self) -> bool {
        use Reason::*;

        self.class() == Class::Retrying || matches!(self, ParentNotMounted | StackNotMounted | DiskNotReady | DiskGone)
    }

    pub fn because(self, message: impl fmt::Display) -> Obstacle {
        Obstacle { reason: self, message: format!("{message:#}") }
    }
}

/// A reason with its words. The first line says what is wrong, and any others what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Obstacle {
    pub reason: Reason,
    pub message: String,
}

impl Obstacle {
    /// The obstacle behind an error. One that nobody has given a reason may pass.
    pub fn of(error: &anyhow::Error) -> Self {
        let reason = error.downcast_ref::<Self>().map_or(Reason::Failed, |obstacle| obstacle.reason);

        reason.because(error)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Obstacle {}

/// Like `bail!`, with a reason: `blocked!(DiskMissing, "...")`.
macro_rules! blocked {
    ($reason:ident, $($message:tt)+) => {
        return Err($crate::reason::Reason::$reason.because(format_args!($($message)+)).into())
    };
}
pub(crate) use blocked;

#[cfg(test)]
mod tests {
    use super::*;
    use strum::VariantArray;

    #[test]
    fn the_docs_have_a_row_for_each_code_and_no_other() {
        let reasons = include_str!("../docs/status.md").split("\n## Reasons").nth(1).unwrap();
        let documented: Vec<String> = (reasons.lines().filter(|line| line.starts_with("| `")))
            .map(|line| line.split(" | ").take(2).collect::<Vec<_>>().join(" ").replace(['|', '`'], "").trim().into())
            .collect();

        let real: Vec<String> = Reason::VARIANTS.iter().map(|reason| format!("{reason} {}", reason.class())).collect();
        assert_eq!(documented, real);
    }
}
