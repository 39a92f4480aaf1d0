//! `volume unmount`: releases a volume for a detach.

use super::Subject;
use crate::config::Volume;
use crate::config::applied::Services;
use crate::exit::stop;
use crate::services::dependents::Dependents;
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::block::Holders;
use crate::storage::block::device::Device;
use crate::storage::layer::{self, Layer, Stack, When};
use crate::storage::mount::{DeclaredPaths, protect, unmount};
use crate::storage::select::csi::CsiUse;
use crate::storage::status::{SeenDisk, State, VolumeStatus};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::text::{joined, printable};
use anyhow::{Context, Result};

pub fn run(subject: &Subject) -> Result<StepReport> {
    let host = subject.host();
    let name = &subject.name;
    let _lock = super::lock(host, name)?;

    let base = subject.locate_mounted()?;
    let title = format!("volume {name} ({})", base.nodes());
    if let CsiUse::Staged(owner) = CsiUse::of(host, &base.id) {
        stop!(
            Refused,
            "refusing to unmount {title}: CSI has staged it ({owner})\nKubernetes releases it when its pod is gone"
        );
    }

    let declared = subject.config.volumes.get(name);
    let table = Mounts::read(host)?;
    // One whose partition is missing has nothing open above it either.
    let stack = Stack::find(host, base.clone(), &subject.volume).unwrap_or_else(|_| Stack::bare(base.clone()));
    let mut mounts = unmount::mounts_of(host, &table, stack.disk());
    mounts.extend(stack.own_devices().flat_map(|device| device.mounts(host, &table)).cloned());

    let highest = stack.own_devices().next_back().unwrap_or(stack.disk());
    let holders = Holders::of(host, &table, highest)?;
    if mounts.is_empty() {
        refuse_if_held(&holders, &format!("refusing to unmount {title}"))?;
    } else {
        if let Some(volume) = declared {
            refuse_if_needed(host, volume, &title)?;
        }
        unmount::refuse_if_busy(host, &table, &mounts, &title)?;
    }

    let places = printable(&joined(mounts.iter().map(|mount| mount.target.display()), ", "));
    if !host.can_act() && mounts.is_empty() {
        return Ok(StepReport::saying(format!("{title} is not mounted")));
    } else if !host.can_act() {
        return Ok(StepReport::saying(format!("would unmount {places}, but not under --root")));
    }

    unmount::unmount_all(host, &mounts)?;
    if let Some(volume) = declared {
        VolumeStatus::new(volume, State::Released { disk: SeenDisk::of(host, &stack) }).save(host, name)?;
        // For a volume that was already mounted when it was declared, this is the first chance.
        let volumes = &subject.config.volumes;
        let declared = DeclaredPaths::resolve(host, volumes);
        log_if_failed(protect::protect_if_bare(host, &volumes[name], &declared, &mut StepReport::default()));
    }

    refuse_if_held(&holders, &format!("{title} was unmounted from {places}, and is still in use"))?;
    close(host, &stack, &title)?;
    Ok(if mounts.is_empty() {
        StepReport::saying(format!("{title} is not mounted, and can be detached"))
    } else {
        StepReport::changed(format!("{title} was unmounted from {places}, and can be detached"))
    })
}

/// Closes the volume's own layers from the top down, and checks that each device is then free.
fn close(host: &Host, stack: &Stack, title: &str) -> Result<()> {
    let mut rest = stack.clone();

    loop {
        if Device::open(host, &rest)?.is_claimed() {
            stop!(
                Refused,
                "{title} is not mounted here, but a container, swap or a program still holds it\ndo not detach it yet"
            );
        }

        match rest.top_layer() {
            Some(Layer::Luks | Layer::Stripe) => layer::close(host, rest.top(), When::Now)
                .with_context(|| format!("{title} is not mounted, but cannot be closed; do not detach it yet"))?,
            Some(Layer::Partition(_)) => {}
            None => return Ok(()),
        }
        rest = rest.below_top();
    }
}

/// Another program made the device that holds the disk, so it is not novanode's to remove.
fn refuse_if_held(holders: &Holders, outcome: &str) -> Result<()> {
    if let Some(what) = holders.describe() {
        stop!(Refused, "{outcome}: {what}\ndo not detach it yet; {}", holders.way_out());
    }
    Ok(())
}

fn refuse_if_needed(host: &Host, volume: &Volume, title: &str) -> Result<()> {
    let Some(systemd) = host.systemd() else { return Ok(()) };
    let states = systemd.states(&Vec::from_iter(Dependents::new(host).needing(volume)))?;

    let running = joined(states.iter().filter(|state| state.is_wanted()).map(|state| &state.name), " ");
    if !running.is_empty() {
        stop!(Refused, "refusing to unmount {title}: it is needed by {running}\nfirst run `systemctl stop {running}`");
    }
    Ok(())
}
