//! Clouds that list their services in other ways, lack one, or answer slowly.

use crate::keystone::{AUTH_URL, PASSWORD};
use crate::nova_cinder;
use crate::scene::{CA_FILE, Scene};
use crate::support::http::Reply;
use crate::support::node::CLOUD_CONF;
use crate::support::volume_id;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

impl Scene {
    fn in_region(&self, region: &str) -> &Self {
        self.write_cloud_conf(json!({"region_name": region}))
    }
}

#[test]
fn the_catalog_has_no_versions_and_calls_cinder_block_store() {
    let scene = Scene::healthy();
    let found = scene.in_region("Unversioned").doctor("--cloud").finds_no_fault().has_no_note();
    assert_eq!(found.json()["volumes"][0]["cloud"]["status"], "in-use");

    scene.world.cloud.answer(format!("servers/{}", scene.instance), 404, json!({}));
    scene.doctor("--cloud").reports(&["server-not-found"]);
}

#[test]
fn a_nova_that_is_too_old_to_list_tags_is_read_and_loses_none() {
    let scene = Scene::with_tagged_volume();
    let found = scene.in_region("Old").doctor("--cloud").finds_no_fault().has_no_note();
    assert_eq!(found.json()["volumes"][0]["cloud"]["device"], "/dev/vdb");
}

#[test]
fn a_region_without_cinder_is_a_fault_only_where_cinder_csi_is_in_use() {
    let with_csi = Scene::healthy();
    let found = with_csi.in_region("NoCinder").doctor("--cloud");
    found.reports(&["cloud-endpoint-missing"]).says("has no Cinder").notes(&["partly-checked"]);

    let without = Scene::with(|objects| {
        objects.node["status"]["volumesAttached"] = Value::Null;
        [objects.csi_node, objects.volume, objects.claim, objects.pod, objects.attachment] = Default::default();
    });
    let found = without.pull_disk().nova_attaches(None).in_region("NoCinder").doctor("--cloud");
    assert_eq!(found.finds_no_fault().has_no_note().json()["views"]["cloud"]["server_status"], "ACTIVE");
}

#[test]
fn an_auth_url_of_version_2_works_only_with_a_trust() {
    let scene = Scene::healthy();
    let keystone = &scene.world.keystone;
    let with_scope = |scope: String| {
        let url = AUTH_URL.replace("/v3", "/v2.0/");
        let login = format!("user-id={}\npassword={}", keystone.user, json!(PASSWORD));
        let text = format!("[Global]\nauth-url={url}\nregion=RegionOne\nca-file={CA_FILE}\n{login}\n{scope}");
        scene.root.write(CLOUD_CONF, text);
        scene.doctor("--cloud")
    };

    with_scope(format!("trust-id={}", keystone.trust)).finds_no_fault().has_no_note();
    with_scope(format!("tenant-id={}", keystone.project)).reports(&["cloud-unavailable"]).says("end it in /v3");
}

/// Reads a request for a volume, and says that nothing has it.
fn answer_as_cinder(mut stream: TcpStream) {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let id = head[0].split([' ', '/']).nth(4).unwrap();

    let Reply::Raw(bytes) = Reply::new(200, json!({"volume": nova_cinder::volume(id, "available", &[])})) else {
        unreachable!()
    };
    stream.write_all(&bytes).unwrap();
}

#[test]
fn cinder_is_asked_about_many_volumes_side_by_side() {
    const VOLUMES: u32 = 130;
    let scene = Scene::healthy();
    scene.in_region("Slow").pull_disk().nova_attaches(None);
    for number in 0..VOLUMES {
        let dir = format!("plugins/kubernetes.io/csi/{}/{number}", crate::scene::DRIVER);
        scene.root.csi_record(&dir, crate::scene::DRIVER, &volume_id(0xa000 + number));
    }

    // This Cinder answers only in pairs, so a client that waits for each answer gets none.
    let listener = TcpListener::bind("127.0.0.1:8776").unwrap();
    let cinder = std::thread::spawn(move || {
        for _ in 0..VOLUMES / 2 {
            [listener.accept(), listener.accept()].into_iter().for_each(|client| answer_as_cinder(client.unwrap().0));
        }
    });

    let volumes = scene.doctor("--cloud --no-cluster").finds_no_fault().json()["volumes"].take();
    let answered = volumes.as_array().unwrap().iter().filter(|volume| volume["cloud"]["status"] == "available");
    assert_eq!(answered.count(), VOLUMES as usize);
    cinder.join().unwrap();
}
