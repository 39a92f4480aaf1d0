//! A network namespace with no way out.

use super::process::{run, tool};
use nix::sched::{CloneFlags, unshare};
use std::marker::PhantomData;

/// Our end of the only link. It is in a range that is set aside for documentation.
pub const HOST: &str = "192.0.2.1";
pub const TAP: &str = "tap0";

/// Proof that this thread, and every thread and process that it starts from now on, is cut off.
pub struct Network(PhantomData<*const ()>);

impl Network {
    pub fn enter() -> Self {
        unshare(CloneFlags::CLONE_NEWNET).expect("a network namespace needs root; `make test` uses sudo");
        let network = Self(PhantomData);
        for family in ["-4", "-6"] {
            assert_eq!(network.ip(&format!("{family} route show table all")), "", "a new namespace has a route");
        }
        network.ip("link set lo up");
        network.ip(&format!("tuntap add {TAP} mode tap"));
        network.ip(&format!("address add {HOST}/24 dev {TAP}"));
        network.ip(&format!("link set {TAP} up"));
        network
    }

    #[track_caller]
    pub fn ip(&self, arguments: &str) -> String {
        run(tool("ip").args(arguments.split(' ')))
    }
}
