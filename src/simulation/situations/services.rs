//! Services are held, and started again.

use super::*;

#[test]
fn a_plain_reboot_fails_no_start() {
    let node = running_node();
    node.reboot();

    assert_all_is_up(&node);
    assert_eq!((node.service(ETCD).failed_starts, node.formats(1)), (0, 1));
}

#[test]
fn a_late_volume_brings_up_its_service_and_the_unit_that_requires_that() {
    let node = waiting_node();
    let status = node.status();
    let held: Vec<_> = status.services.iter().map(|row| (&*row.unit, row.waiting_for.join(", "))).collect();
    assert_eq!(held, [(BACKUP, ETCD.into()), (ETCD, "volume etcd".into())]);
    assert_eq!((node.state_of("etcd"), status.exit()), ("waiting disk-missing".into(), Some(Exit::NotYet)));

    node.attach(1);
    assert_all_is_up(&node);
}

#[test]
fn a_pull_stops_both_and_an_attach_starts_both() {
    let node = running_node();

    node.detach(1);
    assert!(!node.is_running(ETCD) && !node.is_running(BACKUP) && node.world().mounts.len() == 1);

    node.attach(1);
    assert_all_is_up(&node);
    assert_eq!(node.read("/var/lib/etcd/db").unwrap(), "precious");
}

#[test]
fn a_stop_that_ends_a_waiting_gate_is_not_undone() {
    let node = waiting_node();
    assert_eq!(holds::of(&node.context.host, ETCD).unwrap().cause, Cause::Gate);

    gate::note_stop(&node.context.host, ETCD, "signal").unwrap();
    node.world().units.services.get_mut(ETCD).unwrap().starts = 1;
    node.attach(1);
    assert!(node.shows(PATH, 1) && !node.is_running(ETCD) && !node.is_running(BACKUP));
}

#[test]
fn a_start_limit_does_not_keep_a_service_down_after_a_pull() {
    let node = running_node();
    for unit in [ETCD, BACKUP] {
        node.world().units.services.get_mut(unit).unwrap().start_limit = Some(1);
    }

    node.detach(1);
    node.attach(1);
    assert_all_is_up(&node);
}

#[test]
fn starting_many_followers_does_not_use_up_the_start_limit_of_what_they_require() {
    let node = waiting_node();
    let etcd = Service { uses: vec![(PATH, 1)], restarts: true, start_limit: Some(5), ..Service::default() };
    node.add_service(ETCD, etcd);
    let followers: Vec<String> = (1..=6).map(|number| format!("follower{number}.service")).collect();
    for unit in &followers {
        node.add_service(unit, Service { requires: Some(ETCD), ..Service::default() });
    }
    node.reboot();
    assert_eq!(node.service(ETCD).phase, Phase::AwaitingRestart);

    node.attach(1);
    node.pass(10);
    assert_all_is_up(&node);
    assert!(followers.iter().all(|unit| node.is_running(unit)));
}
