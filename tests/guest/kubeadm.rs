//! From user-data to a registered Node, with real cloud-init, kubeadm, kubelet and kube-apiserver.

use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::links::assert_linked;
use crate::node_ip::{
    a_virtual_ip_never_displaces_the_nodes_own, the_kubelet_waits_for_its_second_card_and_registers_with_that_address,
    the_users_own_node_ip_wins,
};
use crate::support::cluster::{Cluster, TOKEN};
use crate::support::http::{Reply, Server};
use crate::support::network::HOST;
use crate::support::process::{run, tool};
use crate::support::{INSTANCE, OTHER_INSTANCE, eventually};
use serde_json::Value;

pub struct Cloud {
    cluster: Cluster,
    user_data: String,
    _packages: Server,
}

impl Cloud {
    fn start(guest: &Guest) -> Self {
        let mut cluster = Cluster::start(&guest.network, &guest.dir.join("cluster"));
        cluster.accept_joins();
        let hash =
            "openssl x509 -pubkey -noout -in pki/ca.crt | openssl pkey -pubin -outform der | sha256sum | cut -c1-64";
        let hash = run(tool("sh").current_dir(&cluster.dir).args(["-c", hash]));
        let (user_data, packages) = with_package(guest, include_str!("../../cloud-init/kubeadm-worker.yaml"));
        let user_data = user_data
            .replace("${API_SERVER}", &format!("{HOST}:6443"))
            .replace("${JOIN_TOKEN}", TOKEN)
            .replace("${CA_HASH}", &format!("sha256:{}", hash.trim()));
        Self { cluster, user_data, _packages: packages }
    }

    pub fn node(&self) -> Value {
        eventually("the Node registers", || {
            Some(self.cluster.kubectl(&["get", "node", "node-1", "-o", "json"])).filter(|got| got.status == 0)
        })
        .json()
    }

    /// The provider ID is sent only when a Node is made, so each proof needs a new one.
    pub fn delete_node(&self) {
        self.cluster.kubectl(&["delete", "node", "node-1"]).exits(0);
    }

    #[track_caller]
    pub fn assert_registered(&self, instance: &str) {
        let node = self.node();
        assert_eq!(node["spec"]["providerID"], format!("openstack:///{instance}"));
        assert_eq!(node["metadata"]["labels"]["example.com/pool"], "workers");
        assert!(
            node["spec"]["taints"].to_string().contains("node.cloudprovider.kubernetes.io/uninitialized"),
            "{}",
            node["spec"]
        );
    }

    fn join_command(&self) -> &str {
        self.user_data
            .lines()
            .find_map(|line| line.trim().strip_prefix("- ").filter(|line| line.starts_with("kubeadm join")))
            .unwrap()
    }
}

