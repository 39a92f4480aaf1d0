//! The step of `boot` that waits for the node IP, and publishes it.

use super::Run;
use super::identity_steps::Found;
use super::report::Step;
use crate::exit::Exit;
use crate::identity::Search;
use crate::kubelet;
use crate::node_ip::NodeIp;
use crate::progress::Progress;
use crate::reason::{Class, Obstacle};
use crate::services::node_env;
use crate::state::lock::LockName;
use crate::step_report::{StepReport, log_if_failed};
use crate::storage::select::tags::Tags;
use std::time::Duration;

const NAME: &str = "node-ip";
const PAUSE: Duration = Duration::from_millis(250);

/// The step, if the config asks for a node IP, and the address if there is one.
pub fn choose(run: &Run, found: &Found, search: &Search, tags: &Tags) -> (Option<Step>, Option<NodeIp>) {
    let node_ip = match wait_for_address(run, found, search, tags) {
        Ok(Some(node_ip)) => node_ip,
        Ok(None) => return (None, None),
        Err(obstacle) => return (Some(without_address(run, found, obstacle)), None),
    };

    let step = Step::writing(NAME, run, Some(LockName::Files), |writer| {
        node_env::publish_node_ip(writer, &found.config, &found.published, &node_ip)?;
        Ok(StepReport::saying(node_ip.to_string()))
    });
    (Some(step), Some(node_ip))
}

/// Waits as long as for the identity. A dry run does not wait, and nor does a kubelet that has an address of its own.
fn wait_for_address(run: &Run, found: &Found, search: &Search, tags: &Tags) -> Result<Option<NodeIp>, Obstacle> {
    let Found { identity, config, .. } = found;
    let deadline = search.timeout.start();
    let mut progress = Progress::start("waiting for the node IP", search.timeout);
    let mut tags = tags.clone();

    loop {
        let obstacle = match NodeIp::choose(run.host, config, identity.instance.uuid, &tags) {
            Err(obstacle) if obstacle.reason.class() == Class::Waiting => obstacle,
            result => return result,
        };
        if run.mode.is_dry_run() || deadline.has_passed() || kubelet::has_own_node_ip(run.host, config, None) {
            return Err(obstacle);
        }

        progress.waiting(&obstacle);
        run.host.sleep(PAUSE);
        if config.kubelet.picks_by_tag() {
            log_if_failed(Tags::refresh(run.host, &search.in_a_hurry()));
            tags = Tags::load(run.host);
        }
    }
}

fn without_address(run: &Run, found: &Found, obstacle: Obstacle) -> Step {
    if kubelet::has_own_node_ip(run.host, &found.config, None) {
        return Step::skipped(NAME, "the kubelet has a node IP of your own, and keeps it");
    }
    if obstacle.reason.exit() != Exit::NotYet {
        return Step::new(NAME, Err(obstacle.into()));
    }
    if run.mode.is_dry_run() {
        return Step::skipped(NAME, format!("would wait: {obstacle}"));
    }

    let later = obstacle.reason.because(format!(
        "{obstacle}\nthe kubelet starts when the address appears; if none will, correct `kubelet.node-ip`"
    ));
    Step::new(NAME, Err(later.into()))
}
