//! What is tried again by itself, and how often.

use super::*;

#[test]
fn read_errors_are_tried_again_by_the_clock_and_not_by_events() {
    let node = waiting_node();
    node.set_readable(1, false);
    node.attach(1);
    assert_eq!(node.state_of("etcd"), "retrying disk-unreadable");

    node.pass(600);
    let runs = node.world().units.event_runs;
    assert!((12..=16).contains(&runs), "{runs} runs in ten minutes");

    node.set_readable(1, true);
    node.trigger(1, Action::Add);
    node.attach(2);
    assert_eq!(node.formats(1), 0);

    node.pass(60);
    assert_all_is_up(&node);
    assert!(node.world().units.timers.is_empty());
}

#[test]
fn a_disk_that_came_without_a_size_is_rescanned() {
    let node = waiting_node();
    node.world().plug(1);
    let (size, rescan) = ("/sys/devices/block/vdb/size", "/sys/devices/block/vdb/device/rescan");
    let real_size = node.read(size).unwrap();
    node.write(size, "0");
    node.write(rescan, "");

    node.trigger(1, Action::Add);
    assert_eq!(node.state_of("etcd"), "waiting disk-not-ready");
    assert_eq!(node.read(rescan).unwrap(), "1");

    node.write(size, &real_size);
    node.pass(30);
    assert_all_is_up(&node);
}

#[test]
fn a_tool_or_a_start_that_fails_once_is_tried_again() {
    for what in ["mkfs", "mount", "start"] {
        let node = waiting_node();
        node.world().failures.insert(what, 2);
        node.attach(1);
        assert!(!node.is_running(ETCD), "{what}");

        node.pass(30);
        assert_all_is_up(&node);
    }
}

#[test]
fn a_mkfs_that_fails_after_it_wrote_the_superblock_is_run_again() {
    let node = waiting_node();
    node.world().failures.insert("end of mkfs", 1);
    node.attach(1);
    assert!(!node.world().volume(1).has_filesystem());

    node.pass(30);
    assert_all_is_up(&node);
    assert_eq!(node.formats(1), 2);
}

#[test]
fn a_filesystem_from_an_interrupted_run_is_not_used_before_it_is_checked() {
    let node = waiting_node();
    node.world().failures.extend([("mount", 1), ("e2fsck", u32::MAX)]);
    node.attach(1);
    node.pass(30);
    assert_eq!(node.state_of("etcd"), "retrying disk-unreadable");

    node.world().failures.clear();
    node.pass(60);
    assert_all_is_up(&node);
    assert_eq!(node.formats(1), 1);
}

#[test]
fn a_check_that_could_not_run_is_tried_again() {
    let node = running_node();
    node.world().volume(1).set_clean(false);
    node.world().failures.insert("e2fsck", 1);
    node.reboot();
    assert_eq!(node.state_of("etcd"), "retrying disk-unreadable");

    node.pass(30);
    assert_all_is_up(&node);
}

#[test]
fn a_shell_in_the_empty_mount_point_is_outwaited() {
    let node = waiting_node();
    node.write("/proc/7/comm", "bash");
    symlink("/usr/bin/bash (deleted)", node.path("/proc/7/exe")).unwrap();
    symlink(node.path(PATH), node.path("/proc/7/cwd")).unwrap();
    node.attach(1);
    assert_eq!(node.state_of("etcd"), "retrying mount-point-busy");

    fs::remove_dir_all(node.path("/proc/7")).unwrap();
    node.pass(2);
    assert_all_is_up(&node);
}

#[test]
fn files_in_use_are_moved_only_when_a_person_says_so() {
    let node = Node::new();
    node.write("/var/lib/etcd/db", "precious");
    node.write("/proc/7/comm", "etcd");
    symlink(node.path("/var/lib/etcd/db"), node.path("/proc/7/exe")).unwrap();
    node.declare(&[("etcd", 1, &format!("{SETTINGS}, existing-data: copy"))]);
    node.attach(1);
    node.boot();

    fs::remove_dir_all(node.path("/proc/7")).unwrap();
    node.pass(600);
    assert_eq!((node.state_of("etcd"), node.formats(1)), ("refused files-in-use".into(), 0));
}

