//! The tags that the node has saved, against those that the cloud has now.

use crate::scene::Scene;
use crate::support::document;
use crate::support::node::service;
use crate::support::volume_id;
use serde_json::{Value, json};

#[test]
fn nova_no_longer_has_the_saved_tag() {
    let scene = Scene::with_tagged_volume();
    let found = scene.nova_attachment_has("tag", Value::Null).doctor("--cloud").reports(&["tag-lost"]);
    let commands = found.says("no longer has the tag etcd on volume etcd").commands("tag-lost", "openstack");
    assert!(commands[0].contains("server add volume --tag etcd "), "{commands:?}");

    let found = scene.nova_attachment_has("tag", "db".into()).doctor("--cloud").reports(&["tag-lost"]);
    found.says("Nova gives it the tag db").never_says("server add volume");

    // The config drive still has the tag, and proves nothing.
    scene.doctor("").finds_no_fault();
    let by_id = format!("volumes: {{etcd: {{id: {}, mount: /var/lib/etcd}}}}", scene.volume);
    scene.root.write("/etc/novanode/config.yaml.d/etcd.yaml", by_id).reboot().boot("").exits(0);
    scene.doctor("--cloud").finds_no_fault();
}

#[test]
fn the_metadata_service_no_longer_has_the_saved_tag() {
    let scene = Scene::with_tagged_volume();
    let with_service = |tagged: &[(&str, &str)], options: &str| {
        let server = service(document(&scene.instance, tagged));
        scene.doctor(&format!("--metadata-url {} {options}", server.url()))
    };

    with_service(&[(&scene.volume, "etcd")], "").finds_no_fault();
    with_service(&[], "").reports(&["tag-lost"]).says("the metadata service gives it no tag").says("--tag etcd");
    // The service lags behind an attach, and Nova does not.
    with_service(&[], "--cloud").finds_no_fault();

    let other = volume_id(0x9004);
    let found = with_service(&[(&other, "etcd")], "").reports(&["tag-lost"]);
    found.says(&format!("has that tag on volume {other}")).never_says("--tag");
}

#[test]
fn the_fix_for_a_moved_tag_is_to_accept_the_new_volume() {
    let scene = Scene::with_tagged_volume();
    let earlier = volume_id(0x9006);
    let used = json!({"instance": scene.instance, "tag": "etcd", "volume": earlier});
    let history = json!({"version": 1, "volumes": [earlier], "tags": [used]});
    scene.root.write("/var/lib/novanode/volumes.json", history.to_string());

    let accept = "novanode boot --accept-new-volume etcd";
    let found = scene.mount(&[]).doctor("etcd").reports(&["volume-not-mounted"]);
    found.says(accept).says(&format!("`id: {earlier}`")).never_says("volume mount etcd");

    let old_disk = scene.root.virtio("vdc", &earlier);
    scene.format(&old_disk);
    let found = scene.mount(&[(&old_disk.number, "/", "/var/lib/etcd")]).doctor("etcd");
    found.reports(&["wrong-disk-mounted"]).says("novanode volume unmount etcd").says(accept);

    scene.mount(&[]).root.boot("").exits(4);
    scene.root.boot("--accept-new-volume etcd").exits(0);
}
