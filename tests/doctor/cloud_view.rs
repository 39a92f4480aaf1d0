//! Signing in to Keystone, and reaching Nova and Cinder.

use crate::keystone::{APPLICATION_SECRET, AUTH_URL, PASSWORD, token};
use crate::scene::{CA_FILE, CLOUDS, Scene};
use crate::support::node::CLOUD_CONF;
use crate::support::process::Finished;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};

#[track_caller]
fn signed_in(found: Finished, origin: &str) {
    let found = found.finds_no_fault().json();
    assert_eq!(found["views"]["cloud"]["credentials_from"], origin);
    assert_eq!(found["volumes"][0]["cloud"]["status"], "in-use");
}

fn application_credential(id: &str, secret: &str) -> Value {
    let auth = json!({"auth_url": AUTH_URL, "application_credential_id": id, "application_credential_secret": secret});
    json!({"auth_type": "v3applicationcredential", "auth": auth})
}

impl Scene {
    fn edit_cloud_conf(&self, from: &str, to: &str) -> &Self {
        let text = self.root.read(CLOUD_CONF);
        assert!(text.contains(from), "no {from} in {text}");
        self.root.write(CLOUD_CONF, text.replace(from, to));
        self
    }
}

#[test]
fn keystone_accepts_the_cloud_conf_that_boot_wrote_for_a_password() {
    let scene = Scene::healthy();
    scene.root.remove(CLOUDS);
    signed_in(scene.doctor("--cloud"), CLOUD_CONF);
    scene
        .edit_cloud_conf("hunter2", "hunter2-old")
        .doctor("--cloud")
        .reports(&["cloud-credentials-refused"])
        .says("HTTP 401");
}

#[test]
fn keystone_accepts_the_cloud_conf_that_boot_wrote_for_an_application_credential() {
    let scene = Scene::healthy();
    let id = &scene.world.keystone.application_credential;
    scene.write_cloud_conf(application_credential(id, APPLICATION_SECRET));
    assert!(!scene.root.read(CLOUD_CONF).contains("password"));
    signed_in(scene.doctor("--cloud"), CLOUD_CONF);
    for wrong in [application_credential(id, "hunter2"), application_credential(&"0".repeat(32), APPLICATION_SECRET)] {
        scene.write_cloud_conf(wrong).doctor("--cloud").reports(&["cloud-credentials-refused"]);
    }
}

#[test]
fn other_peoples_cloud_confs_sign_in_too() {
    let scene = Scene::healthy();
    let keystone = &scene.world.keystone;
    let (user, project, trust, password) = (&keystone.user, &keystone.project, &keystone.trust, json!(PASSWORD));
    let with = |keys: &str| {
        let common = format!("auth-url={}\nregion=RegionOne\nca-file={CA_FILE}", AUTH_URL.trim_end_matches("v3"));
        scene.root.write(CLOUD_CONF, format!("[Global]\n{common}\n{keys}"));
        scene.doctor("--cloud")
    };
    for keys in [
        format!("user-id={user}\npassword={password}\ntenant-id={project}"),
        format!("username=kube\npassword={password}\ntenant-name=kube\ndomain-name=Default"),
        format!("trustee-id={user}\ntrustee-password={password}\ntrust-id={trust}"),
        format!("token={}\ntenant-id={project}", token(&keystone.client, "kube", PASSWORD, "kube").unwrap()),
        format!(
            "user-id={user}\napplication-credential-name=controllers\napplication-credential-secret={APPLICATION_SECRET}"
        ),
        format!("use-clouds=true\nclouds-file={CLOUDS}\ncloud=test"),
    ] {
        signed_in(with(&keys), CLOUD_CONF);
    }
    let found = with(&format!("user-id={user}\npassword={password}\nproject-id={project}"));
    found.reports(&["cloud-credentials-refused", "cloud-conf-key-ignored"]).says("gives it no project");
}

#[test]
fn credentials_also_come_from_clouds_yaml_or_the_environment() {
    let scene = Scene::healthy();
    signed_in(scene.doctor("--os-cloud test"), "cloud test in clouds.yaml");
    scene.doctor("--os-cloud other").reports(&["cloud-unavailable"]);
    scene.root.remove(CLOUD_CONF);
    let variables = [
        ("OS_AUTH_URL", AUTH_URL),
        ("OS_USER_ID", &scene.world.keystone.user),
        ("OS_PASSWORD", PASSWORD),
        ("OS_PROJECT_ID", &scene.world.keystone.project),
        ("OS_REGION_NAME", "RegionOne"),
        ("OS_CACERT", &scene.root.typed(CA_FILE)),
    ];
    signed_in(scene.doctor_with("--cloud", &variables), "the OS_* variables");
}

#[test]
fn the_credentials_in_a_cloud_conf_that_does_not_parse_are_not_tried() {
    let scene = Scene::healthy();
    let found = scene.edit_cloud_conf("auth-url", "auth_url").doctor("--cloud").reports(&["cloud-conf-invalid"]);
    found.says("does not parse, so its credentials were not tried").never_says("there are no credentials");
}

#[test]
fn without_credentials_the_openstack_commands_are_printed() {
    let scene = Scene::healthy();
    scene.root.remove(CLOUD_CONF);
    let found = scene.doctor("--cloud").finds_no_fault().notes(&["cloud-not-checked"]);
    let found = found.says(&format!("openstack server volume list {}", scene.instance));
    assert!(found.says(&format!("openstack volume show {}", scene.volume)).json()["volumes"][0]["cloud"].is_null());
}

