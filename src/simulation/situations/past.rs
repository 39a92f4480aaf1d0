//! What an earlier try or mount forbids.

use super::*;

#[test]
fn a_retry_formats_nothing_that_the_first_try_would_not_have() {
    let never = Limits { format: Some(FormatPolicy::Never), ..Limits::default() };
    let xfs = Limits { filesystem: Some(Filesystem::Xfs), ..Limits::default() };
    let if_blank = Limits { format: Some(FormatPolicy::IfBlank), ..Limits::default() };
    let cases = [
        (SETTINGS, never, "format-not-allowed"),
        (SETTINGS, xfs, "disk-too-small"),
        ("mount: /srv", if_blank, "format-not-allowed"),
    ];

    for (settings, flags, reason) in cases {
        let node = Node::new();
        node.declare(&[("etcd", 1, settings)]);
        node.set_readable(1, false);
        node.attach(1);
        assert_eq!(node.mount_with("etcd", flags), Some(Err(Exit::Refused)));

        node.set_readable(1, true);
        node.pass(600);
        assert_eq!((node.state_of("etcd"), node.formats(1)), (format!("refused {reason}"), 0));
    }
}

#[test]
fn a_disk_that_showed_a_filesystem_is_not_formatted_when_a_retry_reads_zeros() {
    let node = waiting_node();
    node.world().volume(1).make_filesystem(OTHER_UUID, 8 << 20);
    node.world().volume(1).set_clean(false);
    node.world().failures.insert("e2fsck", 1);
    node.attach(1);

    node.world().volume(1).zero();
    node.pass(600);
    assert_eq!((node.state_of("etcd"), node.formats(1)), ("refused emptied".into(), 1));

    let dry_run = node.by_hand(|context| Run { mode: RunMode::DryRun, ..Run::plain(context) }.all().unwrap()).unwrap();
    assert_eq!([dry_run.exit(), node.boot().exit(), node.mount("etcd").err()], [Some(Exit::Refused); 3]);
    assert_eq!(node.formats(1), 1);

    node.boot_accepting(&["etcd"]);
    assert_all_is_up(&node);
}

#[test]
fn a_refused_disk_that_turns_to_zeros_is_formatted_only_for_a_person() {
    for (caller, formats) in [(Caller::Service, 0), (Caller::Operator, 1)] {
        let node = waiting_node();
        node.world().volume(1).scribble();
        node.attach(1);
        assert_eq!(node.state_of("etcd"), "refused unknown-data");

        node.world().volume(1).zero();
        node.by_hand(|context| Run { caller, ..Run::plain(context) }.all().unwrap());
        assert_eq!(node.formats(1), formats, "{caller:?}");
    }
}

#[test]
fn noise_that_was_refused_is_formatted_once_the_config_allows_it() {
    let node = waiting_node();
    node.world().volume(1).scribble();
    node.attach(1);

    node.declare(&[("etcd", 1, "mount: /var/lib/etcd, format: if-no-signature")]);
    node.by_hand(|context| Run { caller: Caller::Service, ..Run::plain(context) }.all().unwrap());
    assert_all_is_up(&node);
}

#[test]
fn a_volume_with_another_filesystem_needs_a_person() {
    let node = running_node();
    node.detach(1);
    node.world().volume(1).make_filesystem(OTHER_UUID, 8 << 20);
    node.attach(1);
    assert_eq!(
        (node.boot().exit(), node.state_of("etcd")),
        (Some(Exit::Refused), "refused filesystem-replaced".into())
    );

    node.boot_accepting(&["etcd"]);
    assert_all_is_up(&node);
    node.reboot();
    assert_all_is_up(&node);
}

#[test]
fn an_acceptance_that_does_not_end_in_a_mount_forgets_nothing() {
    let node = running_node();
    node.detach(1);
    node.world().volume(1).zero();
    node.attach(1);
    let history = node.read("/var/lib/novanode/volumes.json");

    node.write("/var/lib/etcd/stray", "data");
    assert_eq!(node.boot_accepting(&["etcd"]).exit(), Some(Exit::Refused));
    fs::remove_file(node.path("/var/lib/etcd/stray")).unwrap();
    node.world().failures.insert("mkfs", 1);
    assert_eq!(node.boot_accepting(&["etcd"]).exit(), Some(Exit::Failed));

    node.pass(600);
    assert_eq!(node.read("/var/lib/novanode/volumes.json"), history);
    assert_eq!(node.state_of("etcd"), "refused emptied");
}

#[test]
fn an_acceptance_with_a_damaged_history_frees_only_that_volume() {
    let node = Node::new();
    node.declare(&[("etcd", 1, SETTINGS), ("logs", 2, "mount: /srv/logs, format: if-blank")]);
    node.write("/var/lib/novanode/volumes.json", "{");
    node.attach(1);
    node.attach(2);

    assert!(warnings(&node.boot_accepting(&["etcd"])).contains("started afresh"));
    node.boot();
    assert_eq!([node.state_of("etcd"), node.state_of("logs")], ["mounted", "refused history-unreadable"]);
    assert_eq!(node.boot_accepting(&["logs"]).exit(), None);
}

#[test]
fn a_damaged_history_is_replaced_without_an_unmount() {
    let node = running_node();
    node.declare(&[("etcd", 1, SETTINGS), ("logs", 2, "mount: /srv/logs, format: if-blank")]);
    node.attach(2);
    node.boot();
    node.write("/var/lib/novanode/volumes.json", "{");

    assert!(warnings(&node.boot_accepting(&["etcd"])).contains("started afresh"));
    let history = node.read("/var/lib/novanode/volumes.json").unwrap();
    assert!(history.contains(&volume_id(1)) && history.contains(&volume_id(2)), "{history}");
    assert!(node.is_running(ETCD));
}
