//! Text from outside stays text. sh, systemd-escape and PyYAML read what is written.

use crate::support::process::{finish, run, tool};
use crate::support::root::Root;
use crate::support::{INSTANCE, document, volume_id};
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

/// What the config accepts in a path or a region.
const ON_ONE_LINE: [&str; 33] = [
    "a",
    "0",
    " ",
    "\"",
    "'",
    "\\",
    "$",
    "`",
    "#",
    ";",
    "=",
    "%n",
    "!",
    "é",
    "雲",
    "$(touch ran)",
    "[",
    "]",
    ": ",
    "- ",
    "~",
    "null",
    "{",
    "*",
    "&",
    "|",
    "\\x20",
    "$env{A}",
    "\u{202e}",
    "\u{200f}",
    "\u{2028}",
    "\u{fffe}",
    "\u{ffff}",
];
const CONTROLS: [&str; 9] = ["\n", "\r", "\t", "\0", "\x1b[2J", "\x7f", "\u{85}", "\u{9b}", "\nA=forged\n"];

fn text(rng: &mut fastrand::Rng, pieces: &[&str]) -> String {
    (0..rng.usize(1..5)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn any_text(rng: &mut fastrand::Rng) -> String {
    text(rng, &ON_ONE_LINE) + &text(rng, &CONTROLS) + &text(rng, &ON_ONE_LINE)
}

/// Debian's Python, which is the one that has the python3-yaml package.
fn read_by_pyyaml(file: &Path) -> Value {
    let script = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1], 'rb'))))";
    finish(Command::new("/usr/bin/python3").args(["-c", script]).arg(file)).exits(0).json()
}

#[test]
fn a_shell_reads_every_field_of_node_env_as_it_was_given() {
    let (node, mut rng) = (Root::new(), fastrand::Rng::with_seed(1));
    for _ in 0..25 {
        let fields = ["name", "hostname", "availability_zone", "project_id"].map(|key| (key, any_text(&mut rng)));
        let mut served = document(INSTANCE, &[]);
        fields.iter().for_each(|(key, value)| served[key] = value.as_str().into());
        node.drive_says(&served).boot("").exits(0);
        for (key, value) in fields {
            let expected = value.replace(|c: char| c.is_control() || c >= '\u{fffe}', " ");
            assert_eq!(node.variable(&format!("NOVANODE_{}", key.to_uppercase())), expected);
        }
        assert_eq!(node.read("/run/novanode/node.env").lines().count(), 9);
        assert!(!node.has("/ran"));
    }
}

#[test]
fn pyyaml_reads_what_is_printed_and_handed_to_k3s() {
    let (node, mut rng) = (Root::instance(), fastrand::Rng::with_seed(2));
    let volume = |n: u32| {
        let tag = format!("{n}{}", any_text(&mut rng)).chars().take(60).collect::<String>();
        (format!("v{n}"), json!({"tag": tag, "mount": format!("/srv/{n}/x{}", text(&mut rng, &ON_ONE_LINE))}))
    };
    let volumes: serde_json::Map<_, _> = (0..200).map(volume).collect();
    node.write("/printed", node.config(&json!({"volumes": volumes}).to_string()).nova("config check").exits(0).stdout);
    let read = read_by_pyyaml(&node.path("/printed"));
    for (name, volume) in &volumes {
        assert_eq!(
            [&read["volumes"][name]["tag"], &read["volumes"][name]["mount"]],
            [&volume["tag"], &volume["mount"]]
        );
    }

    let region = ON_ONE_LINE.concat().replace(['"', '\\'], "");
    node.config(&json!({"region": region, "kubelet": {"flavor": "k3s", "regional-provider-id": true}}).to_string());
    node.boot("").exits(0);
    let read = read_by_pyyaml(&node.path("/etc/rancher/k3s/config.yaml.d/zzz-novanode.yaml"));
    assert_eq!(read["kubelet-arg+"][0], format!("provider-id=openstack://{region}/{INSTANCE}"));
}

