//! The three accounts of a volume disagree.

use crate::scene::{DRIVER, GIB, PUBLISHED, STAGING, Scene, VDB, ZONE_LABEL};
use crate::support::OTHER_INSTANCE;
use crate::support::node::Running;
use crate::support::process::Finished;
use serde_json::{Value, json};

const NOT_OURS: &str = "novanode cannot mend it";
const UNMOUNT: &str = "stop the pod and see that it is unmounted";

impl Finished {
    /// In the fix of its worst finding.
    #[track_caller]
    pub fn advises_in_order(self, steps: &[&str]) -> Self {
        let fix = self.json()["findings"][0]["fix"].as_str().unwrap().to_owned();
        let places: Option<Vec<usize>> = steps.iter().map(|step| fix.find(step)).collect();
        assert!(places.is_some_and(|places| places.is_sorted()), "{fix}");
        self
    }
}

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
        .reports(&["volume-stuck", "volume-not-attached"])
        .blames("openstack");
    scene.world.cloud.answer(format!("volumes/{}", scene.volume), 404, json!({}));
    scene.doctor("--cloud").reports(&["volume-not-found"]);
}

#[test]
fn a_finished_pod_wants_nothing() {
    let scene = Scene::with(|objects| objects.attachment = Value::Null);
    scene.pull_disk().list_in_status(false).detach_in_cloud().doctor("--cloud").reports(&["volume-not-attached"]);
    scene.world.kubernetes.set_status(&scene.objects.pod, json!({"phase": "Succeeded"}));
    scene.doctor("--cloud").finds_no_fault();
}

#[test]
fn a_volume_that_no_container_mounts_need_not_be_staged() {
    let scene = Scene::with(|objects| objects.pod["spec"]["containers"][0]["volumeMounts"] = json!([]));
    scene.unstage().doctor("--cloud").finds_no_fault();
}

fn watching(scene: &Scene) -> Running {
    scene.root.start(&scene.command_line("--watch forever")).waits_saying("watching the status")
}

#[test]
fn the_status_keeps_gaining_and_losing_a_volume_whose_disk_never_moves() {
    let scene = Scene::healthy();
    scene.doctor("--watch 1s").finds_no_fault().says("watching the status");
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
        with_driver(true).doctor("--cloud").finds_no_fault();
        let found = with_driver(false).unstage().doctor("--cloud").reports(&["volume-not-staged"]);
        found.blames("kubernetes").says("old `cinder:` volume").says("is not registered on this node");
    }
}

#[test]
fn a_raw_block_volume_is_staged_without_a_mount() {
    let scene = Scene::with(|objects| objects.volume["spec"]["volumeMode"] = "Block".into());
    scene.unstage().doctor("").reports(&["volume-not-staged"]);
    scene.root.csi_record("plugins/kubernetes.io/csi/volumeDevices/pvc-7/data", DRIVER, &scene.volume);
    scene.doctor("").reports(&["volume-not-staged"]).says("mapped to no pod");
    let bind = |name: &str| format!("/var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/publish/{name}/51d0");
    scene.mount(&[("0:5", "/vdb", &bind("pvc-7"))]).doctor("").finds_no_fault();
    scene.mount(&[("0:5", "/vdc", &bind("pvc-70"))]).doctor("").reports(&["volume-not-staged"]);
    scene.world.kubernetes.set_status(&scene.objects.pod, json!({"phase": "Running"}));
    scene.doctor("").finds_no_fault();
}

#[test]
fn a_generic_ephemeral_volume_is_followed_to_its_claim() {
    let scene = Scene::with(|objects| {
        let template =
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": objects.claim["spec"]["resources"]}});
        objects.pod["spec"]["volumes"] = json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]);
    });
    scene.doctor("--cloud").finds_no_fault().has_no_note();
    scene.unstage().doctor("").reports(&["volume-not-staged"]);
}

