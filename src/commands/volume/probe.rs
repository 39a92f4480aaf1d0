//! `volume probe`: what a volume holds, and what the plan for it would be. Its result is also the public JSON.

use super::{Subject, locate};
use crate::config::{FormatPolicy, Volume};
use crate::duration::Wait;
use crate::reason::{Class, Obstacle, Reason};
use crate::storage::block::VolumeId;
use crate::storage::block::probe::Content;
use crate::storage::layer::{Layer, Stack};
use crate::storage::observe::Observation;
use crate::storage::plan::{Action, Case, Facts, Past, Plan, Request, Tenure};
use crate::storage::select::VolumeResolver;
use crate::storage::status::{Caller, Limits};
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
    let stack = Stack::open(host, &subject.locate(Wait::NONE)?, &Layer::all_of(&volume))?;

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
    formatted_under.retain(|&format| matches!(plan_under(format), Ok(Plan { action: Action::Format(_), .. })));
    let plan = plan_under(volume.format);
    let (action, reason) = verdict(&plan, &facts, volume.format);

    Ok(Probe {
        id: facts.id.clone(),
        device: facts.node.clone(),
        size: facts.disk.length,
        content: facts.disk.content.json_name(),
        filesystem: if let Content::Filesystem { kind, .. } = &facts.disk.content { Some(kind.clone()) } else { None },
        description: format!("it {}", facts.disk.content),
        policy: volume.format,
        action,
        would_format: action == Verdict::Format,
        formatted_under,
        reason,
        code: plan.err().map(|obstacle| obstacle.reason),
    })
}

/// The checks that come before the plan when a declared volume is mounted.
fn check_surroundings(subject: &Subject, stack: &Stack, facts: &Facts) -> Result<()> {
    let host = subject.host();
    let Some(declared) = subject.config.volumes.get(&subject.name) else { return Ok(()) };
    let resolver = VolumeResolver::gather(host, Some(&subject.config));

    locate::refuse_if_broken(host, &subject.name, declared)?;
    locate::refuse_rivals(host, &subject.config, &resolver, &subject.name, &stack.volume)?;
    locate::require_parent(host, &subject.config, &facts.targets())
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
        Action::Format(_) if facts.disk.marker().is_some() => {
            (Verdict::Format, "novanode began to format it, and was interrupted".into())
        }
        Action::Format(_) => (Verdict::Format, format!("it {content}, and the policy is {policy}")),
    }
}
