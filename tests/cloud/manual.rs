//! The `openstack` commands in the docs and in novanode's messages, run as printed.

use crate::harness::{PACKAGE_URL, Server, Volume, sh};
use crate::support::process::{run, tool};

const REPLACE: &str = include_str!("../../docs/how-to/replace-a-server.md");
const GROW: &str = include_str!("../../docs/how-to/grow.md");

/// The lines of the project's texts that match, or with `--only-matching` their parts.
fn search(arguments: &[&str]) -> Vec<String> {
    let texts = ["README.md", "docs", "packaging", "cloud-init", "src"];
    let mut grep = tool("grep");
    grep.current_dir(env!("CARGO_MANIFEST_DIR")).args(["--recursive", "--no-filename", "--extended-regexp"]);
    run(grep.args(arguments).args(texts)).lines().map(str::to_owned).collect()
}

/// The commands in docs/examples.md that make a control plane.
fn example() -> &'static str {
    block_of(include_str!("../../docs/examples.md"))
}

/// The first block of a page that runs `openstack`.
fn block_of(page: &str) -> &str {
    let mut blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());

    blocks.find(|block| block.lines().any(|line| line.starts_with("openstack "))).unwrap()
}

/// Makes the server `control-plane` and the volume `etcd`. Only the placeholders are filled in.
pub fn make_the_example() {
    let commands = example()
        .replace("https://files.example.com/novanode_0.1.0-1_amd64.deb", PACKAGE_URL)
        .replace(" IMAGE ", " virtio-blk ")
        .replace(" FLAVOR ", " large ")
        .replace(" NETWORK ", " lab ")
        .replace(" KEY ", " member ");
    sh(&commands);
}

#[test]
fn every_command_runs_as_printed() {
    for quoted in search(&["--only-matching", "`openstack [^`]+`"]) {
        sh(quoted.trim_matches('`'));
    }

    // The others are those of the example, which the control plane's test runs, and those of the test below.
    let tested = [example(), block_of(REPLACE), block_of(GROW)].concat();
    for line in search(&["--include=*.md", "--include=*.yaml", r"(^ *|\$ |\$\()openstack [a-z-]"]) {
        assert!(tested.contains(&line), "no test runs `{line}`");
    }
}

#[test]
fn a_volume_moves_to_a_new_server_and_grows_there() {
    let volume = Volume::create("moving");
    let image = "--image virtio-blk --flavor small --network lab";
    let old = Server::create("old-server", &format!("{image} {}", volume.at_creation(None)));
    let new = Server::create("new-server", image);
    let disk = format!("/dev/disk/by-id/virtio-{:.20}", volume.id);
    old.until(&format!("test -b {disk}"));
    new.until("true");

    // Other tests have a volume called etcd.
    sh(&block_of(REPLACE).replace(" etcd", " moving"));
    new.until(&format!("test -b {disk}"));
    volume.await_status("in-use");

    sh(&block_of(GROW).replace(" etcd", " moving"));
    new.until(&format!("test $(blockdev --getsize64 {disk}) = {}", 20_u64 << 30));
    old.delete();
    new.delete();
}
