//! The config's own part: `credentials` and `sections`.

use crate::fixtures::{CLOUDS, CLOUDS_PATH, FROM_CLOUDS, production};
use crate::support::root::Root;

fn with_sections(sections: &str) -> Root {
    let root = Root::new();
    root.config(&format!("cloud-config:\n  credentials: {{{FROM_CLOUDS}}}\n  sections: {sections}"));
    root.write(CLOUDS_PATH, CLOUDS);
    root
}

#[test]
fn a_setting_without_effect_is_written_with_a_warning() {
    for (sections, warning) in [
        ("{Global: {project-id: x}}", "nearest known key is \"tenant-id\""),
        ("{LoadBalancer: {floating-netwrok-id: x}}", "nearest known key is \"floating-network-id\""),
        ("{LoadBalancer: {router-id: x}}", "it belongs in [Route]"),
        ("{LoadBalancers: {subnet-id: x}}", "nearest known section is \"LoadBalancer\""),
        ("{LoadBalancerClass: {subnet-id: x}}", "without a name"),
        ("{Route: {main: {router-id: x}}}", "has no subsections"),
        ("{Route: {router-id: [w, x]}}", "only its last value counts"),
        ("{LoadBalancer: {use-octavia: x}}", "only earlier releases read it"),
        ("{Global: {secret-name: x}}", "the old in-tree provider"),
        ("{Networking: {public-network-name: [x, a\u{a0}b]}}", "public-network-name holds a no-break space"),
        ("{Networking: {public-network-name: [x, \u{201c}a\u{201d}]}}", "holds a curly quote"),
        ("{LoadBalancerClass: {a\u{200b}: {subnet-id: x}}}", "name of this LoadBalancerClass holds an invisible"),
    ] {
        let root = with_sections(sections);
        root.run(&["cloud-config"])
            .exits(0)
            .says("warning: /etc/novanode/config.yaml:3: ")
            .says(warning)
            .says("= \"x\"");
        root.run(&["config", "check"]).exits(0).says(warning).keeps_the_secret();
    }
    with_sections("{Global: {tls-insecure: True}}").run(&["cloud-config"]).exits(0).says("exactly `true`");
}

#[test]
fn known_keys_raise_no_warning_in_any_letter_case() {
    let sections = "{loadbalancer: {Subnet-ID: 17C1E9A2-4B6D-4F38-A5C0-91D2E3F4A5B6, enabled: ''}, \
        'Global \"other\"': {password: x\u{a0}y}, Networking: {internal-network-name: [a, Kim\u{2019}s]}, \
        KeyManager: {key-id: k}}";
    let printed = with_sections(sections).run(&["cloud-config"]).exits(0).says("17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6");
    assert_eq!((printed.stderr.as_str(), printed.stdout.contains("enabled")), ("", false));
}

#[test]
fn sections_may_change_the_connection_but_not_the_login() {
    let mut expected = production();
    expected.insert("os-endpoint-type".into(), "internal".into());
    let root = with_sections("{Global: {os-endpoint-type: internal, region: RegionOne}}");
    assert_eq!(root.run(&["cloud-config"]).global(), expected);
    with_sections("{Global: {region: Two}}").run(&["cloud-config"]).fails_with("should be \"Two\"");
    let root = with_sections("{Global: {user-id: hunter2}}");
    root.run(&["cloud-config"]).fails_with("user-id is part of a login");
    root.run(&["config", "check"]).exits(2).says("config.yaml:3: user-id");
}

#[test]
fn config_check_shows_the_files_and_reads_back() {
    for keys in [FROM_CLOUDS, "openrc: /openrc, password-file: /password, cloud: ''"] {
        let root = Root::with_credentials(keys);
        let checked = root.run(&["config", "check"]).exits(0).says(keys.split(',').next().unwrap());
        let checked = checked.says("warning: `boot` could not write cloud.conf here");
        assert_eq!(root.config(&checked.stdout).run(&["config", "check"]).exits(0).stdout, checked.stdout);
    }
}

#[test]
fn credentials_name_one_source() {
    for (keys, message) in [
        ("clouds-yaml: /a, openrc: /b", "exactly one"),
        ("password-file: /a", "exactly one"),
        ("openrc: /a, cloud: c", "`cloud` goes with `clouds-yaml`"),
        ("openrc: /a, password-file: hunter2", "absolute path"),
        ("openrc: /a, password: hunter2", "password-file"),
    ] {
        Root::with_credentials(keys).run(&["cloud-config"]).exits(2).says(message).keeps_the_secret();
    }
}

#[test]
fn there_are_no_credentials_unless_they_are_asked_for() {
    let root = Root::new();
    root.config("region: RegionOne").write(CLOUDS_PATH, CLOUDS);
    let printed = root.at_a_prompt("", &[("OS_CLOUD", "production"), ("OS_PASSWORD", "hunter2")]).exits(0);
    assert_eq!(printed.stdout, "[Global]\nregion = \"RegionOne\"\n");
}

#[test]
fn the_manuals_example_is_valid() {
    let manual = include_str!("../../docs/cloud-conf.md");
    let example = manual.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let printed = Root::new().config(example).write(CLOUDS_PATH, CLOUDS).run(&["cloud-config"]).exits(0);
    assert_eq!(printed.says("[LoadBalancerClass \"internal\"]").stderr, "");
}
