//! `install`, `uninstall`, and the same for the packages' scripts.

use super::args::Boot;
use super::{Context, boot, output};
use crate::exit::stop;
use crate::install::{self, Form};
use crate::volume::Done;
use anyhow::Result;

pub fn install(context: &Context, form: Form) -> Result<()> {
    check(context, "installing")?;
    let apply_config = || {
        log::info!("taking over again from what was left at the removal");
        boot::log_trouble(&boot::run(context, &Boot::default()).gates_only()?.steps);
        Ok(())
    };
    present(context, form, &install::install(&context.host, form, apply_config)?)
}

pub fn uninstall(context: &Context, form: Form, purge: bool) -> Result<()> {
    check(context, "uninstalling")?;
    present(context, form, &install::uninstall(&context.host, form, purge)?)
}

fn check(context: &Context, what: &str) -> Result<()> {
    if context.config_file.is_some() {
        stop!(BadInput, "--config has no meaning when {what}; the node follows /etc/novanode");
    }
    context.require_root(what)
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
