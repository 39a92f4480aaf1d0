//! `status --prometheus` and `status --check`. tests/examples has them read by promtool and node_exporter.

use crate::support::root::Root;
use crate::support::{INSTANCE, volume_id};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

#[track_caller]
fn assert_samples(node: &Root, samples: &[&str]) {
    let text = node.keeps("/", || node.nova("status --prometheus")).exits(0).stdout;

    for sample in samples {
        assert!(text.lines().any(|line| line == format!("novanode_{sample}")), "no {sample} in\n{text}");
    }
}

fn ready_node() -> Root {
    let node = Root::instance();
    node.install_kubeadm().boot("").exits(0);
    node
}

#[test]
fn a_ready_node_has_a_zero_for_each_gated_service() {
    let node = ready_node();
    let info = format!("info{{version=\"{}\",instance_id=\"{INSTANCE}\"}} 1", env!("CARGO_PKG_VERSION"));

    assert_samples(&node, &["ready 1", "needs_attention 0", "service_held{unit=\"kubelet.service\"} 0", &info]);
    node.nova("status --check").prints("ready");
}

#[test]
fn a_missing_volume_shows_with_the_service_that_it_holds() {
    let node = ready_node();
    node.config(&format!("volumes: {{etcd: {{id: {}, mount: /var/lib/etcd, wait: 0}}}}", volume_id(1)))
        .boot("")
        .exits(3);

    assert_samples(
        &node,
        &[
            "ready 0",
            "needs_attention 0",
            "volume_state{volume=\"etcd\",state=\"waiting\"} 1",
            "volume_state{volume=\"etcd\",state=\"mounted\"} 0",
            "volume_problem{volume=\"etcd\",reason=\"not-tried\"} 1",
            "service_held{unit=\"kubelet.service\"} 1",
        ],
    );
    let line = node.nova("status --check").exits(1).stdout;
    assert!(line.starts_with("not ready: volume etcd (not-tried): ") && line.lines().count() == 1, "{line}");
}

#[test]
fn a_broken_config_and_an_unreadable_node_still_give_metrics_and_one_line() {
    let node = ready_node();
    node.config("regoin: a\n");
    assert_samples(&node, &["ready 0", "needs_attention 1", "config_state{state=\"broken\"} 1"]);
    assert_eq!(node.nova("status --check").exits(1).says("regoin").stdout.lines().count(), 1);

    node.write("/proc/self/mountinfo/in-the-way", "");
    node.nova("status").exits(1);
    assert_samples(&node, &["ready 0", "needs_attention 1"]);
    assert_eq!(node.nova("status --check").exits(1).says("mountinfo").stdout.lines().count(), 1);
}

#[test]
fn the_file_is_replaced_each_time_and_anyone_can_read_it() {
    let node = ready_node();
    let file = "/textfiles/novanode.prom";
    let write = || {
        node.nova(&format!("status --prometheus --output {}", node.typed(file))).exits(0);
        std::fs::File::open(node.path(file)).unwrap()
    };

    let (first, second) = (write(), write());
    assert_ne!(first.metadata().unwrap().ino(), second.metadata().unwrap().ino());
    assert_eq!(second.metadata().unwrap().permissions().mode() & 0o777, 0o644);
    assert_eq!(node.read(file), node.nova("status --prometheus").stdout);
    assert_eq!(node.files("/textfiles").len(), 2);

    node.nova(&format!("status --prometheus --output {}/below", node.typed(file))).exits(1).says("cannot write");
}
