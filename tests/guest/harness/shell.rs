//! Commands in the guest, and the questions that tests ask most.

use super::{Disk, Guest, machine};
use crate::support::eventually;
use crate::support::process::Finished;
use serde_json::Value;
use std::collections::BTreeSet;

impl Guest {
    /// In bash, under `set -e -o pipefail`.
    #[track_caller]
    pub fn try_sh(&mut self, script: &str) -> Finished {
        self.running().agent.try_run(script).unwrap_or_else(|error| panic!("no answer to `{script}`: {error}"))
    }

    /// Its stdout. It must succeed.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        let Finished { status, stdout, stderr } = self.try_sh(script);
        assert_eq!(status, 0, "`{script}` failed\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
        stdout
    }

    #[track_caller]
    pub fn holds(&mut self, script: &str) -> bool {
        self.try_sh(script).status == 0
    }

    /// Its stdout, once it succeeds.
    #[track_caller]
    pub fn until(&mut self, script: &str) -> String {
        let log = self.dir.join("last-try.log");
        eventually(&format!("`{script}` succeeds; see {}", log.display()), || {
            let finished = self.try_sh(script);
            std::fs::write(&log, format!("{finished:#?}")).unwrap();
            // Each try takes the guest's only core from what it is waiting for.
            std::thread::sleep(std::time::Duration::from_millis(if finished.status == 0 { 0 } else { 600 }));
            (finished.status == 0).then_some(finished.stdout)
        })
    }

    /// Runs a command that may hang beyond the reach of any signal, without the guest's shell hanging with it.
    #[track_caller]
    pub fn try_sh_aside(&mut self, command: &str) -> Finished {
        let dir = self.sh(&format!(
            "dir=$(mktemp -d); echo $dir; (set +e; {command} >$dir/out 2>$dir/err; echo $? >$dir/status) &>/dev/null &"
        ));
        self.until(&format!("test -s {dir}/status # of {command}"));
        self.try_sh(&format!("cat {dir}/out; cat {dir}/err >&2; exit $(<{dir}/status)"))
    }

    /// Runs a script as an operator would. Under SELinux that is a login through sshd, for the sake of its domain.
    #[track_caller]
    pub fn as_administrator(&mut self, script: &str) -> Finished {
        if !machine::has_selinux() {
            return self.try_sh(script);
        }

        self.write("/run/script", script);
        self.try_sh(
            "cat /run/script | ssh -o StrictHostKeyChecking=no -o LogLevel=error localhost bash -e 2> >(cat >&2) | cat",
        )
    }

    /// Runs an operator's script on a node that lacks the tool at this path, and then puts the tool back.
    #[track_caller]
    pub fn as_administrator_without(&mut self, tool: &str, script: &str) -> Finished {
        self.sh(&format!("mv {tool} {tool}.away"));
        let finished = self.as_administrator(script);
        self.sh(&format!("mv {tool}.away {tool}"));

        finished
    }

    pub fn write(&mut self, path: &str, content: &str) {
        self.sh(&format!("mkdir -p \"$(dirname {path})\"; cat >{path} <<'END_OF_FILE'\n{content}\nEND_OF_FILE"));
    }

    pub fn configure(&mut self, config: &str) {
        self.write("/etc/novanode/config.yaml", config);
    }

    pub fn install_package(&mut self) {
        self.sh("dpkg --install /host/novanode.deb && udevadm settle");
    }

    /// A service that only stays alive, and is enabled. `settings` go in its `[Service]`.
    pub fn add_service(&mut self, name: &str, settings: &str) {
        let unit =
            format!("[Service]\nExecStart=/bin/sleep infinity\n{settings}\n[Install]\nWantedBy=multi-user.target");
        self.write(&format!("/etc/systemd/system/{name}.service"), &unit);
        self.sh(&format!("systemctl enable {name}"));
    }

    /// Changes whenever the unit is started again.
    #[track_caller]
    pub fn invocation(&mut self, unit: &str) -> String {
        self.sh(&format!("systemctl is-active --quiet {unit}; systemctl show --value --property=InvocationID {unit}"))
    }

    pub fn is_active(&mut self, unit: &str) -> bool {
        self.holds(&format!("systemctl is-active {unit}"))
    }

    pub fn await_log(&mut self, unit: &str, text: &str) {
        self.until(&format!("journalctl --boot --unit={unit} | grep --count --fixed-strings -- '{text}'"));
    }

    /// Once udev and the units that it started have done all that needs no more waiting.
    pub fn quiesce(&mut self) {
        self.sh("udevadm settle");
        // A unit that only waits for tags holds that lock, and all the others end.
        self.until(
            "running=$(systemctl list-units --no-legend --state=active,activating 'novanode-event@*' | wc -l)
             flock --nonblock /run/novanode/locks/tag-follower true || running=$((running - 1))
             [ $running -le 0 ] && for lock in /run/novanode/locks/volume-*; do flock \"$lock\" true; done",
        );
    }

    /// Each block device's properties, read through libudev.
    pub fn udev_database(&mut self) -> Vec<Value> {
        let json = self.sh("udevadm settle; /host/ld-linux-x86-64.so.2 --library-path /host /host/udev-reader");
        serde_json::from_str(&json).unwrap()
    }

    /// By the link that systemd's own rules make, so without taking novanode's word for it.
    pub fn device_of(&mut self, disk: &Disk) -> String {
        let stock_links = match disk.id.as_str() {
            "" => format!("/dev/disk/by-id/*[-_]{}", disk.name),
            _ => format!("/dev/disk/by-id/*{{{},-{}}}*", disk.short_id(), disk.name),
        };
        self.until(&format!(
            "udevadm settle; for link in {stock_links}; do
               case $link in *-part*|*-{}[0-9]*) ;; *) [ -b $link ] && readlink -f $link && exit ;; esac
             done; false",
            disk.name
        ))
    }

    /// Our links that lead to `device`, without /dev/disk/openstack/.
    pub fn links_to(&mut self, device: &str) -> BTreeSet<String> {
        let script = format!(
            "udevadm settle; find -L /dev/disk/openstack -samefile {device} -printf '%P\\n' 2>/dev/null || true"
        );
        self.sh(&script).lines().map(str::to_owned).collect()
    }

    /// The device at a mount point, or nothing.
    pub fn source_of(&mut self, path: &str) -> String {
        self.try_sh(&format!("findmnt --noheadings --nofsroot --output SOURCE --mountpoint {path}")).stdout
    }

    pub fn await_mount(&mut self, path: &str) {
        self.until(&format!("mountpoint {path}"));
        self.quiesce();
    }
}
