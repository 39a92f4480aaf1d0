//! A kubeadm node with two network cards: `tap0`, which has 192.0.2.1, and `eth1`, which Nova has tagged `uplink`.

use crate::support::network::Network;
use crate::support::process::Finished;
use crate::support::root::Root;
use crate::support::units::KUBELET;

/// As DHCP adds an address.
pub const LEASED: &str = "valid_lft 3600 preferred_lft 3600";

pub struct Node {
    pub root: Root,
    pub network: Network,
}

impl Node {
    pub fn with(node_ip: &str) -> Self {
        let node = Self { root: Root::instance(), network: Network::enter() };
        node.network.ip("link add eth1 address fa:16:3e:5d:40:a7 type veth peer name far");
        for end in ["eth1", "far"] {
            node.network.ip(&format!("link set {end} up"));
        }

        node.root.install_kubeadm();
        node.wants(node_ip);
        node
    }

    pub fn wants(&self, node_ip: &str) -> &Self {
        self.root.config(&format!("kubelet: {{node-ip: {node_ip}}}"));
        self
    }

    /// Gives eth1 an address, with any further words for `ip`.
    pub fn add(&self, address: &str) -> &Self {
        let at_once = if address.contains(':') { " nodad" } else { "" };
        self.network.ip(&format!("address add dev eth1 {address}{at_once}"));
        self
    }

    /// Leaves eth1 with only these addresses.
    pub fn has_only(&self, addresses: &[&str]) -> &Self {
        self.network.ip("address flush dev eth1");
        addresses.iter().fold(self, |node, address| node.add(address))
    }

    #[track_caller]
    pub fn boot(&self) -> Finished {
        self.root.boot("--timeout 500ms")
    }

    /// Asserts that the kubelet starts with this node IP, and that node.env has it.
    #[track_caller]
    pub fn starts_with(&self, node_ip: &str) -> &Self {
        let mut flags = self.root.start_kubelet();
        flags.retain(|flag| flag.starts_with("--node-ip"));

        assert_eq!(flags, [format!("--node-ip={node_ip}")]);
        assert_eq!(self.root.variable("NOVANODE_NODE_IP"), node_ip);
        self
    }

    #[track_caller]
    pub fn is_held(&self, words: &str) -> &Self {
        self.root.gate(KUBELET).exits(3).says(words);
        self
    }
}