#[test]
fn a_pod_writes_to_the_root_disk() {
    let scene = Scene::healthy();
    scene.root.write(&format!("{STAGING}/PG_VERSION"), "17\n").write(&format!("{PUBLISHED}/PG_VERSION"), "17\n");
    scene.doctor("").finds_no_fault();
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
        let name = scene.objects.volume["metadata"]["name"].as_str().unwrap();
        let retain = format!(r#"kubectl patch pv {name} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#);
        let steps = ["data are deleted", &retain, "make the PersistentVolume again", "keep its volumeHandle"];
        scene.doctor("").reports(&["volume-zone-mismatch"]).says(evidence).advises_in_order(&steps);
    }
}

#[test]
fn the_volume_is_still_attached_to_another_server() {
    Scene::healthy().doctor("").finds_no_fault();
    let scene = Scene::with(|objects| objects.attachment["status"] = json!({"attached": false}));
    scene.pull_disk().list_in_status(false).nova_attaches(None).cinder_says("in-use", &[OTHER_INSTANCE], json!({}));
    scene.doctor("--cloud").reports(&["volume-attached-elsewhere"]).says("is still attached").says(OTHER_INSTANCE);
}

#[test]
fn the_volume_is_also_attached_to_another_server() {
    let scene = Scene::healthy();
    scene.cinder_says("in-use", &[&scene.instance, &scene.other_server(json!({}))], json!({"multiattach": true}));
    let found = scene.doctor("--cloud").reports(&["volume-attached-elsewhere"]).says("is also attached");
    found.advises_in_order(&[UNMOUNT, "server remove volume"]);
    scene.root.write("/proc/self/mountinfo", scene.root.read("/proc/self/mountinfo").replace("ext4 none", "gfs2 none"));
    scene.doctor("--cloud").finds_no_fault().notes(&["volume-multiattached"]);
}

#[test]
fn nova_and_cinder_disagree_with_each_other_or_with_the_kernel() {
    let scene = Scene::healthy();
    scene.nova_attaches(None).doctor("--cloud").reports(&["attachment-disputed"]).says("Nova does not have it here");
    scene.detach_in_cloud().doctor("--cloud").reports(&["attachment-disputed"]).blames("openstack");
}

#[test]
fn cinder_does_not_know_a_volume_whose_disk_is_here() {
    let scene = Scene::healthy();
    scene.world.cloud.answer(format!("volumes/{}", scene.volume), 404, json!({}));
    scene.doctor("--cloud").reports(&["attachment-disputed"]).says("has no such volume").says("another project");
}

#[test]
fn the_disk_is_gone_and_its_mounts_are_not() {
    let scene = Scene::healthy();
    let detach = [UNMOUNT, "server remove volume"];
    scene
        .pull_disk()
        .doctor("--cloud")
        .reports(&["disk-missing"])
        .advises_in_order(&detach)
        .never_says("still mounted");
    scene.root.csi_stages(&scene.volume);
    let mounted = format!("{STAGING} is still mounted");
    let found = scene.mount(&[(VDB, "/", STAGING)]).doctor("--cloud");
    found.reports(&["disk-missing"]).says(&mounted).advises_in_order(&detach);
    let found = scene.detach_in_cloud().doctor("--cloud");
    found.reports(&["attachment-stale"]).says(&mounted).advises_in_order(&[UNMOUNT, "delete volumeattachment"]);
}

#[test]
fn a_mounted_disk_that_gives_no_serial_is_not_missing() {
    let (scene, serial) = (Scene::healthy(), "/sys/class/block/vdb/serial");
    let is_a_gap = || {
        let found =
            scene.doctor("--cloud").finds_no_fault().notes(&["partly-checked"]).says("which volume /dev/vdb is");
        assert!(found.json()["volumes"][0]["node"].is_null());
    };
    scene.root.write(serial, "");
    is_a_gap();
    // An empty serial, away from the volume's directories, is just another disk's.
    scene.mount(&[(VDB, "/", "/srv")]).doctor("--cloud").reports(&[
        "link-wrong-disk",
        "link-wrong-disk",
        "disk-missing",
    ]);
    std::fs::remove_file(scene.root.path(serial)).unwrap();
    std::fs::create_dir(scene.root.path(serial)).unwrap();
    is_a_gap();
    scene.mount(&[(VDB, "/", STAGING), (VDB, "/", PUBLISHED)]);
    is_a_gap();
}

