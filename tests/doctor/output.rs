//! What a person sees.

use crate::scene::Scene;
use crate::support::process::finish;
use crate::support::volume_id;
use serde_json::json;
use std::process::Command;

#[test]
fn the_example_in_the_docs_is_real_output() {
    let scene = Scene::healthy();
    scene.unstage().list_in_status(false);
    let mut printed = scene.root.nova(&scene.command_line("--cloud")).exits(1).stdout;
    let number = scene.name.trim_start_matches("node-");
    for (own, documented) in [(&scene.volume, &*volume_id(1)), (&scene.instance, crate::support::INSTANCE)] {
        printed = printed.replace(own, documented);
    }
    for kind in ["node", "pvc", "db"] {
        printed = printed.replace(&format!("{kind}-{number}"), &format!("{kind}-1"));
    }
    // A longer number makes a column wider.
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words(include_str!("../../docs/doctor.md")).contains(&words(&printed)), "{printed}");
}

#[test]
fn colour_is_only_for_a_terminal() {
    let scene = Scene::healthy();
    let line = scene.unstage().command_line("");
    scene.root.nova(&line).exits(1).says("error volume-not-staged").never_says("\x1b");
    let on_a_terminal = |variables: &str| {
        let command = format!("{variables} {} --root {} {line}", crate::support::program(), scene.root.typed("/"));
        finish(Command::new("script").env_clear().args(["--quiet", "--return", "--command", &command, "/dev/null"]))
            .exits(1)
    };
    on_a_terminal("TERM=xterm").says("\x1b[1;31merror\x1b[0m volume-not-staged");
    on_a_terminal("TERM=xterm NO_COLOR=1").says("error volume-not-staged").never_says("\x1b");
}

#[test]
fn outside_text_cannot_steer_a_terminal_or_forge_a_line() {
    let (scene, text) = (Scene::healthy(), "x\u{1b}[2J\u{9b}\r\nforged\u{202e}");
    scene.name_server(text).cinder_says(text, &[text], json!({"availability_zone": text})).run_kubelet(&[text]);
    scene.world.kubernetes.set_status(&scene.objects.attachment, json!({"attachError": {"message": text}}));
    scene.root.virtio("vdc", text);
    scene.root.write(&format!("{}/{text}", crate::scene::STAGING), "");
    scene.mount(&[]);
    for options in ["--cloud", "--cloud --json"] {
        let printed = scene.root.nova(&scene.command_line(options)).exits(1).says("forged").stdout;
        assert!(!printed.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'), "{printed}");
        assert!(
            !printed.contains("\\u001b") && !printed.lines().any(|line| line.trim().starts_with("forged")),
            "{printed}"
        );
    }
}

#[test]
fn one_volume_can_be_named_in_any_of_its_ways() {
    let (scene, other) = (Scene::healthy(), volume_id(0x9003));
    scene.root.virtio("vdc", &other);
    scene.unstage().doctor("").reports(&["volume-not-staged", "link-missing"]);
    scene.doctor(&other).reports(&["link-missing"]);
    scene
        .root
        .drive_says(&crate::support::document(&scene.instance, &[(&scene.volume, "db")]))
        .reboot()
        .boot("")
        .exits(0);
    let persistent_volume = scene.objects.volume["metadata"]["name"].as_str().unwrap();
    for name in [persistent_volume, &scene.volume.to_uppercase(), &scene.volume[..20], "tag:db"] {
        let volumes = scene.doctor(name).reports(&["volume-not-staged"]).json()["volumes"].clone();
        assert_eq!((volumes.as_array().unwrap().len(), volumes[0]["id"].as_str()), (1, Some(&*scene.volume)));
    }
    for unknown in ["pvc-none", &volume_id(0x9005), &format!("--cloud {}", volume_id(0x9005))] {
        scene.doctor(unknown).exits(3).says("no view that was checked knows");
    }
}

#[test]
fn a_pod_or_a_claim_leads_to_its_volumes_alone() {
    let (scene, other) = (Scene::healthy(), volume_id(0x9006));
    scene.root.virtio("vdc", &other);
    scene.unstage().doctor("").reports(&["volume-not-staged", "link-missing"]);
    let pod = scene.objects.pod["metadata"]["name"].as_str().unwrap();

    for subject in ["pod/POD", "pod/default/POD", "pvc/POD-data", "persistentvolumeclaim/default/POD-data"] {
        let report = scene.doctor(&subject.replace("POD", pod)).reports(&["volume-not-staged"]).json();
        assert_eq!(report["volumes"].as_array().unwrap().len(), 1);
        assert_eq!(report["volumes"][0]["id"], scene.volume);
    }

    scene.doctor(&format!("pod/elsewhere/{pod}")).exits(3).says("run doctor on the node that has the pod");
    scene.doctor(&format!("pvc/{pod}")).exits(3).says("no claim called");
    scene.doctor(&format!("pod/{pod} --no-cluster")).exits(3).says("only the cluster knows");
}

#[test]
fn a_pod_without_a_cinder_volume_is_healthy_and_a_name_in_two_namespaces_is_not_guessed() {
    let scene = Scene::healthy();
    let mut twin = scene.objects.pod.clone();
    twin["metadata"]["namespace"] = "kube-public".into();
    twin["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "kube-public"}});
    scene.world.kubernetes.create(&account);
    scene.world.kubernetes.create(&twin);
    let pod = twin["metadata"]["name"].as_str().unwrap();

    let report =
        scene.unstage().doctor(&format!("pod/kube-public/{pod}")).finds_no_fault().says("no Cinder volume").json();
    assert_eq!(report["volumes"], json!([]));
    scene.doctor(&format!("pod/{pod}")).exits(2).says("in several namespaces");
}

#[test]
fn the_report_is_printed_though_no_view_knows_the_named_volume() {
    let scene = Scene::healthy();
    let name = scene.objects.volume["metadata"]["name"].as_str().unwrap();
    scene.doctor(name).finds_no_fault();
    scene.unstage().root.write(crate::support::units::KUBECONFIG, "{}");
    let report = scene.doctor(name).exits(3).says("no view that was checked knows").json();
    assert_eq!((&report["findings"][0]["id"], &report["volumes"]), (&json!("cluster-unavailable"), &json!([])));
    scene.root.nova(&scene.command_line(name)).exits(3).says("warning cluster-unavailable");
}

#[test]
fn every_documented_finding_has_a_test() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doctor")).unwrap();
    let mut tests: String = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    // Those of a failed or full filesystem need a real kernel.
    tests += include_str!("../guest/health.rs");

    let rows =
        include_str!("../../docs/doctor.md").split_once("\n## Findings").unwrap().1.split("\n## ").next().unwrap();
    let ids: Vec<&str> = rows.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    let untested: Vec<_> = ids.iter().filter(|id| !tests.contains(&format!("\"{id}\""))).collect();
    assert!(!ids.is_empty() && untested.is_empty(), "{untested:?}");
}
