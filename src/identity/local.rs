//! The two sources that answer at once: the saved identity and the firmware.
//!
//! Their errors are words for a message.

use super::{DriveUse, Identity, Instance, SAVED};
use crate::config::Source;
use crate::sys::Host;
use crate::sys::firmware::Firmware;
use crate::uuid::Uuid;

/// The saved identity as it is stored. In a clone, it is that of the server that the image was made of.
pub fn saved_unchecked(host: &Host) -> Result<Identity, String> {
    match SAVED.load(host) {
        Ok(Some(identity)) => Ok(identity),
        Ok(None) => Err("there is none".into()),
        Err(error) => Err(format!("{error:#}")),
    }
}

/// The saved identity, if the firmware shows that this is still the same machine.
pub fn saved(host: &Host, firmware: &Firmware) -> Result<Identity, String> {
    let identity = saved_unchecked(host)?;

    if !firmware.has_uuid(&identity.instance.uuid) {
        return Err(format!("the firmware does not show that this is still {}", identity.instance.uuid));
    }
    Ok(Identity { source: Source::Saved, ..identity })
}

/// The identity that Nova's firmware proves. It has a UUID and nothing else.
pub fn dmi(firmware: &Firmware) -> Result<Identity, String> {
    let Some(uuid) = firmware.proved_uuid else {
        return Err("the firmware does not prove an instance UUID".into());
    };

    Ok(Identity { instance: Instance::bare(uuid), source: Source::Dmi, drive: DriveUse::Never })
}

/// The UUID that this machine is proved to have, which no other source may contradict.
///
/// Where the firmware is not Nova's own, its agreeing with the saved identity is proof too.
pub fn proven_uuid(host: &Host, firmware: &Firmware) -> Option<Uuid> {
    if let Some(uuid) = &firmware.proved_uuid {
        return Some(*uuid);
    }

    let identity = saved(host, firmware).ok()?;
    Some(identity.instance.uuid)
}
