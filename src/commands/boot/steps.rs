//! The steps that follow from the identity.

use crate::cloud_config;
use crate::cloud_config::CloudConf;
use crate::cloud_config::Outcome;
use crate::commands::boot::Run;
use crate::commands::boot::report::Step;
use crate::config::{Config, Flavor};
use crate::done::Done;
use crate::exit::Exit;
use crate::identity::{self, CURRENT, Identity, SAVED};
use crate::kubelet::{self, HandOff, Inheritance};
use crate::services::gate;
use crate::storage::select::tags::Tags;
use crate::storage::select::{Names, links};
use crate::sys::systemd::Systemd;
use crate::text::joined;
use anyhow::Result;

const NODE_ENV: &str = "/run/novanode/node.env";

pub fn publish_identity(run: &Run, config: &Config, identity: &Identity, tags: &mut Tags) -> Step {
    Step::writing("identity", run, |writer| {
        let mut done = Done::saying(format!("{}, from {}", identity.instance.uuid, identity.describe_source()));
        match Tags::learn(writer, identity) {
            Ok(learned) => *tags = learned,
            Err(error) => done.warnings.push(format!("cannot save the device tags: {error:#}")),
        }
        let environment =
            identity.environment(&identity.provider_id(config.provider_id_region()), config.region.as_deref());
        writer.write(NODE_ENV, environment.as_str())?;
        // Last, since the gates open on it.
        CURRENT.save(writer, identity)?;
        Ok(done)
    })
}

pub fn cloud_config(run: &Run, config: &Config, identity: &Identity) -> Vec<Step> {
    const NAME: &str = "cloud-config";
    if config.cloud_config.paths.is_empty() {
        return vec![Step::skipped(NAME, "no paths are configured")];
    }
    let (rendered, warnings) =
        match CloudConf::configured(run.host, config).and_then(|conf| conf.for_node(config, identity)) {
            Ok(conf) => (conf.text(), conf.warnings),
            Err(error) => return vec![Step::new(NAME, Err(Exit::Failed.because(error)))],
        };
    let write = |path: &std::path::PathBuf| {
        let mut left_alone = false;
        let step = Step::writing(NAME, run, |writer| {
            match cloud_config::update(writer, path, &rendered, &config.cloud_config)? {
                Outcome::Current => Ok(Done::saying(path.display().to_string())),
                Outcome::LeftAlone(why) => {
                    left_alone = true;
                    let message = format!(
                        "left {} alone: {why}\nremove it to have it written, or set `cloud-config: {{paths: []}}`",
                        path.display()
                    );
                    let warnings = cloud_config::other_region(run.host, path, config).into_iter().collect();
                    Ok(Done { warnings, ..Done::saying(message) })
                }
            }
        });
        if left_alone { step.but_skipped() } else { step }
    };
    let mut steps: Vec<Step> = config.cloud_config.paths.iter().map(write).collect();
    steps[0].warnings.extend(warnings);
    steps
}

pub fn links(run: &Run, config: &Config, tags: Tags) -> Step {
    let mut outdated = Vec::new();
    let step = Step::writing("links", run, |writer| {
        outdated = links::refresh(writer, Names::with_tags(run.host, Some(config), tags), None)?;
        let disks = joined(outdated.iter().map(|volume| volume.disk.block.node().display().to_string()), ", ");
        Ok(Done {
            changed: !outdated.is_empty(),
            ..Done::saying(if outdated.is_empty() {
                "every known volume ID is on record".into()
            } else {
                format!("new links for {disks}")
            })
        })
    });
    if !run.dry_run {
        links::await_udev(run.host, &outdated);
    }
    step
}

/// One step for each kubelet that is installed. The identity is saved only once none of them holds another's credentials.
pub fn kubelets(run: &Run, config: &Config, identity: &Identity) -> Vec<Step> {
    const NAME: &str = "kubelet";
    let (mut steps, mut may_save) = (Vec::new(), true);
    for unit in kubelet::gated_units(config.kubelet.flavor) {
        let hand_off = match HandOff::observe(run.host, config, identity, unit) {
            Ok(None) => continue,
            Ok(Some(hand_off)) => hand_off,
            Err(error) => {
                may_save = false;
                steps.push(Step::new(NAME, Err(error)));
                continue;
            }
        };
        // Its credentials and its config may be on that volume.
        if run.host.is_live() && !gate::missing_volume(run.host, config, unit).is_ok_and(|missing| missing.is_none()) {
            may_save &= !hand_off.has_credentials();
            let again = if run.accept_new_identity { "; give --accept-new-identity again then" } else { "" };
            steps.push(Step::skipped(NAME, format!("{unit} is held until its volumes are mounted{again}")));
            continue;
        }
        let step = Step::writing(NAME, run, |writer| {
            hand_off.apply(
                writer,
                identity,
                if run.accept_new_identity { Inheritance::Accept } else { Inheritance::Check },
            )?;
            let mut warnings = hand_off.warnings.clone();
            warnings.extend(running_without(run, &hand_off, !writer.changes.is_empty())?);
            Ok(Done { warnings, ..Done::saying(&hand_off.message) })
        });
        may_save &= step.exit.is_none();
        steps.push(if hand_off.reached { step } else { step.but_skipped() });
    }
    if steps.is_empty() {
        steps.push(Step::skipped(
            NAME,
            match config.kubelet.flavor {
                Flavor::None => "the flavor is none",
                _ => "none is installed yet; it gets its provider ID when it first starts",
            },
        ));
    }
    if may_save
        || SAVED
            .load(run.host)
            .is_ok_and(|saved| saved.is_some_and(|saved| saved.instance.uuid == identity.instance.uuid))
    {
        steps.push(Step::writing("state", run, |writer| {
            identity::save(writer, identity)
                .map(|()| Done::saying("the identity is saved for a boot without its source"))
        }));
    }
    steps
}

fn running_without(run: &Run, hand_off: &HandOff, changed: bool) -> Result<Option<String>> {
    let Some(systemd) = Systemd::of(run.host) else { return Ok(None) };
    let (unit, state) = (hand_off.unit, systemd.state(hand_off.unit)?);
    Ok((state.sub == "running" && hand_off.is_missed_by(run.host, state.main_pid, changed)).then(|| {
        format!("{unit} is already running without it, and novanode restarts nothing\nrestart it before it registers; a Node that exists keeps the provider ID that it has")
    }))
}
