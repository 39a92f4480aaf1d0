//! A run is killed at each of its steps.

use super::*;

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
