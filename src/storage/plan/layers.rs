//! What to do about the layers that are not open yet: make them, open them, or refuse.

use super::{Action, Case, Facts, disk, fresh};
use crate::config::{Filesystem, KeySource};
use crate::reason::{Obstacle, Reason};
use crate::storage::block::probe::{Content, Foreign};
use crate::storage::layer::Layer;
use crate::storage::select::local::stamp;

/// One thing to do below the filesystem.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayerStep {
    MakeStripe,
    AssembleStripe,
    /// Write a header, and open it.
    MakeLuks,
    OpenLuks,
}

/// A step for each pending layer, and what the filesystem will need. Only the first step rests on what was seen. The
/// rest is a forecast, by which programs and paths are checked before anything is written.
pub fn decide(case: Case) -> Result<(Vec<LayerStep>, Action), Obstacle> {
    let volume = case.request.volume;
    let mut steps = Vec::new();

    if case.facts.pending[0] == Layer::Stripe {
        steps.push(decide_stripe(case)?);
        if volume.encryption.is_some() {
            let is_new = steps[0] == LayerStep::MakeStripe || volume.encryption == Some(KeySource::Random);
            steps.push(if is_new { LayerStep::MakeLuks } else { LayerStep::OpenLuks });
        }
    } else {
        steps.push(decide_luks(case)?);
    }

    let filesystem = volume.filesystem.unwrap_or(Filesystem::Ext4);
    let makes_any = steps.iter().any(|step| matches!(step, LayerStep::MakeStripe | LayerStep::MakeLuks));
    Ok((steps, if makes_any { Action::Format(filesystem) } else { Action::Mount(filesystem) }))
}

/// Every member has to pass before any is written to.
fn decide_stripe(Case { request, facts }: Case) -> Result<LayerStep, Obstacle> {
    let members: Vec<Facts> = facts.members().map(|disk| Facts { disk: disk.clone(), ..facts.clone() }).collect();
    for facts in &members {
        disk::refuse_if_in_use(Case { request, facts })?;
    }

    let is_in_our_array = |member: &Facts| {
        member.disk.labels.is_raid_member() && stamp::is_on(member.disk.labels.uuid.as_deref(), &facts.id)
    };
    if members.iter().all(is_in_our_array) {
        return Ok(LayerStep::AssembleStripe);
    }

    for facts in &members {
        let case = Case { request, facts };
        if !fresh::holds_nothing(case)? {
            return Err(disk::refuse_content(case, &facts.disk.content));
        }
        disk::may_format(case)?;
    }
    Ok(LayerStep::MakeStripe)
}

/// Refuses a filesystem where a LUKS container should be. It comes first, since that may well be mounted at the path.
pub fn refuse_plain_filesystem(case: Case) -> Result<(), Obstacle> {
    let content = &case.facts.disk.content;
    let is_plain = case.facts.pending == [Layer::Luks]
        && matches!(content, Content::Filesystem { .. })
        && case.facts.disk.novas_filesystem.is_none();

    if is_plain && !fresh::is_our_unfinished_work(case) {
        return Err(case.refuse(
            Reason::NotEncrypted,
            format!("it {content}, which is not encrypted, and novanode never encrypts over data"),
            "copy the data to a new volume that has `encryption`, or remove that key from this one",
        ));
    }
    Ok(())
}

fn decide_luks(case: Case) -> Result<LayerStep, Obstacle> {
    disk::refuse_if_in_use(case)?;
    if fresh::holds_nothing(case)? {
        disk::may_format(case)?;
        return Ok(LayerStep::MakeLuks);
    }

    match &case.facts.disk.content {
        Content::Signature(Foreign::Luks) if case.request.volume.encryption == Some(KeySource::Random) => {
            let why = "it holds a LUKS container that has a real key, and `key: random` would replace it";
            Err(case.refuse(Reason::ForeignSignature, why, "name its key with `key-file` or `key-command`"))
        }
        Content::Signature(Foreign::Luks) => Ok(LayerStep::OpenLuks),
        content => Err(disk::refuse_content(case, content)),
    }
}
