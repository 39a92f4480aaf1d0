//! LUKS on Cinder volumes.

use super::{Decoys, add_services, assert_no_harm, forget_denials, stack_under};
use crate::fixtures::await_units;
use crate::harness::{Bus, Disk, Guest};
use crate::mounts::declare;
use crate::support::process::{run, tool};

/// Those that stay for the reboot. Each has a service and a path in /srv of its name.
pub const VOLUMES: [&str; 2] = ["vault", "bound"];
const KEY: &str = "correct-horse-battery-staple";

pub struct Encrypted {
    vault: Disk,
    /// Its key is bound to tang.
    bound: Disk,
}

impl Encrypted {
    pub fn new(guest: &Guest) -> Self {
        Self { vault: Disk::volume(guest, 1, Bus::Virtio), bound: Disk::volume(guest, 2, Bus::Scsi) }
    }
}

fn declare_encrypted(guest: &mut Guest, name: &str, disk: &Disk, key: &str) {
    let settings = format!("id: {}, mount: /srv/{name}, format: if-blank, wait: 0, required-by: {name}", disk.id);

    declare(guest, name, &format!("{settings}, encryption: {{{key}}}"));
}

/// Nothing that novanode has logged or stored holds the key.
#[track_caller]
fn assert_key_is_unseen(guest: &mut Guest) {
    guest.sh("journalctl --sync; journalctl --output=export >/run/journal-text; grep -c novanode /run/journal-text");

    let places = "/run/journal-text /run/novanode /var/lib/novanode /etc/systemd /var/log";
    guest.try_sh(&format!("grep -rl --devices=skip {KEY} {places}")).exits(1);
}

pub fn a_blank_volume_is_encrypted_once_its_key_is_there(guest: &mut Guest, disks: &Encrypted, decoys: &Decoys) {
    let blank = disks.vault.checksum();
    add_services(guest, &["vault"]);
    guest.plug(&disks.vault);
    declare_encrypted(guest, "vault", &disks.vault, "key-file: /etc/novanode/vault.key");

    let without_dmsetup = guest.as_administrator_without("/usr/sbin/dmsetup", "novanode boot");
    without_dmsetup.exits(1).says("it was not touched: dmsetup is not installed");

    guest.as_administrator("novanode boot").exits(1).says("cannot get the key in /etc/novanode/vault.key");
    guest.as_administrator("systemctl start vault").exits(1);
    assert_eq!(disks.vault.checksum(), blank);

    guest.sh(&format!("printf {KEY} >/etc/novanode/new; mv /etc/novanode/new /etc/novanode/vault.key"));
    await_units(guest, "vault");
    guest.await_log("'novanode-event@*'", "others than root can read the key file");
    guest.sh(
        "chmod 600 /etc/novanode/vault.key; echo vault >/srv/vault/data; echo in-the-clear >/srv/vault/probe; sync",
    );

    assert_eq!(stack_under(guest, "/srv/vault"), "crypt disk");
    assert!(!tool("grep").arg("-q").arg("in-the-clear").arg(&disks.vault.file).status().unwrap().success());
    assert_no_harm(guest, decoys);
}

pub fn a_wrong_key_and_a_plain_filesystem_change_nothing(guest: &mut Guest, disks: &Encrypted, decoys: &Decoys) {
    guest.as_administrator("systemctl stop vault; novanode volume unmount vault").exits(0);
    assert!(!guest.holds("test -e /dev/mapper/novanode-vault"));

    let plain = Disk::volume(guest, 3, Bus::Virtio);
    run(tool("mkfs.ext4").arg("-q").arg(&plain.file));
    let before = [disks.vault.checksum(), plain.checksum()];
    guest.plug(&plain);
    declare_encrypted(guest, "plain", &plain, "key-file: /etc/novanode/vault.key");

    guest.sh(&format!("echo {KEY} >/etc/novanode/vault.key"));
    guest
        .as_administrator("novanode -vv boot")
        .exits(4)
        .says("does not open volume vault")
        .says("it ends in a line break")
        .says("never encrypts over data")
        .never_says(KEY);
    assert_eq!([disks.vault.checksum(), plain.checksum()], before);

    guest.sh(&format!("printf {KEY} >/etc/novanode/vault.key; rm /etc/novanode/config.yaml.d/plain.yaml"));
    guest
        .as_administrator("novanode -vv boot --dry-run; novanode -vv boot; systemctl start vault")
        .exits(0)
        .never_says(KEY);
    assert_eq!(guest.sh("cat /srv/vault/data"), "vault");
    guest.detach(&plain);
    assert_no_harm(guest, decoys);
}

pub fn clevis_gets_the_key_once_tang_answers(guest: &mut Guest, disks: &Encrypted, decoys: &Decoys) {
    guest.write("/etc/systemd/system/tangd.socket.d/port.conf", "[Socket]\nListenStream=\nListenStream=127.0.0.1:8080");
    let bind = format!(
        r#"systemctl daemon-reload; systemctl enable --now tangd.socket
           printf {KEY} | clevis encrypt tang '{{"url": "http://127.0.0.1:8080"}}' -y >/etc/novanode/bound.jwe
           systemctl stop tangd.socket"#
    );
    guest.as_administrator(&bind).exits(0);
    forget_denials(guest);

    let blank = disks.bound.checksum();
    add_services(guest, &["bound"]);
    guest.plug(&disks.bound);

    // A key without end is cut off, within a cap on memory and time.
    guest.sh("truncate -s 4G /run/huge-key");
    for key in ["key-command: [cat, /dev/zero]", "key-file: /run/huge-key"] {
        declare_encrypted(guest, "bound", &disks.bound, key);
        guest.as_administrator("ulimit -d 262144 -t 30; novanode boot").exits(1).says("larger than 8 MiB");
    }

    declare_encrypted(guest, "bound", &disks.bound, "key-command: [sh, -c, clevis decrypt </etc/novanode/bound.jwe]");
    guest.as_administrator("novanode boot").exits(1).says("cannot get the key from the command sh");
    guest.as_administrator("systemctl start bound").exits(1);
    assert_eq!(disks.bound.checksum(), blank);

    guest.as_administrator("systemctl start tangd.socket").exits(0);
    await_units(guest, "bound");
    guest.sh("echo bound >/srv/bound/data");

    let device = guest.device_of(&disks.bound);
    let try_key = format!("printf {KEY} | cryptsetup open --test-passphrase --disable-keyring --key-file - {device}");
    guest.as_administrator(&try_key).exits(0);
    assert_key_is_unseen(guest);
    assert_no_harm(guest, decoys);
}

pub fn an_encrypted_volume_grows_and_recovers_from_a_pull(guest: &mut Guest, disks: &Encrypted, decoys: &Decoys) {
    guest.extend(&disks.vault, 1024);
    guest.until(&format!("[ $(findmnt -bno SIZE /srv/vault) -gt {} ]", 800 << 20));
    guest.sh("sync");

    guest.detach(&disks.vault);
    guest.until("! mountpoint /srv/vault && ! systemctl is-active vault && ! test -e /dev/mapper/novanode-vault");

    guest.attach(&disks.vault);
    await_units(guest, "vault");
    assert_eq!(guest.sh("cat /srv/vault/data"), "vault");
    assert_no_harm(guest, decoys);
}
