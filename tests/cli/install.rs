//! `install`, and what the packages' scripts call.

use crate::support::process::{Finished, finish};
use crate::support::root::Root;
use crate::support::units::KUBELET;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

pub const UNITS: &str = "/etc/systemd/system";
const SERVICE: &str = "/etc/systemd/system/novanode.service";

/// The units, rules and links in the packages' list: source and destination.
fn packaged() -> Vec<(String, String)> {
    let rows = include_str!("../../packaging/files").lines().filter(|line| !line.starts_with('#'));
    let rows = rows.filter_map(|line| Some((line.split_whitespace().nth(1)?, line.split_whitespace().nth(2)?)));
    let is_placed = |path: &str| path.starts_with("/usr/lib/systemd/") || path.starts_with("/usr/lib/udev/");
    rows.filter(|(_, path)| is_placed(path)).map(|(source, path)| (source.into(), path.into())).collect()
}

fn source_text(source: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(source)).unwrap()
}

impl Root {
    pub fn unpack_package(&self) -> &Self {
        for (source, path) in packaged().into_iter().filter(|(source, _)| !source.starts_with("..")) {
            self.write(&path, source_text(&source));
        }
        self
    }

    pub fn install_package(&self) -> Finished {
        self.unpack_package().nova("package installed").exits(0)
    }

    pub fn remove_package(&self) -> Finished {
        let finished = self.nova("package removing").exits(0);
        packaged().iter().filter(|(_, path)| self.has(path)).for_each(|(_, path)| _ = self.remove(path));
        finished
    }

    /// All but directories, as system paths.
    pub fn names_below(&self, dir: &str) -> BTreeSet<String> {
        let paths = self.files(dir).into_keys().filter(|path| !path.symlink_metadata().unwrap().is_dir());
        paths.map(|path| format!("/{}", path.strip_prefix(self.path("/")).unwrap().display())).collect()
    }

    fn program_of_the_gate(&self) -> String {
        let gate = self.read(&format!("{UNITS}/{KUBELET}.d/zz-novanode.conf"));
        gate.split_once("ExecStartPre=+").unwrap().1.split(' ').next().unwrap().into()
    }
}

