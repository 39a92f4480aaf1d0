//! `cloud-config --secret`.

use crate::fixtures::{CLOUDS, CLOUDS_PATH, FROM_CLOUDS, global, production, settings};
use crate::support::cluster::Cluster;
use crate::support::network::Network;
use crate::support::process::Finished;
use crate::support::root::Root;
use base64::Engine;

fn with_tls(keys: &str) -> Root {
    let root = Root::with_credentials(FROM_CLOUDS);
    root.write(CLOUDS_PATH, CLOUDS.replace("verify: true", &keys.replace(", ", "\n    ")));
    root
}

fn apply(cluster: &Cluster, printed: Finished, options: &[&str]) -> Finished {
    std::fs::write(cluster.dir.join("secret.yaml"), printed.exits(0).stdout).unwrap();
    cluster.kubectl(&[&["apply", "--filename=secret.yaml"], options].concat())
}

fn stored(cluster: &Cluster, namespace: &str, name: &str, key: &str) -> String {
    let secret = cluster.kubectl(&["get", "secret", "--output=json", "--namespace", namespace, name]).exits(0).json();
    let bytes = base64::engine::general_purpose::STANDARD.decode(secret["data"][key].as_str().expect(key));
    String::from_utf8(bytes.unwrap()).unwrap()
}

#[test]
fn the_api_server_takes_it_and_gives_back_the_same_files() {
    let root = with_tls("cacert: /pki/ca.crt, cert: /pki/apiserver.crt, key: /pki/apiserver.key");
    // The cluster's own certificates serve as the cloud's.
    let cluster = Cluster::start(&Network::enter(), &root.path("/"));
    apply(&cluster, root.run(&["cloud-config", "--secret"]), &[]).exits(0).says("secret/cloud-config created");
    let mut expected = production();
    expected
        .extend(settings("ca-file=/etc/config/ca.crt, cert-file=/etc/config/tls.crt, key-file=/etc/config/tls.key"));
    assert_eq!(global(&stored(&cluster, "kube-system", "cloud-config", "cloud.conf")), expected);
    for (key, path) in [("ca.crt", "/pki/ca.crt"), ("tls.crt", "/pki/apiserver.crt"), ("tls.key", "/pki/apiserver.key")]
    {
        assert_eq!(stored(&cluster, "kube-system", "cloud-config", key), root.read(path));
    }

    // Names that YAML would take for a number and a boolean, and a CA file the size of a system's bundle.
    cluster.kubectl(&["create", "namespace", "no"]).exits(0);
    let root = with_tls("cacert: /bundle.pem");
    let bundle = std::fs::read_to_string(cluster.dir.join("pki/ca.crt")).unwrap().repeat(400);
    root.write("/bundle.pem", format!("\u{feff}{bundle}"));
    let print = || root.run(&["cloud-config", "--secret", "--name=1.10", "--namespace=no"]).says("needs --server-side");
    apply(&cluster, print(), &[]).exits(1).says("annotations");
    apply(&cluster, print(), &["--server-side"]).exits(0);
    assert_eq!(stored(&cluster, "no", "1.10", "ca.crt"), bundle);
}

#[test]
fn a_file_that_would_stop_the_pod_is_refused() {
    let root = with_tls("cacert: /ca.pem");
    let print = || root.run(&["cloud-config", "--secret"]);
    print().fails_with("cannot add the ca-file: /ca.pem does not exist");
    root.write("/ca.pem", b"\x30\x82\x01");
    print().fails_with("no CERTIFICATE in PEM format");
    root.write("/ca.pem", format!("-----BEGIN CERTIFICATE-----{}", "A".repeat((1 << 20) - 50)));
    print().fails_with("at most 1 MiB");
}

#[test]
fn a_ca_is_looked_for_where_its_clouds_yaml_was() {
    let root = Root::new();
    root.write("/home/work/clouds.yaml", CLOUDS.replace("verify: true", "cacert: ca.pem"));
    root.write("/home/work/ca.pem", "-----BEGIN CERTIFICATE-----");
    root.at_a_prompt("--os-cloud production --secret", &[]).exits(0).says("ca.crt: ");
    root.config("cloud-config: {sections: {Global: {ca-file: /only/in/the/pod.pem}}}");
    assert!(!root.at_a_prompt("--os-cloud production --secret", &[]).exits(0).stdout.contains("ca.crt"));
}

#[test]
fn a_secret_without_a_login_comes_with_a_warning() {
    Root::new().run(&["cloud-config", "--secret"]).exits(0).says("holds no credentials");
}

#[test]
fn names_that_kubernetes_would_refuse_are_bad_usage() {
    for options in [
        "--name=a",
        "--secret --name=Cloud",
        "--secret --name=a..b",
        "--secret --namespace=a.b",
        "--secret --namespace=a-",
    ] {
        assert_eq!(Root::new().at_a_prompt(options, &[]).exits(2).stdout, "");
    }
}