/// Serves the deb, and fills in where an example gets it.
pub fn with_package(guest: &Guest, example: &str) -> (String, Server) {
    let file = guest.dir.join("share/novanode.deb");
    let deb = std::fs::read(&file).unwrap();
    let answer = [format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", deb.len()).into_bytes(), deb].concat();
    let server = Server::at((HOST, 0), move |_| Reply::Raw(answer.clone()));
    let checksum = run(tool("sha256sum").arg(file));
    (example.replace("${PACKAGE_URL}", &server.url()).replace("${PACKAGE_SHA256}", &checksum[..64]), server)
}

fn kubeadm_node(name: &'static str) -> (Guest, Cloud) {
    let mut guest = Guest::new(name);
    guest.cloud_init = true;
    // As its package does, so that it is already looping when runcmd starts.
    guest.kernel_arguments = "systemd.wants=kubelet.service";
    let cloud = Cloud::start(&guest);
    (guest, cloud)
}

#[test]
fn from_a_config_drive() {
    let (mut guest, cloud) = kubeadm_node("drive");
    guest.metadata.ipv4 = None;
    guest.disks.push(guest.config_drive(INSTANCE, &[], Some(&cloud.user_data)));
    scenarios!(guest:
        user_data_registers_the_node(&cloud, "config-drive", "configDrive,metadataService"),
        doctor_finds_only_the_missing_cloud_controller(&cloud),
        volumes_in_any_order_get_their_links(1),
        all_of_it_holds_after_a_reboot(&cloud, "config-drive"),
        doctors_udev_rule_gives_csi_a_name_for_nvme,
        our_units_come_and_go_without_touching_the_kubelet,
        it_survives_kubeadm_upgrade_reset_and_join(&cloud),
        the_kubelet_waits_for_its_second_card_and_registers_with_that_address(&cloud),
        a_virtual_ip_never_displaces_the_nodes_own(&cloud),
        the_users_own_node_ip_wins(&cloud),
        a_wrong_id_of_the_users_holds_kubeadm_init,
    );
}

#[test]
fn from_the_metadata_service() {
    let (mut guest, cloud) = kubeadm_node("service");
    guest.metadata.offer_user_data(&cloud.user_data);
    scenarios!(guest:
        user_data_registers_the_node(&cloud, "metadata-service", "metadataService"),
        volumes_in_any_order_get_their_links(2),
        all_of_it_holds_after_a_reboot(&cloud, "metadata-service"),
        a_lying_service_is_ignored,
        a_reboot_needs_no_metadata_service(&cloud),
        a_clone_is_held_until_it_is_accepted(&cloud),
        old_and_new_kubelets_read_flags_and_drop_ins(&cloud),
    );
}

fn identity_source(guest: &mut Guest) -> String {
    guest.sh("jq -r .source /run/novanode/identity.json")
}

pub fn kubelet_command(guest: &mut Guest) -> String {
    guest.until("pid=$(systemctl show --value --property=MainPID kubelet); tr '\\0' ' ' </proc/$pid/cmdline | grep -- --config=")
}

fn user_data_registers_the_node(guest: &mut Guest, cloud: &Cloud, source: &str, search_order: &str) {
    guest.power_on();
    guest.until("test -e /run/cloud-init/result.json");
    guest.sh("jq -e '.v1.errors == []' /run/cloud-init/result.json || { cat /var/log/cloud-init-output.log; false; }");
    cloud.assert_registered(INSTANCE);
    assert_eq!(identity_source(guest), source);
    assert_eq!(
        guest.sh(". /run/novanode/node.env; echo \"$NOVANODE_INSTANCE_ID $NOVANODE_NAME\""),
        format!("{INSTANCE} Node 1")
    );
    let cloud_conf = guest.try_sh("stat -c %a /etc/kubernetes/cloud.conf; cat /etc/kubernetes/cloud.conf");
    cloud_conf.says("600\n").says("region = \"RegionOne\"").says(&format!("search-order = \"{search_order}\""));
    guest.try_sh("novanode boot").exits(0).says("nothing changed");
}

fn volumes_in_any_order_get_their_links(guest: &mut Guest, seed: u64) {
    let buses = [Bus::Virtio, Bus::Virtio, Bus::Virtio, Bus::Scsi, Bus::ScsiWholeId, Bus::Nvme];
    let mut disks: Vec<Disk> =
        buses.into_iter().zip(1..).map(|(bus, number)| Disk::volume(guest, number, bus)).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut disks);
    disks.iter().for_each(|disk| guest.attach(disk));
    for disk in &disks {
        let device = guest.device_of(disk);
        assert_eq!(guest.sh(&format!("novanode volume path {}", disk.id)), device);
    }
    assert_linked(guest, &disks, true);
}

fn all_of_it_holds_after_a_reboot(guest: &mut Guest, cloud: &Cloud, source: &str) {
    guest.shut_down();
    cloud.delete_node();
    guest.disks.reverse();
    guest.power_on();
    cloud.assert_registered(INSTANCE);
    assert_eq!(identity_source(guest), source);
    let volumes: Vec<Disk> = guest.disks.iter().filter(|disk| !disk.id.is_empty()).cloned().collect();
    assert_linked(guest, &volumes, true);
    guest.until("systemctl is-active novanode.service && systemctl is-active novanode-ready.target");
    assert!(!guest.sh("journalctl --boot _PID=1").contains("ordering cycle"));
}

/// Those of warnings and errors.
fn findings(guest: &mut Guest, options: &str) -> Vec<Value> {
    let report = guest.try_sh(&format!("novanode doctor --json {options}")).json();
    assert_eq!(
        [&report["views"]["node"]["checked"], &report["views"]["cluster"]["checked"]],
        [true, options.is_empty()],
        "{report}"
    );
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "info").cloned().collect()
}

