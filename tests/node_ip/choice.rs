//! Which address is chosen, and when none is.

use crate::node::{LEASED, Node};
use crate::support::node::service;
use crate::support::{INSTANCE, OTHER_INSTANCE, document};
use serde_json::json;

/// As kube-vip adds an address that it was given as a DNS name.
const LOOKED_UP_BY_KUBE_VIP: &str = "198.51.100.2/32 valid_lft 60 preferred_lft 0";

#[test]
fn each_form_picks_its_address() {
    for (written, expected) in [
        ("198.51.100.0/24", "198.51.100.7"),
        ("198.51.100.99/24", "198.51.100.7"),
        ("192.0.2.1", "192.0.2.1"),
        ("'::/0'", "2001:db8::7"),
        ("'tag:uplink'", "198.51.100.7"),
        ("'tag:uplink/IPv6'", "2001:db8::7"),
        ("['tag:uplink', 'tag:uplink']", "198.51.100.7,2001:db8::7"),
        ("['tag:uplink', 192.0.2.0/24]", "2001:db8::7,192.0.2.1"),
        ("['2001:db8::/32', 'tag:uplink']", "2001:db8::7,198.51.100.7"),
    ] {
        let node = Node::with(written);
        node.add("198.51.100.7/24").add("2001:db8::7/64").boot().exits(0).says(expected);

        node.starts_with(expected).root.keeps("/", || node.boot().exits(0).says("nothing changed"));
        assert_eq!(node.root.nova("status --json").exits(0).json()["node_ip"]["message"], expected);
    }
}

#[test]
fn a_form_that_could_be_read_in_two_ways_is_a_mistake() {
    let node = Node::with("[]");

    for (written, words) in [
        ("", "the value of `node-ip` is missing"),
        ("''", "expected a subnet"),
        ("eth1", "expected a subnet"),
        ("198.51.100.0/33", "expected a subnet"),
        ("'198.51.100.0/24,2001:db8::/64'", "write a list of two"),
        ("[198.51.100.0/24, 192.0.2.0/24]", "one for IPv4 and one for IPv6"),
        ("['tag:a', 'tag:b', 'tag:c']", "one for IPv4 and one for IPv6"),
        ("'tag:a/4'", "/ipv4 or /ipv6"),
        ("{tag: uplink}", "no space after the colon"),
        ("[{tag: uplink}]", "no space after the colon"),
        ("0.0.0.0", "no other node could reach"),
        ("127.0.0.0/8", "no other node could reach"),
        ("'fe80::/64'", "no other node could reach"),
        ("'tag:'", "1 to 60 characters"),
    ] {
        node.wants(written).boot().exits(2).says(words);
    }
}

#[test]
fn the_kubelet_is_held_until_each_address_is_there() {
    let node = Node::with("[198.51.100.0/24, '2001:db8::/64']");
    node.root.keeps("/", || node.root.boot("--dry-run")).exits(0).says("would wait");
    node.boot().exits(3).says("this node has no address in 198.51.100.0/24").says("it has 192.0.2.1/24 on tap0");
    assert_eq!(node.root.variable("NOVANODE_NODE_IP"), "");

    let status = node.root.nova("status --json").exits(3).json();
    assert_eq!(
        json!([status["node_ip"]["reason"], status["services"][0]["waiting_for"]]),
        json!(["address-missing", ["node IP"]])
    );
    node.root.nova("status --prometheus").says("\nnovanode_node_ip_known 0\n");

    node.add("198.51.100.7/24").is_held("no address in 2001:db8::/64");
    node.add(&format!("2001:db8::7/128 {LEASED}")).starts_with("198.51.100.7,2001:db8::7");
}

#[test]
fn boot_waits_for_the_address_and_for_a_tag_that_comes_later() {
    let node = Node::with("'tag:cluster'");
    let mut later = document(INSTANCE, &[]);
    later["devices"][0]["tags"] = json!(["cluster"]);
    let cloud = service(later);

    let both = format!("--config-drive {} --metadata-url {}", node.root.drive(), cloud.url());
    let boot = node.root.start(&format!("boot --timeout forever {both}")).waits_saying("has no IPv4 address on");
    node.add("198.51.100.7/24");
    boot.finish().exits(0);

    // The drive never learns of that tag.
    node.root.reboot();
    node.boot().exits(0);
    node.starts_with("198.51.100.7");
}

#[test]
fn each_reason_for_a_tag_without_an_address_is_named() {
    let node = Node::with("'tag:cluster'");
    node.boot().exits(3).says("no network card with the tag cluster").says("tags on network cards: uplink");

    node.wants("'tag:uplink'")
        .add("2001:db8::7/64")
        .boot()
        .exits(3)
        .says("for that family alone, write tag:uplink/ipv6");
    node.add("198.51.100.7/24").network.ip("link set eth1 down");
    node.is_held("(fa:16:3e:5d:40:a7) is not attached, or is not up");
}

