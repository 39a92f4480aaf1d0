//! Whether the node is ready: it has its identity, and every declared volume is in place.

use crate::duration::Reminder;
use crate::formats::unit_file::Service;
use crate::identity::CURRENT;
use crate::state::applied_config::ACTIVE;
use crate::storage::status;
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::systemd::Systemd;
use crate::sys::write::Writer;
use anyhow::Result;

const READY_TARGET: &str = "novanode-ready.target";
/// The target asserts this, so that nothing but readiness can reach it.
const READY_FLAG: &str = "/run/novanode/ready";

pub fn wait(host: &Host) -> Result<()> {
    let mut reminder = Reminder::new();
    while let Some(missing) = update(host)? {
        if reminder.is_due() {
            log::info!("waiting: {missing}");
        }
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    Ok(())
}

pub fn announce(host: &Host, systemd: &Systemd) -> Result<()> {
    let was_ready = host.exists(READY_FLAG);
    if update(host)?.is_none() && !was_ready && Service::is_installed(host, READY_TARGET) {
        systemd.start(READY_TARGET)?;
    }
    Ok(())
}

/// What is still missing, if anything.
fn update(host: &Host) -> Result<Option<String>> {
    let (_lock, mut writer) = Writer::locked(host, false)?;
    let mounts = Mounts::read(host)?;
    let missing = match ACTIVE.load(host)? {
        None => Some("no config has been applied yet".into()),
        Some(_) if !CURRENT.exists(host) => Some("this instance's identity is not known yet".into()),
        Some(config) => config.volumes.iter().find_map(|(name, volume)| status::absence(host, name, volume, &mounts)),
    };
    if missing.is_none() {
        writer.write(READY_FLAG, "")?
    } else {
        writer.remove(READY_FLAG)?
    };
    Ok(missing)
}
