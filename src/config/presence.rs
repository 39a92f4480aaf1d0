//! Which config files there are. A config that parses can still be what a power cut or a slip of the hand left.

use super::{DROP_IN_DIR, files};
use crate::sys::Host;

/// The shape of /etc/novanode, whatever its files say.
#[derive(Clone, Debug, Default)]
pub struct Presence {
    pub has_main_file: bool,
    pub has_drop_ins: bool,
    /// A file that is empty, or has `volumes:` with nothing after it.
    pub blank_file: Option<String>,
}

impl Presence {
    pub fn observe(host: &Host) -> Self {
        let files = files::system_files(host).unwrap_or_default();

        Self {
            has_main_file: files.iter().any(|file| !file.starts_with(DROP_IN_DIR)),
            has_drop_ins: files.iter().any(|file| file.starts_with(DROP_IN_DIR)),
            blank_file: files::file_left_blank(host),
        }
    }
}