#[test]
fn an_address_that_no_other_node_could_rely_on_does_not_count() {
    let node = Node::with("['tag:uplink', 'tag:uplink']");
    node.add("169.254.7.7/16").add("198.51.100.7/24").network.ip("link set far down");

    // With no link, the check for a duplicate never ends.
    node.network.ip("address add 2001:db8::7/64 dev eth1");
    node.boot().exits(3).says("has no IPv6 address");

    node.network.ip("link set far up");
    std::fs::write("/proc/sys/net/ipv6/conf/eth1/use_tempaddr", "2").unwrap();
    std::fs::write("/proc/sys/net/ipv6/conf/eth1/accept_dad", "0").unwrap();
    node.has_only(&["198.51.100.7/24", &format!("2001:db8::7/64 {LEASED} mngtmpaddr")]);
    crate::support::eventually("the temporary address is there", || {
        (!node.network.ip("address show dev eth1 temporary -tentative").is_empty()).then_some(())
    });
    node.starts_with("198.51.100.7,2001:db8::7");
}

#[test]
fn several_candidates_are_a_refusal_until_one_is_left() {
    for written in ["198.51.100.0/24", "'tag:uplink'"] {
        let node = Node::with(written);
        node.add("198.51.100.7/24").add("198.51.100.8/24");

        node.boot().exits(4).says("198.51.100.7/24 on eth1, 198.51.100.8/24 on eth1");
        assert_eq!(node.root.nova("status --json").exits(4).json()["node_ip"]["reason"], "several-addresses");
        node.is_held("refusing to choose a node IP");
        node.has_only(&["198.51.100.8/24"]).starts_with("198.51.100.8");
    }
}

#[test]
fn a_virtual_ip_never_displaces_the_nodes_own() {
    for virtual_ip in ["198.51.100.2/32", "198.51.100.2/24", LOOKED_UP_BY_KUBE_VIP] {
        let node = Node::with("198.51.100.0/24");
        node.add("198.51.100.7/24").boot().exits(0);

        // The kernel now lists it first.
        node.has_only(&[virtual_ip, "198.51.100.7/24"]).starts_with("198.51.100.7");
        node.root.reboot();
        node.boot().exits(0);
        node.starts_with("198.51.100.7");

        node.has_only(&[virtual_ip]).is_held("198.51.100.7 has gone").boot().exits(3).says("may be a virtual IP");
        node.add("198.51.100.7/24").starts_with("198.51.100.7");

        // At start-up it may be there sooner than the node's own.
        node.has_only(&[virtual_ip]).root.reboot();
        node.boot().exits(3).says("may be a virtual IP");
        node.add("198.51.100.7/24").starts_with("198.51.100.7");
    }
}

#[test]
fn a_virtual_ip_that_is_there_first_is_passed_over_unless_it_is_named() {
    let node = Node::with("198.51.100.0/24");
    node.add("198.51.100.2/32").boot().exits(3).says("198.51.100.2/32 on eth1 may be a virtual IP");
    node.add(&format!("198.51.100.7/32 {LEASED}")).starts_with("198.51.100.7");

    node.wants("198.51.100.2").boot().exits(0);
    node.starts_with("198.51.100.2").wants("198.51.100.0/24").boot().exits(0);
    node.starts_with("198.51.100.7");

    node.wants("'2001:db8::/64'").add("2001:db8::2/64 preferred_lft 0").boot().exits(3).says("may be a virtual IP");
}

#[test]
fn a_virtual_ip_with_a_short_lifetime_is_no_rival() {
    let node = Node::with("198.51.100.0/24");
    node.add(LOOKED_UP_BY_KUBE_VIP).add("198.51.100.7/24").boot().exits(0);

    node.starts_with("198.51.100.7");
}

#[test]
fn a_new_address_is_taken_at_once_from_dhcp_and_otherwise_once_it_is_named() {
    let node = Node::with("198.51.100.0/24");
    node.add("198.51.100.7/24").boot().exits(0);
    node.has_only(&[&format!("198.51.100.8/24 {LEASED}")]).starts_with("198.51.100.8");

    node.has_only(&["198.51.100.9/24"]).is_held("write that very address");
    node.wants("198.51.100.9").boot().exits(0);
    node.starts_with("198.51.100.9");
}

#[test]
fn a_clone_does_not_go_by_its_originals_choice_and_a_damaged_record_stops_nothing() {
    let node = Node::with("198.51.100.0/24");
    node.add("198.51.100.7/24").boot().exits(0);

    node.add("198.51.100.8/24").root.clone_as(OTHER_INSTANCE);
    node.boot().exits(4).says("several addresses");

    node.has_only(&["198.51.100.8/24"]).root.write("/var/lib/novanode/node-ip.json", "{");
    node.boot().exits(0).says("node-ip.json is damaged");
    node.starts_with("198.51.100.8");
}

#[test]
fn thousands_of_addresses_are_read_and_few_are_listed() {
    let node = Node::with("198.51.100.0/24");
    let commands: String =
        (0..2000).map(|n| format!("address add 10.96.{}.{}/32 dev far\n", n / 250, n % 250)).collect();
    node.root.write("/commands", commands);
    node.network.ip(&format!("-batch {}", node.root.typed("/commands")));

    assert!(node.boot().exits(3).says(" and more").stderr.len() < 1000);
    node.add("198.51.100.7/24").starts_with("198.51.100.7");
}
