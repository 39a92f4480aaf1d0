//! Every command against damaged state, a closed pipe, and a root that is full, read-only or not the caller's.

use crate::confined::Confined;
use crate::support::process::{Finished, finish, run};
use crate::support::root::Root;
use crate::support::units::KUBELET;
use crate::support::{INSTANCE, document, volume_id};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

/// `DRIVE` stands for the option that names the config drive.
const COMMANDS: [&str; 26] = [
    "boot DRIVE",
    "boot --dry-run --json DRIVE",
    "provider-id DRIVE",
    "identity --json DRIVE",
    "cloud-config",
    "config check",
    "completions bash",
    "doctor --no-cluster DRIVE",
    "volume list",
    "volume path etcd",
    "volume path tag:data",
    "volume probe etcd",
    "volume mount etcd",
    "volume mount etcd --dry-run",
    "volume unmount etcd",
    "volume grow etcd --dry-run",
    "udev identify /devices/pci0000:00/virtio-vdc/block/vdc",
    "udev event",
    "gate install",
    "gate check kubelet.service",
    "gate check etcd.service",
    "gate stopped etcd.service",
    "uninstall",
    "package installed",
    "package removing",
    "--help",
];
const LEDGER: &str = "/var/lib/novanode/volumes.json";

fn node() -> Root {
    let node = Root::as_released();
    let volume = format!("id: {}, mount: /var/lib/etcd, required-by: etcd, format: if-blank, wait: 0s", volume_id(1));
    node.config(&format!("region: RegionTwo\nvolumes: {{etcd: {{{volume}}}}}"));
    node.drive_says(&document(INSTANCE, &[(&volume_id(2), "data")]));
    node
}

fn command(node: &Root, line: &str) -> Command {
    let line = line.replace("DRIVE", &format!("--config-drive {}", node.drive()));
    let mut command = node.command(&line.split(' ').collect::<Vec<_>>());
    command.envs([("DEVPATH", "/devices/pci0000:00/virtio-vdb/block/vdb"), ("ACTION", "change"), ("SEQNUM", "1")]);
    command
}

/// No signal ended it, it did not panic, and it did not write to a disk.
#[track_caller]
fn survives(node: &Root, command: &mut Command) -> Finished {
    let finished = node.keeps("/dev", || finish(command));
    assert!((0..=4).contains(&finished.status) && !finished.stderr.contains("panicked"), "{command:?}: {finished:#?}");
    finished
}

