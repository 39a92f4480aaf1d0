//! `install`, `uninstall`, and the same for the packages' scripts.

use super::{logging, output};
use crate::commands::Context;
use crate::commands::install::{self, Form, Removal};
use crate::step_report::StepReport;
use anyhow::Result;

pub fn install(context: &Context, form: Form) -> Result<()> {
    present(form, &install::install(context, form)?)
}

pub fn uninstall(context: &Context, form: Form, removal: Removal) -> Result<()> {
    present(form, &install::uninstall(context, form, removal)?)
}

fn present(form: Form, report: &StepReport) -> Result<()> {
    let mut lines: Vec<&str> = if logging::is_quiet() { Vec::new() } else { report.message.lines().collect() };
    if !report.changed && form == Form::Bare {
        lines.push("nothing changed");
    }

    // Among a package manager's own lines, ours need a name.
    let prefix = if form == Form::Package { "novanode: " } else { "" };
    let text: String = lines.iter().map(|line| format!("{prefix}{}\n", output::indented(line, 0))).collect();

    // The warnings are given even if stdout is closed.
    let printed = output::print(&text);
    report.log_warnings();
    printed
}
