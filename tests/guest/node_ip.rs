//! `kubelet.node-ip` on a joined node that gets a second network card. These are scenarios of kubeadm.rs.

use crate::harness::{Guest, SECOND_MAC};
use crate::kubeadm::{Cloud, kubelet_command};
use crate::support::{INSTANCE, eventually};
use serde_json::json;

const DUAL_STACK: &str = "198.51.100.7,2001:db8::7";
const DROP_IN: &str = "/etc/novanode/config.yaml.d/node-ip.yaml";

/// The annotation is what the cloud controller goes by.
#[track_caller]
fn assert_registered_with(cloud: &Cloud, node_ip: &str) {
    cloud.assert_registered(INSTANCE);

    let node = eventually("the Node has its addresses", || {
        Some(cloud.node()).filter(|node| node["status"]["addresses"].is_array())
    });
    assert_eq!(node["metadata"]["annotations"]["alpha.kubernetes.io/provided-node-ip"], node_ip, "{node:#}");
    let first = json!({"type": "InternalIP", "address": node_ip.split(',').next()});
    assert_eq!(node["status"]["addresses"][0], first, "{node:#}");
}

pub fn the_kubelet_waits_for_its_second_card_and_registers_with_that_address(guest: &mut Guest, cloud: &Cloud) {
    guest.metadata.listen_on_ipv4();
    guest.write(DROP_IN, "kubelet: {node-ip: ['tag:cluster', '2001:db8::/64']}");
    // With no restarts of its own, only novanode can start it.
    guest.write("/etc/systemd/system/kubelet.service.d/once.conf", "[Service]\nRestart=no");
    guest.sh("systemctl daemon-reload; systemctl stop kubelet");
    cloud.delete_node();

    guest.try_sh("novanode boot --timeout 1s").exits(3).says("no network card with the tag cluster");
    guest.try_sh("systemctl start kubelet").exits(1);
    guest.try_sh("novanode status").exits(3).says("waits for node IP");
    guest.try_sh("novanode doctor --no-cluster").exits(1).says("it waits for node IP (address-missing)");

    // The VLAN has the card's MAC address, and is not on the card's network.
    guest.write("/etc/systemd/network/04-storage.netdev", "[NetDev]\nName=storage\nKind=vlan\n[VLAN]\nId=7");
    guest.write("/etc/systemd/network/04-storage.network", "[Match]\nName=storage\n[Network]\nAddress=203.0.113.9/24");
    let network = format!(
        "[Match]\nMACAddress={SECOND_MAC}\n[Network]\nAddress=198.51.100.7/24\nAddress=2001:db8::7/64\nIPv6AcceptRA=no\n\
         VLAN=storage"
    );
    guest.write("/etc/systemd/network/05-second.network", &network);
    guest.sh("networkctl reload");
    guest.metadata.tag_network_card("cluster", SECOND_MAC);
    guest.attach_second_card();

    assert_registered_with(cloud, DUAL_STACK);
    guest.until("ip address show storage | grep 203.0.113.9");
    guest
        .try_sh("rm /run/novanode/node-ip.json /var/lib/novanode/node-ip.json; novanode boot")
        .exits(0)
        .says(DUAL_STACK);
    assert_eq!(guest.sh(". /run/novanode/node.env; echo $NOVANODE_NODE_IP"), DUAL_STACK);
    guest.sh("rm /etc/systemd/system/kubelet.service.d/once.conf; systemctl daemon-reload; novanode status");
}

/// With the node's own prefix length, so that nothing but novanode's record tells the two apart.
pub fn a_virtual_ip_never_displaces_the_nodes_own(guest: &mut Guest, cloud: &Cloud) {
    let card = guest.sh(&format!("ip -oneline link | awk -F': ' '/{SECOND_MAC}/ && !/storage/ {{ print $2 }}'"));
    guest.write(
        "/etc/keepalived/keepalived.conf",
        &format!(
            "vrrp_instance api {{\n interface {card}\n virtual_router_id 7\n priority 255\n \
             virtual_ipaddress {{\n  198.51.100.2/24\n }}\n}}"
        ),
    );
    guest.sh("systemctl enable keepalived; systemctl disable kubelet");
    guest.afterwards_sh("systemctl disable --now keepalived");

    guest.shut_down();
    guest.metadata.ipv4 = None;
    guest.kernel_arguments = "";
    guest.cloud_init = false;
    cloud.delete_node();
    guest.power_on();
    guest.until("ip address | grep 'inet 198.51.100.2/24'");

    guest.sh("systemctl enable --now kubelet");
    assert_registered_with(cloud, DUAL_STACK);
}

pub fn the_users_own_node_ip_wins(guest: &mut Guest, cloud: &Cloud) {
    guest.sh("systemctl stop kubelet; sed -i 's/$/ --node-ip=192.0.2.2/' /etc/default/kubelet");
    guest.afterwards_sh(&format!("rm {DROP_IN}; novanode boot"));
    cloud.delete_node();

    guest.sh("systemctl start kubelet");
    assert_registered_with(cloud, "192.0.2.2");
    assert_eq!(kubelet_command(guest).matches("--node-ip").count(), 1);
}
