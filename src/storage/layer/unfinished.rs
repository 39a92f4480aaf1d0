//! The marks on a stack's open layers that say novanode has made them and nothing has used them yet.

use super::note::{Note, Place};
use super::{Layer, Stack, luks, stripe};
use crate::storage::block::device::Device;
use crate::storage::block::probe;
use crate::sys::Host;
use anyhow::Result;

/// What the marks on a stack say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unfinished {
    /// The highest open layer is ours and has never been used, so its device holds nothing, however it reads.
    pub is_top_unused: bool,
    /// There is a mark to erase before the filesystem is put to use.
    pub has_marks: bool,
}

impl Unfinished {
    pub fn read(host: &Host, stack: &Stack) -> Result<Self> {
        let mut found = Self::default();

        if stack.opened.iter().any(|(layer, _)| *layer == Layer::Stripe) {
            let noted = stripe::noted_members(host, &stack.base)?.len();
            found = Self { is_top_unused: noted == stack.base.disks.len(), has_marks: noted > 0 };
        }
        if let Some((_, mark)) = container(host, stack)? {
            found = Self { is_top_unused: mark.is_new, has_marks: found.has_marks || mark.is_new };
        }
        Ok(found)
    }

    /// Erases them all. The lowest goes first, since it permits the most.
    pub fn seal(host: &Host, stack: &Stack) -> Result<()> {
        if stack.opened.iter().any(|(layer, _)| *layer == Layer::Stripe) {
            for member in stripe::noted_members(host, &stack.base)? {
                Note::erase(&member, Place::Head)?;
            }
        }

        match container(host, stack)? {
            Some((container, mark)) if mark.is_new => luks::seal(host, &stack.base.id, &container, mark),
            _ => Ok(()),
        }
    }
}

/// The device with the LUKS header, and the mark in that, if the stack's top is a mapping.
fn container(host: &Host, stack: &Stack) -> Result<Option<(Device, luks::Mark)>> {
    if stack.top_layer() != Some(Layer::Luks) {
        return Ok(None);
    }

    let container = Device::open(host, &stack.below_top())?;
    let mark = luks::Mark::of(&probe::labels(&container.file)?, &stack.base.id);
    Ok(Some((container, mark)))
}
