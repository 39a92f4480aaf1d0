//! A scratch root that plays an instance.

use super::http::{Reply, Server};
use super::process::{Daemon, Finished, run};
use super::root::Root;
use super::{INSTANCE, as_on_a_drive, document, drives, eventually};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrIn, sockopt};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

pub const NODE_ENV: &str = "/run/novanode/node.env";
pub const CLOUD_CONF: &str = "/etc/kubernetes/cloud.conf";
const DRIVE: &str = "/srv/drive";

pub fn provider_id(uuid: &str) -> String {
    format!("openstack:///{uuid}")
}

/// The inode tells a file that was written again from one that was left alone.
#[derive(Debug, PartialEq)]
pub struct File {
    inode: u64,
    modified: (i64, i64),
    pub mode: u32,
    pub text: String,
}

impl Root {
    pub fn instance() -> Self {
        let node = Self::new();
        node.drive_says(&document(INSTANCE, &[]));
        node
    }

    pub fn drive_says(&self, document: &Value) -> &Self {
        drives::tree(&self.path(DRIVE), &as_on_a_drive(document).to_string(), None);
        self
    }

    /// The config drive, as a directory.
    pub fn drive(&self) -> String {
        self.typed(DRIVE)
    }

    /// A system path as it is given on the command line.
    pub fn typed(&self, system_path: &str) -> String {
        self.path(system_path).to_str().unwrap().into()
    }

    pub fn has(&self, system_path: &str) -> bool {
        self.path(system_path).exists()
    }

    pub fn remove(&self, system_path: &str) -> &Self {
        let path = self.path(system_path);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.expect(system_path);
        self
    }

    pub fn reboot(&self) -> &Self {
        self.remove("/run")
    }

    /// Starts another server from an image of this one.
    pub fn clone_as(&self, uuid: &str) -> &Self {
        self.reboot().drive_says(&document(uuid, &[]))
    }

    pub fn firmware(&self, product: &str, uuid: &str, serial: &str) -> &Self {
        for (name, value) in [("name", product), ("uuid", uuid), ("serial", serial)] {
            self.write(&format!("/sys/class/dmi/id/product_{name}"), format!("{value}\n"));
        }
        self
    }

    pub fn nova_firmware(&self, uuid: &str) -> &Self {
        self.firmware("OpenStack Nova", uuid, uuid)
    }

    /// Runs a command line that has no spaces within its words.
    #[track_caller]
    pub fn nova(&self, line: &str) -> Finished {
        self.run(&words(line))
    }

    #[track_caller]
    pub fn boot(&self, options: &str) -> Finished {
        self.nova(&format!("boot --config-drive {} {options}", self.drive()))
    }

    /// What systemd runs before each start of the unit.
    #[track_caller]
    pub fn gate(&self, unit: &str) -> Finished {
        let drop_in = self.read(&format!("/etc/systemd/system/{unit}.d/zz-novanode.conf"));
        let check = drop_in.lines().find_map(|line| line.strip_prefix("ExecStartPre=+/usr/bin/novanode "));
        self.nova(check.expect(&drop_in))
    }

    pub fn start(&self, line: &str) -> Running {
        let log = tempfile::NamedTempFile::new().unwrap();
        Running { process: Daemon::start(self.command(&words(line)).arg("-v"), log.path()), log }
    }

    /// A variable of node.env, as a shell reads it.
    pub fn variable(&self, name: &str) -> String {
        let script = format!(". \"$0\"; printf %s \"${name}\"");
        run(Command::new("sh").current_dir(self.path("/")).args(["-euc", &script]).arg(self.path(NODE_ENV)))
    }

    /// Every file and directory below `dir`. Disk images are too large to keep, so they show only their times.
    pub fn files(&self, dir: &str) -> BTreeMap<PathBuf, File> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.path(dir)]);
        while let Some(path) = pending.pop() {
            let entry = path.symlink_metadata().unwrap();
            let mut file = File { inode: entry.ino(), modified: (0, 0), mode: entry.mode() & 0o7777, text: "".into() };
            if entry.is_dir() {
                pending.extend(fs::read_dir(&path).unwrap().map(|child| child.unwrap().path()));
            } else if entry.is_file() {
                file.modified = (entry.mtime(), entry.mtime_nsec());
                if entry.len() < 1 << 20 {
                    file.text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
                }
            }
            files.insert(path, file);
        }
        files
    }

    /// Asserts that `action` leaves all below `dir` as it is.
    #[track_caller]
    pub fn keeps<T>(&self, dir: &str, action: impl FnOnce() -> T) -> T {
        let (before, result, after) = (self.files(dir), action(), self.files(dir));
        let paths = before.keys().chain(after.keys());
        let changed: Vec<_> = paths.filter(|path| before.get(*path) != after.get(*path)).collect();
        assert!(changed.is_empty(), "changed: {changed:?}");
        result
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A command in the background. Its stdout and stderr share one log.
pub struct Running {
    process: Daemon,
    log: tempfile::NamedTempFile,
}

impl Running {
    fn said(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// Waits until it has said this, and is still running.
    #[track_caller]
    pub fn waits_saying(mut self, text: &str) -> Self {
        eventually(text, || {
            assert!(!self.process.has_ended(), "it ended: {}", self.said());
            self.said().contains(text).then_some(())
        });
        self
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = eventually("the command ends", || self.process.0.try_wait().unwrap());
        Finished { status: status.code().unwrap_or(-1), stdout: String::new(), stderr: self.said() }
    }
}

impl Finished {
    /// Succeeded, with this one line on stdout.
    #[track_caller]
    pub fn prints(self, line: &str) -> Self {
        let finished = self.exits(0);
        assert_eq!(finished.stdout, format!("{line}\n"), "{}", finished.stderr);
        finished
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self:#?}");
        self
    }

    /// Asserts what `identity --json` found.
    #[track_caller]
    pub fn finds(self, uuid: &str, source: &str) -> Self {
        let finished = self.exits(0);
        assert_eq!([&finished.json()["uuid"], &finished.json()["source"]], [uuid, source], "{}", finished.stderr);
        finished
    }
}

pub fn service(document: Value) -> Server {
    Server::on_loopback(move |_| Reply::new(200, &document))
}

/// A loopback port that refuses connections. It stays bound, so that no other test's server can get it.
pub struct ClosedPort {
    pub address: SocketAddr,
    _socket: OwnedFd,
}

impl ClosedPort {
    pub fn new() -> Self {
        let fd = socket::socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None).unwrap();
        socket::setsockopt(&fd, sockopt::ReuseAddr, &true).unwrap();
        socket::bind(fd.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0)).unwrap();
        Self { address: socket::getsockname::<SockaddrIn>(fd.as_raw_fd()).unwrap().into(), _socket: fd }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

/// For cases that mostly wait. A failure shows the name of its thread, which is the case's number.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for (number, case) in cases.into_iter().enumerate() {
            let test = &test;
            std::thread::Builder::new().name(format!("case {number}")).spawn_scoped(scope, move || test(case)).unwrap();
        }
    });
}
