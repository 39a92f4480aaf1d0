//! The formats of the first release.

use super::released;
use crate::config::Config;
use crate::services::holds::{self, Cause};
use crate::simulation::Node;
use crate::step_report::StepReport;
use crate::storage::mount::Target;
use crate::storage::mount::copy;
use crate::storage::mount::protect;
use std::fs;

fn mounting(path: &str) -> Config {
    let text = format!("volumes: {{a: {{tag: a, mount: {path}}}}}");
    Config::from_document(Some(&crate::formats::yaml::parse("", text.as_bytes()).unwrap())).unwrap()
}

#[test]
fn a_whole_copy_is_put_in_place_and_known_for_ours() {
    let (dir, _) = released("0.1/volume");
    let host = Node::host_at(dir.path());
    let targets = Target::all(&host, &mounting("/var/lib/etcd").volumes["a"]);

    assert!(copy::copy_once(&host, "/".as_ref(), &targets, 0, || Ok(())).unwrap());
    assert_eq!(fs::read_to_string(dir.path().join("member/db")).unwrap(), "copied before the power cut\n");
}

#[test]
fn an_endless_note_on_a_volume_is_refused() {
    let (dir, host) = released("0.1/volume");
    let origin = dir.path().join(copy::UNFINISHED).join("origin");
    fs::File::create(origin).unwrap().set_len(1 << 32).unwrap();

    let error = copy::copy_once(&host, "/".as_ref(), &[], 0, || Ok(())).unwrap_err();
    assert!(error.to_string().ends_with("larger than 1 MiB"));
}

#[test]
fn only_the_mount_point_that_was_dropped_is_forgotten() {
    let (_dir, host) = released("0.1/root");
    protect::lift_unclaimed(&host, &["/novanode-fixture/claimed".into()].into(), &mut StepReport::default()).unwrap();

    let kept = host.read_text("/var/lib/novanode/mount-points.json").unwrap().unwrap();
    assert!(kept.contains("/claimed") && !kept.contains("/dropped"), "{kept}");
}

#[test]
fn held_services_keep_their_reason() {
    let (_dir, host) = released("0.1/root");

    assert_eq!(holds::of(&host, "etcd.service").unwrap().cause, Cause::Gate);
    assert_eq!(holds::of(&host, "containerd.service").unwrap().cause, Cause::DiskPulled { was_enabled: true });
}
