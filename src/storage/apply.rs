//! Carries out a plan, or says what it would do.

use super::block::device::Device;
use super::block::events;
use super::block::probe::Superblock;
use super::build::{self, Witness};
use super::fs::marker::{self, Marker};
use super::fs::{check, format};
use super::history::{MountHistory, Mounted};
use super::layer::{Layer, Stack, Unfinished, When, luks};
use super::mount::mount_point::{self, Depth, Occupant};
use super::mount::{self, Target, copy, prepare, protect, staging_dir};
use super::observe::Observation;
use super::plan::{Action, Case, LayerStep, Plan, Request, Step, Tense, Tenure};
use super::select::links;
use crate::config::{ExistingData, Filesystem};
use crate::duration::Wait;
use crate::progress::Progress;
use crate::reason::blocked;
use crate::step_report::{StepReport, log_if_failed};
use crate::sys::Host;
use crate::sys::machine::{Machine, Unmount};
use crate::sys::mounts::Mounts;
use crate::sys::write::RunMode;
use crate::text::printable;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

/// Says what `mount` would do. Under `--root` that is all that a real run does too.
pub fn describe(host: &Host, request: Request, stack: &Stack, mode: RunMode) -> Result<StepReport> {
    let Observation { facts, .. } = Observation::take(host, request, stack, RunMode::DryRun)?;
    let case = Case { request, facts: &facts };
    let plan = case.plan()?;
    if plan.is_in_place() {
        return Ok(StepReport {
            warnings: plan.warnings,
            ..StepReport::saying(format!("{} is mounted", case.place()))
        });
    }

    let fate = if plan.copies() { "copied to the volume and moved aside" } else { "moved aside, and not copied" };
    let work = Tense::Present.describe(case, &plan.layer_steps(), plan.action);
    let mut warnings = plan.warnings;
    for path in facts.paths.iter().filter(|path| path.occupant.holds_data()) {
        warnings.push(format!("the files in {} would be {fate}", path.target.path.display()));
    }

    let but = if mode.is_dry_run() { "" } else { ", but not under --root" };
    Ok(StepReport { changed: mode.is_dry_run(), message: format!("would {work}{but}"), warnings })
}

/// Refuses a volume that would be mounted without the files that are at its paths now.
///
/// Whoever asks for a copy takes a success to mean that the originals may be deleted.
pub fn require_copy(host: &Host, request: Request, stack: &Stack) -> Result<()> {
    let Observation { facts, .. } = Observation::take(host, request, stack, RunMode::DryRun)?;
    let case = Case { request, facts: &facts };

    if !case.plan()?.copies()
        && let Some(path) = facts.paths.iter().find(|path| path.occupant.holds_data())
    {
        blocked!(
            FilesInTheWay,
            "refusing to copy {} to {}: it already has a filesystem, and files are copied only to a new one\n\
             use a blank volume; or, to use what this one holds and move those files aside, type --existing-data hide",
            path.target.path.display(),
            case.subject()
        );
    }
    Ok(())
}

/// Takes one attached volume to mounted. The caller holds its lock. `stack` then has all of its layers open.
pub fn mount(host: &Host, request: Request, stack: &mut Stack, witness: &mut Witness) -> Result<StepReport> {
    mount::require_shared_namespace(host)?;
    clear_killed_run(host, request, stack)?;

    let opened = build::open_layers(host, request, stack, witness)?;
    let mounted = mount_filesystem(host, request, stack, witness, &opened);

    // A volume that is not in use is not left unlocked.
    let is_unmounted = |mounts: Mounts| stack.top().mounts(host, &mounts).next().is_none();
    if mounted.is_err() && stack.top_layer() == Some(Layer::Luks) && Mounts::read(host).is_ok_and(is_unmounted) {
        log_if_failed(luks::close(host, stack.top(), When::Now));
    }
    mounted
}

fn mount_filesystem(
    host: &Host,
    request: Request,
    stack: &Stack,
    witness: &mut Witness,
    opened: &[LayerStep],
) -> Result<StepReport> {
    let Observation { devices, facts } = Observation::take(host, request, stack, RunMode::Act)?;
    let case = Case { request, facts: &facts };
    witness(stack, case.seen())?;
    let plan = case.plan()?;

    let mut work = Work::new(host, case, stack, &devices[0], &plan, opened)?;
    for step in &plan.steps {
        if let Err(error) = work.take(step) {
            // They may say where files went.
            work.report.log_warnings();
            work.undo();
            return Err(error);
        }
    }

    // Before systemd 251, udev drops an event that comes while the disk is locked.
    if !plan.is_in_place() && !stack.base.is_local() && !links::is_linked(host, &stack.base.id) {
        log_if_failed(events::announce_change(host, stack.disk()));
    }
    Ok(work.report)
}

