//! Puts novanode on a node and takes it off again, for a bare binary and for the packages' scripts alike.

mod files;
mod program;
mod retire;

use super::{Context, boot};
use crate::config::Config;
use crate::config::applied::Saved;
use crate::exit::stop;
use crate::kubelet;
use crate::services::own_units::SERVICE;
use crate::services::{drop_in, static_units};
use crate::state::catalog::STATE_DIR;
use crate::state::lock::{Lock, LockName, with_files};
use crate::state::{applied_config, udev_copies};
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::block::events;
use crate::storage::mount::protect;
use crate::storage::select::{VolumeResolver, links};
use crate::sys::write::{RunMode, Writer};
use crate::sys::{Host, command, selinux, unless_missing};
use anyhow::{Context as _, Result};

/// Who owns the binary, the units and the rules.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Bare,
    Package,
}

/// How much an uninstall takes away. Volumes, the config and cloud.conf are the operator's, and always stay.
#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    /// Plain mount units take over, and the state stays.
    KeepData,
    Purge,
}

/// Installs or upgrades. It is safe to repeat.
pub fn install(context: &Context, form: Form) -> Result<StepReport> {
    on_node_or_image(context, "installing", |context| {
        let host = &context.host;
        refuse_beside_a_package(host, form, "upgrade it")?;

        // An image build then stays free of our files, /run included.
        let has_earlier_files = !files::placed(host)?.is_empty() || host.exists(program::KEPT);
        if form == Form::Package && host.systemd().is_none() && !has_earlier_files {
            return Ok(StepReport::default());
        }

        let mut writer = Writer::new(host, RunMode::Act);
        let report = place_files(&mut writer, form)?;

        let was_removed = was_removed(host)?;
        if was_removed {
            log::info!("taking over again from what was left at the removal");
            boot::Run::plain(context).config_only()?.log_trouble();
        }
        static_units::links::remove_unused(&mut writer)?;

        if let Some(systemd) = host.systemd() {
            systemd.reload()?;
            link_attached_disks(host)?;
            for unit in files::LINK_WATCHERS {
                systemd.start(unit)?;
            }
            if was_removed {
                systemd.start(SERVICE)?;
            }
        }
        Ok(StepReport { changed: !writer.changes.is_empty(), ..report })
    })
}

fn place_files(writer: &mut Writer, form: Form) -> Result<StepReport> {
    let host = writer.host;
    let _lock = Lock::exclusive(host, LockName::Config)?;
    let mut report = StepReport::default();

    match form {
        Form::Bare => {
            files::refuse_to_replace_others(host)?;
            let program = program::put_in_a_lasting_place(writer)?;
            files::place(writer, &program)?;
            report.message = format!("the units and udev rules in /etc are in place, and run {program}");
        }
        Form::Package => {
            if let Some(bare) = drop_in::installed_program(host)?.filter(|program| program != drop_in::PACKAGED_PROGRAM)
            {
                let warning =
                    format!("the package takes over from {bare}; delete that, or shells may still find it first");
                report.warnings.push(warning);
            }
            files::remove(writer)?;
        }
    }
    writer.unlink(program::KEPT)?;

    // The gates name the program, which may have moved, and this release may know of more services to gate.
    if let Some(active) = applied_config::in_force(host)? {
        drop_in::renew(writer, &active)?;
        udev_copies::turn_on_the_hook(writer)?;
    }

    // Before udev runs the helper again, or a tag's link would go.
    if selinux::is_on(host) {
        log_if_failed(with_files(host, |writer| udev_copies::renew_all(writer)));
    }
    Ok(report)
}

/// Whether this install undoes a removal.
fn was_removed(host: &Host) -> Result<bool> {
    if applied_config::in_force(host)?.is_some() {
        return Ok(false);
    }

    let has_run_here = host.systemd().is_some() && matches!(applied_config::saved(host), Saved::Own(_));
    Ok(has_run_here || !static_units::volumes(host)?.is_empty())
}