#[test]
fn the_region_is_missing() {
    let scene = Scene::healthy();
    for region in [json!("regionone"), Value::Null] {
        let found = scene.write_cloud_conf(json!({"region_name": region})).doctor("--cloud");
        found.reports(&["cloud-region-missing"]).says("RegionTwo");
    }
}

#[test]
fn an_endpoint_is_unreachable() {
    let scene = Scene::healthy();
    let found = scene.write_cloud_conf(json!({"region_name": "RegionTwo"})).doctor("--cloud");
    let found = found.reports(&["cloud-unreachable"]).says("Nova cannot be reached").json();
    assert_eq!(["node", "cluster", "cloud"].map(|view| &found["views"][view]["checked"]), [true, true, false]);
    scene
        .edit_cloud_conf(":5000", ":9")
        .doctor("--cloud")
        .reports(&["cloud-unreachable"])
        .says("Keystone cannot be reached");
}

#[test]
fn the_endpoint_type_is_honoured() {
    let scene = Scene::healthy();
    signed_in(scene.write_cloud_conf(json!({"interface": "internal"})).doctor("--cloud"), CLOUD_CONF);
    let paths: Vec<String> = scene.world.cloud.server.requests().into_iter().map(|request| request.path).collect();
    for path in [format!("/internal/v2.1/servers/{}", scene.instance), format!("/internal/v3/volumes/{}", scene.volume)]
    {
        assert!(paths.contains(&path), "{path}");
    }
    scene
        .write_cloud_conf(json!({"interface": "admin"}))
        .doctor("--cloud")
        .reports(&["cloud-endpoint-missing"])
        .says("Cinder");
}

#[test]
fn tls_is_verified_against_the_ca_file_or_else_the_systems_roots() {
    let (scene, untrusted) = (Scene::healthy(), ["cloud-certificate-untrusted"]);
    scene.write_cloud_conf(json!({"cacert": null, "verify": false})).doctor("--cloud").reports(&untrusted);
    let (fedora, debian) = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt");
    scene.root.write(fedora, &scene.world.keystone.authority);
    signed_in(scene.doctor("--cloud"), CLOUD_CONF);
    scene.root.remove(fedora).write(debian, &scene.world.keystone.authority);
    signed_in(scene.doctor("--cloud"), CLOUD_CONF);
    scene.root.write("/etc/hosts", "127.0.0.1 keystone.test other.test");
    scene
        .edit_cloud_conf("keystone.test", "other.test")
        .doctor("--cloud")
        .reports(&untrusted)
        .says("not valid for name");

    let other_authority = std::fs::read(scene.world.kubernetes.cluster.dir.join("pki/ca.crt")).unwrap();
    scene.write_cloud_conf(json!({})).root.write(CA_FILE, other_authority);
    scene.doctor("--cloud").reports(&untrusted).says("UnknownIssuer");
    scene.root.remove(CA_FILE);
    scene.doctor("--cloud").reports(&["cloud-unavailable"]).says("ca-file");
}

#[test]
fn host_names_resolve_by_dns_past_a_dead_server_and_a_truncated_answer() {
    let scene = Scene::healthy();
    scene.root.remove("/etc/hosts").write("/etc/resolv.conf", "nameserver 127.0.0.52\n");
    scene.doctor("--cloud").reports(&["cloud-unreachable"]).says("cannot resolve keystone.test");

    let (udp, tcp) = (UdpSocket::bind("127.0.0.53:53").unwrap(), TcpListener::bind("127.0.0.53:53").unwrap());
    std::thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((length, client)) = udp.recv_from(&mut buffer) {
            let is_known = buffer[..length].ends_with(b"\x08keystone\x04test\0\0\x01\0\x01");
            (buffer[2], buffer[3]) = if is_known { (0x83, 0x80) } else { (0x81, 0x83) };
            udp.send_to(&buffer[..length], client).unwrap();
            if is_known {
                let (mut stream, mut query) = (tcp.accept().unwrap().0, vec![0; 2 + length]);
                stream.read_exact(&mut query).unwrap();
                (query[1], query[4], query[9]) = (query[1] + 16, 0x81, 1);
                stream.write_all(&[&query[..], b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\x7f\0\0\x01"].concat()).unwrap();
            }
        }
    });
    scene
        .root
        .write("/etc/resolv.conf", "search corp\noptions ndots:5\nnameserver 127.0.0.52\nnameserver 127.0.0.53\n");
    signed_in(scene.doctor("--cloud"), CLOUD_CONF);
}

#[test]
fn an_answer_that_is_no_account_never_passes_for_one() {
    let scene = Scene::healthy();
    let (server, volume) = (format!("servers/{}", scene.instance), format!("volumes/{}", scene.volume));
    let answering = |resource: &str, status, body| {
        scene.world.cloud.answer(resource.into(), status, body);
        scene.doctor("--cloud")
    };
    answering(&volume, 503, json!({"error": {"message": "$TOKEN"}}))
        .reports(&["cloud-unreachable"])
        .blames("openstack");
    answering(&volume, 403, json!({})).reports(&["cloud-unavailable"]);
    answering(&format!("{server}/os-volume_attachments"), 200, json!({})).reports(&["cloud-unavailable"]);
    answering(&server, 404, json!({})).reports(&["server-not-found"]);
}
