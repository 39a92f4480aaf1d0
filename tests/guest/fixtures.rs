//! Disks, volumes and services that last for one scenario, so that it can be played alone or after one that failed.
//!
//! They are taken away in reverse. So make the disk first, then declare the volume, and then add its services.

use crate::harness::{Bus, Disk, Guest};
use crate::mounts::declare;
use crate::support::process::{Finished, run, tool};
use serde_json::Value;
use std::fs;

/// Without the metadata service, no unit stays behind to wait for tags, and so none stands in for a retry.
const MAIN_CONFIG: &str = "identity: {sources: dmi}\nvolumes: {}";

/// A program that only stays alive, whatever its arguments.
pub const STAND_IN: &str = "#!/bin/sh\nexec sleep infinity";

/// Powers the guest on and gives it the package, a config with no volumes, and a stand-in for the kubelet.
pub fn start_node(guest: &mut Guest) {
    guest.power_on();
    guest.install_package();
    guest.write("/usr/bin/kubelet", STAND_IN);
    guest.configure(MAIN_CONFIG);
}

/// A blank volume, not yet attached.
pub fn blank_disk(guest: &mut Guest, number: u32) -> Disk {
    let disk = Disk::volume(guest, number, Bus::Virtio);
    detach_afterwards(guest, &disk);
    disk
}

/// A volume, not yet attached, with ext4 and one file on it. The file is called `data` and says "precious".
pub fn disk_with_data(guest: &mut Guest, number: u32) -> Disk {
    let disk = blank_disk(guest, number);
    let tree = guest.dir.join("precious");
    fs::create_dir_all(&tree).unwrap();
    fs::write(tree.join("data"), "precious").unwrap();
    run(tool("mkfs.ext4").args(["-q", "-d"]).arg(&tree).arg(&disk.file));
    disk
}

/// Detaches the disk at the end of the scenario, if it is attached then.
pub fn detach_afterwards(guest: &mut Guest, disk: &Disk) {
    let disk = disk.clone();
    guest.afterwards(move |guest| {
        if guest.disks.iter().any(|attached| attached.name == disk.name) {
            guest.detach(&disk);
        }
    });
}

/// Declares a volume. It is the scenario's to run `boot`.
pub fn volume(guest: &mut Guest, name: &str, settings: &str) {
    declare(guest, name, settings);
    guest.afterwards_sh(&format!(
        "novanode volume unmount {name} || true; rm /etc/novanode/config.yaml.d/{name}.yaml; novanode boot || true"
    ));
}

/// Declares a volume at /srv/NAME that nothing waits for, and gives it a service of the same name.
pub fn volume_with_service(guest: &mut Guest, name: &str, disk: &Disk) {
    volume(
        guest,
        name,
        &format!("id: {}, mount: /srv/{name}, format: if-blank, wait: 0, required-by: {name}", disk.id),
    );
    service(guest, name, "");
}

/// Adds an enabled service that only stays alive. `settings` follow in its `[Service]`.
pub fn service(guest: &mut Guest, name: &str, settings: &str) {
    let path = format!("/etc/systemd/system/{name}.service");
    let link = format!("/etc/systemd/system/multi-user.target.wants/{name}.service");
    // Linked by hand, since `systemctl enable` reloads, which takes seconds under emulation.
    guest.sh(&format!(
        "cat >{path} <<'END'\n[Install]\nWantedBy=multi-user.target\n[Service]\nExecStart=/bin/sleep infinity\n{settings}\nEND
         ln -s {path} {link}"
    ));
    guest.afterwards_sh(&format!("systemctl stop {name}; systemctl reset-failed {name} || true; rm {path} {link}"));
}

/// Adds a program.
pub fn program(guest: &mut Guest, path: &str, script: &str) {
    guest.sh(&format!("cat >{path} <<'END'\n{script}\nEND\nchmod +x {path}"));
    guest.afterwards_sh(&format!("rm {path}"));
}

/// Adds a line to fstab, and has systemd read it.
pub fn fstab_entry(guest: &mut Guest, source: &str, path: &str, options: &str) {
    guest.sh(&format!("echo '{source} {path} ext4 {options} 0 0' >>/etc/fstab; systemctl daemon-reload"));
    guest.afterwards_sh(&format!(
        "systemctl stop {path} || true; sed -i '\\, {path} ,d' /etc/fstab; systemctl daemon-reload"
    ));
}

/// Waits until each of the units, which spaces separate, is active.
#[track_caller]
pub fn await_units(guest: &mut Guest, units: &str) {
    guest.until(&format!("states=$(systemctl is-active {units}); echo $states; ! grep -qvx active <<<$states"));
}

/// Asserts that a start of the service fails, and that its gate is why.
#[track_caller]
pub fn assert_held(guest: &mut Guest, service: &str) {
    let start = guest.try_sh(&format!("systemctl restart {service}"));
    assert_eq!(start.status, 1, "the gate of {service} is open");
    guest.await_log(service, &format!("holding {service}.service"));
}

/// What `novanode status --json` said at one moment. A scenario looks at it last, after what the node really did.
pub struct Status(pub Finished);

impl Status {
    /// Asks now.
    pub fn of(guest: &mut Guest) -> Self {
        Self(guest.try_sh("novanode status --json"))
    }

    /// Asserts the exit code, and that `ready` agrees with it.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.0.status, code, "{:?}", self.0);
        assert_eq!(self.0.json()["ready"], code == 0, "{}", self.0.stdout);
        self
    }

    /// Asserts a volume's state.
    #[track_caller]
    pub fn shows_volume(&self, name: &str, state: &str) -> &Self {
        assert_eq!(self.entry("volumes", "name", name)["state"], state, "{}", self.0.stdout);
        self
    }

    /// Asserts that a volume's reason is one of these.
    #[track_caller]
    pub fn gives_reason(&self, name: &str, reasons: &[&str]) -> &Self {
        let volume = self.entry("volumes", "name", name);
        assert!(reasons.iter().any(|reason| volume["reason"] == *reason), "none of {reasons:?} in {volume}");
        self
    }

    /// Asserts a service's state.
    #[track_caller]
    pub fn shows_service(&self, name: &str, state: &str) -> &Self {
        assert_eq!(self.entry("services", "unit", &format!("{name}.service"))["state"], state, "{}", self.0.stdout);
        self
    }

    #[track_caller]
    pub fn entry(&self, list: &str, key: &str, name: &str) -> Value {
        let status = self.0.json();
        for entry in status[list].as_array().unwrap() {
            if entry[key] == name {
                return entry.clone();
            }
        }
        panic!("{name} is not among the {list} in {status}");
    }
}
