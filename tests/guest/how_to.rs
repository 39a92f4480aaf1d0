//! Every command of docs/how-to, as printed, on a server that is made from an image with novanode in it.

use crate::fixtures::STAND_IN;
use crate::fleet::{
    an_image_holds_nothing_of_the_server_that_it_was_made_on, ansible_reports_a_change_only_when_there_is_one,
};
use crate::harness::{Bus, Disk, Guest, Page, scenarios};
use crate::support::OTHER_INSTANCE;
use std::path::Path;

/// The IDs that the pages print.
const ETCD_ID: &str = "17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6";
const IMAGES_ID: &str = "5e8a03c7-d2f9-47b1-9c60-3b4f1e7a8d25";
const SECRETS_ID: &str = "c4f6a81d-0e37-4b92-b5d8-72e9c1a3f60b";

const METRICS: &str = "systemctl start novanode-metrics.service; curl --silent http://localhost:9100/metrics";

fn page(name: &str, replacements: &[(&str, &str)]) -> Page {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/how-to/{name}.md"));

    Page::new(&std::fs::read_to_string(file).unwrap(), replacements)
}

#[test]
fn every_page_has_a_scenario() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/how-to")).unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        assert!(include_str!("how_to.rs").contains(&format!("page(\"{name}\"")), "{name}");
    }
}

#[test]
fn an_operators_days() {
    let mut guest = Guest::new("how-to");
    guest.kernel_arguments = "";
    guest.firmware = Some(OTHER_INSTANCE);
    guest.metadata.describe(OTHER_INSTANCE, &[]);
    guest.power_on();
    guest.write("/usr/bin/kubelet", STAND_IN);

    let etcd = Disk::volume(&guest, 1, Bus::Virtio);
    let ephemeral =
        ["first", "second"].map(|name| Disk::local(&guest, name, Bus::Virtio).with_novas_filesystem()).to_vec();
    scenarios!(guest:
        ansible_reports_a_change_only_when_there_is_one,
        an_image_holds_nothing_of_the_server_that_it_was_made_on(ephemeral),
        a_held_kubelet_is_freed(&etcd),
        a_volume_grows(&etcd),
        containerd_moves_to_a_volume,
        local_disks_become_a_scratch_directory,
        a_volume_is_encrypted,
        a_snapshot_is_restored(&etcd),
        node_exporter_serves_the_metrics,
        a_new_server_takes_the_volume_over(&etcd),
    );
}

fn a_held_kubelet_is_freed(guest: &mut Guest, etcd: &Disk) {
    guest.configure(&format!("volumes:\n  etcd:\n    id: {}\n    mount: /var/lib/etcd", etcd.id));
    guest.plug(etcd);
    guest.try_sh("novanode boot").exits(4);
    guest.try_sh("systemctl start kubelet").exits(1);

    let mut page = page("kubelet-is-held", &[]);
    page.run(guest, "status").exits(4).says("held     waits for volume etcd").says("volume etcd (format-not-allowed)");
    page.run(guest, "probe").exits(0).says("it would be refused").says("is blank");
    page.run(guest, "--format if-blank").exits(0);
    guest.until("systemctl is-active kubelet");
    page.run(guest, "status").exits(0);

    // The journal has real priorities, so the lines that only inform are left out.
    guest.sh("journalctl --identifier novanode | grep 'config .* in force'");
    page.run(guest, "--priority warning")
        .exits(0)
        .says("holding kubelet.service")
        .says("allow it with")
        .never_says("in force");
    page.finish();
}

fn a_volume_grows(guest: &mut Guest, etcd: &Disk) {
    guest.extend(etcd, 2048);
    guest.until("test $(df --output=size /var/lib/etcd | tail -1) -gt 1900000");

    let mut page = page("grow", &[]);
    page.run(guest, "df").exits(0).says("1.9G");
    page.run(guest, "volume grow").exits(0).says("2 GiB");
    page.finish();
}

fn containerd_moves_to_a_volume(guest: &mut Guest) {
    let disk = Disk::volume(guest, 2, Bus::Virtio);
    let device = guest.plug(&disk);
    guest.sh("ctr namespaces create from-the-image; head -c 24M /dev/urandom >/var/lib/containerd/layer");

    let mut page = page("move-a-directory", &[(IMAGES_ID, disk.short_id())]);
    page.run(guest, "volume list").exits(0).says(disk.short_id());
    // A cp that takes long enough for progress to show, and notes whether a power cut would find the gate up.
    guest.write(
        "/usr/local/sbin/cp",
        "#!/bin/sh\n[ -e /run/gates ] || ls /etc/systemd/system/containerd.service.d >/run/gates\n/bin/cp \"$@\" && sleep 4",
    );
    guest.sh("chmod +x /usr/local/sbin/cp");
    page.run(guest, "--persist").exits(0).says("copying /var/lib/containerd (").says(" of 24");
    guest.sh("rm /usr/local/sbin/cp");
    page.run(guest, "status").exits(0).says("volume containerd");
    page.run(guest, "rm -r").exits(0);
    page.finish();

    assert_eq!(guest.source_of("/var/lib/containerd"), device);
    guest.try_sh("ctr namespaces list").exits(0).says("from-the-image");
    guest.sh("grep zz-novanode.conf /run/gates");
}

