//! `install`, `uninstall`, and the same for the packages' scripts.

use super::args::Boot;
use super::{Context, boot, output};
use crate::commands::install::{self, Form};
use crate::done::Done;
use crate::exit::stop;
use crate::sys::Host;
use anyhow::{Context as _, Result};

pub fn install(context: &Context, form: Form) -> Result<()> {
    run(context, form, "installing", |context| {
        install::install(&context.host, form, || {
            log::info!("taking over again from what was left at the removal");
            boot::log_trouble(&boot::run(context, &Boot::default()).gates_only()?.steps);
            Ok(())
        })
    })
}

pub fn uninstall(context: &Context, form: Form, purge: bool) -> Result<()> {
    run(context, form, "uninstalling", |context| install::uninstall(&context.host, form, purge))
}

fn run(context: &Context, form: Form, what: &str, work: impl FnOnce(&Context) -> Result<Done>) -> Result<()> {
    if context.config_file.is_some() {
        stop!(BadInput, "--config has no meaning when {what}; the node follows /etc/novanode");
    }
    context.require_root(what)?;
    if !context.host.is_chroot() {
        return present(context, form, &work(context)?);
    }
    let run = nix::unistd::mkdtemp("/tmp/novanode-XXXXXX").context("cannot make a directory in /tmp")?;
    let done = work(&Context { host: Host::image(run.clone()), config_file: None, quiet: context.quiet });
    crate::sys::unless_missing(fs_err::remove_dir_all(run))?;
    present(context, form, &done?)
}

fn present(context: &Context, form: Form, done: &Done) -> Result<()> {
    let unchanged = (!done.changed && form == Form::Bare).then_some("nothing changed");
    let lines = done.message.lines().filter(|line| !line.is_empty() && !context.quiet);
    // Among a package manager's own lines, ours need a name.
    let prefix = if form == Form::Package { "novanode: " } else { "" };
    let text: String = lines.chain(unchanged).map(|line| format!("{prefix}{}\n", output::indented(line, 0))).collect();
    let printed = output::print(&text);
    done.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    printed
}
