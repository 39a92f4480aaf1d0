//! The control-plane example as it stands, and then what happens to servers in real life.

use crate::doctor::{
    self, the_commands_for_a_cloud_that_was_not_asked_work, the_fix_for_a_lost_disk_that_is_shared_works,
};
use crate::harness::{Server, Volume, announce, openstack, scenarios, user_data};
use crate::kubernetes::{self, KUBECTL};
use crate::manual;

const EXAMPLE: &str = "cloud-init/kubeadm-control-plane.yaml";
const ETCD_IS_NOT_EMPTY: &str = "[ERROR DirAvailable--var-lib-etcd]";

#[test]
fn without_a_config_drive() {
    let _turn = kubernetes::take_turn();
    announce("control-plane", "is made by the commands in the docs");
    manual::make_the_example();
    let (server, etcd) = (Server::named("control-plane"), Volume::named("etcd"));
    scenarios!(server:
        the_node_registers_as_novas_server(&etcd, "metadata-service"),
        the_commands_for_a_cloud_that_was_not_asked_work(&etcd),
        doctor_finds_all_three_views_in_agreement(&etcd),
        the_cluster_comes_back_from_a_hard_reboot_without_the_metadata_service(&etcd),
    );
    kubernetes::stop(&server);

    let (data, pki) = (kubernetes::etcd_checksum(&server), server.sh("tar -czC /etc/kubernetes pki | base64"));
    scenarios!(server: a_rebuild_leaves_etcds_data_alone(&etcd, &data));

    let server = replace(server, &etcd);
    scenarios!(server:
        kubeadm_stops_at_the_old_data(&etcd, &data),
        the_documented_recovery_brings_the_cluster_back(&pki),
    );
    server.delete();
}

#[test]
fn with_a_config_drive() {
    let etcd = Volume::create("etcd-2");
    let options = format!(
        "--image virtio-scsi --flavor large --network lab --use-config-drive --user-data {} {}",
        user_data(EXAMPLE, &etcd.id),
        etcd.at_creation(None)
    );

    let _turn = kubernetes::take_turn();
    let server = Server::create("with-drive", &options);
    scenarios!(server:
        the_node_registers_as_novas_server(&etcd, "config-drive"),
        doctor_finds_all_three_views_in_agreement(&etcd),
    );
    kubernetes::stop(&server);

    let data = kubernetes::etcd_checksum(&server);
    let clone = make_clone(&server);
    scenarios!(clone:
        a_clone_is_held,
        the_fix_for_a_lost_disk_that_is_shared_works(&server),
    );
    scenarios!(server: a_rescue_leaves_etcds_data_alone(&etcd, &data));
    scenarios!(clone: the_fix_for_a_volume_on_another_server_works_and_the_clone_stays_held(&server, &etcd));
    clone.delete();
    server.delete();
}

fn the_node_registers_as_novas_server(server: &Server, etcd: &Volume, source: &str) {
    let output = server.await_cloud_init();
    assert!(output.contains("control-plane has initialized successfully"), "{output}");

    let node = kubernetes::node(server);
    assert_eq!(node["spec"]["providerID"], server.provider_id());
    assert!(node["spec"]["taints"].to_string().contains("node.cloudprovider.kubernetes.io/uninitialized"), "{node:#}");

    assert_eq!(server.try_sh("novanode identity --json").json()["source"], source);
    server.assert_mounted(etcd, "/var/lib/etcd");
    server.sh("test -s /var/lib/etcd/member/snap/db; novanode status");
    server.sh(&format!("{KUBECTL} create configmap kept --from-literal=in=etcd"));
}

fn doctor_finds_all_three_views_in_agreement(server: &Server, etcd: &Volume) {
    doctor::give_credentials(server);

    // No cloud controller runs here, and doctor says so.
    let report = doctor::report(server, "--cloud");
    assert_eq!(doctor::alarms(&report), ["node-uninitialized"], "{report:#}");
    assert_eq!(report["views"]["cluster"]["provider_id"], server.provider_id());
    assert_eq!(report["volumes"][0]["id"], etcd.id);

    // What one would do.
    server.sh(&format!(
        "{KUBECTL} label node {0} node.kubernetes.io/instance-type=large
         {KUBECTL} taint node {0} node.cloudprovider.kubernetes.io/uninitialized-",
        server.name
    ));
    doctor::assert_healthy(server);
}