fn local_disks_become_a_scratch_directory(guest: &mut Guest) {
    // As cloud-init leaves it.
    guest.sh(
        "printf '/dev/disk/by-label/ephemeral0\\t/mnt\\tauto\\tdefaults,nofail\\t0\\t2\\n' >>/etc/fstab; mount /mnt",
    );

    let mut page = page("local-disks", &[]);
    page.run(guest, "volume list").exits(0).says("local, ephemeral0").says("/mnt");
    page.run(guest, "umount /mnt").exits(0);
    page.run(guest, "--dry-run").exits(0).says("would stripe /dev/");
    page.run(guest, "novanode boot").exits(0).says("/dev/md");
    page.finish();
}

fn a_volume_is_encrypted(guest: &mut Guest) {
    let disk = Disk::volume(guest, 3, Bus::Virtio);
    guest.plug(&disk);

    let mut page = page("encrypt", &[(SECRETS_ID, &disk.id)]);
    page.run(guest, "urandom").exits(0);
    page.run(guest, "novanode boot").exits(0).says("encrypted /dev/").never_says("the key file");
    page.run(guest, "luksHeaderBackup").exits(0).says("LUKS2");
    page.finish();

    assert_eq!(guest.source_of("/srv/secrets"), "/dev/mapper/novanode-secrets");
    guest.sh("cryptsetup isLuks /root/secrets.header");
}

/// A copy of the disk's file stands in for Cinder's snapshot.
fn a_snapshot_is_restored(guest: &mut Guest, etcd: &Disk) {
    guest.write("/etc/kubernetes/manifests/etcd.yaml", "");
    guest.sh("mkdir /var/lib/etcd/member; echo monday >/var/lib/etcd/member/db; sync");
    let copy = etcd.clone_as(guest, 4);
    guest.sh("echo tuesday >/var/lib/etcd/member/db");
    guest.plug(&copy);

    let mut page = page("restore-a-snapshot", &[]);
    page.run(guest, "volume list").exits(0).says(copy.short_id());
    page.run(guest, "volume unmount").exits(0);
    guest.sh(&format!("sed -i s/{}/{}/ /etc/novanode/config.yaml", etcd.id, copy.id));
    page.run(guest, "novanode boot").exits(0).says("warning: /var/lib/etcd");
    page.run(guest, "start kubelet").exits(0);
    page.finish();

    assert_eq!(guest.sh("cat /var/lib/etcd/member/db"), "monday");
}

fn node_exporter_serves_the_metrics(guest: &mut Guest) {
    guest.sh("systemctl disable --now novanode-metrics.timer; rm /var/lib/prometheus/node-exporter/novanode.prom");
    guest.sh("systemctl start prometheus-node-exporter");

    let mut page = page("monitor", &[]);
    page.run(guest, "enable --now").exits(0);
    guest.until(
        "curl --silent http://localhost:9100/metrics | grep 'volume_state{state=\"mounted\",volume=\"secrets\"} 1'",
    );

    // Within the unit's limits it sees all that root's own `status` does.
    guest.sh("mount -t tmpfs none /srv/secrets");
    let served = guest.try_sh(METRICS).says("volume_state{state=\"broken\",volume=\"secrets\"} 1");
    served.says("novanode_service_at_risk{unit=\"kubelet.service\"} 1");
    guest.sh(&format!("umount /srv/secrets; {METRICS}"));

    page.run(guest, "TEXTFILE_DIRECTORY").exits(0);
    assert_eq!(
        guest.sh("cat /var/lib/node_exporter/textfile_collector/novanode.prom"),
        guest.sh("novanode status --prometheus")
    );
    page.run(guest, "curl").exits(0).says("novanode_ready 1");
    page.run(guest, "--check").exits(0).says("ready");
    page.finish();
}

fn a_new_server_takes_the_volume_over(guest: &mut Guest, etcd: &Disk) {
    let mut page = page("replace-a-server", &[(ETCD_ID, &etcd.id)]);
    page.run(guest, "volume list").exits(0).says(etcd.short_id());

    guest.shut_down();
    guest.replace_root_disk();
    guest.firmware = Some(OTHER_INSTANCE);
    guest.metadata.describe(OTHER_INSTANCE, &[]);
    guest.disks = vec![etcd.clone()];
    guest.power_on();
    guest.install_package();

    page.run(guest, "novanode boot").exits(0).says("mounted /dev/");
    page.run(guest, "status").exits(0).says("db");
    page.finish();
    assert_eq!(guest.sh("cat /var/lib/etcd/member/db"), "tuesday");
}