#[test]
fn a_staged_volume_never_reaches_its_pod() {
    let scene = Scene::healthy();
    scene.mount(&[(VDB, "/", STAGING)]).doctor("--cloud").reports(&["volume-not-published"]).says(PUBLISHED);
    scene.root.remove("/var/lib/kubelet/pods");
    scene.doctor("--cloud").reports(&["volume-not-published"]).says("no directory for it in any pod");
    scene.world.kubernetes.set_status(&scene.objects.pod, json!({"phase": "Running"}));
    scene.doctor("--cloud").finds_no_fault();
}

#[test]
fn records_are_read_under_the_kubelets_own_root_dir() {
    let scene = Scene::healthy();
    let with_root_dir = |dir: &str| {
        scene.run_kubelet(&[crate::support::units::EXTERNAL, &format!("--root-dir={dir}")]).doctor("--no-cluster")
    };
    scene.root.write(&format!("{PUBLISHED}/PG_VERSION"), "17\n");
    scene.mount(&[]);
    // Once, though the directory is both named and a default.
    with_root_dir("/var/lib/kubelet/").reports(&["data-on-root-disk"]);
    std::fs::rename(scene.root.path("/var/lib/kubelet"), scene.root.path("/data")).unwrap();
    let published = PUBLISHED.replace("/var/lib/kubelet", "/data");
    with_root_dir("/data").reports(&["data-on-root-disk"]).says(&published);
    scene.mount(&[(VDB, "/", &published)]);
    with_root_dir("/data").finds_no_fault();
}

#[test]
fn each_damaged_record_is_a_gap_and_another_drivers_is_none() {
    let scene = Scene::healthy();
    scene.root.csi_record("pods/51d0/volumes/kubernetes.io~csi/share", "nfs.csi.k8s.io", "server#share");
    scene.doctor("--cloud").finds_no_fault().has_no_note();
    let [staged, published] = [STAGING, PUBLISHED].map(|dir| dir.rsplit_once('/').unwrap().0);
    scene.root.write(&format!("{staged}/vol_data.json"), "");
    let unreadable = scene.root.path(&format!("{published}/vol_data.json"));
    std::fs::remove_file(&unreadable).unwrap();
    std::fs::create_dir(&unreadable).unwrap();
    let found = scene.doctor("--cloud").finds_no_fault().notes(&["partly-checked"]);
    found.says(&format!("record in {staged}: it does not parse")).says(&format!("record in {published}: "));
}

#[test]
fn a_pod_writes_to_the_directory_of_an_old_cinder_volume_that_was_made_by_hand() {
    let scene = Scene::healthy();
    let dir = format!("/var/lib/kubelet/plugins/kubernetes.io/cinder/mounts/{}", scene.volume);
    std::fs::create_dir_all(scene.root.path(&dir)).unwrap();
    scene.doctor("").finds_no_fault();

    scene.unstage().root.write(&format!("{dir}/PG_VERSION"), "17\n");
    scene.doctor(&scene.volume).reports(&["data-on-root-disk", "volume-not-staged"]).says(&dir);
    // As a kubelet before 1.26 has it.
    scene.world.kubernetes.set_status(&scene.objects.pod, json!({"phase": "Running"}));
    scene.mount(&[(VDB, "/", &dir)]).doctor("").finds_no_fault();
}

#[test]
fn a_server_that_may_be_full_is_told_of_the_attach_limit() {
    const KEY: &str = "node-volume-attach-limit";
    let scene = Scene::healthy();
    let with_error = |message: &str| {
        let status = json!({"attached": false, "attachError": {"message": message}});
        scene.world.kubernetes.set_status(&scene.objects.attachment, status);
        scene.doctor("").reports(&["volume-not-attached"])
    };

    scene.pull_disk().list_in_status(false);
    with_error("timed out").never_says(KEY);
    with_error("internal error: No more available PCI slots").says(KEY);

    for letter in 'c'..='z' {
        scene.root.virtio(&format!("vd{letter}"), "");
    }
    with_error("timed out").says("it has 25 disks").says(KEY);
}
