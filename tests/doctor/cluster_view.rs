//! Reaching the API server.

use crate::kubernetes::{self, embedded};
use crate::scene::{Scene, listing};
use crate::support::http::{Reply, Server};
use crate::support::process::{Finished, run};
use crate::support::units::KUBECONFIG;
use serde_json::{Value, json};
use std::process::Command;

fn kubeconfig(cluster: Value, user: Value) -> String {
    let context = json!({"name": "c", "context": {"cluster": "c", "user": "u"}});
    let (clusters, users) = (json!([{"name": "c", "cluster": cluster}]), json!([{"name": "u", "user": user}]));
    json!({"current-context": "c", "contexts": [context], "clusters": clusters, "users": users}).to_string()
}

#[track_caller]
fn saw_the_pod(found: Finished) {
    assert_eq!(found.finds_no_fault().json()["volumes"][0]["cluster"]["pods"].as_array().map(Vec::len), Some(1));
}

#[test]
fn the_tests_kubeconfig_has_only_a_nodes_rights() {
    let scene = Scene::healthy();
    let as_node = kubernetes::client(&scene.root.read(KUBECONFIG));
    for path in ["/api/v1/persistentvolumes", "/apis/storage.k8s.io/v1/volumeattachments", "/api/v1/secrets"] {
        assert_eq!(as_node.get(kubernetes::url(path)).send().unwrap().status(), 403, "{path}");
    }
}

#[test]
fn each_installers_kubeconfig_is_found_with_the_files_that_it_names() {
    let scene = Scene::healthy();
    let original = scene.root.read(KUBECONFIG);
    let [authority, certificate, key] =
        ["certificate-authority", "client-certificate", "client-key"].map(|key| embedded(&original, key));
    let both = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    scene.root.write(both, [&certificate[..], &key].concat()).write("/srv/ca.crt", authority);
    let cluster = json!({"server": kubernetes::url(""), "certificate-authority": "/srv/ca.crt"});
    scene.root.write(KUBECONFIG, kubeconfig(cluster.clone(), json!({"client-certificate": both, "client-key": both})));
    saw_the_pod(scene.doctor(""));

    scene.root.remove(KUBECONFIG).remove("/proc/812").remove("/usr/lib/systemd/system/kubelet.service");
    for program in ["k3s", "rke2"] {
        let dir = format!("/var/lib/rancher/{program}/agent");
        let user = json!({"client-certificate": format!("{dir}/client.crt"), "client-key": "client.key"});
        scene.root.write(&format!("{dir}/client.crt"), &certificate).write(&format!("{dir}/client.key"), &key);
        scene.root.write(&format!("{dir}/kubelet.kubeconfig"), kubeconfig(cluster.clone(), user));
        saw_the_pod(scene.doctor("--cloud").notes(&["partly-checked"]).says("the kubelet's arguments"));
        scene.root.remove(&dir);
    }
}

#[test]
fn an_administrators_kubeconfig_is_used_for_this_node() {
    let scene = Scene::healthy();
    let option = format!("--kubeconfig {}", scene.world.kubernetes.cluster.dir.join("super-admin.conf").display());
    saw_the_pod(scene.doctor(&option));
    scene.root.remove(KUBECONFIG).write("/proc/sys/kernel/hostname", scene.name.to_uppercase());
    saw_the_pod(scene.doctor(&option));
    scene.root.write("/proc/sys/kernel/hostname", "renamed");
    scene.doctor(&option).reports(&["node-not-registered"]).says("there is no Node called renamed");
}

