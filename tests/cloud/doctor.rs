//! `novanode doctor` against the real Keystone, Nova and Cinder, and the commands that it prints, run as printed.

use crate::harness::{Server, Volume, openstack, sh};
use serde_json::Value;

/// Has `boot` write a cloud.conf with an application credential of the member's.
pub fn give_credentials(server: &Server) {
    let made = openstack(&format!("application credential create -f json {}", server.id));
    let made: Value = serde_json::from_str(&made).unwrap();
    let clouds = format!(
        "clouds:
  lab:
    auth_type: v3applicationcredential
    region_name: RegionOne
    auth:
      auth_url: http://192.0.2.1:5000/v3
      application_credential_id: {}
      application_credential_secret: {}",
        made["id"], made["secret"]
    );

    server.write("/etc/openstack/clouds.yaml", &clouds);
    server.write(
        "/etc/novanode/config.yaml.d/credentials.yaml",
        "cloud-config: {credentials: {clouds-yaml: /etc/openstack/clouds.yaml}}",
    );
    server.sh("novanode boot");
}

pub fn report(server: &Server, options: &str) -> Value {
    server.try_sh(&format!("novanode doctor --json {options}")).json()
}

/// The IDs of the errors and warnings.
pub fn alarms(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["severity"] != "info").map(|finding| finding["id"].as_str().unwrap()).collect()
}

/// The cloud was asked, it has each of the node's volumes here, and there is no error or warning.
#[track_caller]
pub fn assert_healthy(server: &Server) {
    let report = report(server, "--cloud");

    assert_eq!(report["views"]["cloud"]["server_name"], server.name, "{report:#}");
    assert!(alarms(&report).is_empty(), "{report:#}");
    let volumes = report["volumes"].as_array().unwrap();
    let is_here = |volume: &Value| volume["node"]["attached"] == true && volume["cloud"]["attached"] == true;
    assert!(!volumes.is_empty() && volumes.iter().all(is_here), "{report:#}");
}

/// Runs each `openstack` command that `doctor` prints for a finding, as the member, and returns what they printed.
#[track_caller]
pub fn paste_fix(server: &Server, options: &str, id: &str) -> String {
    let report = report(server, options);
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["id"] == id).unwrap_or_else(|| panic!("no {id} in {report:#}"));

    let steps = finding["fix"].as_str().unwrap().lines();
    let commands: Vec<&str> = steps.filter(|step| step.starts_with("openstack ")).collect();
    assert!(!commands.is_empty(), "no command in {finding:#}");

    let outputs: Vec<String> = commands.into_iter().map(paste).collect();
    outputs.join("\n")
}

/// In a shell with none of the harness's options.
#[track_caller]
fn paste(command: &str) -> String {
    sh(&format!("sh <<'END_OF_PASTE'\n{command}\nEND_OF_PASTE"))
}

/// Makes the kernel lose a disk that Nova still has attached, as a failed hot-plug does.
pub fn lose_disk(server: &Server, volume: &Volume) {
    server.sh(&format!(
        "device=$(realpath /sys/block/$(basename $(novanode volume path {} --wait 5m))/device)
         if [ -e $device/delete ]; then echo 1 >$device/delete; else basename $device >$device/driver/unbind; fi",
        volume.id
    ));
}

pub fn the_commands_for_a_cloud_that_was_not_asked_work(server: &Server, volume: &Volume) {
    let output = paste_fix(server, "", "cloud-not-checked");

    for text in [&server.name, "ACTIVE", &volume.id, "in-use"] {
        assert!(output.contains(text), "no {text} in {output}");
    }
}

/// An attach that Nova gave up leaves such a record.
pub fn the_fix_for_a_reserved_volume_works(server: &Server) {
    let volume = Volume::create("reserved");
    openstack(&format!("--os-volume-api-version 3.54 volume attachment create {} {}", volume.id, server.id));
    volume.await_status("reserved");

    paste_fix(server, &format!("--cloud {}", volume.id), "volume-stuck");
    volume.await_status("available");
}

pub fn the_fix_for_an_attachment_that_only_cinder_has_works(server: &Server) {
    let volume = Volume::create("only-in-cinder");
    attach_in_cinder_alone(server, &volume);

    paste_fix(server, &format!("--cloud {}", volume.id), "disk-missing");
    server.sh(&format!("novanode volume path {} --wait 5m", volume.id));
    volume.await_status("in-use");
    server.detach(&volume);
}

fn attach_in_cinder_alone(server: &Server, volume: &Volume) {
    let attachments = "openstack --os-volume-api-version 3.54 volume attachment";
    sh(&format!(
        "{attachments} complete $({attachments} create --connect --host cloud -f value -c ID {} {})",
        volume.id, server.id
    ));
    volume.await_status("in-use");
}

/// Such a volume never becomes `available`, so the fix has to wait for something else.
pub fn the_fix_for_a_lost_disk_that_is_shared_works(server: &Server, other: &Server) {
    let volume = Volume::create_with("shared", "--type multiattach");
    other.attach(&volume, None);
    server.attach(&volume, None);
    lose_disk(server, &volume);

    paste_fix(server, &format!("--cloud {}", volume.id), "disk-missing");
    server.sh(&format!("novanode volume path {} --wait 5m", volume.id));
    other.sh(&format!("novanode volume path {}", volume.id));
}