fn statuses_when_all_is_well() -> [(&'static str, i32); COMMANDS.len()] {
    COMMANDS.map(|line| {
        let node = node();
        (line, survives(&node, &mut command(&node, line)).status)
    })
}

fn contents(node: &Root) -> BTreeMap<PathBuf, String> {
    node.files("/").into_iter().map(|(path, file)| (path, file.text)).filter(|(_, text)| !text.is_empty()).collect()
}

fn chmod(node: &Root, mode: &str, dirs: &[&str]) {
    run(Command::new("chmod").args(["-R", mode]).args(dirs.iter().map(|dir| node.path(dir))));
}

#[test]
fn a_closed_pipe_leaves_no_volume_mounted_and_undeclared() {
    let node = Root::instance();
    node.virtio("vdb", &volume_id(1));
    let line =
        format!("volume mount {} /srv/data --format if-blank --persist --config-drive {}", volume_id(1), node.drive());
    let mut command = node.command(&line.split(' ').collect::<Vec<_>>());
    survives(&node, command.stdout(closed_pipe())).exits(1).says("Broken pipe");
    node.gate(KUBELET).exits(3).says("volume data");
}

/// Each command either ends as it would have, or names the file.
fn with_each_state_file(damage: fn(&str) -> String, is_kept: bool) {
    let (healthy, sample) = (statuses_when_all_is_well(), node());
    let paths = contents(&sample).into_iter().filter(|(_, text)| text.starts_with("{\n  \"version\": 1,"));
    let files: Vec<String> =
        paths.map(|(path, _)| format!("/{}", path.strip_prefix(sample.path("/")).unwrap().display())).collect();
    assert_eq!(files.len(), 14);
    let mut unexplained = Vec::new();
    for (file, (line, status)) in files.iter().flat_map(|file| healthy.map(|case| (file, case))) {
        let node = node();
        let damaged = damage(&node.read(file));
        let finished = survives(node.write(file, &damaged), &mut command(&node, line));
        if finished.status != status && !finished.stdout.contains(file) && !finished.stderr.contains(file) {
            unexplained.push(format!("{file}, {line}: {status} became {}: {}", finished.status, finished.stderr));
        }
        let is_cleared =
            matches!(line, "uninstall" | "package removing") && file.starts_with("/run") && !node.has(file);
        assert!(!is_kept || is_cleared || node.read(file) == damaged, "`{line}` replaced {file}");
    }
    assert!(unexplained.is_empty(), "{unexplained:#?}");
}

fn cut(text: &str) -> String {
    text[..text.len() / 2].into()
}

fn newer(text: &str) -> String {
    text.replace("\"version\": ", "\"version\": 9")
}

#[test]
fn a_state_file_that_was_cut_is_named_wherever_it_matters() {
    with_each_state_file(cut, false);
}

#[test]
fn a_state_file_of_a_later_release_is_named_and_never_replaced() {
    with_each_state_file(newer, true);
}

#[test]
fn state_that_cannot_be_read_opens_no_gate_and_permits_no_format() {
    for (damage, why) in [(cut as fn(&str) -> String, "is damaged"), (newer, "upgrade novanode")] {
        for (file, unit) in [
            ("/run/novanode/plan.json", "etcd.service"),
            ("/run/novanode/volumes/etcd.json", "etcd.service"),
            ("/run/novanode/identity.json", KUBELET),
            ("/var/lib/kubelet/pki/novanode-instance.json", KUBELET),
        ] {
            let node = node();
            node.run(&["gate", "check", unit]).exits(0);
            assert_ne!(node.write(file, damage(&node.read(file))).run(&["gate", "check", unit]).says(why).status, 0);
        }
        let node = node();
        node.write(LEDGER, damage(&node.read(LEDGER))).reboot().remove("/proc");
        node.nova("volume mount etcd --dry-run").exits(4).says(LEDGER).says(why);
    }
}

#[test]
fn doctor_names_damaged_state_before_it_is_needed() {
    for file in [LEDGER, "/var/lib/novanode/plan.json"] {
        let node = node();
        let doctor = || finish(&mut command(&node, "doctor --no-cluster DRIVE"));
        doctor().never_says(file);
        node.write(file, cut(&node.read(file)));
        doctor().says(&format!("{file} is damaged"));
    }
}

#[test]
fn boot_mends_what_was_cut_and_can_be_learned_again() {
    let node = node();
    let files = ["plan", "identity", "tags", "volume-ids"].map(|name| format!("/var/lib/novanode/{name}.json"));
    let files = [&files[..], &["/run/novanode/plan.json".into(), "/run/novanode/identity.json".into()]].concat();
    for file in &files {
        node.write(file, cut(&node.read(file)));
    }
    node.boot("").exits(0);
    assert!(files.iter().all(|file| node.read(file).ends_with("}\n")));
    node.gate(KUBELET).exits(0);
    node.nova("volume path tag:data").prints("/dev/vdc");
}

fn closed_pipe() -> std::io::PipeWriter {
    let (reader, writer) = std::io::pipe().unwrap();
    // Closing our end is not enough: a child that another test is starting may hold it for a moment.
    drop(reader);
    crate::support::eventually("the pipe is closed", || std::io::Write::write(&mut &writer, b"x").err());
    writer
}

#[test]
fn a_closed_pipe_costs_only_the_output() {
    for line in COMMANDS {
        let [open, no_stdout, no_stderr] = [node(), node(), node()];
        let usual = survives(&open, &mut command(&open, line));
        let finished = survives(&no_stdout, command(&no_stdout, line).stdout(closed_pipe()));
        if usual.stdout.is_empty() || line == "--help" {
            finished.exits(usual.status);
        } else {
            finished.exits(1).says("cannot write to standard output: Broken pipe");
        }
        let finished = survives(&no_stderr, command(&no_stderr, line).arg("-v").stderr(closed_pipe()));
        let verbose = node();
        let usual = survives(&verbose, command(&verbose, line).arg("-v"));
        assert_eq!(finished.exits(usual.status).stdout.lines().count(), usual.stdout.lines().count(), "{line}");
        for node in [no_stdout, no_stderr] {
            assert_eq!(node.read("/etc/kubernetes/cloud.conf"), open.read("/etc/kubernetes/cloud.conf"), "{line}");
        }
    }
}

/// Each command either ends as it would have, or gives the cause, and every file is as it was.
fn with_no_way_to_write(cause: &str, confine: impl Fn(&Root, &mut Command)) {
    for (line, status) in statuses_when_all_is_well() {
        let node = node();
        let (before, mut command) = (contents(&node), command(&node, line));
        confine(&node, &mut command);
        let finished = finish(&mut command);
        chmod(&node, "u+rwX", &["/"]);
        assert!((0..=4).contains(&finished.status), "{line}: {finished:#?}");
        if finished.status != status || line == "boot DRIVE" {
            assert_ne!(finished.says(cause).status, 0, "{line}");
        }
        assert_eq!(contents(&node), before, "{line}");
        assert!(node.files("/").keys().all(|path| !path.to_string_lossy().ends_with("-new")), "{line}");
    }
}

#[test]
fn a_full_disk_is_reported_and_costs_no_file() {
    with_no_way_to_write("File too large", |_, command| _ = command.without_space());
}

#[test]
fn a_caller_who_may_only_read_is_told_so() {
    with_no_way_to_write("Permission denied", |node, command| {
        chmod(node, "a-w", &["/"]);
        command.without_privilege();
    });
}

#[test]
fn a_caller_who_may_not_even_read_is_told_so() {
    with_no_way_to_write("Permission denied", |node, command| {
        run(Command::new("chmod")
            .arg("0")
            .args(["/etc/novanode", "/var/lib", "/run", "/dev"].map(|dir| node.path(dir))));
        command.without_privilege();
    });
}

/// Apart from the others, since it copies the program each time that it works.
#[test]
fn an_install_on_a_full_disk_leaves_no_part_of_a_file() {
    let node = node();
    let before = contents(&node);
    finish(command(&node, "install").without_space()).exits(1).says("File too large");
    assert_eq!(contents(&node), before);
    assert!(node.files("/").keys().all(|path| !path.to_string_lossy().ends_with("-new")));
}

#[test]
fn with_a_read_only_root_disk_the_gates_go_up_in_run_and_the_kubelet_can_start() {
    let node = node();
    let dirs = ["/etc", "/var"].map(|dir| node.path(dir));
    node.reboot();
    run(Command::new("find").args(dirs).args(["-type", "d", "-exec", "chmod", "a-w", "{}", "+"]));
    let confined = |line: &str| finish(command(&node, line).without_privilege());
    let results = [confined("gate install"), confined("boot DRIVE"), confined("gate check kubelet.service")];
    chmod(&node, "u+w", &["/"]);
    let [install, boot, gate] = results;
    install.exits(1).says("Permission denied");
    boot.says("cannot write /etc/kubernetes/cloud.conf").says("Permission denied");
    gate.exits(0);
    assert!(node.read("/run/systemd/system/kubelet.service.d/zz-novanode.conf").contains("gate check"));
    assert!(node.read("/run/novanode/kubelet.env").contains(INSTANCE));
}
