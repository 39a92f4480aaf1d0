//! The `openstack` commands in the docs and in novanode's messages, run as printed.

use crate::harness::{PACKAGE_URL, sh};
use crate::support::process::{run, tool};

/// The lines of the project's texts that match, or with `--only-matching` their parts.
fn search(arguments: &[&str]) -> Vec<String> {
    let texts = ["README.md", "docs", "packaging", "cloud-init", "src"];
    let mut grep = tool("grep");
    grep.current_dir(env!("CARGO_MANIFEST_DIR")).args(["--recursive", "--no-filename", "--extended-regexp"]);
    run(grep.args(arguments).args(texts)).lines().map(str::to_owned).collect()
}

/// The commands in docs/examples.md that make a control plane.
fn example() -> &'static str {
    let page = include_str!("../../docs/examples.md");
    let mut blocks = page.split("```sh\n").map(|rest| rest.split("```").next().unwrap());
    blocks.find(|block| block.contains("\nopenstack server create")).unwrap()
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

    // The others are those of the example, which the control plane's test runs.
    for line in search(&["--include=*.md", "--include=*.yaml", r"(^ *|\$ |\$\()openstack [a-z-]"]) {
        assert!(example().contains(&line), "no test runs `{line}`");
    }
}
