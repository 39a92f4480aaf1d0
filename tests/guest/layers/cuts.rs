//! Kills, power cuts and dying disks while an encrypted stripe is made.
//!
//! Many stripes are made side by side, each stopped at another moment, so that one kill or one cut tries them all.

use super::decoys::Decoys;
use super::keys::{self, CALLS, KEY, KEY_FILE};
use crate::fixtures::start_node;
use crate::harness::{Bus, Disk, Fault, Guest, scenarios};
use crate::mounts::declare;

/// The moments before and after each of: mdadm, luksFormat, open, mkfs, and the erasing of the header's mark.
const STEPS: u64 = 10;

/// Stands in front of a tool. It stops for good at the step whose number ends the model of the stripe's disks.
const STOPPER: &str = r#"#!/bin/bash
for argument; do [ -b "$argument" ] && device=$(readlink -f "$argument"); done
model=$(lsblk --inverse --noheadings --output MODEL "$device" | grep -m1 .)
step() {
  echo >>/run/steps/$model
  [ $(wc -l </run/steps/$model) != ${model##*-} ] || { echo $$ >/run/stopped/$model; exec sleep infinity; }
}
step
/sbin/${0##*/} "$@" || exit
step"#;

#[test]
fn of_an_encrypted_stripe() {
    let mut guest = Guest::new("stripes");
    start_node(&mut guest);
    let decoys = Decoys::plant(&mut guest);
    guest.plug(&decoys.used);

    // udev then assembles whatever it finds, as on a real node.
    guest.sh("rm /etc/udev/rules.d/64-md-raid-assembly.rules; udevadm control --reload");
    keys::set_up(&mut guest);

    scenarios!(guest:
        no_member_is_written_until_all_are_locked(&decoys),
        an_array_whose_disks_were_all_pulled_is_replaced(&decoys),
        a_huge_list_of_arrays_is_passed_over(&decoys),
        a_kill_at_every_step(&decoys),
        a_power_cut_at_every_step(&decoys),
        disks_that_die_within_a_step(&decoys),
    );
}

/// A declared volume. Its name is also the model of its members.
struct Stripe {
    name: String,
    members: [Disk; 2],
}

impl Stripe {
    fn declare(guest: &mut Guest, kind: &str, number: u64) -> Self {
        let name = format!("{kind}-{number}");
        let members = ["a", "b"].map(|letter| Disk {
            model: Some(name.clone()),
            ..Disk::local(guest, &format!("{name}{letter}"), Bus::Scsi).sized(48).with_novas_filesystem()
        });

        let layers = format!("stripe: true, format: if-empty, encryption: {{key-file: {KEY_FILE}}}");
        declare(guest, &name, &format!("local: {{model: {name}}}, {layers}, mount: /srv/{name}, required-by: []"));
        Self { name, members }
    }
}

fn attach_all(guest: &mut Guest, disks: &[Disk]) {
    for disk in disks {
        guest.attach(disk);
    }
    guest.device_of(disks.last().unwrap());
    guest.quiesce();
}

fn members_of(stripes: &[Stripe]) -> Vec<Disk> {
    stripes.iter().flat_map(|stripe| stripe.members.clone()).collect()
}

/// Leaves `boot` running, with one stripe stopped at each step.
fn stop_at_every_step(guest: &mut Guest, kind: &str) -> Vec<Stripe> {
    let stripes: Vec<Stripe> = (1..=STEPS).map(|step| Stripe::declare(guest, kind, step)).collect();
    attach_all(guest, &members_of(&stripes));

    guest.write("/opt/stopper/mdadm", STOPPER);
    guest.sh("cd /opt/stopper; chmod +x mdadm; ln -f mdadm cryptsetup; ln -f mdadm mkfs.ext4
         rm -rf /run/{steps,stopped}; mkdir /run/{steps,stopped}; sync
         PATH=/opt/stopper:$PATH novanode boot &>/run/boot.log & echo $! >/run/boot.pid");
    guest.until(&format!("cat /run/boot.log; [ $(ls /run/stopped | wc -l) = {STEPS} ]"));
    stripes
}

/// Each ends up mounted on both members, and keeps a file through a new start. Then they are taken away.
fn assert_recovered(guest: &mut Guest, stripes: &[Stripe], decoys: &Decoys) {
    let for_each = |script: &str| {
        let names: Vec<&str> = stripes.iter().map(|stripe| stripe.name.as_str()).collect();
        format!("for name in {}; do {script}; done", names.join(" "))
    };
    guest.until("novanode status");
    guest.sh(&for_each(
        "[ \"$(lsblk -slno TYPE $(findmnt -no SOURCE /srv/$name) | xargs)\" = 'crypt raid0 disk disk' ]
         echo $name >/srv/$name/data; novanode volume unmount $name",
    ));

    // No mark may be left that would let a later run begin again.
    guest.try_sh("rm /var/lib/novanode/volumes.json; novanode boot").exits(0).never_says("made ext4");
    guest.sh(&for_each("grep $name /srv/$name/data; novanode volume unmount $name"));

    guest.sh("rm /etc/novanode/config.yaml.d/*; novanode boot");
    for member in members_of(stripes) {
        guest.detach(&member);
    }
    decoys.assert_untouched();
    guest.try_sh(&format!("cat {CALLS}")).says("luksFormat").never_says(KEY);
}

fn no_member_is_written_until_all_are_locked(guest: &mut Guest, decoys: &Decoys) {
    let stripe = Stripe::declare(guest, "locked", 0);
    attach_all(guest, &stripe.members);
    let before = stripe.members.each_ref().map(Disk::checksum);
    let [first, last] = stripe.members.each_ref().map(|member| guest.device_of(member));

    guest.sh(&format!("systemd-run --unit locker flock {last} sleep infinity"));
    guest.until(&format!("! flock --nonblock {last} true"));
    guest.sh("novanode boot &>/run/boot.log &");
    guest.until(&format!("grep 'waiting for {last} .*another program has locked it' /run/boot.log"));

    guest.try_sh(&format!("sync; flock --nonblock {first} true")).exits(1);
    assert_eq!(stripe.members.each_ref().map(Disk::checksum), before);

    guest.sh("systemctl stop locker");
    assert_recovered(guest, &[stripe], decoys);
}

/// udev assembles what it finds, and leaves the array behind when the disks go.
fn an_array_whose_disks_were_all_pulled_is_replaced(guest: &mut Guest, decoys: &Decoys) {
    let stripes = [Stripe::declare(guest, "pulled", 0), Stripe::declare(guest, "pulled", 1)];
    let members = members_of(&stripes);
    let detach_all = |guest: &mut Guest, disks: &[Disk]| {
        for disk in disks {
            guest.detach(disk);
        }
        guest.until("! lsblk --nodeps --output MODEL | grep pulled");
        guest.quiesce();
    };

    attach_all(guest, &members);
    guest.sh("novanode boot
         for name in pulled-{0,1}; do echo kept >/srv/$name/kept; novanode volume unmount $name; done
         mv /etc/novanode/config.yaml.d/* /run; novanode boot");
    detach_all(guest, &members);

    // The first array runs when its members go, under a mapping such as a killed run leaves.
    attach_all(guest, &stripes[0].members);
    guest.until(&format!("cryptsetup open --key-file {KEY_FILE} /dev/md/novanode-* novanode-pulled-0"));
    detach_all(guest, &stripes[0].members);

    // Each member of the second comes and goes alone, and so leaves its place in the array taken.
    for member in stripes[1].members.chunks(1) {
        attach_all(guest, member);
        detach_all(guest, member);
    }
    assert_eq!(guest.sh("grep -c ^md /proc/mdstat"), "2");

    // Each volume replaces its own array, and leaves the other alone.
    for Stripe { name, members } in stripes.iter().rev() {
        attach_all(guest, members);
        guest
            .sh(&format!("mv /run/{name}.yaml /etc/novanode/config.yaml.d; novanode boot; grep kept /srv/{name}/kept"));
        assert_eq!(guest.sh("grep -c ^md /proc/mdstat"), "2");
    }
    assert_recovered(guest, &stripes, decoys);
}

fn a_huge_list_of_arrays_is_passed_over(guest: &mut Guest, decoys: &Decoys) {
    let stripes = [Stripe::declare(guest, "listed", 0)];
    attach_all(guest, &stripes[0].members);
    guest.sh("novanode boot; echo kept >/srv/listed-0/kept; novanode volume unmount listed-0");
    guest.quiesce();

    // novanode reads the list only when it has an array to assemble.
    guest.sh("mdadm --stop --scan; truncate -s 512M /run/mdadm/map");
    guest.try_sh("grep ^md /proc/mdstat").exits(1);

    guest.sh("(ulimit -d 262144 -t 30; novanode volume mount listed-0); grep kept /srv/listed-0/kept");
    assert_recovered(guest, &stripes, decoys);
}

fn a_kill_at_every_step(guest: &mut Guest, decoys: &Decoys) {
    let stripes = stop_at_every_step(guest, "kill");

    guest.sh("kill -9 $(cat /run/boot.pid /run/stopped/*); novanode boot");
    assert_recovered(guest, &stripes, decoys);
}

fn a_power_cut_at_every_step(guest: &mut Guest, decoys: &Decoys) {
    let stripes = stop_at_every_step(guest, "cut");

    guest.cut_power();
    guest.disks.reverse();
    guest.power_on();
    assert_recovered(guest, &stripes, decoys);
}

fn disks_that_die_within_a_step(guest: &mut Guest, decoys: &Decoys) {
    let whole = [Stripe::declare(guest, "whole", 0)];
    attach_all(guest, &whole[0].members);
    guest.sh("novanode boot");
    let writes = guest.count(&whole[0].members[0], "wr_operations");
    assert_recovered(guest, &whole, decoys);

    // Each of the first writes, which are the notes and the array's superblock, and then ever fewer.
    let mut moments = vec![1, 2, 3, 4];
    moments.extend([2, 4, 6, 8].map(|part| writes * part / 10));
    guest.announce(&format!("the disks die after {moments:?} of {writes} writes"));

    let stripes: Vec<Stripe> = moments.iter().map(|&moment| Stripe::declare(guest, "dies", moment)).collect();
    let mut dying = Vec::new();
    for (stripe, moment) in stripes.iter().zip(moments) {
        dying.extend(stripe.members.clone().map(|member| member.with(Fault::DiesAfterWrites(moment))));
    }
    attach_all(guest, &dying);
    guest.try_sh("novanode boot").exits(1);

    guest.sh("sync /etc/novanode/config.yaml.d/* /etc/novanode/config.yaml.d /var/lib/novanode");
    guest.cut_power();
    for disk in &mut guest.disks {
        disk.fault = None;
    }
    guest.power_on();
    assert_recovered(guest, &stripes, decoys);
}