#[test]
fn it_places_what_the_packages_hold_and_a_binary_that_lasts() {
    let root = Root::new();
    root.nova("install").exits(0).says("/usr/local/bin/novanode");
    let in_etc = |path: &str| path.replace("/usr/lib/", "/etc/");
    assert_eq!(root.names_below("/etc"), packaged().iter().map(|(_, path)| in_etc(path)).collect());
    for (source, path) in packaged() {
        if source.starts_with("..") {
            assert_eq!(fs::read_link(root.path(&in_etc(&path))).unwrap(), Path::new(&source));
        } else {
            let wanted = source_text(&source).replace("/usr/bin/novanode", "/usr/local/bin/novanode");
            assert_eq!(root.read(&in_etc(&path)).split_once('\n').unwrap().1, wanted);
        }
    }
    let program = root.path("/usr/local/bin/novanode");
    assert_eq!(program.metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert!(fs::read(program).unwrap().starts_with(b"\x7fELF"));
    root.keeps("/", || root.nova("install").exits(0).says("nothing changed"));
}

#[test]
fn a_new_binary_replaces_the_installed_one_where_it_is() {
    let root = Root::new();
    root.nova("install").exits(0);
    root.write(SERVICE, root.read(SERVICE).replace("/usr/local/bin", "/opt/bin")).write("/opt/bin/novanode", "old");
    let dropped = format!("{UNITS}/novanode-dropped.service");
    root.write(&dropped, root.read(SERVICE)).write(&format!("{UNITS}/novanode-mine.service"), "[Service]\n");
    root.nova("install").exits(0).says("/opt/bin/novanode");
    assert!(fs::read(root.path("/opt/bin/novanode")).unwrap().starts_with(b"\x7fELF"));
    assert!(root.read("/etc/udev/rules.d/62-novanode.rules").contains("\"/opt/bin/novanode udev identify"));
    assert!(!root.has(&dropped) && root.has(&format!("{UNITS}/novanode-mine.service")));
}

#[test]
fn a_wrapper_in_a_drop_in_is_not_taken_for_the_program() {
    for command in ["/usr/bin/env A=1 /usr/local/bin/novanode boot", "/bin/sh -c 'exec /usr/local/bin/novanode boot'"] {
        let root = Root::instance();
        root.install_kubeadm().write("/usr/bin/env", "env").write("/bin/sh", "sh").nova("install").exits(0);
        root.write(&format!("{SERVICE}.d/mine.conf"), format!("[Service]\nExecStart=\nExecStart={command}\n"));
        root.boot("").exits(0);
        assert_eq!(root.program_of_the_gate(), "/usr/local/bin/novanode");
        root.keeps("/", || root.nova("install").exits(0));
    }
}

#[test]
fn it_replaces_nobodys_file_or_mask() {
    let root = Root::new();
    root.write(SERVICE, "[Service]\n").nova("install").exits(4).says(SERVICE);
    symlink("/dev/null", root.remove(SERVICE).path(SERVICE)).unwrap();
    root.nova("install").exits(4).says(SERVICE);
    assert_eq!(root.names_below("/etc"), [SERVICE.to_owned()].into());
    assert!(!root.has("/usr"));
}

#[test]
fn beside_a_package_both_commands_point_to_the_package_manager() {
    let root = Root::new();
    root.unpack_package();
    for command in ["install", "uninstall", "uninstall --purge"] {
        root.keeps("/", || root.nova(command).exits(2).says("package manager"));
    }
}

#[test]
fn an_image_build_leaves_nothing_behind_even_with_a_config() {
    let root = Root::instance();
    root.install_kubeadm().config("region: RegionOne").unpack_package();
    root.keeps("/", || root.nova("package installed").exits(0));
}

#[test]
fn a_package_takes_over_from_a_bare_binary_with_its_gates() {
    let root = Root::instance();
    root.install_kubeadm().nova("install").exits(0);
    root.boot("").exits(0);
    assert_eq!(root.program_of_the_gate(), "/usr/local/bin/novanode");
    root.install_package().says("takes over from /usr/local/bin/novanode");
    assert_eq!(root.program_of_the_gate(), "/usr/bin/novanode");
    assert!(!root.has(SERVICE) && !root.has("/etc/udev/rules.d/62-novanode.rules"));
    assert!(root.names_below(&format!("{UNITS}/multi-user.target.wants")).is_empty());
}

#[test]
fn an_upgrade_applies_no_edit() {
    let root = Root::instance();
    root.install_kubeadm().install_package();
    root.boot("").exits(0);
    root.config("kubelet: {flavor: none}");
    root.keeps("/", || root.nova("package installed").exits(0));
}

/// With systemd's own parser, which must have nothing to say.
#[track_caller]
pub fn verify(root: &Root, units: &[String]) {
    for target in ["sysinit", "basic", "local-fs", "multi-user"] {
        root.write(&format!("/usr/lib/systemd/system/{target}.target"), "[Unit]\n");
    }
    root.install_unit("systemd-fsck@.service", "/usr/local/bin/novanode");
    let mut analyze = crate::support::process::tool("systemd-analyze");
    let finished = finish(analyze.args(["verify", "--man=no", "--root"]).arg(root.path("/")).arg("--").args(units));
    assert_eq!((finished.status, finished.stdout + &finished.stderr), (0, String::new()));
}

#[test]
fn the_units_pass_systemds_check_and_those_that_mount_share_its_namespace() {
    let root = Root::new();
    root.nova("install").exits(0);
    let units: Vec<String> = fs::read_dir(root.path(UNITS))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.starts_with("novanode"))
        .collect();
    verify(&root, &units.iter().map(|unit| unit.replace('@', "@1")).collect::<Vec<_>>());
    for unit in units.iter().filter(|unit| *unit != "novanode-links.service") {
        let text = root.read(&format!("{UNITS}/{unit}"));
        let kinds =
            ["Protect", "Private", "ReadOnly", "ReadWrite", "Inaccessible", "Bind", "Mount", "Root", "Temporary"];
        assert!(!text.lines().any(|line| kinds.iter().any(|kind| line.starts_with(kind))), "{unit}");
    }
}
