//! Removes what a removal keeps. Volumes, the config and cloud.conf are the operator's, and stay.

use crate::done::Done;
use crate::kubelet;
use crate::storage::mount::protect;
use crate::sys::write::Writer;
use anyhow::Result;

pub const STATE_DIR: &str = "/var/lib/novanode";

pub fn purge(writer: &mut Writer, done: &mut Done) -> Result<()> {
    let host = writer.host;
    // First, since the list of protected directories is part of the state.
    protect::lift_all(writer)?.iter().for_each(|line| done.add(line));
    for record in kubelet::credential_records(host) {
        writer.remove(record)?;
    }
    if host.exists(STATE_DIR) {
        writer.remove_files_in(STATE_DIR)?;
        done.add(&format!("removed the state in {STATE_DIR}"));
    }
    Ok(())
}