/// Unmounts the staging mount that a killed run may have left, unless the volume is in use from it.
fn clear_killed_run(host: &Host, request: Request, stack: &Stack) -> Result<()> {
    let mounts = Mounts::read(host)?;
    let staging = staging_dir(host, request.name);
    let number = stack.number(host);
    let is_in_use = Target::all(host, request.volume).iter().any(|target| target.is_mounted(&mounts, &number));

    if !is_in_use && mounts.at(&staging).is_some() {
        log::debug!("unmounting {}, which an earlier run left", staging.display());
        host.machine()?.unmount(&staging, Unmount::WhenIdle)?;
    }
    Ok(())
}

/// What became of the files that were at a path.
#[derive(Clone, Copy, PartialEq)]
enum Originals {
    Copied,
    NotCopied,
}

/// A plan that is being carried out.
struct Work<'a> {
    host: &'a Host,
    machine: &'a dyn Machine,
    case: Case<'a>,
    stack: &'a Stack,
    device: &'a Device,
    action: Action,
    staging: PathBuf,
    filesystem_uuid: Option<String>,
    report: StepReport,
}

impl<'a> Work<'a> {
    fn new(
        host: &'a Host,
        case: Case<'a>,
        stack: &'a Stack,
        device: &'a Device,
        plan: &Plan,
        opened: &[LayerStep],
    ) -> Result<Self> {
        let report = if plan.is_in_place() {
            StepReport::saying(format!("{} is mounted", case.place()))
        } else {
            StepReport::changed(Tense::Past.describe(case, opened, plan.action))
        };

        Ok(Self {
            host,
            machine: host.machine()?,
            case,
            stack,
            device,
            action: plan.action,
            staging: staging_dir(host, case.request.name),
            filesystem_uuid: case.facts.disk.filesystem_uuid().map(String::from),
            report: StepReport { warnings: plan.warnings.clone(), ..report },
        })
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        let subject = self.case.subject();
        // udev is kept off the disk only until it holds a whole filesystem.
        if !matches!(step, Step::Format | Step::Check | Step::CheckInFull) {
            self.device.unlock()?;
        }

        match step {
            Step::Layer(_) => bail!("the layers of {subject} are open before its filesystem is looked at"),
            Step::Seal => {
                Unfinished::seal(self.host, self.stack).with_context(|| format!("cannot finish {subject}"))?
            }
            Step::Format => self.format().with_context(|| format!("cannot format {subject}"))?,
            Step::Check => {
                log::info!("checking {subject}, which was not unmounted cleanly");
                Progress::start(format!("checking {subject}"), Wait::FOREVER)
                    .during(String::new, || check::unclean_ext4(self.machine, self.device, self.case.request.name))?;
            }
            Step::CheckInFull => self.check_in_full()?,
            Step::Prepare { copy_from } => self.prepare(copy_from)?,
            Step::Remember => self.note_history(MountHistory::remember(self.host, &self.mounted()).map(|()| None)),
            Step::Accept => self.note_history(MountHistory::accept(self.host, &self.mounted())),
            Step::Stage => self.stage()?,
            Step::Bind(target) => {
                self.cover(target, |work| work.machine.bind(&target.below(&work.staging), &target.path))?
            }
            Step::MountFromFstab(target) => self.cover(target, |work| work.machine.mount_from_fstab(&target.path))?,
            Step::Relabel(target) => self.report.warn_if_failed(prepare::restore_labels(self.machine, &target.path)),
            Step::Adopt => self.adopt(),
            Step::Unstage if self.shows_volume(&self.staging)? => {
                self.machine.unmount(&self.staging, Unmount::WhenIdle)?
            }
            Step::Unstage => {}
        }
        Ok(())
    }

    fn format(&mut self) -> Result<()> {
        let filesystem = self.action.filesystem();
        log::info!("formatting {} as {filesystem}", self.case.subject());

        let marker = Marker::for_format(&self.stack.base, filesystem, self.case.facts.disk.marker())?;
        let label = self.case.request.volume.filesystem_label.as_deref();
        Progress::start(format!("formatting {}", self.case.subject()), Wait::FOREVER)
            .during(String::new, || format::make(self.machine, self.device, &marker, label))?;

        self.filesystem_uuid = Some(marker.uuid.to_string());
        Ok(())
    }

