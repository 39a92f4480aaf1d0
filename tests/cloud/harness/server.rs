//! A Nova server, and a root shell in it over ssh.

use super::{Volume, announce, home, openstack, patiently, sh, try_sh};
use crate::support::process::Finished;
use serde_json::Value;
use std::fs;

/// One connection serves all commands, since a new one takes seconds under emulation.
const SSH: &str = "ssh -F none -i key -l debian -o BatchMode=yes -o ConnectTimeout=20 -o LogLevel=error \
    -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ServerAliveInterval=60 \
    -o ControlMaster=auto -o ControlPersist=yes -o ControlPath=ssh-%h";

const CURL_TIMED_OUT: i32 = 28;

pub struct Server {
    pub name: String,
    /// As Nova gives it.
    pub id: String,
    pub address: String,
}

impl Server {
    /// Returns once it is ACTIVE, which is long before it takes commands.
    pub fn create(name: &str, options: &str) -> Self {
        announce(name, "is created");
        openstack(&format!("--os-compute-api-version 2.79 server create --wait --key-name member {options} {name}"));
        Self::named(name)
    }

    pub fn named(name: &str) -> Self {
        let server: Value = serde_json::from_str(&openstack(&format!("server show -f json {name}"))).unwrap();
        let text = |value: &Value| value.as_str().unwrap_or_else(|| panic!("{server:#}")).to_owned();
        Self { name: name.to_owned(), id: text(&server["id"]), address: text(&server["addresses"]["lab"][0]) }
    }

    pub fn provider_id(&self) -> String {
        format!("openstack:///{}", self.id)
    }

    /// As root, in bash, under `set -e -o pipefail`.
    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Finished {
        let file = tempfile::NamedTempFile::new_in(home()).unwrap();
        fs::write(&file, format!("{{\n{script}\n}} </dev/null")).unwrap();
        let name = file.path().file_name().unwrap().display();
        try_sh(&format!("{SSH} {} sudo bash -e -o pipefail -s <{name}", self.address))
    }

    /// Its stdout. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let Finished { status, stdout, stderr } = self.try_sh(script);
        assert_eq!(status, 0, "`{script}` failed on {}\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.name);
        stdout.trim_end().to_owned()
    }

    /// Its stdout, once it succeeds.
    #[track_caller]
    pub fn until(&self, script: &str) -> String {
        let log = home().join(format!("{}-last-try.log", self.name));
        patiently(&format!("`{script}` succeeds on {}; see {}", self.name, log.display()), || {
            let finished = self.try_sh(script);
            fs::write(&log, format!("{finished:#?}")).unwrap();
            (finished.status == 0).then(|| finished.stdout.trim_end().to_owned())
        })
    }

    pub fn write(&self, path: &str, content: &str) {
        self.sh(&format!("mkdir -p \"$(dirname {path})\"; cat >{path} <<'END_OF_FILE'\n{content}\nEND_OF_FILE"));
    }

    /// Returns what runcmd printed, once it has ended, well or not.
    pub fn await_cloud_init(&self) -> String {
        self.until("true");
        self.until("test -e /run/cloud-init/result.json");
        self.sh("cat /var/log/cloud-init-output.log")
    }

    /// Runs `openstack` with arguments that end the running system, and returns once a new one takes commands.
    pub fn restart_by(&self, arguments: &str) {
        self.restart_with(|| drop(openstack(arguments)));
    }

    /// The same, for several steps.
    pub fn restart_with(&self, steps: impl FnOnce()) {
        let boot = self.sh("cat /proc/sys/kernel/random/boot_id");
        self.hang_up();
        steps();

        // A lasting connection to the old system would hang when that ends.
        let ask = format!("{SSH} -S none {} cat /proc/sys/kernel/random/boot_id", self.address);
        patiently(&format!("{} has booted again", self.name), || {
            let answer = try_sh(&format!("timeout 60 {ask}"));
            (answer.status == 0 && answer.stdout.trim() != boot).then_some(())
        });
    }

    /// Runs the steps while the metadata service is silent. It is so for this server alone, since others are running.
    pub fn without_metadata(&self, steps: impl FnOnce()) {
        let rule = format!("from 169.254.169.254 to {} blackhole", self.address);
        sh(&format!("ip rule add {rule}"));
        self.try_sh("curl --silent --max-time 5 http://169.254.169.254/").exits(CURL_TIMED_OUT);

        steps();
        sh(&format!("ip rule delete {rule}"));
    }

    fn hang_up(&self) {
        sh(&format!("{SSH} -O exit {}", self.address));
    }

    #[track_caller]
    pub fn await_status(&self, wanted: &str) {
        patiently(&format!("{} is {wanted}", self.name), || {
            let status = openstack(&format!("server show {} -f value -c status", self.id));
            assert_ne!(status, "ERROR", "{}", openstack(&format!("server show {} -c fault", self.id)));
            (status == wanted).then_some(())
        });
    }

    pub fn attach(&self, volume: &Volume, tag: Option<&str>) {
        let tag = tag.map_or(String::new(), |tag| format!("--tag {tag}"));
        openstack(&format!("--os-compute-api-version 2.79 server add volume {tag} {} {}", self.id, volume.id));
        volume.await_status("in-use");
    }

    pub fn detach(&self, volume: &Volume) {
        openstack(&format!("server remove volume {} {}", self.id, volume.id));
        volume.await_status("available");
    }

    /// The serial of the disk under a mount point, as the kernel tells it and not novanode.
    #[track_caller]
    pub fn assert_mounted(&self, volume: &Volume, path: &str) {
        let serial = self.sh(&format!(
            "disk=/sys/block/$(basename $(findmnt --noheadings --nofsroot --output SOURCE --mountpoint {path}))
             cat $disk/serial 2>/dev/null || tail --bytes +5 $disk/device/vpd_pg80"
        ));
        assert!(serial.len() >= 20 && volume.id.starts_with(&serial), "{path} has {serial}, and not {}", volume.id);
    }

    /// Deletes it, and leaves its volumes.
    pub fn delete(self) {
        self.hang_up();
        openstack(&format!("server delete --wait {}", self.id));
    }
}

impl Drop for Server {
    /// Keeps the journal of a server whose test has failed, and frees the cores for the other tests.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }

        let logs = self.try_sh("journalctl -o short-monotonic; cat /var/log/cloud-init-output.log");
        let path = home().join(format!("{}.log", self.name));
        fs::write(&path, logs.stdout).unwrap();
        eprintln!("the journal of {} is in {}", self.name, path.display());
        try_sh(&format!("openstack server pause {}", self.id));
    }
}
