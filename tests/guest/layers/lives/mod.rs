//! Two nodes' lives beside the decoys. They run with SELinux enforcing, where a denial fails its scenario.

mod encryption;
mod foreign;
mod local;
mod partitions;

use super::decoys::Decoys;
use crate::fixtures::STAND_IN;
use crate::harness::{Guest, audit, has_selinux, scenarios};
use crate::support::INSTANCE;

/// Powers the guest on, plants the decoys, and only then installs the package.
fn start(guest: &mut Guest) -> Decoys {
    guest.disks.push(guest.config_drive(INSTANCE, &[], None));
    guest.power_on();
    let decoys = Decoys::plant(guest);
    forget_denials(guest);

    guest.write("/usr/bin/kubelet", STAND_IN);
    guest.configure("volumes: {}");
    guest.as_administrator("dpkg --install /host/novanode.deb; udevadm settle").exits(0);
    decoys
}

/// The end of every scenario.
#[track_caller]
fn assert_no_harm(guest: &mut Guest, decoys: &Decoys) {
    guest.sh("sync");
    decoys.assert_untouched();

    if has_selinux() {
        audit::assert_no_denial(guest);
    }
}

/// For what the test itself has just done with other people's tools.
fn forget_denials(guest: &mut Guest) {
    if has_selinux() {
        audit::new_denials(guest);
    }
}

/// Adds enabled services that only stay alive, and does not start them.
fn add_services(guest: &mut Guest, names: &[&str]) {
    for name in names {
        let unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target";
        guest.write(&format!("/etc/systemd/system/{name}.service"), unit);
        guest.sh(&format!("ln -s ../{name}.service /etc/systemd/system/multi-user.target.wants/"));
    }
}

/// The kinds of device that a path rests on, from the top down, such as "crypt raid0 disk disk".
fn stack_under(guest: &mut Guest, path: &str) -> String {
    let device = guest.source_of(path);
    assert_ne!(device, "", "nothing is mounted at {path}");

    guest.sh(&format!("lsblk --inverse --list --noheadings --output TYPE {device} | xargs"))
}

#[test]
fn of_a_node_with_local_disks() {
    use local::*;

    let mut guest = Guest::new("local");
    let disks = LocalDisks::attach(&mut guest);
    let decoys = start(&mut guest);

    scenarios!(guest:
        one_file_on_one_member_refuses_the_whole_stripe(&disks, &decoys),
        a_missing_tool_is_named_before_anything_is_touched(&disks, &decoys),
        each_kind_is_set_up_and_its_service_starts(&decoys),
        list_status_and_doctor_show_them(&decoys),
        they_are_known_again_under_new_names_and_addresses(&disks, &decoys),
        a_missing_member_is_waited_for(&disks, &decoys),
        disks_that_come_back_empty_are_set_up_only_if_disposable(&disks, &decoys),
        after_a_removal_they_mount_or_their_services_are_held(&decoys),
    );
}

#[test]
fn of_a_node_with_layered_volumes() {
    use {encryption::*, foreign::*, partitions::*};

    let mut guest = Guest::new("layers");
    guest.root_serial = ROOT_VOLUME;
    let decoys = start(&mut guest);
    guest.attach(&decoys.used);
    let (secrets, stacks, tables) = (Encrypted::new(&guest), Stacks::new(&guest), Partitioned::new(&guest));

    scenarios!(guest:
        a_blank_volume_is_encrypted_once_its_key_is_there(&secrets, &decoys),
        a_wrong_key_and_a_plain_filesystem_change_nothing(&secrets, &decoys),
        clevis_gets_the_key_once_tang_answers(&secrets, &decoys),
        an_encrypted_volume_grows_and_recovers_from_a_pull(&secrets, &decoys),
        other_peoples_stacks_are_gated_and_left_alone(&stacks, &decoys),
        the_last_partition_grows_on_gpt_and_mbr(&tables, &decoys),
        the_root_grows_when_asked_and_then_by_itself(&decoys),
        all_is_back_after_a_reboot_with_the_disks_reordered(&decoys),
        a_pull_from_under_a_stack_is_noticed(&stacks, &decoys),
        after_a_removal_they_mount_or_their_services_are_held(&stacks, &decoys),
    );
}

fn all_is_back_after_a_reboot_with_the_disks_reordered(guest: &mut Guest, decoys: &Decoys) {
    // systemd then tells the console what it closes last of all.
    guest.as_administrator("systemctl log-level info; dmesg --console-level debug").exits(0);
    guest.shut_down();
    let console = std::fs::read_to_string(guest.dir.join("console.log")).unwrap();
    assert!(console.contains("All DM devices detached"), "{console}");

    guest.disks.reverse();
    guest.power_on();
    for name in encryption::VOLUMES.iter().chain(&foreign::VOLUMES).chain(&partitions::VOLUMES) {
        guest.until(&format!("systemctl is-active {name}"));
        assert_eq!(guest.sh(&format!("cat /srv/{name}/data")), *name);
    }

    guest.until("systemctl is-active novanode-ready.target");
    guest.as_administrator("novanode status").exits(0);

    // What would refuse another filesystem in somebody else's stack is on record.
    guest.sh("grep $(findmnt -no UUID /srv/lvm) /var/lib/novanode/volumes.json");
    assert_no_harm(guest, decoys);
}

/// Of other people's stacks, only LVM gets its disk back.
fn after_a_removal_they_mount_or_their_services_are_held(guest: &mut Guest, stacks: &foreign::Stacks, decoys: &Decoys) {
    guest
        .as_administrator("dpkg --remove novanode")
        .exits(0)
        .says("srv-gpt.mount")
        .says("volume lvm at /srv/lvm is left to your own fstab line or unit")
        .says("left no mount unit for volume bound");

    // The owner's unit that opens the LUKS container would wait for its disk for ever, and the boot with it.
    guest.as_administrator("systemctl disable open-theirs").exits(0);
    guest.shut_down();
    guest.disks.push(stacks.physical_volume().clone());
    guest.power_on();

    for name in ["vault", "gpt", "dos", "lvm"] {
        guest.until(&format!("systemctl is-active {name}"));
        assert_eq!(guest.sh(&format!("cat /srv/{name}/data")), name);
    }
    guest.as_administrator("systemctl start bound").exits(1);

    guest.until("journalctl --boot --unit raid | grep 'Dependency failed'");
    assert!(!guest.is_active("raid"));
    assert_no_harm(guest, decoys);
}