fn doctor_finds_only_the_missing_cloud_controller(guest: &mut Guest, cloud: &Cloud) {
    let ids: Vec<Value> = findings(guest, "").iter().map(|finding| finding["id"].clone()).collect();
    assert_eq!(ids, ["node-uninitialized"]);
    // What the cloud controller would do.
    cloud.cluster.kubectl(&["label", "node", "node-1", "node.kubernetes.io/instance-type=small"]).exits(0);
    cloud.cluster.kubectl(&["taint", "node", "node-1", "node.cloudprovider.kubernetes.io/uninitialized-"]).exits(0);
    assert_eq!(findings(guest, ""), Vec::<Value>::new());
}

fn doctors_udev_rule_gives_csi_a_name_for_nvme(guest: &mut Guest) {
    let disk = guest.disks.iter().find(|disk| disk.bus == Bus::Nvme).unwrap().clone();

    let missing_link = |guest: &mut Guest| {
        findings(guest, "--no-cluster").into_iter().find(|finding| finding["id"] == "csi-link-missing")
    };
    let finding = missing_link(guest).unwrap();
    let rule = finding["fix"].as_str().unwrap().lines().find(|line| line.contains("SYMLINK")).unwrap();
    guest.write("/etc/udev/rules.d/99-csi.rules", rule);
    guest.sh("udevadm control --reload; udevadm trigger --settle --subsystem-match=block");
    assert_eq!(missing_link(guest), None);
    assert_eq!(guest.sh(&format!("readlink -e /dev/disk/by-id/virtio-{}", disk.short_id())), guest.device_of(&disk));
}

fn our_units_come_and_go_without_touching_the_kubelet(guest: &mut Guest) {
    guest.write(
        "/run/systemd/system/after-ready.service",
        "[Unit]\nRequires=novanode-ready.target\nAfter=novanode-ready.target\n[Service]\nExecStart=/bin/sleep infinity",
    );
    guest.sh("systemctl start after-ready");
    let others = |guest: &mut Guest| ["kubelet", "containerd", "after-ready"].map(|unit| guest.invocation(unit));
    let before = others(guest);
    let ours =
        "novanode.service novanode-gates.service novanode-wait.service novanode-links.service novanode-links.path";
    guest.sh(&format!("systemctl restart {ours}; systemctl stop {ours}; systemctl start {ours}"));
    guest.install_package();
    guest.sh("novanode boot");
    assert_eq!(others(guest), before);
}

fn it_survives_kubeadm_upgrade_reset_and_join(guest: &mut Guest, cloud: &Cloud) {
    guest.sh("kubeadm upgrade node phase kubelet-config; systemctl restart kubelet");
    assert!(
        kubelet_command(guest).contains(&format!("--provider-id=openstack:///{INSTANCE} --cloud-provider=external"))
    );
    guest.sh("kubeadm reset --force; test ! -e /var/lib/kubelet/config.yaml");
    cloud.delete_node();
    // The variable that carries our flags, customised after `boot` ran.
    guest.write("/etc/systemd/system/kubelet.service.d/override.conf", "[Service]\nEnvironment='KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml \"--node-labels=mine=kept\"'");
    guest.sh(&format!("systemctl daemon-reload; {}", cloud.join_command()));
    cloud.assert_registered(INSTANCE);
    assert_eq!(cloud.node()["metadata"]["labels"]["mine"], "kept");
}

fn a_wrong_id_of_the_users_holds_kubeadm_init(guest: &mut Guest) {
    let wrong = format!("openstack:///{OTHER_INSTANCE}");
    guest.write("/etc/default/kubelet", &format!("KUBELET_EXTRA_ARGS=--provider-id={wrong}"));
    guest.try_sh("novanode boot").exits(0).says(&wrong).says(INSTANCE).says("has joined");
    guest.sh("kubeadm reset --force");
    let init = |id: &str| {
        format!(
            "cat >/run/init.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {{kubeletExtraArgs: [{{name: {id}}}]}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
encryptionAlgorithm: ECDSA-P256
kubernetesVersion: $(kubeadm version --output=short)
END
             for phase in 'certs ca' 'kubeconfig admin' 'kubeconfig kubelet' kubelet-start; do kubeadm init phase $phase --config=/run/init.yaml; done"
        )
    };
    guest.sh("echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet");
    guest.sh(&init(&format!("provider-id, value: '{wrong}'")));
    guest.await_log(
        "kubelet",
        &format!("holding kubelet.service: KUBELET_KUBEADM_ARGS sets the provider ID \"{wrong}\""),
    );
    assert!(!guest.is_active("kubelet"));
    guest.sh("sed -i 's/--provider-id=[^ \"]*//' /var/lib/kubelet/kubeadm-flags.env");
    assert!(kubelet_command(guest).contains(&format!("--provider-id=openstack:///{INSTANCE}")));
}

