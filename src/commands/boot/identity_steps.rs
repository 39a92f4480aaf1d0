//! The steps of `boot` that find the identity, publish it, and write cloud.conf from it.

use super::Run;
use super::apply_config::InForce;
use super::report::Step;
use crate::cloud_config::{self, CloudConf, Outcome};
use crate::config::applied::AppliedConfig;
use crate::config::{Config, Selector, Source};
use crate::exit::Exit;
use crate::identity::{CURRENT, Identity, Search};
use crate::node_ip::NodeIp;
use crate::reason::Reason;
use crate::services::node_env;
use crate::services::snapshot::IDENTITY_FAILURE;
use crate::services::start_held::start_what_may_run;
use crate::state::applied_config;
use crate::state::lock::{LockName, with_files};
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::select::tags::Tags;
use crate::sys::write::RunMode;
use std::path::Path;

const CLOUD_CONFIG: &str = "cloud-config";

/// What those steps came to.
pub struct Identified {
    pub found: Option<Found>,
    pub tags: Tags,
    pub steps: Vec<Step>,
}

/// The identity, with the config that is in force now that the wait for it is over.
pub struct Found {
    pub identity: Identity,
    /// The best account of the same instance, which is the one in node.env.
    pub published: Identity,
    pub config: Config,
}

pub fn identify(run: &Run, in_force: &InForce, search: &Search) -> Identified {
    let mut tags = Tags::load(run.host);
    let identity = match search.run(run.host) {
        Ok(identity) => identity,
        Err(error) => {
            note_failure(run, &error);
            return Identified { found: None, tags, steps: vec![Step::new("identity", Err(error))] };
        }
    };

    let (config, cloud_config) = config_after_the_wait(run, in_force);
    let published = best_known(run, &config, &identity);

    // Before the gates open, so that it is there for the first pod.
    let mut steps = match cloud_config {
        CloudConfigIs::Known => write_cloud_conf(run, &config, &published),
        CloudConfigIs::Unknown => vec![Step::skipped(CLOUD_CONFIG, "left as it is until the config is mended")],
    };
    steps.insert(0, publish(run, &config, &identity, &published, &mut tags));

    // A real run asks the service before each mount by a tag, and a dry one has to come to the same disks.
    let has_tagged_volume = config.volumes.values().any(|volume| matches!(volume.selector, Selector::Tag(_)));
    if run.mode.is_dry_run() && (has_tagged_volume || config.kubelet.picks_by_tag()) {
        tags = Tags::look_up(run.host, search, &identity);
    }

    // With volumes to wait for, a service that needs none of them should not wait too.
    if run.mode == RunMode::Act && !config.volumes.is_empty() && !run.accept_new_identity {
        start_what_may_run(run.host);
    }
    Identified { found: Some(Found { identity, published, config }), tags, steps }
}

/// Keeps the reason for `status` and the gates to show.
fn note_failure(run: &Run, error: &anyhow::Error) {
    let reason = if Exit::of(error) == Exit::Refused { Reason::IdentityConflict } else { Reason::IdentityUnknown };

    if run.mode == RunMode::Act && !CURRENT.exists(run.host) {
        log_if_failed(with_files(run.host, |writer| IDENTITY_FAILURE.save(writer, &reason.because(error))));
    }
}

/// Whether a config has its `cloud-config`, which a stored one does not.
enum CloudConfigIs {
    Known,
    Unknown,
}

/// The config in force, which another run may have replaced during the wait. The files count only if they are what was
/// applied, since an edit alone must change nothing.
fn config_after_the_wait(run: &Run, in_force: &InForce) -> (Config, CloudConfigIs) {
    let now = match applied_config::in_force(run.host) {
        Ok(Some(now)) if run.mode == RunMode::Act => AppliedConfig::clone(&now),
        _ => in_force.applied.clone(),
    };

    if run.config_file.is_none()
        && let Ok(files) = Config::load(run.host, None)
        && now.is_from(&files)
    {
        return (files, CloudConfigIs::Known);
    }
    match &in_force.read {
        Some(read) if now.is_from(read) => (read.clone(), CloudConfigIs::Known),
        _ => (now.config, CloudConfigIs::Unknown),
    }
}

/// The identity to publish. In an outage a poorer source names the same instance, and that is no change.
fn best_known(run: &Run, config: &Config, found: &Identity) -> Identity {
    if matches!(found.source, Source::Saved | Source::Dmi)
        && let Ok(Some(mut current)) = CURRENT.load(run.host)
        && current.instance.uuid == found.instance.uuid
        && config.identity.sources.contains(&current.source)
    {
        log::debug!("keeping the identity from {}, which has not changed", current.describe_source());
        current.instance.keep_meta(&config.identity.meta);
        return Identity { drive: found.drive, ..current };
    }

    found.clone()
}

fn publish(run: &Run, config: &Config, found: &Identity, published: &Identity, tags: &mut Tags) -> Step {
    Step::writing("identity", run, Some(LockName::Files), |writer| {
        let mut report = StepReport::saying(format!("{}, from {}", found.instance.uuid, found.describe_source()));
        match Tags::learn(writer, found) {
            Ok(learned) => *tags = learned,
            Err(error) => report.warnings.push(format!("cannot save the device tags: {error:#}")),
        }

        let node_ip = NodeIp::on_record(run.host, config, published.instance.uuid);
        node_env::write(writer, config, published, node_ip.as_ref())?;

        // Last, since the gates open on it.
        CURRENT.save(writer, published)?;
        Ok(report)
    })
}

/// A step for each of its paths.
fn write_cloud_conf(run: &Run, config: &Config, identity: &Identity) -> Vec<Step> {
    if config.cloud_config.paths.is_empty() {
        return vec![Step::skipped(CLOUD_CONFIG, "no paths are configured")];
    }
    let conf = match CloudConf::configured(run.host, config).and_then(|conf| conf.for_node(config, identity)) {
        Ok(conf) => conf,
        Err(error) => return vec![Step::new(CLOUD_CONFIG, Err(Exit::Failed.because(error)))],
    };

    let text = conf.text();
    let mut steps: Vec<Step> =
        config.cloud_config.paths.iter().map(|path| write_one(run, config, path, &text)).collect();
    steps[0].warnings.extend(conf.warnings);
    steps
}

fn write_one(run: &Run, config: &Config, path: &Path, text: &str) -> Step {
    let mut is_left_alone = false;

    let step = Step::writing(CLOUD_CONFIG, run, Some(LockName::CloudConf), |writer| {
        let Outcome::LeftAlone(why) = cloud_config::update(writer, path, text, &config.cloud_config)? else {
            return Ok(StepReport::saying(path.display().to_string()));
        };

        is_left_alone = true;
        let mut report = StepReport::saying(format!(
            "left {} alone: {why}\nremove it to have it written, or set `cloud-config: {{paths: []}}`",
            path.display()
        ));
        report.warnings.extend(cloud_config::region_mismatch_warning(run.host, path, config));
        Ok(report)
    });

    if is_left_alone { step.but_skipped() } else { step }
}
