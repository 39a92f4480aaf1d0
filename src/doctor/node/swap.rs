//! Whether swap keeps the kubelet from starting. cloud-init turns on the swap disk of a flavor that has one.

use super::kubelet::setting_in;
use crate::kubelet::{Flags, config_files};
use crate::sys::Host;

/// The swap areas that are in use, unless a kubelet with these flags would accept them.
pub fn fatal_to(host: &Host, flags: &Flags) -> Vec<String> {
    if !fails_on_swap(host, flags) {
        return Vec::new();
    }

    let table = host.attribute("/proc/swaps").unwrap_or_default();
    let areas = table.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    areas.map(String::from).collect()
}

/// The flag wins over the config files, of which the last wins. Without either, the kubelet fails.
fn fails_on_swap(host: &Host, flags: &Flags) -> bool {
    if !flags.all("fail-swap-on").is_empty() {
        return flags.is_on("fail-swap-on");
    }

    let files = config_files(host, flags, None).unwrap_or_default();
    let setting = files.iter().rev().find_map(|file| setting_in(host, file, "failSwapOn"));
    !setting.is_some_and(|value| value.eq_ignore_ascii_case("false"))
}
