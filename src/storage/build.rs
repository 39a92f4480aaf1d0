//! Opens or makes a volume's pending layers, one at a time. Each is observed and decided afresh.

use super::layer::key::Key;
use super::layer::{Layer, Stack, luks, stripe};
use super::observe::Observation;
use super::plan::{Case, LayerStep, Request, Seen};
use crate::config::KeySource;
use crate::reason::blocked;
use crate::sys::Host;
use crate::sys::write::RunMode;
use anyhow::{Context, Result};

/// Told of the stack and of what its disks show, before anything is decided or written.
pub type Witness<'a> = dyn FnMut(&Stack, Seen) -> Result<()> + 'a;

/// Brings `stack` to where its top can hold the filesystem, and returns the steps that this took. If it fails, `stack`
/// is as far as it got.
pub fn open_layers(host: &Host, request: Request, stack: &mut Stack, witness: &mut Witness) -> Result<Vec<LayerStep>> {
    let mut taken = Vec::new();
    let mut key = None;

    if stack.pending.first() == Some(&Layer::Stripe) && host.machine()?.has_program(stripe::PROGRAM) {
        stripe::stop_remains(host, &stack.base)?;
    }

    while let Some(&layer) = stack.pending.first() {
        let observation = Observation::take(host, request, stack, RunMode::Act)?;
        let case = Case { request, facts: &observation.facts };
        witness(stack, case.seen())?;

        let plan = case.plan()?;
        let steps = plan.layer_steps();
        if let (Some(source), None) = (&request.volume.encryption, &key) {
            // Before the first write, and not under the disks' locks, since a command can take its time.
            drop(observation);
            let is_new = steps.contains(&LayerStep::MakeLuks);
            key = Some(if is_new { Key::fetch_for_new(host, source)? } else { Key::fetch(host, source)? });
            continue;
        }

        take(host, case, stack, &observation, steps[0], request.volume.encryption.as_ref().zip(key.as_ref()))?;
        taken.push(steps[0]);
        drop(observation);

        *stack = Stack::find(host, stack.base.clone(), request.volume)?;
        if stack.pending.first() == Some(&layer) {
            blocked!(DiskNotReady, "the device that was opened on {} is not there", stack.base.nodes());
        }
    }
    Ok(taken)
}

fn take(
    host: &Host,
    case: Case,
    stack: &Stack,
    Observation { devices, .. }: &Observation,
    step: LayerStep,
    key: Option<(&KeySource, &Key)>,
) -> Result<()> {
    let name = case.request.name;
    let subject = format!("volume {name} ({})", stack.base.nodes());

    match step {
        LayerStep::MakeStripe => {
            log::info!("making a stripe of {subject}");
            stripe::make(host, &stack.base, devices).with_context(|| format!("cannot make a stripe of {subject}"))
        }
        LayerStep::AssembleStripe => {
            stripe::assemble(host, &stack.base, devices).with_context(|| format!("cannot assemble {subject}"))
        }
        LayerStep::MakeLuks | LayerStep::OpenLuks => {
            let (source, key) = key.context("an encrypted volume has a key")?;
            if step == LayerStep::MakeLuks {
                log::info!("making a LUKS container on {subject}");
                luks::make(host, &stack.base, &devices[0], source, key)
                    .with_context(|| format!("cannot encrypt {subject}"))?;
            }
            luks::open(host, name, &devices[0], source, key)
        }
    }
}