#[test]
fn a_mount_path_is_one_unit_name_in_a_drop_in() {
    let (node, mut rng) = (Root::new(), fastrand::Rng::with_seed(3));
    let paths: Vec<String> = (0..200).map(|n| format!("/{}{n}x", text(&mut rng, &ON_ONE_LINE))).collect();
    let binds: Value = paths.iter().zip(0..).map(|(path, n)| (format!("b{n}"), path.as_str())).collect();
    node.config(&json!({"volumes": {"a": {"tag": "a", "binds": binds, "required-by": "etcd"}}}).to_string());
    node.nova("gate install").exits(0);
    let units = run(tool("systemd-escape").args(["--path", "--suffix=mount"]).args(&paths));
    let mut units: Vec<&str> = units.split_whitespace().collect();
    units.sort_unstable();
    let order: String = units.iter().map(|unit| format!("After={unit}\nPartOf={unit}\n")).collect();
    let drop_in = node.read("/etc/systemd/system/etcd.service.d/zz-novanode.conf");
    assert!(drop_in.contains(&format!("[Unit]\n{order}\n[Service]\n")), "{drop_in}");
}

#[test]
fn a_tag_is_one_udev_property_and_one_file_name() {
    let (node, mut rng) = (Root::new(), fastrand::Rng::with_seed(4));
    let tag = |n: u32| (volume_id(n), format!("{}{n}", any_text(&mut rng).chars().take(50).collect::<String>()));
    let tagged: Vec<(String, String)> = (10..50).map(tag).collect();
    node.drive_says(&document(INSTANCE, &Vec::from_iter(tagged.iter().map(|(id, tag)| (&**id, &**tag)))));
    node.boot("").exits(0);
    for (n, (id, tag)) in tagged.iter().enumerate() {
        let properties = node.virtio(&format!("vd{n}"), id).properties();
        assert_eq!(Vec::from_iter(properties.keys().map(|key| &key[17..])), ["ID", "SERIAL", "TAG"]);
        let link = &properties["OPENSTACK_VOLUME_TAG"];
        assert!(link.chars().all(|c| c.is_alphanumeric() || "#+-.:=@_\\".contains(c)), "{link}");
        let decoded = run(Command::new("bash").args(["-c", "printf %b \"$0\"", link]));
        assert_eq!(&decoded, tag);
    }
}

#[test]
fn nothing_that_is_printed_can_steer_a_terminal() {
    let steers = |c: char| c.is_control() && c != '\n' || "\u{202e}\u{200f}\u{2028}".contains(c);
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 0..6 {
        let (node, id) = (Root::new(), volume_id(1));
        // The first round has every kind in it.
        let outside = if round == 0 { "\x1b\r\u{9b}\x7f\u{202e}\nA=forged".into() } else { any_text(&mut rng) };
        let short = |length: usize| outside.replace('\0', "").chars().take(length).collect::<String>();
        let mut served = document(INSTANCE, &[(&id, &short(60))]);
        ["name", "availability_zone"].iter().for_each(|key| served[key] = outside.as_str().into());
        let disk = node.drive_says(&served).virtio("vdb", &id);
        run(tool("mkfs.ext4").args(["-q", "-L", &short(4)]).arg(disk.image()));
        node.scsi("sda", &outside, &outside);
        let target = format!("/x{}", short(60).bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>());
        node.shows_mount(&disk.number, "/dev/vdb", &target);
        let record = json!({"driverName": "cinder.csi.openstack.org", "volumeHandle": id, "specVolID": outside});
        node.write("/var/lib/kubelet/plugins/kubernetes.io/csi/pv/a/vol_data.json", record.to_string());
        node.config(&json!({"volumes": {"a": {"id": id, "mount": "/srv/\u{202e}", "wait": "0s"}}}).to_string());
        for line in [
            "boot --dry-run DRIVE",
            "boot --dry-run --json DRIVE",
            "boot DRIVE",
            "identity DRIVE",
            "identity --json DRIVE",
            "config check",
            "volume list",
            "volume list --json",
            "volume probe a",
            "volume probe a --json",
            "volume path tag:none",
            &format!("volume path {}", volume_id(2)),
            "doctor DRIVE",
            "doctor --json DRIVE",
        ] {
            let finished = node.nova(&line.replace("DRIVE", &format!("--config-drive {}", node.drive())));
            let said = format!("{}{}", finished.stdout, finished.stderr);
            assert!(!said.is_empty() && (0..=4).contains(&finished.status), "{line}: {finished:?}");
            assert!(!said.contains(steers) && !said.contains("\nA=forged"), "{line}: {said:?}");
            if line == "identity --json DRIVE" {
                assert_eq!(finished.json()["name"], outside);
            }
        }
    }
}
