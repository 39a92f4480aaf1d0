//! A key, and a cryptsetup that is quick enough for many containers.

pub use super::decoys::QUICK_KEY_SLOT;
use crate::harness::Guest;

pub const KEY: &str = "correct-horse-battery-staple";
pub const KEY_FILE: &str = "/etc/novanode/key";
/// The arguments and the environment of each call of cryptsetup.
pub const CALLS: &str = "/var/log/cryptsetup-calls";

pub fn set_up(guest: &mut Guest) {
    guest.sh(&format!("mkdir -p /etc/novanode; umask 077; printf {KEY} >{KEY_FILE}"));
    wrap_cryptsetup(guest);
}

/// Notes each call, and skips the stretching of the key. Under emulation that takes a quarter of a minute for each
/// container, and makes no difference to what is written when.
fn wrap_cryptsetup(guest: &mut Guest) {
    let script = format!(
        r#"#!/bin/bash
           {{ echo "$@"; export; }} >>{CALLS}
           kept=()
           while [ $# != 0 ]; do
             if [ "$1" = --pbkdf-memory ]; then kept+=({QUICK_KEY_SLOT}); shift 4; else kept+=("$1"); shift; fi
           done
           exec /opt/cryptsetup "${{kept[@]}}""#
    );

    guest.sh("mv /sbin/cryptsetup /opt/");
    guest.write("/sbin/cryptsetup", &script);
    guest.sh("chmod +x /sbin/cryptsetup");
}
