//! Single situations on the simulated node.

use super::kernel::Health;
use super::units::Service;
use super::{Node, volume_id};
use crate::commands::boot::{Report, Run};
use crate::commands::event::Action;
use crate::commands::gate;
use crate::commands::status::ServiceState;
use crate::commands::volume::locate;
use crate::config::{Filesystem, FormatPolicy};
use crate::exit::Exit;
use crate::services::holds::{self, Cause};
use crate::state::lock::{Lock, LockName};
use crate::storage::observe::Observation;
use crate::storage::plan::{DiskUser, Past, Request, Tenure};
use crate::storage::select::VolumeResolver;
use crate::storage::status::{Caller, Limits};
use crate::sys::machine::Unmount;
use crate::sys::systemd::Phase;
use crate::sys::write::RunMode;
use std::fs;
use std::os::unix::fs::symlink;

const ETCD: &str = "etcd.service";
const BACKUP: &str = "backup.service";
const PATH: &str = "/var/lib/etcd";
const SETTINGS: &str = "mount: /var/lib/etcd, format: if-blank";
const OTHER_UUID: &str = "0a1b2c3d-0000-4000-8000-000000000001";

/// etcd needs volume 1, which is not attached, and a backup requires etcd. Neither restarts by itself.
fn waiting_node() -> Node {
    let node = Node::new();
    node.declare(&[("etcd", 1, SETTINGS)]);
    node.add_service(ETCD, Service { uses: vec![(PATH, 1)], ..Service::default() });
    node.add_service(BACKUP, Service { requires: Some(ETCD), ..Service::default() });

    node.reboot();
    node
}

fn running_node() -> Node {
    let node = waiting_node();
    node.attach(1);
    node.write("/var/lib/etcd/db", "precious");

    assert_all_is_up(&node);
    node
}

#[track_caller]
fn assert_all_is_up(node: &Node) {
    assert!(node.is_running(ETCD) && node.is_running(BACKUP) && node.status().ready, "{:#?}", node.status());
}

fn warnings(report: &Report) -> String {
    report.steps.iter().flat_map(|step| step.warnings.clone()).collect::<Vec<_>>().join("\n")
}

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
fn an_edit_does_not_change_a_volume_under_a_run_that_is_at_work_on_it() {
    let node = waiting_node();
    let apply = || node.by_hand(|context| Run::plain(context).config_only().unwrap()).unwrap();
    let other_run = fs::File::open(node.path("/run/novanode/locks/volume-etcd")).unwrap();
    other_run.lock().unwrap();

    node.declare(&[("etcd", 2, SETTINGS)]);
    assert!(warnings(&apply()).contains("volume etcd is in use"));
    assert!(node.status().config.message.contains("waits for the next reboot"));

    // That run has ended without a mount, so no reboot is needed after all.
    other_run.unlock().unwrap();
    assert_eq!(warnings(&apply()), "");
    assert_eq!(node.status().config.state, "applied");
}

#[test]
fn a_mount_at_its_own_path_does_not_make_a_disk_someone_elses() {
    let node = running_node();
    let host = &node.context.host;
    let config = node.context.config().unwrap();
    let stack = locate::stack(host, &config, &VolumeResolver::gather(host, Some(&config)), "etcd").unwrap();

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
fn a_refusal_belongs_to_the_disk_that_was_named() {
    let node = waiting_node();
    node.world().volume(2).scribble();
    node.attach(2);
    node.declare(&[("etcd", 2, SETTINGS)]);
    assert_eq!((node.boot().exit(), node.state_of("etcd")), (Some(Exit::Refused), "refused unknown-data".into()));
    node.pass(60);
    assert!(node.world().units.timers.is_empty());

    node.declare(&[("etcd", 1, SETTINGS)]);
    node.by_hand(|context| Run::plain(context).config_only().unwrap());
    node.attach(1);
    assert_all_is_up(&node);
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

fn mount_another_disk(node: &Node, target: &str) {
    let files = node.path("/cloud/ephemeral");
    fs::create_dir_all(&files).unwrap();

    node.world().add_mount(target.as_ref(), 99, None, "/".into(), files);
}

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

#[test]
fn a_new_id_for_a_path_with_data_works_and_warns() {
    let node = running_node();
    node.stop(ETCD);
    node.unmount("etcd").unwrap();
    node.declare(&[("etcd", 2, SETTINGS)]);
    let expected = format!("{PATH} held the data of volume {}", volume_id(1));
    let dry_run =
        || node.by_hand(|context| Run { mode: RunMode::DryRun, ..Run::plain(context) }.all().unwrap()).unwrap();

    assert!(warnings(&dry_run()).contains(&expected), "before it is attached");
    node.attach(2);
    assert!(warnings(&dry_run()).contains(&expected));
    assert!(warnings(&node.boot()).contains(&expected) && node.shows(PATH, 2));
    assert_eq!(warnings(&node.boot()), "");
}

#[test]
fn a_protection_that_could_not_be_lifted_is_not_forgotten() {
    let node = waiting_node();
    assert_eq!(node.world().protected.len(), 1);
    node.world().units.services.clear();
    fs::remove_dir_all(node.path("/run/novanode/held")).unwrap();

    node.declare(&[]);
    node.world().failures.insert("protect", 1);
    assert!(warnings(&node.boot()).contains("cannot lift the write protection of /var/lib/etcd"));
    node.boot();
    assert!(node.world().protected.is_empty());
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

/// Runs `scene` with a kill at every third step, until it ends without one.
fn with_a_kill_at_each_step(scene: impl Fn(&dyn Fn(&Node)) -> Node) {
    for steps in (0..).step_by(3) {
        let node = scene(&|node| node.world().steps_until_kill = Some(steps));
        let was_killed = node.world().steps_until_kill.take().is_none();

        node.pass(60);
        assert!(node.is_running(ETCD) && node.is_running(BACKUP), "after {steps} steps: {:#?}", node.status());
        assert_eq!(node.read("/var/lib/etcd/db").as_deref(), Some("precious"), "after {steps} steps");
        if !was_killed {
            return assert!(steps > 60, "only {steps} steps can be killed");
        }
    }
}

#[test]
fn a_kill_at_any_moment_of_a_format_a_copy_and_a_start_is_made_up_for() {
    with_a_kill_at_each_step(|set_the_kill| {
        let node = waiting_node();
        node.write("/var/lib/etcd/db", "precious");
        node.declare(&[("etcd", 1, &format!("{SETTINGS}, existing-data: copy"))]);
        node.boot();

        set_the_kill(&node);
        node.attach(1);
        node
    });
}

#[test]
fn a_kill_at_any_moment_after_a_pull_is_made_up_for() {
    with_a_kill_at_each_step(|set_the_kill| {
        let node = running_node();

        set_the_kill(&node);
        node.detach(1);
        node.attach(1);
        node
    });
}

#[test]
fn a_command_that_is_killed_once_it_has_begun_still_ends_in_a_start() {
    with_a_kill_at_each_step(|set_the_kill| {
        let node = running_node();
        node.stop(ETCD);
        node.unmount("etcd").unwrap();
        node.start(BACKUP);

        set_the_kill(&node);
        node.mount_with("etcd", Limits::default());
        if node.state_of("etcd") == "unmounted released" {
            node.mount("etcd").unwrap();
        }
        node
    });
}
