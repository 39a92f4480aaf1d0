//! `volume adopt`: declares the volume that is mounted at a path, just as it is mounted. It stops and unmounts nothing.

use super::declaration::{self, Declaration, Outcome};
use super::lookup::Lookup;
use super::{locate, mount};
use crate::commands::{Context, boot};
use crate::config::{self, Bind, Config, Growth, Selector, Volume};
use crate::exit::stop;
use crate::identity::Overrides;
use crate::services::dependents;
use crate::sort;
use crate::step_report::StepReport;
use crate::storage::block::{Block, Holders};
use crate::storage::grow::Growing;
use crate::storage::mount::provider::Provider;
use crate::storage::plan::Past;
use crate::storage::select::{Attached, VolumeResolver};
use crate::sys::Host;
use crate::sys::mounts::{Mount, Mounts};
use crate::sys::write::RunMode;
use crate::text::{joined, printable};
use anyhow::Result;
use std::path::Path;

/// The command's flags.
pub struct Options<'a> {
    pub name: Option<&'a str>,
    /// Services to gate, besides those that `auto` finds.
    pub required_by: &'a [String],
    pub overrides: Overrides,
    pub mode: RunMode,
}

pub fn run(context: &Context, typed: &Path, options: &Options) -> Result<Outcome> {
    let host = &context.host;
    let path = mount::mount_point(&host.resolve(mount::mount_point(typed)?))?;
    let mut config = context.config()?;
    let resolver = VolumeResolver::gather(host, Some(&config));

    let table = Mounts::read(host)?;
    let Some(mount) = table.at(&path) else {
        stop!(
            NotYet,
            "nothing is mounted at {}\nname the mount point itself, as `novanode volume list` shows it",
            path.display()
        )
    };

    let mut warnings = Vec::new();
    let attached = volume_under(host, &resolver, &table, mount, &mut warnings)?;
    let declared = config.volumes.iter().find(|(_, volume)| resolver.leads_to(&volume.selector, &attached.id));
    let name = choose_name(&config, declared.map(|(name, _)| name.as_str()), &attached, &path, options)?;

    let before = declared.map(|(_, volume)| volume.clone());
    if before.as_ref().is_some_and(|volume| volume.paths().any(|own| host.resolve(own) == path)) {
        return Ok(apply_again(context, &name, options));
    }
    if before.as_ref().is_some_and(Volume::is_to_be_mounted) {
        stop!(BadInput, "that is volume {name}, which the config mounts elsewhere\nadd {} to it there", path.display());
    }

    let mut volume = before.clone().unwrap_or_else(|| Volume::new(Selector::Id(attached.id.clone())));
    volume.required_by.extend_from_slice(options.required_by);
    fill_in(host, &table, &attached, mount, &mut volume, &mut warnings)?;
    declaration::refuse_clash(&config.volumes, &name, &volume)?;
    let declaration = Declaration::prepare(context, &name, "volume adopt")?;

    // It is declared only if `boot` would take it as it is, so that it cannot go on to hold a service.
    config.volumes.insert(name.clone(), volume.clone());
    let lookup = Lookup::new(&config, resolver);
    let found = locate::describe(host, &config, &lookup, &name, Past::Counts)?;

    // A filesystem may be small on purpose, and cannot always be shrunk again.
    if would_grow(host, &config, &lookup, &name) {
        volume.grow = Growth::Nothing;
        warnings.push(format!(
            "the filesystem at {} does not fill its device, so the volume is declared with `grow: false`\n\
             to have it grow, now and whenever the volume is extended, remove that line and run `novanode boot`",
            path.display()
        ));
    }

    // Otherwise `boot` gives this warning.
    if options.mode.is_dry_run() {
        warnings.extend(dependents::warn_of_misspelt_services(host, &config.volumes));
    }

    let verb = if options.mode.is_dry_run() { "would adopt" } else { "adopted" };
    let message = format!("{verb} volume {}\n{}", attached.id, found.message);
    let report = StepReport { warnings, ..StepReport::saying(message) };
    declaration.write(before.as_ref(), &volume, &options.overrides, options.mode, report)
}

/// Whether `boot` would grow a mounted volume at once.
fn would_grow(host: &Host, config: &Config, lookup: &Lookup, name: &str) -> bool {
    let growth = config.volumes[name].grow;
    let Ok(stack) = locate::stack(host, config, lookup, name, RunMode::DryRun) else { return false };

    let growing = Growing { title: name, stack: &stack, growth };
    growth != Growth::Nothing && growing.run(host, RunMode::DryRun).is_ok_and(|report| report.changed)
}

/// For a volume that is declared there already. An earlier run may have been stopped before it applied the config.
fn apply_again(context: &Context, name: &str, options: &Options) -> Outcome {
    let mut report = StepReport::saying(format!("it is declared already, as volume {name}"));
    if !options.required_by.is_empty() {
        report
            .warnings
            .push("--required-by changes no volume that is declared; edit `required-by` in the config".into());
    }
    if options.mode.is_dry_run() {
        return Outcome::Done(report);
    }

    let boot = boot::Run { overrides: options.overrides.clone(), ..boot::Run::plain(context) };
    Outcome::Declared(report, boot.all())
}