fn a_lying_service_is_ignored(guest: &mut Guest) {
    guest.metadata.describe(OTHER_INSTANCE, &[]);
    let finished = guest.try_sh("novanode boot >&2; novanode provider-id").exits(0);
    assert_eq!(finished.stdout, format!("openstack:///{INSTANCE}"));
    finished.says(&format!("it says {OTHER_INSTANCE}, but the firmware proves that this is {INSTANCE}"));
    assert!(!guest.holds(&format!("grep -r {OTHER_INSTANCE} /run/novanode /var/lib/novanode")));
}

fn a_reboot_needs_no_metadata_service(guest: &mut Guest, cloud: &Cloud) {
    guest.shut_down();
    cloud.delete_node();
    guest.metadata.ipv4 = None;
    guest.cloud_init = false;
    guest.disks.clear();
    guest.power_on();
    cloud.assert_registered(INSTANCE);
    assert_eq!(identity_source(guest), "saved");
    assert_eq!(guest.sh(". /run/novanode/node.env; echo $NOVANODE_AVAILABILITY_ZONE"), "zone-a");
}

fn a_clone_is_held_until_it_is_accepted(guest: &mut Guest, cloud: &Cloud) {
    guest.shut_down();
    cloud.delete_node();
    guest.firmware = Some(OTHER_INSTANCE);
    guest.metadata.listen_on_ipv4();
    guest.power_on();
    guest.await_log(
        "kubelet",
        &format!("this is instance {OTHER_INSTANCE}, but /etc/kubernetes/kubelet.conf belongs to instance {INSTANCE}"),
    );
    guest.try_sh("novanode boot").exits(4).says(INSTANCE).says(OTHER_INSTANCE).says("kubeadm reset");
    assert!(!guest.is_active("kubelet") && guest.is_active("ssh"));
    assert_eq!(guest.sh("jq -r .uuid /var/lib/novanode/identity.json"), INSTANCE);
    cloud.cluster.kubectl(&["get", "node", "node-1"]).exits(1).says("NotFound");
    guest.sh("novanode boot --accept-new-identity");
    cloud.assert_registered(OTHER_INSTANCE);
    assert_eq!(guest.sh("jq -r .uuid /var/lib/novanode/identity.json"), OTHER_INSTANCE);
}

fn old_and_new_kubelets_read_flags_and_drop_ins(guest: &mut Guest, cloud: &Cloud) {
    let register_again = |guest: &mut Guest, change: &str| {
        guest.sh(&format!("systemctl stop kubelet; {change}; novanode boot"));
        cloud.delete_node();
        guest.sh("systemctl start kubelet");
        cloud.assert_registered(OTHER_INSTANCE);
        (
            kubelet_command(guest).contains("--provider-id"),
            cloud.node()["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().starts_with("v1.30"),
        )
    };
    let use_drop_in = "echo 'kubelet: {flavor: config-dir}' >/etc/novanode/config.yaml
        sed -i 's|$| --cloud-provider=external --config-dir=/etc/kubernetes/kubelet.conf.d|' /etc/default/kubelet";
    assert_eq!(register_again(guest, use_drop_in), (false, false));
    assert_eq!(
        register_again(guest, "cp /host/old-kubelet /usr/bin/kubelet; rm -f /var/lib/kubelet/*_manager_state"),
        (false, true)
    );
    assert_eq!(register_again(guest, "echo 'volumes: {}' >/etc/novanode/config.yaml"), (true, true));
    guest.sh("test ! -e /etc/kubernetes/kubelet.conf.d/zz-novanode.conf");
}