#[test]
fn a_cluster_that_cannot_be_had_is_not_checked_and_the_other_views_still_are() {
    let scene = Scene::healthy();
    scene.doctor("--no-cluster --cloud").finds_no_fault().notes(&["cluster-not-checked"]);
    scene.root.write("/proc/sys/kernel/hostname", &scene.name);
    scene.root.write("/srv/ca.crt", embedded(&scene.root.read(KUBECONFIG), "certificate-authority"));
    let (real, token) = (kubernetes::url(""), json!({"token": "hunter2"}));
    let echo = Server::on_loopback(|request| {
        Reply::new(500, json!({"message": request.head.split_once("Bearer").unwrap().1}))
    });
    let (portal, other) =
        (Server::on_loopback(|_| Reply::new(200, "<html>")), Server::on_loopback(|_| Reply::new(200, "{}")));
    for (text, reason) in [
        (kubeconfig(json!({"server": "https://me:hunter2@127.0.0.1:9"}), token.clone()), "Connection refused"),
        (kubeconfig(json!({"server": real, "certificate-authority": "/srv/ca.crt"}), token.clone()), "HTTP 401"),
        (
            kubeconfig(json!({"server": real, "insecure-skip-tls-verify": true}), token.clone()),
            "invalid peer certificate",
        ),
        (kubeconfig(json!({"server": real}), json!({"exec": {"command": "login"}})), "runs no credential plugin"),
        (kubeconfig(json!({"server": echo.url()}), token.clone()), "********"),
        (kubeconfig(json!({"server": portal.url()}), token.clone()), "not JSON"),
        (kubeconfig(json!({"server": other.url()}), token.clone()), "not a Node"),
        ("token: \"hunter2".into(), "not YAML"),
        (" ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        scene.root.write(KUBECONFIG, text);
        let found = scene.doctor("--cloud --watch 1s").reports(&["cluster-unavailable"]).says(reason).json();
        assert_eq!(["node", "cluster", "cloud"].map(|view| &found["views"][view]["checked"]), [true, false, true]);
        assert!(found["volumes"][0]["cluster"].is_null());
    }
}

#[test]
fn a_claim_that_cannot_be_followed_is_not_checked() {
    let scene = Scene::with(|objects| (objects.claim, objects.volume) = (Value::Null, Value::Null));
    scene.doctor("--cloud").finds_no_fault().notes(&["partly-checked"]).says("persistentvolumeclaims");
}

/// Points the kubelet at a mock API server. It answers each watch with the next of `objects`, and repeats the last.
fn serve_watches(scene: &Scene, objects: Vec<Value>) -> Server {
    let node = json!({"kind": "Node", "metadata": {"name": scene.name}});
    let mut watches = 0;
    let server = Server::on_loopback(move |request| {
        if request.path.contains("watch=1") {
            let object = &objects[watches.min(objects.len() - 1)];
            watches += 1;

            let kind = if object["kind"] == "Node" { "ADDED" } else { "ERROR" };
            Reply::new(200, json!({"type": kind, "object": object}))
        } else if request.path.contains("/v1/nodes/") {
            Reply::new(200, &node)
        } else if request.path.contains("/pods") {
            Reply::new(200, json!({"kind": "PodList", "items": []}))
        } else {
            Reply::new(404, "{}")
        }
    });

    scene.root.write("/proc/sys/kernel/hostname", &scene.name);
    scene.root.write(KUBECONFIG, kubeconfig(json!({"server": server.url()}), json!({"token": "hunter2"})));
    server
}

#[test]
fn a_watch_that_a_busy_server_breaks_off_is_tried_again() {
    let scene = Scene::healthy();
    for (breaks, said) in [(4, "watching the status"), (5, "broke off the watch")] {
        let mut objects = vec![json!({"kind": "Status", "reason": "Timeout"}); breaks];
        objects.push(json!({"kind": "Node"}));

        let _server = serve_watches(&scene, objects);
        scene.doctor("--watch 1s").says(said);
    }
}

#[test]
fn a_watch_starts_from_the_servers_cache_and_counts_no_change_twice() {
    let scene = Scene::healthy();
    let node = |version: u64, is_listed: bool| {
        let status = if is_listed { listing(&scene.volume) } else { json!({}) };
        json!({"kind": "Node", "metadata": {"resourceVersion": version.to_string()}, "status": status})
    };

    // The third request reaches a server that is behind. So the third change, which ends the watch, is in the sixth.
    let nodes = vec![node(9, false), node(10, true), node(9, false), node(10, true), node(11, false), node(12, true)];
    let server = serve_watches(&scene, nodes);
    scene.doctor("--watch forever").says("3 changes");

    let from_the_cache = server.requests().into_iter().filter(|request| request.path.contains("resourceVersion=0&"));
    assert_eq!(from_the_cache.count(), 6);
}

#[test]
fn a_client_certificate_of_x509_version_1_is_shown_and_a_damaged_key_is_named() {
    let scene = Scene::healthy();
    let pki = scene.world.kubernetes.cluster.dir.join("pki");
    // A request that asks for no extension is signed as version 1, until OpenSSL 3.2 wanted a flag for that.
    let script = r#"
        openssl req -newkey rsa:2048 -nodes -keyout node.key -subj "/O=system:nodes/CN=system:node:$1" -out node.csr
        openssl req -x509 -x509v1 -in node.csr -CA "$0/ca.crt" -CAkey "$0/ca.key" -out node.crt -config /dev/null ||
            openssl x509 -req -in node.csr -CA "$0/ca.crt" -CAkey "$0/ca.key" -set_serial 7 -out node.crt
        cp "$0/ca.crt" .
        openssl x509 -in node.crt -noout -text"#;
    let made =
        run(Command::new("sh").current_dir(scene.root.path("/srv")).args(["-ec", script]).arg(&pki).arg(&scene.name));
    assert!(made.contains("Version: 1"), "{made}");

    let with_key = |key: &str| {
        let cluster = json!({"server": kubernetes::url(""), "certificate-authority": "/srv/ca.crt"});
        scene
            .root
            .write(KUBECONFIG, kubeconfig(cluster, json!({"client-certificate": "/srv/node.crt", "client-key": key})));
        scene.doctor("")
    };
    saw_the_pod(with_key("/srv/node.key"));
    with_key("/srv/node.csr").reports(&["cluster-unavailable"]).says("the client certificate or its key is damaged");
}
