//! The servers that all the tests share, in one network namespace.

use crate::keystone::Keystone;
use crate::kubernetes::Kubernetes;
use crate::nova_cinder::NovaAndCinder;
use crate::support::network::Network;
use nix::sched::{CloneFlags, setns};
use std::fs::File;
use std::path::PathBuf;
use std::sync::{LazyLock, mpsc};
use std::thread;

pub struct World {
    namespace: File,
    pub kubernetes: Kubernetes,
    pub keystone: Keystone,
    pub cloud: NovaAndCinder,
}

/// A path that run.sh provides.
pub fn provided(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; `make doctor-test` sets it")).into()
}

static WORLD: LazyLock<World> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    // A server ends with the thread that started it, so that thread stays until the last test is done.
    thread::spawn(move || {
        let (network, dir) = (Network::enter(), provided("NOVANODE_SCRATCH"));
        let kubernetes = thread::scope(|scope| {
            scope.spawn(|| Keystone::prepare(&dir.join("keystone")));
            Kubernetes::start(&network, &dir.join("cluster"))
        });
        let keystone = Keystone::start(&dir.join("keystone"));
        let cloud = NovaAndCinder::start(keystone.client.clone());
        let namespace = File::open("/proc/thread-self/ns/net").unwrap();
        assert!(sender.send(World { namespace, kubernetes, keystone, cloud }).is_ok());
        loop {
            thread::park();
        }
    });
    receiver.recv().expect("the servers did not start")
});

impl World {
    /// Moves this thread, and all that it starts, into the namespace.
    pub fn enter() -> &'static Self {
        setns(&WORLD.namespace, CloneFlags::CLONE_NEWNET).unwrap();
        &WORLD
    }
}
