//! Where a line in fstab leads, as far as that can be told without mounting it.

use crate::sys::Host;
use crate::sys::mounts::FstabLine;
use std::path::{Path, PathBuf};

/// The first column of a line in fstab, set against one device.
#[derive(Clone, Debug)]
pub struct FstabSource {
    pub text: String,
    pub leads: Leads,
}

#[derive(Clone, Debug)]
pub enum Leads {
    /// Provably to something else.
    Elsewhere,
    PerhapsHere,
    /// To whichever filesystem has this UUID.
    ToUuid(String),
    /// To whichever filesystem has this label, and no other disk has it.
    ToLabel(String),
}

impl FstabSource {
    pub fn read(host: &Host, line: &FstabLine, node: &Path) -> Self {
        let text = line.source.display().to_string();
        let unless_taken = |link: String, leads: Leads| {
            if host.exists(&link) && host.resolve(&link) != node { Leads::Elsewhere } else { leads }
        };

        let leads = match text.split_once('=').map(|(kind, value)| (kind, value.trim_matches('"'))) {
            Some(("UUID", uuid)) => Leads::ToUuid(uuid.into()),
            Some(("LABEL", label)) => unless_taken(format!("/dev/disk/by-label/{label}"), Leads::ToLabel(label.into())),
            Some((kind @ ("PARTUUID" | "PARTLABEL" | "ID"), value)) => {
                unless_taken(format!("/dev/disk/by-{}/{value}", kind.to_lowercase()), Leads::PerhapsHere)
            }
            _ if text.starts_with("/dev/disk/") => unless_taken(text.clone(), Leads::PerhapsHere),
            _ if text.starts_with("/dev/") && host.resolve(&text) != node => Leads::Elsewhere,
            // The device itself, or a bind, perhaps of another of this volume's paths.
            _ if text.starts_with('/') => Leads::PerhapsHere,
            _ => Leads::Elsewhere,
        };
        Self { text, leads }
    }
}

/// The device that the first column of a line leads to just now.
pub fn node_of(host: &Host, source: &str) -> Option<PathBuf> {
    let link = match source.split_once('=') {
        Some((kind @ ("UUID" | "LABEL" | "PARTUUID" | "PARTLABEL" | "ID"), value)) => {
            format!("/dev/disk/by-{}/{}", kind.to_lowercase(), value.trim_matches('"'))
        }
        _ => source.to_owned(),
    };

    (link.starts_with("/dev/") && host.exists(&link)).then(|| host.resolve(link))
}
