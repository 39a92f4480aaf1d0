//! The examples for local disks, on those that Nova makes.

use crate::harness::{Server, home, openstack, scenarios, sh, user_data};
use crate::volumes::take_turn;
use serde_json::Value;
use std::fs;

const WORKER: &str = "cloud-init/kubeadm-worker-local-disks.yaml";
const CLUSTER_API: &str = "docs/examples/cluster-api-local-disk.yaml";
const TWO_DISKS: &str = "--flavor local --network lab --ephemeral size=1 --ephemeral size=1";

#[test]
fn the_worker_on_virtio_blk() {
    let _turn = take_turn();
    let options = format!("--image virtio-blk {TWO_DISKS} --user-data {}", user_data(WORKER, ""));
    let server = Server::create("local-blk", &options);

    scenarios!(server: the_disks_are_striped_before_the_join("vd"), the_stripe_comes_back_from_a_hard_reboot("vd"));
    server.delete();
}

#[test]
fn the_worker_on_virtio_scsi() {
    let _turn = take_turn();
    let options = format!("--image virtio-scsi {TWO_DISKS} --use-config-drive --user-data {}", user_data(WORKER, ""));
    let server = Server::create("local-scsi", &options);

    scenarios!(server:
        the_disks_are_striped_before_the_join("sd"),
        the_stripe_comes_back_from_a_hard_reboot("sd"),
        after_a_shelve_the_empty_disks_are_refused_unless_disposable,
    );
    server.delete();
}

/// Both paths are on one RAID 0 of two disks, whose names start like this.
#[track_caller]
fn assert_striped(server: &Server, prefix: &str) {
    for path in ["/var/lib/containerd", "/var/lib/kubelet"] {
        let stack = server.sh(&format!(
            "lsblk --inverse --list --noheadings --output NAME $(findmnt --nofsroot -no SOURCE --mountpoint {path})"
        ));
        assert_eq!(stack.lines().map(|name| &name[..2]).collect::<Vec<_>>(), ["md", prefix, prefix], "{path}");
    }
}

/// No control plane is running, so the join itself is cut short.
fn the_disks_are_striped_before_the_join(server: &Server, prefix: &str) {
    server.until("pkill --exact kubeadm || test -e /run/cloud-init/result.json");
    let output = server.await_cloud_init();
    assert!(output.contains("striped"), "{output}");

    assert_striped(server, prefix);
    server.sh("novanode status; ctr --namespace k8s.io images list --quiet | grep pause; ! mountpoint /mnt");
    server.sh("echo precious >/var/lib/kubelet/data; sync");

    let findings = server.try_sh("novanode doctor --json").json()["findings"].to_string();
    assert!(!findings.contains("disk-without-serial"), "{findings}");
}

fn the_stripe_comes_back_from_a_hard_reboot(server: &Server, prefix: &str) {
    server.restart_by(&format!("server reboot --hard {}", server.id));

    server.until("novanode status && systemctl is-active containerd");
    assert_striped(server, prefix);
    assert_eq!(server.sh("cat /var/lib/kubelet/data"), "precious");
}

fn after_a_shelve_the_empty_disks_are_refused_unless_disposable(server: &Server) {
    server.restart_with(|| {
        openstack(&format!("server shelve {}", server.id));
        server.await_status("SHELVED_OFFLOADED");
        openstack(&format!("server unshelve --wait {}", server.id));
    });
    server.until("! novanode status >/run/status && grep emptied /run/status");
    server.try_sh("systemctl is-active containerd").exits(3);

    server.write("/etc/novanode/config.yaml.d/disposable.yaml", "volumes: {scratch: {disposable: true}}");
    server.sh("novanode boot");
    server.until("systemctl is-active containerd");
    assert_striped(server, "sd");
}

/// Cluster API is not packaged, so this makes the server and the user-data that it would make of the example.
#[test]
fn cluster_apis_etcd_by_its_tag() {
    let _turn = take_turn();
    let read = "import json, sys, yaml; json.dump(list(yaml.safe_load_all(sys.stdin)), sys.stdout)";
    let objects: Value =
        serde_json::from_str(&sh(&format!("python3 -c '{read}' <{}", user_data(CLUSTER_API, "")))).unwrap();

    let spec = &objects[1]["spec"]["kubeadmConfigSpec"];
    let cloud_config = serde_json::json!({"mounts": spec["mounts"], "write_files": spec["files"], "runcmd": spec["preKubeadmCommands"]});
    fs::write(home().join("cluster-api"), format!("#cloud-config\n{cloud_config}")).unwrap();

    let tag = objects[0]["spec"]["template"]["spec"]["additionalBlockDevices"][0]["name"].as_str().unwrap();
    let disk = format!("--block-device source_type=blank,destination_type=local,boot_index=-1,volume_size=1,tag={tag}");
    let options = format!("--image virtio-blk --flavor local --network lab {disk} --user-data cluster-api");
    let server = Server::create("local-tag", &options);

    scenarios!(server: etcd_is_on_the_tagged_disk_through_a_hard_reboot);
    server.delete();
}

fn etcd_is_on_the_tagged_disk_through_a_hard_reboot(server: &Server) {
    let is_in_place =
        "novanode status && [ $(findmnt -no SOURCE /var/lib/etcd) = $(realpath /dev/disk/openstack/by-tag/etcd) ]";
    let output = server.await_cloud_init();
    assert!(output.contains("made ext4"), "{output}");
    server.until(is_in_place);
    server.sh("echo precious >/var/lib/etcd/data; sync; ! grep /mnt /etc/fstab");

    server.without_metadata(|| {
        server.restart_by(&format!("server reboot --hard {}", server.id));
        server.until(is_in_place);
    });
    assert_eq!(server.sh("cat /var/lib/etcd/data"), "precious");
}
