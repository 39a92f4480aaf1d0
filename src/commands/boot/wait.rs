//! `boot --wait-ready`, for a script that runs only once and must not go on too early.

use crate::commands::Context;
use crate::commands::status::NodeStatus;
use crate::duration::Wait;
use crate::progress::Progress;
use crate::services::ready;
use anyhow::Result;
use std::time::Duration;

const PAUSE: Duration = Duration::from_secs(2);

/// Returns once `status` would say that the node is ready, however long that takes. novanode's units do the work.
pub fn wait_until_ready(context: &Context) -> Result<()> {
    let host = &context.host;
    ready::wait(host)?;

    // That leaves out a broken edit and a kubelet that is refused, for which a person has to act.
    let mut progress = Progress::start("waiting until the node is ready", Wait::FOREVER);
    while let Some(problem) = NodeStatus::observe(context)?.problems().first() {
        progress.waiting(format_args!("{}: {}", problem.subject, problem.message));
        host.sleep(PAUSE);
    }

    ready::start_target(host)
}
