//! The three accounts of a volume disagree.

use crate::scene::{GIB, PUBLISHED, STAGING, Scene, VDB, ZONE_LABEL};
use crate::scratch_root::node::Running;
use crate::support::OTHER_INSTANCE;
use serde_json::{Value, json};

const NOT_OURS: &str = "novanode cannot mend it";

#[test]
fn the_disk_is_here_and_the_nodes_status_does_not_list_it() {
    let scene = Scene::healthy();
    scene.unstage().list_in_status(false);
    let found = scene.doctor("--cloud").reports(&["attachment-not-recorded"]).blames("kubernetes").says(NOT_OURS);
    let volume = &found.says("Cinder says in-use on this server").json()["volumes"][0];
    assert_eq!(["node", "cluster", "cloud"].map(|view| &volume[view]["attached"]), [true, false, true]);
    scene.doctor("").reports(&["attachment-not-recorded"]).says("openstack: not checked");
}

#[test]
fn kubernetes_says_attached_and_there_is_no_disk() {
    let scene = Scene::healthy();
    scene.pull_disk().doctor("").reports(&["attachment-stale"]).blames("unknown").says("--cloud");
    scene.doctor("--cloud").reports(&["disk-missing"]).blames("openstack");
    let delete = format!("delete volumeattachment {}", scene.objects.attachment["metadata"]["name"].as_str().unwrap());
    scene.detach_in_cloud().doctor("--cloud").reports(&["attachment-stale"]).blames("kubernetes").says(&delete);
}

#[test]
fn a_pod_wants_a_volume_that_no_view_shows_attached() {
    let scene = Scene::healthy();
    let failed = json!({"attached": false, "attachError": {"message": "no free PCI slot"}});
    scene.world.kubernetes.set_status(&scene.objects.attachment, failed);
    scene.pull_disk().list_in_status(false).detach_in_cloud();
    scene.doctor("--cloud").reports(&["volume-not-attached"]).blames("kubernetes").says("no free PCI slot");
    scene.doctor("").reports(&["volume-not-attached"]).blames("unknown");
    scene
        .cinder_says("reserved", &[], json!({}))
        .doctor("--cloud")
        .reports(&["volume-not-attached"])
        .blames("openstack");
    scene.world.cloud.answer(format!("volumes/{}", scene.volume), 404, json!({}));
    scene.doctor("--cloud").reports(&["volume-not-found"]);
}

#[test]
fn a_finished_pod_wants_nothing() {
    let scene = Scene::with(|objects| objects.attachment = Value::Null);
    scene.pull_disk().list_in_status(false).detach_in_cloud().doctor("--cloud").reports(&["volume-not-attached"]);
    scene.world.kubernetes.set_status(&scene.objects.pod, json!({"phase": "Succeeded"}));
    scene.doctor("--cloud").is_healthy();
}

#[test]
fn a_volume_that_no_container_mounts_need_not_be_staged() {
    let scene = Scene::with(|objects| objects.pod["spec"]["containers"][0]["volumeMounts"] = json!([]));
    scene.unstage().doctor("--cloud").is_healthy();
}

fn watching(scene: &Scene) -> Running {
    scene.root.start(&scene.command_line("--watch forever")).waits_saying("watching the status")
}

#[test]
fn the_status_keeps_gaining_and_losing_a_volume_whose_disk_never_moves() {
    let scene = Scene::healthy();
    scene.doctor("--watch 1s").is_healthy().says("watching the status");
    let doctor = watching(&scene);
    scene.list_in_status(false).list_in_status(true).list_in_status(false);
    doctor.finish().exits(1).says("error attachment-flapping").says("3 changes").says("1 error, 0 warnings");
}

#[test]
fn a_status_that_follows_a_moving_disk_is_not_flapping() {
    let scene = Scene::healthy();
    let doctor = watching(&scene);
    let disk = scene.pull_disk().root.virtio("vdc", &scene.volume).sized(GIB);
    scene.format(&disk);
    scene.list_in_status(false).list_in_status(true).list_in_status(false);
    doctor.finish().says("/dev/vdc").never_says("attachment-flapping");
}

#[test]
fn a_volume_is_attached_and_was_never_staged() {
    let scene = Scene::healthy();
    scene.mount(&[]).doctor("--cloud").reports(&["volume-not-staged"]).says("nothing is mounted at");
    scene.unstage().doctor("--cloud").reports(&["volume-not-staged"]).blames("node").says("no staging directory");
}

