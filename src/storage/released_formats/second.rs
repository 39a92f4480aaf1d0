//! The formats that are new or changed in the second release.

use super::released;
use crate::fuzzing::disk_with;
use crate::identity::{CURRENT, last_known};
use crate::node_ip::NodeIp;
use crate::services::snapshot::IDENTITY_FAILURE;
use crate::services::{event_units, holds};
use crate::state::applied_config;
use crate::storage::block::probe::Labels;
use crate::storage::history::MountHistory;
use crate::storage::layer::luks::Mark;
use crate::storage::layer::note::{Note, Place};
use crate::storage::select::csi;
use crate::storage::select::local::stamp;
use crate::storage::select::tags::Tags;
use crate::storage::status::VolumeStatus;
use crate::sys::Host;
use serde::Serialize;
use serde_json::Value;
use std::fs;

fn stored(host: &Host, path: &str) -> Value {
    serde_json::from_slice(&host.read(path).unwrap().unwrap()).unwrap()
}

/// Whether `now` has all that `then` had. It may have further keys.
fn has_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, value)| now.get(key).is_some_and(|now| has_all_of(now, value)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| has_all_of(now, then))
        }
        _ => now == then,
    }
}

/// Asserts that nothing in a file was lost in reading it.
#[track_caller]
fn assert_whole(host: &Host, path: &str, read: impl Serialize) {
    let mut then = stored(host, path);
    then.as_object_mut().unwrap().remove("version");
    let now = serde_json::to_value(read).unwrap();

    assert!(has_all_of(&now, &then), "{path} was read as {now}");
}

#[test]
fn both_configs_and_each_volumes_status_open_whole() {
    let (_dir, host) = released("second/root");
    let in_force = applied_config::in_force(&host).unwrap().unwrap();
    let saved = applied_config::for_later_boots(&host).unwrap().unwrap();

    for (dir, applied) in [("/run", &*in_force), ("/var/lib", &saved)] {
        let file = stored(&host, &format!("{dir}/novanode/plan.json"));
        assert!(has_all_of(&applied.config.to_stored().unwrap(), &file["config"]), "{dir}");
        assert_eq!(applied.digest.as_deref(), file["digest"].as_str());
    }

    assert_eq!(in_force.config.volumes.len(), 5);
    for (name, volume) in &in_force.config.volumes {
        assert_whole(&host, &format!("/run/novanode/volumes/{name}.json"), VolumeStatus::load(&host, name, volume));
    }
}

#[test]
fn the_identity_and_what_goes_with_it_open_whole() {
    let (_dir, host) = released("second/root");
    let config = applied_config::config_in_force(&host).unwrap().unwrap();
    let instance = last_known(&host).unwrap();

    assert_whole(&host, "/run/novanode/identity.json", CURRENT.load(&host).unwrap());
    assert_whole(&host, "/run/novanode/identity-failure.json", IDENTITY_FAILURE.load(&host).unwrap());
    assert_whole(&host, "/var/lib/novanode/tags.json", Tags::load(&host));
    for dir in ["/run", "/var/lib"] {
        assert_whole(&host, &format!("{dir}/novanode/node-ip.json"), NodeIp::on_record(&host, &config, instance));
    }
}

#[test]
fn the_history_and_the_holds_open_whole() {
    let (_dir, host) = released("second/root");
    assert_whole(&host, "/var/lib/novanode/volumes.json", MountHistory::load(&host).unwrap());

    let all = holds::all(&host).unwrap();
    assert_eq!(all.len(), 3);
    for (unit, hold) in all {
        assert_whole(&host, &format!("/run/novanode/held/{unit}"), hold);
    }
}

#[test]
fn what_was_noted_for_udev_still_counts() {
    let (_dir, host) = released("second/root");
    let record = host.path("/data/kubelet/plugins/kubernetes.io/csi/pv/a/vol_data.json");
    let content =
        serde_json::json!({"driverName": csi::DRIVER, "volumeHandle": "c1de0009-4b6d-4f38-a5c0-91d2e3f40009"});
    fs::create_dir_all(record.parent().unwrap()).unwrap();
    fs::write(record, content.to_string()).unwrap();

    assert_eq!(csi::records_for_udev(&host).len(), 1);
    assert_eq!(event_units::shared_unit(&host).unwrap(), "novanode-event@70159800-shared.service");
}

#[test]
fn the_notes_and_marks_on_disks_are_known_for_the_same_volume() {
    let (_dir, node) = released("second/root");
    let selector = &applied_config::in_force(&node).unwrap().unwrap().config.volumes["fast"].selector;
    let volume = stamp::id_of(&last_known(&node).unwrap(), selector);
    let (_dir, parts) = released("second/volume");

    // On a disk of one MiB, both places are at the start.
    for (file, place, members) in [("/stripe-note", Place::Head, 2), ("/luks-note", Place::Tail, 1)] {
        let disk = disk_with(&parts.read(file).unwrap().unwrap(), 1 << 20);
        assert_eq!(Note::read(&disk, 1 << 20, place).unwrap(), Some(Note { volume: volume.clone(), members }));
    }

    let text = parts.read_text("/luks-labels").unwrap().unwrap();
    let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).map(String::from);
    let labels =
        Labels { kind: value("TYPE="), uuid: value("UUID="), label: value("LABEL="), subsystem: value("SUBSYSTEM=") };
    assert!(stamp::is_on(labels.uuid.as_deref(), &volume));
    assert_eq!(Mark::of(&labels, &volume), Mark { is_new: true, has_random_key: true });
}