    fn check_in_full(&self) -> Result<()> {
        let (subject, filesystem) = (self.case.subject(), self.action.filesystem());
        log::info!("checking {subject}, whose format was interrupted");

        // Only a mount replays the log of an XFS. Until then, changes that a power cut left in it look like damage.
        if filesystem == Filesystem::Xfs {
            if let Err(error) = self.mount_staging_to_write() {
                let node = self.device.node();
                bail!(
                    "{error:#}\nits format was interrupted; if this lasts, take a snapshot and run `xfs_repair {}`",
                    node.display()
                );
            }
            self.machine.unmount(&self.staging, Unmount::WhenIdle)?;
            self.require_no_other_mount()?;
        }

        Progress::start(format!("checking {subject}"), Wait::FOREVER)
            .during(String::new, || check::in_full(self.machine, self.device, self.case.request.name, filesystem))
    }

    /// Prepares a filesystem that still has our marker, and then gives up the right to format it again.
    fn prepare(&mut self, copy_from: &[Target]) -> Result<()> {
        self.mount_staging_to_write()?;

        let filled = self.fill(copy_from);
        self.machine.unmount(&self.staging, Unmount::WhenIdle)?;
        filled.with_context(|| format!("cannot finish {}", self.case.subject()))?;

        self.require_no_other_mount()?;
        Marker::erase(self.device)
    }

    /// With the volume's own options, so that a bad one stops the job before there is a copy to go stale.
    fn mount_staging_to_write(&self) -> Result<()> {
        let mut options = self.case.request.volume.options.clone();
        options.push("rw".into());

        self.mount_staging(&options)
    }

    fn require_no_other_mount(&self) -> Result<()> {
        if self.device.is_claimed() {
            bail!("cannot finish {}: it is still mounted in another namespace", self.case.subject());
        }
        Ok(())
    }

    fn fill(&mut self, copy_from: &[Target]) -> Result<()> {
        prepare::remove_lost_and_found(self.host, &self.staging);
        let has_copied = copy::copy_once(self.host, &self.staging, copy_from, self.case.bytes_at_its_paths(), || {
            self.check_again(copy_from)
        })?;
        prepare::set_modes(self.host, &self.staging, self.case.request.volume)?;

        if has_copied {
            for target in copy_from {
                self.clear_the_way(&target.path, Originals::Copied)?;
            }
        }
        copy::conclude(self.host, &self.staging)
    }

    fn stage(&mut self) -> Result<()> {
        if !self.shows_volume(&self.staging)? {
            self.mount_staging(&self.case.request.volume.options)?;
        }
        self.machine.make_private(&self.staging)?;
        self.refuse_unfinished_copy(&self.staging)?;

        let subject = self.case.subject();
        for path in self.case.facts.pending_paths() {
            let target = &path.target;
            if !self.action.is_new() && !self.host.exists(target.below(&self.staging)) {
                let warning = format!("{subject} had no directory for {}, so that starts empty", target.path.display());
                self.report.warnings.push(warning);
            }
            prepare::subdirectory(self.host, &self.staging, target)
                .with_context(|| format!("cannot mount {subject}"))?;
        }
        Ok(())
    }

    fn mount_staging(&self, options: &[String]) -> Result<()> {
        mount::mount_privately(self.host, self.device, self.action.filesystem(), options, &self.staging)
            .with_context(|| format!("cannot mount {}", self.case.subject()))
    }

    /// Clears a path, has `mount` cover it, and checks what it then shows.
    fn cover(&mut self, target: &Target, mount: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let path = &target.path;
        // systemd may have mounted a line of fstab meanwhile.
        if !self.shows_volume(path)? {
            self.check_again(std::slice::from_ref(target))?;
            self.clear_the_way(path, Originals::NotCopied)?;
            mount(self)?;
        }

        if !target.is_mounted(&Mounts::read(self.host)?, &self.device.number) {
            log_if_failed(self.machine.unmount(path, Unmount::WhenIdle));
            blocked!(
                FstabConflict,
                "the line for {} in /etc/fstab does not mount {}\ncorrect or remove that line",
                path.display(),
                self.case.subject()
            );
        }
        self.refuse_unfinished_copy(path)
    }