#[test]
fn an_old_cinder_volume_has_no_driver() {
    for is_inline in [false, true] {
        let with_driver = |has_driver: bool| {
            Scene::with(|objects| {
                let source = json!({"volumeID": objects.volume["spec"]["csi"].take()["volumeHandle"]});
                objects.volume["spec"]["cinder"] = source.clone();
                if is_inline {
                    objects.pod["spec"]["volumes"] = json!([{"name": "data", "cinder": source}]);
                    (objects.volume, objects.claim) = (Value::Null, Value::Null);
                }
                if !has_driver {
                    (objects.csi_node, objects.attachment) = (Value::Null, Value::Null);
                    objects.node["status"]["volumesAttached"] = Value::Null;
                }
            })
        };
        with_driver(true).doctor("--cloud").is_healthy();
        let found = with_driver(false).unstage().doctor("--cloud").reports(&["volume-not-staged"]);
        found.blames("kubernetes").says("old `cinder:` volume").says("is not registered on this node");
    }
}

#[test]
fn a_raw_block_volume_is_staged_without_a_mount() {
    let scene = Scene::with(|objects| objects.volume["spec"]["volumeMode"] = "Block".into());
    scene.unstage().doctor("").reports(&["volume-not-staged"]);
    scene.root.csi_record("plugins/kubernetes.io/csi/volumeDevices/pvc-7/data", crate::scene::DRIVER, &scene.volume);
    scene.doctor("").is_healthy();
}

#[test]
fn a_generic_ephemeral_volume_is_followed_to_its_claim() {
    let scene = Scene::with(|objects| {
        let template =
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": objects.claim["spec"]["resources"]}});
        objects.pod["spec"]["volumes"] = json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]);
    });
    scene.doctor("--cloud").is_healthy().has_no_note();
    scene.unstage().doctor("").reports(&["volume-not-staged"]);
}

#[test]
fn a_pod_writes_to_the_root_disk() {
    let scene = Scene::healthy();
    scene.root.write(&format!("{STAGING}/PG_VERSION"), "17\n").write(&format!("{PUBLISHED}/PG_VERSION"), "17\n");
    scene.doctor("").is_healthy();
    scene.mount(&[(VDB, "/", STAGING)]).doctor("").reports(&["data-on-root-disk"]).says(PUBLISHED).says("PG_VERSION");
    let found = scene.mount(&[("254:0", STAGING, PUBLISHED)]).doctor("");
    found.reports(&["data-on-root-disk", "data-on-root-disk", "volume-not-staged"]).says("bind of a staging directory");
}

#[test]
fn the_volumes_zone_is_not_the_nodes() {
    let scene = Scene::healthy();
    assert_eq!(scene.doctor("--cloud").json()["volumes"][0]["cloud"]["availability_zone"], "nova", "Nova's is zone-a");
    for (label, evidence) in [(json!("zone-b"), r#"the Node has \"zone-b\""#), (Value::Null, "no such label")] {
        let patch = json!({"metadata": {"labels": {ZONE_LABEL: label}}});
        scene.world.kubernetes.patch(&crate::kubernetes::url_of(&scene.objects.node), patch);
        scene.doctor("").reports(&["volume-zone-mismatch"]).says(evidence);
    }
}

#[test]
fn the_volume_is_still_attached_to_another_server() {
    Scene::healthy().doctor("").is_healthy();
    let scene = Scene::with(|objects| objects.attachment["status"] = json!({"attached": false}));
    scene.pull_disk().list_in_status(false).nova_attaches(None).cinder_says("in-use", &[OTHER_INSTANCE], json!({}));
    scene.doctor("--cloud").reports(&["volume-attached-elsewhere"]).says("is still attached").says(OTHER_INSTANCE);
}

#[test]
fn the_volume_is_also_attached_to_another_server() {
    let scene = Scene::healthy();
    scene.cinder_says("in-use", &[&scene.instance, OTHER_INSTANCE], json!({"multiattach": true}));
    scene.doctor("--cloud").reports(&["volume-attached-elsewhere"]).says("is also attached");
    scene.root.write("/proc/self/mountinfo", scene.root.read("/proc/self/mountinfo").replace("ext4 none", "gfs2 none"));
    scene.doctor("--cloud").is_healthy().notes(&["volume-multiattached"]);
}

#[test]
fn nova_and_cinder_disagree_with_each_other_or_with_the_kernel() {
    let scene = Scene::healthy();
    scene.nova_attaches(None).doctor("--cloud").reports(&["attachment-disputed"]).says("Nova does not have it here");
    scene.detach_in_cloud().doctor("--cloud").reports(&["attachment-disputed"]).blames("openstack");
}
