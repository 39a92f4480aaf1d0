//! Volumes that fail or go while they are mounted.

use super::*;

#[test]
fn a_volume_that_has_failed_or_is_covered_is_broken_and_shuts_its_gates() {
    type Fault = fn(&Node);
    let cases: [(Fault, &str); 3] = [
        (|node| node.fail_filesystem(1, Health::ReadOnly), "filesystem-read-only"),
        (|node| node.fail_filesystem(1, Health::ShutDown), "filesystem-shut-down"),
        (|node| mount_another_disk(node, PATH), "mount-covered"),
    ];

    for (fault, reason) in cases {
        let node = running_node();
        fault(&node);
        assert_eq!((node.state_of("etcd"), node.boot().exit()), (format!("broken {reason}"), Some(Exit::Refused)));
        assert!(node.is_running(ETCD) && node.status().services[0].state == ServiceState::Running);

        node.stop(ETCD);
        node.start(BACKUP);
        assert_eq!(node.service(ETCD).phase, Phase::Failed);
    }
}

#[test]
fn the_steps_that_a_broken_volume_names_recover_it() {
    let node = running_node();
    node.fail_filesystem(1, Health::ShutDown);

    node.stop(ETCD);
    assert_eq!((node.unmount("etcd"), node.mount("etcd")), (Ok(()), Ok(())));
    node.start(BACKUP);
    assert_all_is_up(&node);
}

#[test]
fn a_pull_that_no_event_announced_is_broken_until_a_gate_sets_the_clearing_going() {
    let node = running_node();
    node.world().unplug(1);
    assert_eq!(node.state_of("etcd"), "broken disk-gone");

    node.stop(ETCD);
    node.start(ETCD);
    assert_eq!(node.state_of("etcd"), "waiting disk-missing");
}

#[test]
fn an_unmount_by_hand_is_shown_and_left_alone() {
    let node = running_node();
    node.world().remove_mount(PATH.as_ref(), Unmount::Lazily).unwrap();
    node.trigger(1, Action::Add);
    node.attach(2);
    node.pass(600);

    let status = node.status();
    assert_eq!(node.state_of("etcd"), "unmounted unmounted-by-hand");
    assert_eq!((&*status.services[0].unit, status.services[0].state), (ETCD, ServiceState::Running));
}
