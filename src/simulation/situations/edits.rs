//! Changes to the config.

use super::*;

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