/// The Cinder volume that a mount rests on, through whatever lies between. Of several, the one with the lowest ID.
fn volume_under(
    host: &Host,
    resolver: &VolumeResolver,
    table: &Mounts,
    mount: &Mount,
    warnings: &mut Vec<String>,
) -> Result<Attached> {
    let mut carriers = Vec::new();
    for attached in resolver.attached(host)? {
        if Holders::all_mounts(host, table, &attached.disk.block)?.contains(mount) {
            carriers.push(attached);
        }
    }

    // The paths of a multipath device are one volume.
    sort::sort_by(&mut carriers, |one, two| one.id.cmp(&two.id));
    carriers.dedup_by(|one, two| one.id == two.id);

    let place = printable(&format!("{} at {}", mount.source.display(), mount.target.display()));
    if carriers.is_empty() {
        stop!(
            Refused,
            "refusing to adopt {place}: it rests on no disk that shows a Cinder volume's ID\n\
             a local disk has no ID; declare that in the config, by its `tag`"
        );
    }
    if let [first, others @ ..] = &carriers[..]
        && !others.is_empty()
    {
        let others = joined(others.iter().map(|other| &other.id), ", ");
        warnings.push(format!("{place} also rests on {others}; novanode checks only that it rests on {}", first.id));
    }
    Ok(carriers.remove(0))
}

fn choose_name(
    config: &Config,
    declared_as: Option<&str>,
    attached: &Attached,
    path: &Path,
    options: &Options,
) -> Result<String> {
    match (options.name, declared_as) {
        (Some(typed), Some(name)) if typed != name => {
            stop!(BadInput, "that volume is in the config already, as {name}; leave --name out")
        }
        (_, Some(name)) => Ok(name.into()),
        (Some(typed), None) if config.volumes.contains_key(typed) => {
            stop!(BadInput, "the config has another volume called {typed}; choose another --name")
        }
        (Some(typed), None) => Ok(typed.into()),
        (None, None) => Ok(declaration::free_name(&config.volumes, path, attached.id.short())),
    }
}

/// Gives the volume the partition, the paths and the options that it has now.
///
/// Every mount of its filesystem that would come back at a reboot is taken along, since a volume is declared only once.
fn fill_in(
    host: &Host,
    table: &Mounts,
    attached: &Attached,
    named: &Mount,
    volume: &mut Volume,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let disk = &attached.disk.block;
    let own_device =
        disk.with_partitions(host).into_iter().find(|block| block.mounts(host, table).any(|own| own == named));
    volume.partition = own_device.as_ref().and_then(|device| device.partition_number(host));

    let others = table.iter().filter(|other| other.device == named.device && *other != named);
    for mount in [named].into_iter().chain(others) {
        let provider = Provider::of(host, table, &mount.target)?;
        let is_named = mount == named;
        if !is_named && (provider.is_none() || table.at(&mount.target) != Some(mount)) {
            continue;
        }
        if own_device.is_none() && !provider.as_ref().is_some_and(|provider| provider.is_automatic) {
            stop!(
                Refused,
                "refusing to adopt {}: novanode does not open LVM, LUKS or RAID that it has not made, \
                 and nothing else would mount it after a reboot\nput it in /etc/fstab first, with `nofail` and without `noauto`",
                mount.target.display()
            );
        }
        if let Some(provider) = &provider {
            refuse_other_source(host, provider, mount)?;
        }

        match add_path(volume, mount) {
            Ok(()) => warnings.extend(provider.iter().flat_map(Provider::warnings)),
            Err(why) if is_named => stop!(Refused, "refusing to adopt {}: {why}", mount.target.display()),
            Err(why) => warnings.push(format!("{} is left out, and gets no gate: {why}", mount.target.display())),
        }
    }

    // A bind has the options of the mount that it was made from.
    let main_path = volume.mount.as_deref().unwrap_or(&named.target);
    volume.options = mount::options_in_use(host, table, main_path)?;
    warnings.extend(binds_with_other_options(table, volume, main_path));
    Ok(())
}

/// Refuses a line that leads to another disk than the one that is mounted, since a reboot would put that there.
fn refuse_other_source(host: &Host, provider: &Provider, mount: &Mount) -> Result<()> {
    let Some(node) = provider.device(host) else { return Ok(()) };
    let number = Block::named(host, &node.file_name().unwrap_or_default().to_string_lossy()).number(host);

    if number.is_some_and(|number| number != mount.device) {
        stop!(
            Refused,
            "refusing to adopt {}: {provider}, but what is mounted there is {}\ncorrect or remove that line",
            mount.target.display(),
            printable(&mount.source.to_string_lossy())
        );
    }
    Ok(())
}

/// A warning for each bind that has options of its own, such as `ro`, for which the config has no key.
fn binds_with_other_options(table: &Mounts, volume: &Volume, main_path: &Path) -> Vec<String> {
    let options_at = |path: &Path| table.at(path).map(Mount::chosen_options);
    let mut warnings = Vec::new();

    for bind in volume.binds.values().filter(|bind| options_at(&bind.path) != options_at(main_path)) {
        warnings.push(format!(
            "{} has other options than {}, and the config cannot give a bind its own\nkeep its line in fstab",
            bind.path.display(),
            main_path.display()
        ));
    }
    warnings
}

/// Declares one mount: the filesystem's root as `mount`, and a directory right below that as a bind.
fn add_path(volume: &mut Volume, mount: &Mount) -> Result<(), String> {
    let path = config::mount_point(&mount.target.to_string_lossy())?;
    let shown = mount.root.to_string_lossy();

    match shown.strip_prefix('/') {
        Some("") if volume.mount.is_none() => volume.mount = Some(path),
        Some(name) if config::is_plain_name(name) && !volume.binds.contains_key(name) => {
            volume.binds.insert(name.into(), Bind { path, mode: None, owner: None });
        }
        _ => {
            return Err(format!(
                "it shows {} of the volume, and the config can name only the volume's root and the directories \
                 right below that, each once",
                printable(&shown)
            ));
        }
    }
    Ok(())
}
