//! The Ansible play and the image script from docs/examples. These are scenarios of how_to.rs.

use crate::harness::{Bus, Disk, Guest};
use crate::support::process::{Finished, finish, run, tool};
use crate::support::{INSTANCE, OTHER_INSTANCE};
use serde_json::{Value, json};
use std::fs;

/// Runs the play from outside, over SSH.
fn play(guest: &Guest, config: &Value, options: &[&str]) -> Finished {
    let host = json!({
        "ansible_host": "192.0.2.2",
        "ansible_user": "root",
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_ssh_private_key_file": guest.dir.join("key"),
        "ansible_ssh_args": "-o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no",
        "ansible_pipelining": true,
        "novanode_deb": guest.dir.join("share/novanode.deb"),
        "novanode_config": config,
    });
    fs::write(guest.dir.join("inventory.json"), json!({"all": {"hosts": {"node": host}}}).to_string()).unwrap();

    let mut ansible = tool("/usr/bin/ansible-playbook");
    ansible.current_dir(&guest.dir).env("HOME", &guest.dir).env("LC_ALL", "C.UTF-8").env("ANSIBLE_TIMEOUT", "120");
    ansible.args(["-i", "inventory.json", concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/ansible.yaml")]);
    finish(ansible.args(options))
}

/// The names of the tasks that Ansible calls changed.
#[track_caller]
fn changed(finished: Finished) -> Vec<String> {
    let output = finished.exits(0).stdout;
    let tasks = output.split("TASK [").skip(1).filter(|task| task.contains("\nchanged: [node]"));

    tasks.map(|task| task.split(']').next().unwrap().to_owned()).collect()
}

pub fn ansible_reports_a_change_only_when_there_is_one(guest: &mut Guest) {
    run(tool("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(guest.dir.join("key")));
    guest.write("/root/.ssh/authorized_keys", &fs::read_to_string(guest.dir.join("key.pub")).unwrap());
    guest.until("systemctl is-active ssh");
    let disk = Disk::volume(guest, 9, Bus::Virtio);
    guest.plug(&disk);
    let mut config =
        json!({"volumes": {"db": {"id": disk.id, "mount": "/srv/db", "format": "if-blank", "mode": "0750"}}});

    assert_eq!(changed(play(guest, &config, &[])).len(), 5);
    assert_eq!(guest.sh("mountpoint --quiet /srv/db; stat -c %a /srv/db"), "750");
    assert_eq!(changed(play(guest, &config, &[])), [""; 0]);

    guest.sh("novanode volume unmount db");
    assert_eq!(changed(play(guest, &config, &["--check"])), ["Apply it"]);
    assert_eq!(guest.source_of("/srv/db"), "");

    config["volumes"]["db"]["format"] = "always".into();
    play(guest, &config, &["--start-at-task", "Write the config, if it has no mistakes"])
        .exits(2)
        .says("expected one of never");
    guest.sh("grep if-blank /etc/novanode/config.yaml; rm /etc/novanode/config.yaml");
    guest.detach(&disk);
}

/// novanode has run on this server, which is the harder case.
pub fn an_image_holds_nothing_of_the_server_that_it_was_made_on(guest: &mut Guest, disks: Vec<Disk>) {
    guest.write("/run/bake-image.sh", include_str!("../../docs/examples/bake-image.sh"));
    guest.sh("mkdir -p /etc/kubernetes; touch /etc/kubernetes/kubelet.conf");
    guest.try_sh("sh /run/bake-image.sh /host/novanode.deb").exits(1).says("has joined a cluster");
    guest.sh("rm /etc/kubernetes/kubelet.conf");

    assert_eq!(guest.try_sh("systemctl is-enabled novanode-metrics.timer").stdout, "disabled");
    guest.sh("systemctl preset novanode-metrics.timer; test ! -e /etc/systemd/system/timers.target.wants/novanode-metrics.timer");
    guest.sh("sh /run/bake-image.sh /host/novanode.deb");
    assert!(!guest.holds(&format!("grep -r {OTHER_INSTANCE} /etc /var/lib/novanode /var/lib/kubelet")));

    guest.shut_down();
    guest.firmware = Some(INSTANCE);
    guest.metadata.describe(INSTANCE, &[]);
    guest.disks = disks;
    guest.power_on();

    guest.until("novanode status");
    assert_eq!(
        guest.sh(". /run/novanode/node.env; echo $NOVANODE_INSTANCE_ID $NOVANODE_REGION"),
        format!("{INSTANCE} RegionOne")
    );
    guest.until("grep ^novanode_ready /var/lib/prometheus/node-exporter/novanode.prom");
}
