//! Which services get a gate, and what a gate's check accepts.

use crate::support::root::Root;
use crate::support::volume_id;

type Prepare = fn(&Root) -> &Root;

fn has_gate(node: &Root, unit: &str) -> bool {
    node.has(&format!("/etc/systemd/system/{unit}.d/zz-novanode.conf"))
}

#[test]
fn a_service_whose_data_was_moved_onto_the_volume_is_gated() {
    let cases: [(&str, Prepare); 7] = [
        ("containerd.service", |node| {
            node.write("/etc/other.toml", "root = \"/data/containerd\"\n");
            node.install_unit("containerd.service", "/usr/bin/containerd --config /etc/other.toml")
        }),
        ("docker.service", |node| node.write("/etc/docker/daemon.json", "{\n\t\"data-root\": \"/data/docker\"\n}")),
        ("docker.service", |node| node.install_unit("docker.service", "/usr/bin/dockerd --data-root /data/docker")),
        ("etcd.service", |node| node.install_unit("etcd.service", "/usr/bin/etcd --data-dir=/data/etcd")),
        ("etcd.service", |node| node.install_unit("etcd.service", "/usr/bin/etcd --wal-dir /data/wal")),
        ("etcd.service", |node| {
            node.write("/etc/etcd.yaml", "data-dir: /data/etcd\n");
            node.install_unit("etcd.service", "/usr/bin/etcd --config-file /etc/etcd.yaml")
        }),
        ("crio.service", |node| node.install_unit("crio.service", "/usr/bin/crio --root /data/crio")),
    ];

    for (unit, move_its_data) in cases {
        let node = Root::instance();
        node.config(&format!("volumes: {{data: {{id: {}, mount: /data, wait: 0}}}}", volume_id(1)));
        node.boot("").exits(3);
        assert!(!has_gate(&node, unit), "{unit}");

        move_its_data(&node).boot("").exits(3);
        node.gate(unit).exits(3).says("volume data");
    }
}

#[test]
fn a_path_is_not_taken_for_a_unit() {
    let node = Root::instance();
    node.write("/etc/precious.service", "data").boot("").exits(0);

    for unit in [node.typed("/etc/precious.service").as_str(), "../../../etc/precious.service"] {
        node.keeps("/", || node.run(&["gate", "check", unit]).exits(2));
    }
}
