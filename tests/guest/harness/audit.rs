//! The denials that auditd has recorded.

use super::Guest;

/// The domains that novanode runs in, and those that the policy has for its tools and for the units that it writes.
const DOMAINS: [&str; 11] = [
    "init_t",
    "initrc_t",
    "unconfined_t",
    "udevadm_t",
    "dpkg_t",
    "dpkg_script_t",
    "fsadm_t",
    "mount_t",
    "unconfined_mount_t",
    "setfiles_t",
    "kubelet_t",
];

#[track_caller]
pub fn assert_no_denial(guest: &mut Guest) {
    assert_eq!(guest.sh("getenforce"), "Enforcing");

    let denials = new_denials(guest);
    assert!(denials.is_empty(), "SELinux denied:\n{}", denials.join("\n"));
}

/// The denials since the last call that may be novanode's doing.
pub fn new_denials(guest: &mut Guest) -> Vec<String> {
    guest.sh("udevadm settle");
    if guest.holds("test -d /run/novanode/locks") {
        guest.quiesce();
    }

    // Records reach the log in order, so all that came before this one are there once it is.
    let mark = guest.sh("mark=$(</proc/sys/kernel/random/uuid); auditctl -m $mark; echo $mark");
    guest.until(&format!("grep {mark} /var/log/audit/audit.log"));
    guest.sh("auditctl -s | grep -x 'lost 0'");

    let records = guest.sh(&format!(
        "touch /var/tmp/lines-read
         last=$(grep -n {mark} /var/log/audit/audit.log | cut -d: -f1)
         sed -n \"$(($(</var/tmp/lines-read) + 1)),${{last}}p\" /var/log/audit/audit.log
         echo $last >/var/tmp/lines-read"
    ));
    denials_in(&records)
}

/// The same for the end of the previous boot. Once auditd has stopped, they go to the kernel's log.
pub fn denials_at_shutdown(guest: &mut Guest) -> Vec<String> {
    let records = guest.sh("journalctl --boot=-1 _TRANSPORT=kernel --output=cat");
    assert!(records.contains("audit: "), "the journal has none of the kernel's audit records");

    denials_in(&records)
}

fn denials_in(records: &str) -> Vec<String> {
    records.lines().filter(|record| is_a_denial(record) && may_be_ours(record)).map(str::to_owned).collect()
}

fn is_a_denial(record: &str) -> bool {
    record.contains(" denied ") || record.contains("SELINUX_ERR")
}

fn may_be_ours(record: &str) -> bool {
    let context = record.split(' ').find_map(|word| word.strip_prefix("scontext="));
    let domain = context.and_then(|context| context.split(':').nth(2));

    match domain {
        _ if record.contains("novanode") => true,
        // Debian's own rule assembles arrays there, and the kernel then looks into debugfs on its behalf.
        Some("mdadm_t") => !record.contains(":debugfs_t:"),
        // LVM and multipath run there too.
        Some("lvm_t") => record.contains(r#"comm="cryptsetup""#) || record.contains(r#"comm="dmsetup""#),
        // LVM's own rule starts a unit for each volume group.
        Some("udev_t") => !record.contains("/lvm-activate-"),
        Some(domain) => DOMAINS.contains(&domain),
        None => true,
    }
}