#[test]
fn a_mount_at_its_own_path_does_not_make_a_disk_someone_elses() {
    let node = running_node();
    let host = &node.context.host;
    let config = node.context.config().unwrap();
    let stack = locate::stack(host, &config, &Lookup::gather(host, &config), "etcd", RunMode::DryRun).unwrap();

    let request =
        Request { name: "etcd", volume: &config.volumes["etcd"], tenure: Tenure::Declared, past: Past::Counts };
    let facts = Observation::take(host, request, &stack, RunMode::DryRun).unwrap().facts;
    assert!(matches!(facts.disk.user, Some(DiskUser::Claim)), "{:?}", facts.disk.user);
}

#[test]
fn a_mounted_volume_whose_parent_is_missing_is_warned_of() {
    let node = running_node();
    node.write("/etc/fstab", "LABEL=gone /var/lib auto nofail 0 2");

    assert!(warnings(&node.boot()).contains("volume etcd will wait after the next reboot: its path is below /var/lib"));
    assert_all_is_up(&node);
}

#[test]
fn a_retry_does_not_undo_an_unmount() {
    let node = waiting_node();
    node.world().failures.insert("mount", 1);
    node.attach(1);
    node.unmount("etcd").unwrap();

    node.pass(600);
    assert_eq!((node.state_of("etcd"), node.status().exit()), ("unmounted released".into(), Some(Exit::Refused)));
}

#[test]
fn a_path_below_a_late_mount_waits_for_it() {
    let node = Node::new();
    node.write("/etc/fstab", "LABEL=ephemeral0 /mnt auto defaults,nofail 0 2\n/dev/sdz /mnt/etcd/.. auto noauto");
    node.declare(&[("etcd", 1, "mount: /mnt/etcd, format: if-blank, required-by: etcd")]);
    node.add_service(ETCD, Service { uses: vec![("/mnt/etcd", 1)], ..Service::default() });
    node.attach(1);
    node.reboot();
    node.pass(600);
    assert_eq!((node.state_of("etcd"), node.formats(1)), ("waiting parent-not-mounted".into(), 0));

    mount_another_disk(&node, "/mnt");
    node.pass(16);
    assert!(node.is_running(ETCD));
}

#[test]
fn events_do_not_pile_up_behind_a_run_that_keeps_a_volume() {
    let node = waiting_node();
    let host = node.context.host.clone();
    let worker = Lock::exclusive(&host, LockName::Volume("etcd")).unwrap();
    node.attach(1);
    assert_eq!(node.world().units.timers.len(), 1);

    let waiter = Lock::if_free(&host, LockName::NextInLine("etcd")).unwrap();
    let before = host.uptime();
    node.trigger(1, Action::Add);
    assert_eq!((host.uptime().as_secs(), node.world().units.timers.len()), (before.as_secs(), 1));

    drop((worker, waiter));
    node.pass(10);
    assert_all_is_up(&node);
}

#[test]
fn volumes_that_fail_together_share_their_timers() {
    let node = Node::new();
    node.declare(&[("a", 1, "mount: /srv/a"), ("b", 2, "mount: /srv/b"), ("c", 3, "mount: /srv/c")]);
    node.boot();

    for number in 1..=3 {
        node.set_readable(number, false);
        node.attach(number);
        node.pass(7);
    }
    node.pass(300);

    assert_eq!(node.state_of("c"), "retrying disk-unreadable");
    assert_eq!(node.world().units.timers.len(), 1);
}

#[test]
fn event_units_that_are_stuck_do_not_keep_out_the_next() {
    let node = waiting_node();
    let _slots = [0, 1, 2].map(|number| {
        let slot =
            std::fs::File::create(node.context.host.path(format!("/run/novanode/locks/event-slot-{number}"))).unwrap();
        slot.lock().unwrap();
        slot
    });
    let before = node.context.host.uptime();

    node.attach(1);
    assert_all_is_up(&node);
    assert!((5..10).contains(&(node.context.host.uptime() - before).as_secs()));
}
