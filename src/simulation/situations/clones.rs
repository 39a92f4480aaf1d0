//! A server that starts from a joined node's disk, while that node still has the volume.

use super::*;
use crate::reason::Reason;

/// The kubelet has the credentials of another instance, and waits for volume 1 at `path`.
fn clone_waiting_for(path: &str) -> Node {
    let node = Node::new();
    let volume = format!("{{id: {}, wait: 0, mount: {path}, format: if-blank}}", volume_id(1));
    node.write("/etc/novanode/config.yaml", &format!("identity: {{sources: dmi}}\nvolumes: {{data: {volume}}}"));

    node.write("/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS");
    node.write("/etc/kubernetes/kubelet.conf", "kind: Config");
    node.write(
        "/var/lib/kubelet/pki/novanode-instance.json",
        &format!(r#"{{"version": 1, "instance": "{OTHER_UUID}"}}"#),
    );
    node
}

#[test]
fn a_clone_is_told_so_while_it_waits_for_its_originals_volume() {
    let node = clone_waiting_for(PATH);
    assert_eq!(node.boot().exit(), Some(Exit::Refused));

    let status = node.status();
    let kubelet = &status.services[0];
    assert_eq!((status.exit(), kubelet.reason), (Some(Exit::Refused), Reason::KubeletRefused));
    assert_eq!(kubelet.waiting_for, ["kubelet settings", "volume data"]);
    assert!(kubelet.message.contains(OTHER_UUID), "{}", kubelet.message);

    // It need not have the volume to be accepted.
    let accept = |context: &_| Run { accept_new_identity: true, ..Run::plain(context) }.all().unwrap();
    assert_eq!(node.by_hand(accept).unwrap().exit(), Some(Exit::NotYet));
    assert_eq!(node.status().services[0].waiting_for, ["volume data"]);
}

#[test]
fn a_record_that_the_volume_will_cover_is_not_judged_or_changed() {
    let node = clone_waiting_for("/var/lib/kubelet");

    let accept = |context: &_| Run { accept_new_identity: true, ..Run::plain(context) }.all().unwrap();
    assert_eq!(node.by_hand(accept).unwrap().exit(), Some(Exit::NotYet));
    assert_eq!(node.status().exit(), Some(Exit::NotYet));
    assert!(node.read("/var/lib/kubelet/pki/novanode-instance.json").unwrap().contains(OTHER_UUID));
}