    /// Looks at paths once more, since a service may have started there during a format, a check or a copy.
    fn check_again(&self, targets: &[Target]) -> Result<()> {
        let mounts = Mounts::read(self.host)?;

        for target in targets {
            // The policy is for the files that the plan saw. Any that have come since are someone's new work.
            let held_data =
                self.case.facts.paths.iter().any(|path| path.target == *target && path.occupant.holds_data());
            let policy = if held_data { self.case.request.volume.existing_data } else { ExistingData::Refuse };

            let occupant = Occupant::of(self.host, &mounts, target, &self.device.number, Depth::for_policy(policy))?;
            self.case.check_mount_point(target, &occupant, policy)?;
        }
        Ok(())
    }

    /// Moves whatever is at a path aside, and protects the empty directory that is left.
    fn clear_the_way(&mut self, path: &Path, originals: Originals) -> Result<()> {
        if let Some(aside) = mount_point::vacate(self.host, path)? {
            let fate = match self.case.request.volume.existing_data {
                _ if originals == Originals::Copied => "were copied to the volume",
                _ if mount_point::first_data(self.host, &aside)?.is_none() => "were empty",
                ExistingData::Copy => "were not copied, since the volume already has a filesystem",
                _ => "are not on the volume",
            };
            let warning =
                format!("the files in {} {fate}; the originals are now in {}", path.display(), aside.display());
            self.report.warnings.push(warning);
        }

        if self.case.request.tenure == Tenure::Declared {
            self.report.warn_if_failed(protect::protect(self.host, path));
        }
        Ok(())
    }

    fn adopt(&mut self) {
        let request = self.case.request;

        if request.tenure == Tenure::Declared && request.volume.existing_data == ExistingData::Refuse {
            for target in self.case.facts.targets() {
                let looked = self.warn_of_hidden_files(&target.path);
                self.report.warn_if_failed(looked);
            }
        }
        self.report.warn_if_failed(self.erase_stale_marker());
    }

    /// Files under a mount that someone else made would be a refusal at the next boot, with nobody there to see it.
    fn warn_of_hidden_files(&mut self, path: &Path) -> Result<()> {
        let hidden = mount::look_under(self.host, path, |covered| mount_point::first_data(self.host, covered))?;

        if let Some(file) = hidden {
            self.report.warnings.push(format!(
                "files such as {} are hidden under the mount at {}, and novanode would refuse to mount over them itself\n\
                 before the next reboot, set `existing-data: hide` for volume {}, which moves them aside then",
                printable(&file.to_string_lossy()),
                path.display(),
                self.case.request.name
            ));
        }
        Ok(())
    }

    /// Someone mounted it after our run was killed, so it is in use now, and the marker must not outlive that.
    fn erase_stale_marker(&self) -> Result<()> {
        if self.case.facts.disk.marker().is_none() {
            return Ok(());
        }

        let superblock = Superblock::read(&self.device.file, self.action.filesystem())?;
        if superblock.size <= marker::offset(self.device.length) {
            Marker::erase_beside_a_mount(self.device)?;
        }
        Ok(())
    }

    /// This mount, as the history takes it.
    fn mounted(&self) -> Mounted {
        let Case { request, facts } = self.case;
        let id = facts.id.clone();

        match request.tenure {
            Tenure::Declared => Mounted {
                filesystem_uuid: self.filesystem_uuid.clone(),
                ..Mounted::declared(request.volume, id, facts.instance, facts.targets())
            },
            Tenure::UntilReboot => Mounted::undeclared(id),
        }
    }

    /// A root disk that is full must not keep a volume from being mounted, so a failure here is only a warning.
    fn note_history(&mut self, recorded: Result<Option<String>>) {
        let name = self.case.request.name;

        match recorded {
            Ok(warning) => self.report.warnings.extend(warning),
            Err(error) => {
                self.report.warnings.push(format!("cannot record that volume {name} holds a filesystem: {error:#}"))
            }
        }
    }

    fn refuse_unfinished_copy(&self, root: &Path) -> Result<()> {
        if copy::is_unfinished(self.host, root) {
            return Err(self.case.unfinished_copy().into());
        }
        Ok(())
    }

    fn shows_volume(&self, path: &Path) -> Result<bool> {
        Ok(Mounts::read(self.host)?.shows(path, &self.device.number))
    }

    /// Takes back this run's own mounts, so that a failure leaves the volume free. One that was in use stays as it is.
    fn undo(&self) {
        let pending = self.case.facts.pending_paths();
        if pending.len() < self.case.facts.paths.len() {
            return;
        }

        let own_paths = pending.iter().filter(|path| path.fstab.is_none()).map(|path| &path.target.path);
        for path in own_paths.chain([&self.staging]) {
            if self.shows_volume(path).unwrap_or(false) {
                log_if_failed(self.machine.unmount(path, Unmount::WhenIdle));
            }
        }
    }
}
