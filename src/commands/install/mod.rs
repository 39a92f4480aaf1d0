//! Puts novanode on a node and takes it off again, for a bare binary and for the packages' scripts alike.

mod files;
mod program;
mod purge;
mod retire;

use crate::done::Done;
use crate::exit::stop;
use crate::services::drop_in;
use crate::services::gate;
use crate::services::static_units;
use crate::state::applied_config::{ACTIVE, APPLIED};
use crate::storage::block::events;
use crate::storage::select::{Names, links};
use crate::sys::Host;
use crate::sys::command;
use crate::sys::systemd::Systemd;
use crate::sys::write::Writer;
use anyhow::Result;

/// Who owns the binary, the units and the rules.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Bare,
    Package,
}

/// Safe to repeat, and so also an upgrade. `apply_config` is called where this undoes a removal.
pub fn install(host: &Host, form: Form, apply_config: impl FnOnce() -> Result<()>) -> Result<Done> {
    refuse_beside_a_package(host, form, "upgrade it")?;
    let systemd = Systemd::of(host);
    // An image build then stays free of our files, /run included.
    if form == Form::Package && systemd.is_none() && files::placed(host)?.is_empty() && !host.exists(program::KEPT) {
        return Ok(Done::default());
    }
    let (lock, mut writer) = Writer::locked(host, false)?;
    let mut done = match form {
        Form::Bare => {
            files::refuse_to_replace_others(host)?;
            let program = program::settle(&mut writer)?;
            files::place(&mut writer, &program)?;
            Done::saying(format!("the units and udev rules in /etc are in place, and run {program}"))
        }
        Form::Package => {
            let bare = drop_in::installed_program(host)?.filter(|program| program != drop_in::PACKAGED_PROGRAM);
            files::remove(&mut writer)?;
            let stale = |program| {
                format!("the package takes over from {program}; delete that, or shells may still find it first")
            };
            Done { warnings: bare.map(stale).into_iter().collect(), ..Done::default() }
        }
    };
    writer.unlink(program::KEPT)?;
    // The gates name the program, which may have moved.
    let active = ACTIVE.load(host)?;
    if let (Some(active), Ok(Some(applied))) = (&active, APPLIED.load(host)) {
        drop_in::install(&mut writer, &[&applied, active])?;
    }
    drop(lock);

    let has_run_here = || systemd.is_some() && APPLIED.load_own(host).is_ok_and(|plan| plan.is_some());
    let was_removed = active.is_none() && (has_run_here() || !static_units::volumes(host)?.is_empty());
    if was_removed {
        apply_config()?;
    }
    Writer::locked(host, false).and_then(|_lock| static_units::links::remove_unused(&mut writer))?;
    if let Some(systemd) = systemd {
        systemd.reload()?;
        link_attached_disks(host)?;
        let resumed = was_removed.then_some(gate::SERVICE);
        files::LINK_WATCHERS.into_iter().chain(resumed).try_for_each(|unit| systemd.start(unit))?;
    }
    done.changed = !writer.changes.is_empty();
    Ok(done)
}

/// Unmounts nothing and stops none but our own units.
pub fn uninstall(host: &Host, form: Form, purge: bool) -> Result<Done> {
    refuse_beside_a_package(host, form, if purge { "purge it" } else { "remove it" })?;
    let installed = drop_in::installed_program(host)?.filter(|_| form == Form::Bare);
    let mut done = retire::retire(host, purge)?;
    let (_lock, mut writer) = Writer::locked(host, false)?;
    files::remove(&mut writer)?;
    if let Some(program) = installed {
        done.add(&format!("removed the units and udev rules; {program} itself is yours to delete"));
    }
    if purge {
        purge::purge(&mut writer, &mut done)?;
    } else if !host.list(purge::STATE_DIR)?.is_empty() || !static_units::volumes(host)?.is_empty() {
        let program = match form {
            Form::Bare => Ok("novanode"),
            Form::Package => program::keep_for_purge(&mut writer),
        };
        match program {
            Ok(program) => done.add(&format!(
                "kept the state in {} and the mount points' write protection\n\
                 `{program} uninstall --purge` removes all that was left; put the volumes in /etc/fstab first",
                purge::STATE_DIR
            )),
            Err(error) => done.warnings.push(format!("{error:#}; a purge will need a bare binary")),
        }
    }
    if let Some(systemd) = Systemd::of(host) {
        systemd.reload()?;
        // No trigger: the links that there are may as well last until the reboot.
        reload_udev(host)?;
    }
    retire::remove_runtime_dir(host)?;
    Ok(Done { changed: done.changed || !writer.changes.is_empty(), ..done })
}

fn refuse_beside_a_package(host: &Host, form: Form, instead: &str) -> Result<()> {
    if form == Form::Bare && host.exists(files::PACKAGED_SERVICE) {
        stop!(BadInput, "novanode is installed as a package here; {instead} with the package manager");
    }
    Ok(())
}

/// False in a container, which has no udev.
fn reload_udev(host: &Host) -> Result<bool> {
    if !host.exists(links::UDEV_SOCKET) {
        return Ok(false);
    }
    command::run(command::new("udevadm")?.args(["control", "--reload"])).map(|_| true)
}

fn link_attached_disks(host: &Host) -> Result<()> {
    if reload_udev(host)? {
        let volumes = Names::gather(host, crate::config::Config::load(host, None).ok().as_ref()).attached(host)?;
        volumes.iter().try_for_each(|volume| events::announce_change(host, &volume.disk.block))?;
        links::await_udev(host, &volumes);
    }
    Ok(())
}
