//! cloud.conf as other people write it.

use crate::scene::Scene;
use crate::support::node::CLOUD_CONF;
use crate::support::process::finish;
use crate::support::root::Root;
use crate::world::{World, provided};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

#[test]
fn each_mistake_is_told_from_its_correct_twin() {
    let scene = Scene::healthy();
    for (right, wrong, id, evidence) in [
        ("[Global]\n", "\u{feff}[Global]\n", "cloud-conf-bom", "EF BB BF"),
        ("[Global]\nauth-url=x", "[Global]\nauth_url=x", "cloud-conf-invalid", "write auth-url for auth_url"),
        ("[Global]\ntenant-id=x", "[Global]\nproject-id=x", "cloud-conf-key-ignored", "tenant-id"),
        (
            "[Global]\npassword=\"a#hunter2\"",
            "[Global]\npassword=a#hunter2",
            "cloud-conf-value-cut",
            "line 2: password",
        ),
        ("[Global]\npassword=hunter2 ; note", "[Global]\npassword=hunter2;x", "cloud-conf-value-cut", "double quotes"),
        ("[Global]\nuse-clouds=no", "[Global]\nuse-clouds=maybe", "cloud-conf-invalid", "needs true or false"),
        ("[Global]\npassword=a\\\nhunter2=", "[Global]\npassword=a\nhunter2=", "cloud-conf-key-ignored", "line 3"),
        ("[Global]\npassword=a\\\nhunter2=xy", "[Global]\npassword=a\nhunter2=xy", "cloud-conf-key-ignored", "line 3"),
        ("[Global]\nusername=a", "[Global]\nusrename=a", "cloud-conf-key-ignored", "usrename"),
        ("[Global]\nusername=a b", "[Global]\nusername=a\u{a0}b", "cloud-conf-look-alike", "no-break space"),
        ("[Global]\nregion=a", "[Global]\nregion-name=a", "cloud-conf-key-ignored", "region-name"),
        ("[Global]\nusername=a password=hunter2", "[Global]\npassword hunter2", "cloud-conf-invalid", "expected `=`"),
        ("[LoadBalancer]\nuse-octavia=true", "[Global]\nhunter2_x=y", "cloud-conf-invalid", "line 2"),
    ] {
        scene.root.write(CLOUD_CONF, right);
        scene.doctor("").finds_no_fault();
        scene.root.write(CLOUD_CONF, wrong);
        scene.doctor("").reports(&[id]).says(evidence);
    }
}

#[test]
fn the_printed_command_removes_the_byte_order_mark_from_a_file_of_the_csi_chart() {
    let (scene, path) = (Scene::healthy(), "/etc/config/cloud.conf");
    scene.root.write(path, "\u{feff}[Global]\n");
    let found = scene.doctor("").reports(&["cloud-conf-bom"]).json();
    let command = found["findings"][0]["fix"].as_str().unwrap().replace(path, &scene.root.typed(path));
    finish(Command::new("sh").args(["-c", &command])).exits(0);
    scene.doctor("").finds_no_fault();
}

#[test]
fn a_url_that_is_cut_within_its_password_is_not_shown() {
    let scene = Scene::healthy();
    scene.root.write(CLOUD_CONF, "[Global]\nauth-url=\"http://u:hunter2#x@127.0.0.1:1/v3\"\n");
    scene.doctor("").finds_no_fault().says("http://127.0.0.1:1/v3");
    scene.root.write(CLOUD_CONF, "[Global]\nauth-url=http://u:hunter2#x@127.0.0.1:1/v3\nuser-id=u\npassword=p4ss\n");
    scene.doctor("").reports(&["cloud-conf-value-cut"]).never_says("hunter2");
    scene.doctor("--cloud").reports(&["cloud-conf-value-cut", "cloud-unavailable"]).never_says("hunter2");
}

#[test]
fn everyone_can_read_the_secrets() {
    let scene = Scene::healthy();
    let chmod =
        |path: &str, mode| fs::set_permissions(scene.root.path(path), fs::Permissions::from_mode(mode)).unwrap();
    [("/etc", 0o755), ("/etc/kubernetes", 0o700), (CLOUD_CONF, 0o644)]
        .into_iter()
        .for_each(|(path, mode)| chmod(path, mode));
    scene.doctor("").finds_no_fault();
    chmod("/etc/kubernetes", 0o755);
    scene.doctor("").reports(&["cloud-conf-exposed"]).says("password is set");
    scene.root.write(CLOUD_CONF, "[Global]\nregion = RegionOne\n");
    scene.doctor("").finds_no_fault();
}

#[test]
fn random_files_are_read_as_gos_parser_reads_them() {
    World::enter();
    let starts =
        ["[Global]\nusername", "[global] ;c\r\n USERNAME =", "[Global]\nusername=a", "[Global", "[ Global \"a"];
    let pieces = [
        "a",
        "b",
        "é",
        "n",
        "t",
        "=",
        " ",
        " ",
        "\t",
        "\r",
        "\n",
        "\"",
        "\"",
        "\\",
        "\\\n",
        "\\\"",
        "#",
        ";",
        "]",
        "_",
        "'",
        "\"x y\"",
        "\nusername=",
        "\n[Global]\n",
    ];
    let (root, mut rng, mut accepted) = (Root::new(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..600 {
        let start = starts[rng.usize(..starts.len())].to_owned();
        let text = (0..rng.usize(..7)).fold(start, |text, _| text + pieces[rng.usize(..pieces.len())]);
        root.write(CLOUD_CONF, &text);
        let go =
            finish(Command::new(provided("NOVANODE_READ_GCFG")).stdin(fs::File::open(root.path(CLOUD_CONF)).unwrap()));
        let ours = root.nova("doctor --json");
        // Go also exits with 2 where it panics, which stops a controller just as well.
        let is_fatal = go.status == 1 || go.stderr.contains("panic");
        assert_eq!(ours.stdout.contains("cloud-conf-invalid"), is_fatal, "{text:?}: {}", go.stderr);
        if go.status == 0 {
            let settings = ours.json()["views"]["node"]["cloud_confs"][0]["settings"].as_array().unwrap().clone();
            let last = settings.iter().rfind(|setting| setting["subsection"].is_null());
            let theirs = go.json()["Global"][""]["Username"].as_str().unwrap_or_default().to_owned();
            let shown = theirs.replace('\n', "\\n").replace('\t', "\\t");
            let value = last.map_or("", |setting| setting["value"].as_str().unwrap());
            let is_masked = value == "********" && ours.stdout.contains("cloud-conf-value-cut");
            assert!(value == shown || is_masked, "{text:?}: {value:?} is not {shown:?}");
            accepted += 1;
        }
    }
    assert!((100..500).contains(&accepted), "{accepted} files were valid, so one outcome is hardly tried");
}
