//! The `volume` commands, and the `lifecycle` of declared volumes, which `boot` and disk events share with them.

pub mod adopt;
pub mod declaration;
mod foreign;
pub mod grow;
pub mod lifecycle;
pub mod list;
pub mod local_disks;
pub mod locate;
pub mod lookup;
pub mod mount;
pub mod probe;
pub mod pulled;
pub mod root;
pub mod rounds;
mod subject;
pub mod unmount;
mod upkeep;

pub use subject::Subject;

use crate::config::Selector;
use crate::duration::Wait;
use crate::exit::Exit;
use crate::progress::Progress;
use crate::reason::blocked;
use crate::state::lock::{Lock, LockName};
use crate::storage::block::probe::labels_of;
use crate::storage::layer::stripe;
use crate::storage::select::local;
use crate::storage::select::tags::Tags;
use crate::storage::select::{BaseKind, links};
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use anyhow::Result;
use std::path::PathBuf;

/// Waits for a volume's lock, and says so if that takes any time.
fn lock(host: &Host, name: &str) -> Result<Lock> {
    if let Some(lock) = Lock::if_free(host, LockName::Volume(name))? {
        return Ok(lock);
    }

    let progress = Progress::start(format!("waiting for another run to finish with volume {name}"), Wait::FOREVER);
    progress.during(
        || "`journalctl -t novanode` shows what it does".into(),
        || Lock::exclusive(host, LockName::Volume(name)),
    )
}

/// `volume path`: the kernel's device. A whole ID that was typed is kept, so that the volume gets its link.
pub fn path(subject: &Subject, wait: Wait) -> Result<PathBuf> {
    let host = subject.host();
    let base = subject.locate(wait)?;
    if base.kind == BaseKind::Stripe {
        let array = stripe::find(host, &base)?;
        let not_yet = || Exit::NotYet.because(format!("the stripe of {} is not assembled", base.nodes()));
        return Ok(array.ok_or_else(not_yet)?.node());
    }

    if base.is_local() && matches!(subject.volume.selector, Selector::Tag(_)) {
        let node = base.first().node();
        if local::tag_of(&Tags::load(host), base.first(), &labels_of(host, &node)).is_none() {
            blocked!(
                LocalDiskInDoubt,
                "{} is at the address that Nova gives, but has not Nova's label, so it may be another disk",
                node.display()
            );
        }
    }

    let is_typed_in_full = matches!(&subject.volume.selector, Selector::Id(id) if id.full().is_some());
    let shows_all_of_it = base.disks[0].serial.id.as_ref() == Some(&base.id);
    if is_typed_in_full && !shows_all_of_it && subject.context.is_root() {
        let mut writer = Writer::new(host, RunMode::Act);
        // The device is the answer, whatever becomes of the link.
        match links::refresh(&mut writer, Some(&subject.config), Tags::load(host), Some(&base.id)) {
            Ok(outdated) => links::await_udev(host, &outdated),
            Err(error) => log::warn!("cannot keep the whole ID for its link: {error:#}"),
        }
    }
    Ok(base.first().node())
}
