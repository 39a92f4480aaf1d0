//! A member's view of the cloud that openstack/with-cloud.sh started.

mod member;
mod server;
mod volume;

pub use member::{PACKAGE_URL, home, openstack, sh, try_sh, user_data};
pub use server::Server;
pub use volume::Volume;

use std::io::Write;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Calls each function in turn, and says so, since a test takes many minutes.
macro_rules! scenarios {
    ($server:ident: $($scenario:ident $(($($argument:expr),*))?),+ $(,)?) => {
        $(
            crate::harness::announce(&$server.name, stringify!($scenario));
            $scenario(&$server $($(, $argument)*)?);
        )+
    };
}
pub(crate) use scenarios;

/// Past the test runner's capture, so that progress shows.
pub fn announce(server: &str, what: &str) {
    static BEGUN: LazyLock<Instant> = LazyLock::new(Instant::now);
    let line = format!("  {:4}s {server}: {}\n", BEGUN.elapsed().as_secs(), what.replace('_', " "));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Like `eventually`, with long pauses, since each try takes a core from the servers for a second or two.
#[track_caller]
fn patiently<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    crate::support::eventually(what, || {
        let outcome = attempt();
        if outcome.is_none() {
            std::thread::sleep(Duration::from_secs(4));
        }
        outcome
    })
}
