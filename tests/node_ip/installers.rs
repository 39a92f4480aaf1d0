//! How the address reaches each installer's kubelet, and that the user's own wins.

use crate::node::Node;
use crate::support::units::{EXTERNAL, KUBELET, RANCHER_UNITS};

fn with_address(node_ip: &str) -> Node {
    let node = Node::with(node_ip);
    node.add("198.51.100.7/24").add("2001:db8::7/64");
    node
}

#[test]
fn the_users_own_flag_wins_and_is_not_waited_for() {
    for (node_ip, in_node_env) in [("198.51.100.0/24", "198.51.100.7"), ("203.0.113.0/24", "")] {
        let node = with_address(node_ip);
        node.root.extra_args("--node_ip 192.0.2.1").boot("--timeout forever").exits(0).says("keeps");

        assert!(!node.root.start_kubelet().iter().any(|flag| flag.starts_with("--node-ip")));
        assert_eq!(node.root.variable("NOVANODE_NODE_IP"), in_node_env);
        assert_eq!(node.root.nova("status --json").exits(0).json()["node_ip"]["state"], "overridden");
    }
}

#[test]
fn one_installers_own_address_does_not_let_another_start_without_any() {
    let node = with_address("203.0.113.0/24");
    node.root.install_unit("k3s.service", "/usr/local/bin/k3s server --node-ip 192.0.2.1");
    node.boot().exits(3);

    node.is_held("no address in 203.0.113.0/24").root.gate("k3s.service").exits(0);
}

#[test]
fn the_flag_goes_when_the_key_does() {
    let node = with_address("198.51.100.0/24");
    node.boot().exits(0);
    node.starts_with("198.51.100.7").wants("null").boot().exits(0);

    assert!(!node.root.start_kubelet().iter().any(|flag| flag.starts_with("--node-ip")));
    assert_eq!(node.root.variable("NOVANODE_NODE_IP"), "");
}

#[test]
fn beside_a_drop_in_it_is_a_flag_and_a_unit_that_takes_none_gets_a_warning() {
    let node = with_address("[]");
    node.root.extra_args(&format!("{EXTERNAL} --config-dir=/etc/kubernetes/kubelet.conf.d"));
    node.root.config("kubelet: {flavor: config-dir, node-ip: 198.51.100.0/24}");
    node.boot().exits(0).never_says("warning");
    node.starts_with("198.51.100.7");

    node.root.remove("/usr/lib/systemd/system/kubelet.service.d");
    node.root
        .install_unit(KUBELET, &format!("/usr/bin/kubelet {EXTERNAL} --config-dir=/etc/kubernetes/kubelet.conf.d"));
    node.boot().exits(0).says("cannot give kubelet.service --node-ip=198.51.100.7").says("NOVANODE_NODE_IP");
    assert!(!node.root.has("/run/novanode/kubelet.env"));
}

#[test]
fn k3s_and_rke2_get_it_for_themselves_and_for_their_kubelet() {
    for (program, unit, role) in RANCHER_UNITS {
        let node = with_address("['tag:uplink', 'tag:uplink']");
        let config = format!("/etc/rancher/{program}/config.yaml");
        node.root.remove("/usr/lib/systemd/system").install_unit(unit, &format!("/usr/local/bin/{program} {role}"));
        node.boot().exits(0);

        let ours = node.root.last_drop_in(&config);
        assert!(ours.starts_with("node-ip: \"198.51.100.7,2001:db8::7\""), "{ours}");
        assert!(ours.contains("\"node-ip=198.51.100.7,2001:db8::7\"]"), "{ours}");

        node.has_only(&[]).root.gate(unit).exits(3);
        for own in ["node-ip: 192.0.2.1", "node-ip+: [192.0.2.1]", "kubelet-arg: [node-ip=192.0.2.1]"] {
            node.root.write(&config, own).gate(unit).exits(0);
            assert!(!node.root.last_drop_in(&config).contains("node-ip"), "{own}");
        }
    }
}

#[test]
fn a_kubelet_that_novanode_leaves_alone_has_it_in_node_env() {
    let node = with_address("[]");
    node.root.config("kubelet: {flavor: none, node-ip: 'tag:uplink'}").boot("").exits(0);

    assert_eq!(node.root.variable("NOVANODE_NODE_IP"), "198.51.100.7");
}
