//! What a person sees: on a terminal, in a log and in the journal.

use crate::support::process::{finish, tool};
use crate::support::root::Root;
use crate::support::volume_id;
use serde_json::json;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

/// The README's config, on a kubeadm node.
fn control_plane() -> Root {
    let node = Root::instance();
    node.install_kubeadm().config(&format!(
        "region: RegionOne\nvolumes:\n  etcd:\n    id: {}\n    mount: /var/lib/etcd\n    format: if-blank\n    wait: 0",
        volume_id(1)
    ));
    node
}

#[test]
fn a_dry_run_of_a_small_config_fits_on_one_screen() {
    let node = control_plane();
    node.virtio("vdb", &volume_id(1));

    let finished = node.boot("--dry-run").exits(0).says("+region = \"RegionOne\"").says("would make ext4 on /dev/vdb");
    let screen = finished.stdout.clone() + &finished.stderr;
    assert!(screen.starts_with("dry run: nothing was written\n") && screen.lines().count() <= 22, "{screen}");

    node.boot("--dry-run -v").exits(0).says("/run/novanode/plan.json");
}

#[test]
fn boot_names_no_internal_file_and_no_service_that_is_not_installed() {
    let node = control_plane();
    node.virtio("vdb", &volume_id(1));

    let finished = node.boot("").exits(0).says("needed by kubelet.service");
    assert!(finished.stdout.starts_with("done; "), "{}", finished.stdout);
    finished.never_says("k3s").never_says("rke2").never_says("/novanode/").never_says("zz-novanode");
}

#[test]
fn an_error_is_given_once_and_a_wait_is_not_called_a_failure() {
    let finished = control_plane().boot("").exits(3).says("(disk-missing)").never_says("failed");

    assert!(finished.stdout.starts_with("not finished: volume etcd;"), "{}", finished.stdout);
    assert_eq!((finished.stdout + &finished.stderr).matches("is not attached").count(), 1);
}

#[test]
fn a_change_that_waits_for_a_reboot_is_not_called_a_failure() {
    let node = Root::as_released();
    node.config(&format!("volumes: {{etcd: {{id: {}, mount: /srv/elsewhere, wait: 0}}}}", volume_id(1)));

    node.boot("").exits(3).says("at reboot").never_says("failed").never_says("error");
    let report = node.boot("--json").exits(3).json();
    let step = report["steps"].as_array().unwrap().iter().find(|step| step["name"] == "volume etcd").unwrap();
    assert_eq!(json!([step["status"], step["reason"]]), json!(["skipped", "reboot-needed"]));
}

#[test]
fn a_wait_says_what_is_missing_and_for_how_long_and_a_log_gets_that_once() {
    let finished = Root::new().nova(&format!("volume path {} --wait 5s", volume_id(1))).exits(3);

    let finished = finished.says("s of at most 5s): ").says("safe to stop this with Ctrl-C").never_says("\r");
    assert_eq!(finished.stderr.matches("waiting for volume").count(), 1, "{}", finished.stderr);
}

#[test]
fn on_a_terminal_one_line_counts_the_seconds_and_is_erased_at_the_end() {
    let node = Root::new();
    let command =
        format!("{} --root {} volume path {} --wait 5s", crate::support::program(), node.typed("/"), volume_id(1));
    let shown = finish(tool("script").env("TERM", "xterm").args(["-qec", &command, "/dev/null"])).exits(3).stdout;

    let redrawn: Vec<&str> = shown.split("\r\x1b[K").skip(1).collect();
    let (last, counting) = redrawn.split_last().expect(&shown);
    assert!(counting.iter().all(|line| line.contains("of at most 5s") && !line.contains('\n')), "{shown:?}");
    assert!(!counting.is_empty() && last.starts_with("novanode: error: "), "{shown:?}");
}

#[test]
fn a_wait_for_another_run_has_the_time_too() {
    let node = control_plane();
    node.write("/run/novanode/locks/volume-etcd", "");
    let lock = File::open(node.path("/run/novanode/locks/volume-etcd")).unwrap();
    lock.lock().unwrap();

    let waiting = node.start("volume unmount etcd").waits_saying("Ctrl-C");
    lock.unlock().unwrap();
    waiting.finish().says("waiting for another run to finish with volume etcd (").says("s so far)");
}

#[test]
fn each_line_for_the_journal_has_its_priority_and_no_other_line_has() {
    let node = control_plane();
    let log_with = |stream_of: &str| {
        node.write("/log", "").write("/other", "");
        let stream = node.path(stream_of).metadata().unwrap();
        let mut command = node.command(&["boot", "-v", "--config-drive", &node.drive()]);
        command.env("JOURNAL_STREAM", format!("{}:{}", stream.dev(), stream.ino()));
        finish(command.stderr(File::create(node.path("/log")).unwrap())).exits(3);
        node.read("/log")
    };

    let journal = log_with("/log");
    assert!(journal.contains("\n<3>novanode: error: volume etcd") && journal.contains("\n<3>  "), "{journal}");
    assert!(journal.lines().all(|line| ["<3>", "<4>", "<6>", "<7>"].contains(&&line[..3])), "{journal}");
    assert!(!log_with("/other").contains("<3>"));
}

#[test]
fn the_volume_commands_keep_the_identitys_flags_out_of_their_help() {
    let node = Root::new();

    for command in ["list", "path", "probe", "mount", "adopt", "unmount", "grow"] {
        node.nova(&format!("volume {command} --help")).exits(0).never_says("--timeout").never_says("--metadata-url");
    }
    node.nova("boot --help").exits(0).says("Look this long for the instance's identity");
}

#[test]
fn doctor_fails_for_a_held_service_names_the_cause_and_keeps_its_notes_short() {
    let node = control_plane();
    node.boot("").exits(3);
    node.gate("kubelet.service").exits(3);
    let doctor = format!("doctor --config-drive {}", node.drive());

    let finished = node.nova(&doctor).exits(1).says("keeping kubelet.service from running: it waits for volume etcd (");
    assert!(finished.stdout.lines().next().unwrap().contains("errors, "), "{}", finished.stdout);
    finished.says("cluster-not-checked, cloud-not-checked").never_says("info cloud-not-checked");
    node.nova(&format!("{doctor} -v")).exits(1).says("info cloud-not-checked");
}
