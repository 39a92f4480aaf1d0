//! What `doctor` makes of the cloud.conf that another installer wrote.

use crate::support::root::Root;
use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// The findings about a cloud.conf with this text and mode, as their IDs and as text.
fn findings(name: &str, text: &str, mode: u32) -> (Vec<String>, String) {
    let (node, path) = (Root::instance(), format!("/etc/kubernetes/{name}"));
    node.write(&path, text);
    for (path, mode) in [("/etc", 0o755), ("/etc/kubernetes", 0o755), (&path, mode)] {
        fs::set_permissions(node.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    let report = node.nova(&format!("doctor --json --config-drive {}", node.drive())).json();
    assert_eq!(report["views"]["node"]["cloud_confs"].as_array().unwrap().len(), 1, "{name} was not read");

    let mut found = report["findings"].as_array().unwrap().clone();
    found.retain(|finding| finding["id"].as_str().unwrap().starts_with("cloud-conf-"));
    let ids = found.iter().map(|finding| finding["id"].as_str().unwrap().into()).collect();
    (ids, Value::from(found).to_string().replace("\\\"", "\""))
}

#[test]
fn an_installers_ordinary_file_raises_no_alarm() {
    for (installer, name, text) in [
        (
            "Magnum",
            "cloud-config-occm",
            "[Global]\nauth-url=https://k.example/v3\nuser-id=u\npassword=p\ntrust-id=t\n\
             [LoadBalancer]\nuse-octavia=True\nsubnet-id=\ncreate-monitor=True\nmonitor-delay=1m\n\
             [BlockStorage]\nbs-version=v2\n[Networking]\ninternal-network-name=private\n",
        ),
        (
            "kOps",
            "cloud.config",
            "[global]\nusername=\"\"\napplication-credential-id=\"a\"\napplication-credential-secret=\"s\"\n\n\
             [BlockStorage]\nbs-version=\nignore-volume-az=false\n",
        ),
        (
            "kubespray",
            "cloud_config",
            "[Global]\ndomain-id =\"default\"\n\n[BlockStorage]\nnode-volume-attach-limit=\"25\"\n",
        ),
        (
            "the in-tree provider",
            "cloud.conf",
            "[LoadBalancer]\nlb-version=v2\nnode-security-group=g\n[BlockStorage]\ntrust-device-path = no\n\
             [Metadata]\ndhcp-domain=novalocal\n",
        ),
        ("the KMS plugin", "cloud-config", "[Global]\nregion = Kim\u{2019}s\n\n[KeyManager]\nkey-id = 5b0c7e52\n"),
    ] {
        let (ids, said) = findings(name, text, 0o600);
        assert!(ids.is_empty(), "{installer}: {said}");
    }
}

#[test]
fn the_in_tree_providers_login_keys_are_named_and_are_no_secrets() {
    let text = "[Global]\nsecret-name=login\nsecret-namespace=kube-system\nkubeconfig-path=/etc/kubeconfig\n";
    let (ids, said) = findings("cloud.conf", text, 0o644);

    assert_eq!(ids, ["cloud-conf-key-ignored"]);
    for words in ["\"secret-name\"", "\"secret-namespace\"", "\"kubeconfig-path\"", "old in-tree provider"] {
        assert!(said.contains(words), "{words} in {said}");
    }
}

#[test]
fn an_unknown_key_is_named_unless_it_may_be_the_tail_of_a_secret() {
    let (_, said) = findings("cloud.conf", "[Global]\nregion=One\nvendor-quirk=on\n", 0o600);
    assert!(said.contains("\"vendor-quirk\""), "{said}");

    for lines in [
        "password=\nhunter2=b",
        "password a\nhunter2=b",
        "password=a\nb=c\nhunter2=d",
        "region=One\nhunter2",
        "region=One\nhunter2==",
    ] {
        let (ids, said) = findings("cloud.conf", &format!("[Global]\n{lines}\n"), 0o600);
        assert!(ids.contains(&"cloud-conf-key-ignored".into()) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_name_with_a_no_break_space_is_pointed_out() {
    let (ids, said) = findings("cloud.conf", "[Global]\npassword=a\u{a0}b\ntenant-name=my\u{a0}lab\n", 0o600);

    assert_eq!(ids, ["cloud-conf-look-alike"]);
    assert!(said.contains("line 3: tenant-name holds a no-break space") && !said.contains("password"), "{said}");
}
