//! The stored formats that no command reads under `--root`. tests/cli opens the others.

use crate::config::Config;
use crate::services::holds::{self, Hold};
use crate::storage::Target;
use crate::storage::mount::copy;
use crate::storage::mount::protect;
use crate::sys::Host;
use crate::sys::write::{RunMode, Writer};
use crate::testing::host_with;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

fn released(part: &str) -> (TempDir, Host) {
    let (dir, host) = host_with(&[("/etc/machine-id", "6f1d0c7be2a94d35a8c4019e7b52f3d6\n")]);
    let fixture = format!("{}/tests/fixtures/0.1/{part}/.", env!("CARGO_MANIFEST_DIR"));
    assert!(Command::new("cp").arg("-r").arg(fixture).arg(dir.path()).status().unwrap().success());
    (dir, host)
}

fn mounting(path: &str) -> Config {
    let text = format!("volumes: {{a: {{tag: a, mount: {path}}}}}");
    Config::from_document(Some(&crate::formats::yaml::parse("", text.as_bytes()).unwrap())).unwrap()
}

#[test]
fn a_whole_copy_is_put_in_place_and_known_for_ours() {
    let ((dir, host), config) = (released("volume"), mounting("/var/lib/etcd"));
    let targets = Target::all(&host, &config.volumes["a"]);
    assert!(copy::copy_once(&host, dir.path(), &[&targets[0]]).unwrap());
    assert_eq!(fs::read_to_string(dir.path().join("member/db")).unwrap(), "copied before the power cut\n");
}

#[test]
fn an_endless_note_on_a_volume_is_refused() {
    let (dir, host) = released("volume");
    let origin = dir.path().join(copy::UNFINISHED).join("origin");
    fs::File::create(origin).unwrap().set_len(1 << 32).unwrap();
    assert!(copy::copy_once(&host, dir.path(), &[]).unwrap_err().to_string().ends_with("larger than 1 MiB"));
}

#[test]
fn only_the_mount_point_that_was_dropped_is_forgotten() {
    let (_dir, host) = released("root");
    let volumes = mounting("/novanode-fixture/claimed").volumes;
    protect::lift_unclaimed(&mut Writer::new(&host, RunMode::Act), &volumes).unwrap();
    let kept = host.read_text("/var/lib/novanode/mount-points.json").unwrap().unwrap();
    assert!(kept.contains("/claimed") && !kept.contains("/dropped"), "{kept}");
}

#[test]
fn held_services_keep_their_reason() {
    let (_dir, host) = released("root");
    assert!(holds::of(&host, "etcd.service") == Some(Hold::AtGate));
    assert!(holds::of(&host, "containerd.service") == Some(Hold::Stopped { was_enabled: true }));
}