/// Uninstalls. It unmounts nothing, and stops none but our own units.
pub fn uninstall(context: &Context, form: Form, removal: Removal) -> Result<StepReport> {
    on_node_or_image(context, "uninstalling", |context| {
        let host = &context.host;
        refuse_beside_a_package(host, form, if removal == Removal::Purge { "purge it" } else { "remove it" })?;

        let _lock = Lock::exclusive(host, LockName::Config)?;
        let mut writer = Writer::new(host, RunMode::Act);
        let installed = drop_in::installed_program(host)?;
        let mut report = retire::retire(&mut writer, removal)?;

        files::disable_metrics(&mut writer)?;
        files::remove(&mut writer)?;
        if let (Some(program), Form::Bare) = (installed, form) {
            report.add(&format!("removed the units and udev rules; {program} itself is yours to delete"));
        }
        match removal {
            Removal::Purge => purge(&mut writer, &mut report)?,
            Removal::KeepData => provide_for_a_purge(&mut writer, form, &mut report)?,
        }

        if let Some(systemd) = host.systemd() {
            systemd.reload()?;
            // No trigger: the links that there are may as well last until the reboot.
            reload_udev(host)?;
        }
        retire::remove_runtime_dir(host)?;
        Ok(StepReport { changed: report.changed || !writer.changes.is_empty(), ..report })
    })
}

/// Removes what a removal keeps.
fn purge(writer: &mut Writer, report: &mut StepReport) -> Result<()> {
    let host = writer.host;
    // First, since the list of protected directories is part of the state.
    protect::lift_all(host, report)?;

    for record in kubelet::credential_records(host) {
        writer.remove(record)?;
    }
    if host.exists(STATE_DIR) {
        writer.remove_files_in(STATE_DIR)?;
        report.add(&format!("removed the state in {STATE_DIR}"));
    }
    Ok(())
}

/// Says how to remove what was kept, and for a package keeps a program that can.
fn provide_for_a_purge(writer: &mut Writer, form: Form, report: &mut StepReport) -> Result<()> {
    if writer.host.list(STATE_DIR)?.is_empty() && static_units::volumes(writer.host)?.is_empty() {
        return Ok(());
    }

    let program = match form {
        Form::Bare => Ok("novanode"),
        Form::Package => program::keep_for_purge(writer),
    };
    match program {
        Ok(program) => report.add(&format!(
            "kept the state in {STATE_DIR} and the mount points' write protection\n\
             `{program} uninstall --purge` removes all that was left; put the volumes in /etc/fstab first"
        )),
        Err(error) => report.warnings.push(format!("{error:#}; a purge will need a bare binary")),
    }
    Ok(())
}

/// Runs `work` on the node. In a chroot it gets a /run of its own, since the one there may be the image builder's.
fn on_node_or_image(
    context: &Context,
    what: &str,
    work: impl FnOnce(&Context) -> Result<StepReport>,
) -> Result<StepReport> {
    if context.config_file.is_some() {
        stop!(BadInput, "--config has no meaning when {what}; the node follows /etc/novanode");
    }
    context.require_root(what)?;
    if !context.host.is_chroot() {
        return work(context);
    }

    let run = nix::unistd::mkdtemp("/tmp/novanode-XXXXXX").context("cannot make a directory in /tmp")?;
    let report = work(&Context { host: Host::image(run.clone()), config_file: None });
    unless_missing(fs_err::remove_dir_all(run))?;
    report
}

fn refuse_beside_a_package(host: &Host, form: Form, instead: &str) -> Result<()> {
    if form == Form::Bare && host.exists(files::PACKAGED_SERVICE) {
        stop!(BadInput, "novanode is installed as a package here; {instead} with the package manager");
    }
    Ok(())
}

/// Has udev read its rules again, and returns whether there is a udev. A container has none.
fn reload_udev(host: &Host) -> Result<bool> {
    if !host.exists(links::UDEV_SOCKET) {
        return Ok(false);
    }

    command::run(command::new("udevadm")?.args(["control", "--reload"]))?;
    Ok(true)
}

fn link_attached_disks(host: &Host) -> Result<()> {
    if !reload_udev(host)? {
        return Ok(());
    }

    let volumes = VolumeResolver::gather(host, Config::load(host, None).ok().as_ref()).attached(host)?;
    for volume in &volumes {
        events::announce_change(host, &volume.disk.block)?;
    }
    links::await_udev(host, &volumes);
    Ok(())
}