fn the_cluster_comes_back_from_a_hard_reboot_without_the_metadata_service(server: &Server, etcd: &Volume) {
    let before = kubernetes::node(server);
    server.sh("sync");

    server.without_metadata(|| {
        server.restart_by(&format!("server reboot --hard {}", server.id));
        server.until("novanode status");
        server.assert_mounted(etcd, "/var/lib/etcd");
        assert_eq!(server.try_sh("novanode identity --json").json()["source"], "saved");

        // Only a kubelet of this boot can have written this.
        let boot = server.sh("cat /proc/sys/kernel/random/boot_id");
        server.until(&format!("{KUBECTL} get node {} --output json | grep {boot}", server.name));
    });

    let node = kubernetes::node(server);
    assert_eq!(node["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(node["spec"]["providerID"], server.provider_id());
}

/// The root disk is new, so the user-data runs again, with `format: if-blank` and no memory of the volume.
fn a_rebuild_leaves_etcds_data_alone(server: &Server, etcd: &Volume, data: &str) {
    server.restart_by(&format!("server rebuild --image virtio-blk {}", server.id));
    kubeadm_stops_at_the_old_data(server, etcd, data);
}

fn kubeadm_stops_at_the_old_data(server: &Server, etcd: &Volume, data: &str) {
    let output = server.await_cloud_init();
    assert!(output.contains(ETCD_IS_NOT_EMPTY), "{output}");

    server.assert_mounted(etcd, "/var/lib/etcd");
    assert_eq!(kubernetes::etcd_checksum(server), data);
    assert_eq!(server.sh("novanode provider-id"), server.provider_id());
}

/// A new server with the old one's name, address and volume.
fn replace(old: Server, etcd: &Volume) -> Server {
    let (name, address, old_id) = (old.name.clone(), old.address.clone(), old.id.clone());
    old.delete();
    etcd.await_status("available");

    openstack(&format!("port create --network lab --fixed-ip ip-address={address} {name}"));
    let options = format!(
        "--image virtio-blk --flavor large --port {name} --user-data {} {}",
        user_data(EXAMPLE, &etcd.id),
        etcd.at_creation(None)
    );
    let new = Server::create(&name, &options);
    assert_ne!(new.id, old_id);
    new
}

/// As "A new server for an old volume" in docs/examples.md has it.
fn the_documented_recovery_brings_the_cluster_back(server: &Server, pki: &str) {
    server.sh(&format!("echo '{pki}' | base64 --decode | tar -xzC /etc/kubernetes"));
    server.sh("init=$(grep '^kubeadm init' /var/lib/cloud/instance/scripts/runcmd)
         eval \"$init --ignore-preflight-errors=DirAvailable--var-lib-etcd\"");
    server.sh(&format!("{KUBECTL} get configmap kept"));

    // The Node is still the old server's.
    let report = doctor::report(server, "");
    assert!(doctor::alarms(&report).contains(&"provider-id-other-instance"), "{report:#}");

    server.sh(&format!("{KUBECTL} delete node {}; systemctl restart kubelet", server.name));
    assert_eq!(kubernetes::node(server)["spec"]["providerID"], server.provider_id());
    kubernetes::stop(server);
}

/// A server made from a snapshot of this one's root disk, with no user-data.
fn make_clone(server: &Server) -> Server {
    announce(&server.name, "has a snapshot taken");
    server.sh("sync");
    openstack(&format!("server image create --wait --name snapshot {}", server.id));
    Server::create("clone", "--image snapshot --flavor large --network lab")
}

fn a_clone_is_held(clone: &Server) {
    clone.await_cloud_init();
    clone.until(&format!("grep {} /run/novanode/node.env", clone.id));

    clone.try_sh("novanode status").exits(4).says("kubelet-refused");
    assert_kubelet_never_ran(clone);
}

#[track_caller]
fn assert_kubelet_never_ran(clone: &Server) {
    clone.try_sh("systemctl restart kubelet").exits(1);
    clone.try_sh("journalctl --boot --quiet _COMM=kubelet | grep .").exits(1);
}

/// The rescue image runs the same user-data, beside the server's own root disk and its volumes.
fn a_rescue_leaves_etcds_data_alone(server: &Server, etcd: &Volume, data: &str) {
    // Or the control plane would start with the server, and write to the volume.
    server.sh("mv /etc/kubernetes/manifests /etc/kubernetes/manifests.off; sync");

    server.restart_by(&format!("--os-compute-api-version 2.87 server rescue --image rescue {}", server.id));
    server.sh("grep root=PARTUUID=00000002 /proc/cmdline");
    kubeadm_stops_at_the_old_data(server, etcd, data);

    server.await_status("RESCUE");
    server.restart_by(&format!("server unrescue {}", server.id));
    server.until("novanode status && systemctl is-active kubelet");
    server.sh("test -d /etc/kubernetes/manifests.off");
    server.assert_mounted(etcd, "/var/lib/etcd");
    assert_eq!(kubernetes::etcd_checksum(server), data);
}

fn the_fix_for_a_volume_on_another_server_works_and_the_clone_stays_held(
    clone: &Server,
    server: &Server,
    etcd: &Volume,
) {
    // The step before the command.
    server.sh("systemctl stop kubelet; novanode volume unmount etcd");

    clone.try_sh("novanode doctor --cloud --no-cluster").exits(1).says("only if it is to replace that one");
    doctor::paste_fix(clone, "--cloud --no-cluster etcd", "volume-attached-elsewhere");
    clone.until("mountpoint /var/lib/etcd");
    clone.assert_mounted(etcd, "/var/lib/etcd");

    clone.try_sh("novanode boot").exits(4).says(&server.id).says("--accept-new-identity");
    assert_kubelet_never_ran(clone);
}
