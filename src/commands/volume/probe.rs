//! `volume probe`: what a volume holds, and what the plan for it would be. Its result is also the public JSON.

use super::lookup::Lookup;
use super::{Subject, foreign, locate};
use crate::config::{FormatPolicy, Volume};
use crate::duration::Wait;
use crate::reason::{Class, Obstacle, Reason};
use crate::storage::block::VolumeId;
use crate::storage::block::probe::Content;
use crate::storage::layer::Stack;
use crate::storage::layer::foreign::ForeignStack;
use crate::storage::observe::Observation;
use crate::storage::plan::{Action, Case, Facts, Past, Plan, Request, Tenure};
use crate::storage::status::{Caller, Limits};
use crate::sys::Host;
use crate::sys::write::RunMode;
use anyhow::Result;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Serialize)]
pub struct Probe {
    pub id: VolumeId,
    pub device: PathBuf,
    pub size: u64,
    pub content: &'static str,
    pub filesystem: Option<String>,
    pub description: String,
    pub policy: FormatPolicy,
    pub action: Verdict,
    pub would_format: bool,
    pub formatted_under: Vec<FormatPolicy>,
    pub reason: String,
    /// The stable code of whatever is in the way.
    pub code: Option<Reason>,
}

/// What `volume mount` would do.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Mount,
    Format,
    Refuse,
    /// It is in place, or it would wait.
    None,
}

pub fn run(subject: &Subject, flags: Limits) -> Result<Probe> {
    let host = subject.host();
    let volume = subject.volume.with_policy(flags.filesystem, flags.format);
    let theirs = if subject.is_declared() {
        foreign::find(host, &subject.config, &Lookup::new(&subject.config, subject.resolver()), &subject.name)?
    } else {
        None
    };
    let base = match &theirs {
        Some(theirs) => theirs.base.clone(),
        None => subject.locate(Wait::NONE)?,
    };
    let stack = Stack::find(host, base, &volume)?;

    let tenure =
        if subject.is_declared() && volume.is_to_be_mounted() { Tenure::Declared } else { Tenure::UntilReboot };
    let past = match tenure {
        Tenure::Declared => {
            locate::past(host, &subject.name, &subject.config.volumes[&subject.name], Caller::Operator)?
        }
        Tenure::UntilReboot => Past::Counts,
    };
    let request = Request { name: &subject.name, volume: &volume, tenure, past };
    let Observation { facts, .. } = Observation::take(host, request, &stack, RunMode::DryRun)?;

    let in_the_way = check_surroundings(subject, &stack, &facts).map_err(|error| Obstacle::of(&error));
    let plan_under = |format: FormatPolicy| {
        in_the_way.clone()?;
        Case { request: Request { volume: &Volume { format, ..volume.clone() }, ..request }, facts: &facts }.plan()
    };

    let mut formatted_under = vec![FormatPolicy::IfBlank, FormatPolicy::IfNoSignature];
    // On a Cinder volume it is only another name for `if-blank`.
    if facts.is_local {
        formatted_under.insert(1, FormatPolicy::IfEmpty);
    }
    formatted_under.retain(|&format| matches!(plan_under(format), Ok(Plan { action: Action::Format(_), .. })));
    let plan = plan_under(volume.format);
    let (mut action, mut reason) = verdict(&plan, &facts, volume.format);
    let mut code = plan.err().map(|obstacle| obstacle.reason);
    if let Some(theirs) = &theirs {
        (action, reason, code) = verdict_on_foreign(host, request, theirs);
        formatted_under.clear();
    }

    Ok(Probe {
        id: facts.id.clone(),
        device: facts.disk.node.clone(),
        size: facts.disk.length,
        content: facts.disk.content.json_name(),
        filesystem: if let Content::Filesystem { kind, .. } = &facts.disk.content { Some(kind.clone()) } else { None },
        description: format!("it {}", facts.disk.content),
        policy: volume.format,
        action,
        would_format: action == Verdict::Format,
        formatted_under,
        reason,
        code,
    })
}

/// The checks that come before the plan when a declared volume is mounted.
fn check_surroundings(subject: &Subject, stack: &Stack, facts: &Facts) -> Result<()> {
    let host = subject.host();
    let Some(declared) = subject.config.volumes.get(&subject.name) else { return Ok(()) };
    let lookup = Lookup::gather(host, &subject.config);

    locate::refuse_if_broken(host, &subject.name, declared)?;
    locate::refuse_rivals(host, &subject.config, &lookup, &subject.name, &stack.base.id)?;
    locate::require_parent(host, &subject.config, &facts.targets())
}

fn verdict_on_foreign(host: &Host, request: Request, stack: &ForeignStack) -> (Verdict, String, Option<Reason>) {
    match foreign::describe(host, request, stack).map_err(|error| Obstacle::of(&error)) {
        Ok(report) => (if report.changed { Verdict::Mount } else { Verdict::None }, report.message, None),
        Err(Obstacle { reason, message }) if reason.class() == Class::Waiting => (Verdict::None, message, Some(reason)),
        Err(Obstacle { reason, message }) => (Verdict::Refuse, message, Some(reason)),
    }
}

fn verdict(plan: &Result<Plan, Obstacle>, facts: &Facts, policy: FormatPolicy) -> (Verdict, String) {
    let content = &facts.disk.content;
    let plan = match plan {
        Ok(plan) => plan,
        Err(obstacle) if obstacle.reason.class() == Class::Waiting => return (Verdict::None, obstacle.message.clone()),
        Err(obstacle) => return (Verdict::Refuse, obstacle.message.clone()),
    };

    match plan.action {
        _ if plan.is_in_place() => (Verdict::None, "it is mounted where the config says".into()),
        Action::Mount(_) => (Verdict::Mount, format!("it {content}")),
        Action::Finish(_) => {
            (Verdict::Mount, "novanode made its filesystem, and was interrupted before using it".into())
        }
        Action::Format(_) if facts.disk.luks_mark.has_random_key => {
            (Verdict::Format, "it was encrypted with a random key, which is gone".into())
        }
        Action::Format(_)
            if facts.disk.marker().is_some() || facts.disk.note.is_some() || facts.unfinished.is_top_unused =>
        {
            (Verdict::Format, "novanode began to format it, and was interrupted".into())
        }
        Action::Format(_) => (Verdict::Format, format!("it {content}, and the policy is {policy}")),
    }
}
