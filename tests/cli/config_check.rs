//! `config check` on a file with several mistakes, and on user-data. config_errors.rs has the single mistakes.

use crate::support::process::{Finished, finish};
use crate::support::root::Root;
use crate::support::volume_id;
use base64::Engine;
use serde_json::json;
use std::fs::File;

fn check(text: &str, options: &str) -> Finished {
    let node = Root::new();
    node.write("/file", text);

    finish(
        node.command(&["config", "check", "-"])
            .args(options.split_whitespace())
            .stdin(File::open(node.path("/file")).unwrap()),
    )
}

/// Asserts that exactly these mistakes are reported, each by its line and a part of its message.
#[track_caller]
fn assert_mistakes(text: &str, expected: &[(u64, &str)]) {
    let verdict = check(text, "--json").exits(2).json();
    let mistakes = verdict["mistakes"].as_array().unwrap();

    assert_eq!(
        json!([verdict["valid"], verdict["config"], mistakes.len()]),
        json!([false, null, expected.len()]),
        "{verdict:#}"
    );
    for (mistake, (line, words)) in mistakes.iter().zip(expected) {
        assert!(mistake["line"] == *line && mistake["message"].as_str().unwrap().contains(words), "{verdict:#}");
    }
}

fn in_user_data(config: &str) -> String {
    let indented: String = config.lines().map(|line| format!("      {line}\n")).collect();
    format!(
        "#cloud-config\nwrite_files:\n  - path: /etc/novanode/config.yaml\n    content: |\n{indented}runcmd: [ls]\n"
    )
}

const MANY: &str = "\
regoin: One
kubelet:
  flavor: kubadm
  node-ip: eth0
identity: {timeout: soon, sources: [dmi, drive]}
volumes:
  etcd:
    id: nonsense
    mount: var/lib/etcd
    format: always
    options: [noatime, nofail]
  data:
    tag: data
    tag: data
    partition: 1
    format: if-blank
    stripe: true
    mount: /srv
  more: {tag: more, mount: /srv}
cloud-config:
  sections:
    LoadBalancer: {enabled: perhaps}
";
const MANY_MISTAKES: [(u64, &str); 14] = [
    (1, "unknown key \"regoin\""),
    (3, "kubadm"),
    (4, "expected a subnet"),
    (5, "soon"),
    (5, "\"drive\""),
    (8, "nonsense"),
    (9, "absolute path"),
    (10, "always"),
    (11, "leave out `nofail`"),
    (12, "never formatted"),
    (12, "has `stripe`"),
    (14, "appears twice"),
    (19, "both claim /srv"),
    (22, "true or false"),
];

#[test]
fn every_mistake_is_reported_in_one_run_and_in_order() {
    assert_mistakes(MANY, &MANY_MISTAKES);

    let finished = check(MANY, "").exits(2).says("the config has 14 mistakes").says("error: stdin:22: ");
    assert_eq!((finished.stderr.matches("error:").count(), finished.stdout.as_str()), (14, ""));
}

#[test]
fn in_user_data_they_have_the_lines_of_the_user_data() {
    assert_mistakes(&in_user_data(MANY), &MANY_MISTAKES.map(|(line, words)| (line + 4, words)));
    assert_mistakes(&in_user_data("\n\nregoin: a").replace('\n', "\r\n"), &[(7, "regoin")]);
    assert_mistakes(
        &in_user_data("# A comment\nvolumes: [").replace("#cloud-config", "## template: jinja\n#cloud-config"),
        &[(8, "not valid YAML")],
    );
}

#[test]
fn a_mistake_does_not_bring_others_that_only_follow_from_it() {
    for (text, words) in [
        ("volumes: {a: {idd: 1, mount: /a}}", "nearest known key is \"id\""),
        ("volumes: {a: {tag: a, mount: a, required-by: db}}", "absolute path"),
        ("volumes: {a: {local: ephemral, stripe: true, mount: /a}}", "ephemral"),
        ("volumes: {a: {tag: a, binds: {b: {path: b, mode: '0700'}}, required-by: db}}", "absolute path"),
        ("volumes: {a: {tag: a, encryption: {keyfile: /a}}}", "key-file"),
        ("volumes: {a: {tag: a, partition: none, grow: partition}}", "partition number"),
        ("{region: [a], kubelet: {regional-provider-id: true}}", "not a list"),
        ("identity: {sources: [drive]}", "drive"),
        ("volumes: {a: {tag: a, format: &f always}, b: {tag: b, format: *f}}", "always"),
        ("volumes: {a: text}", "expected `key: value`"),
        ("[a]", "not a list"),
    ] {
        assert_mistakes(text, &[(1, words)]);
    }
}

#[test]
fn each_of_a_nodes_files_is_read_even_after_one_that_is_no_yaml() {
    let node = Root::new();
    node.config("volumes: {a: {tag: a").write("/etc/novanode/config.yaml.d/b.yaml", "volumes: {a: {wait: soon}}");

    let verdict = node.nova("config check --json").exits(2).json();
    let files: Vec<_> = verdict["mistakes"].as_array().unwrap().iter().map(|mistake| &mistake["file"]).collect();
    assert_eq!(files, ["/etc/novanode/config.yaml", "/etc/novanode/config.yaml.d/b.yaml"], "{verdict:#}");
}

#[test]
fn the_list_ends_at_a_hundred() {
    let text: String = (0..5000).map(|number| format!("key{number}: 1\n")).collect();

    assert_eq!(check(&text, "").exits(2).says("the first 100").stderr.matches("error:").count(), 100);
}

#[test]
fn user_data_is_merged_as_the_server_would_merge_it() {
    let encoded = base64::engine::general_purpose::STANDARD.encode("volumes: {etcd: {mount: /var/lib/etcd}}");
    let user_data = format!(
        "#cloud-config\nwrite_files:\n\
         - {{path: /etc/novanode/config.yaml.d/a.yaml, encoding: b64, content: {encoded}, defer: true}}\n\
         - {{path: /etc/novanode/config.yaml, content: 'volumes: {{etcd: {{id: {}, mount: /old}}}}'}}\n\
         - {{path: /etc/novanode/novanode.yaml, content: nonsense}}\n\
         - {{path: /etc/motd, content: '['}}\n",
        volume_id(1)
    );

    let verdict = check(&user_data, "--json").exits(0).says("with `defer`").says("reads no config from").json();
    assert_eq!(verdict["config"]["volumes"]["etcd"]["mount"], "/var/lib/etcd");
    assert_eq!(verdict["warnings"].as_array().unwrap().len(), 2);
}

#[test]
fn user_data_that_cannot_be_checked_is_not_called_valid() {
    let file = "#cloud-config\nwrite_files:\n- path: /etc/novanode/config.yaml\n";

    for (text, words) in [
        ("#cloud-config\nruncmd: [ls]".to_owned(), "has no /etc/novanode/config.yaml"),
        ("Content-Type: multipart/mixed; boundary=x\n\n--x".to_owned(), "in several parts"),
        ("#!/bin/sh\necho a: b: c".to_owned(), "is a script"),
        (format!("## template: jinja\n{file}{{% if a %}}\n  content: a\n{{% endif %}}"), "is a template"),
        (format!("{file}  encoding: gz+b64\n  content: H4sI"), "cannot be checked"),
        (format!("{file}  encoding: b64\n  content: '%'"), "not base64"),
        (format!("{file}  append: true\n  content: 'region: a'"), "`append`"),
        (format!("{file}  content:\n    region: a"), "write `content: |`"),
        (format!("{file}  contents: 'region: a'"), "no `content`"),
        (format!("{file}  content: \"region: a\\nregoin: b\""), "/etc/novanode/config.yaml in stdin:2: unknown key"),
    ] {
        check(&text, "").exits(2).says(words);
    }

    let drop_in = "- {path: /etc/novanode/config.yaml.d/a.yaml, content: 'regoin: a'}";
    check(&format!("{file}  append: true\n{drop_in}"), "").exits(2).says("`append`").says("regoin");
}

#[test]
fn the_header_counts_where_cloud_init_would_find_it() {
    let user_data = in_user_data("region: a");

    check(&user_data.replace("#cloud-config\n", ""), "").exits(0).says("cloud-init would ignore it");
    check(&format!("\u{feff}{user_data}"), "").exits(0).says("byte order mark");
    check(&user_data.replace("#cloud-config", "\n#Cloud-Config"), "").exits(0).never_says("warning");

    for config in ["region: a", "grow-root: true"] {
        check(&format!("#cloud-config\n{config}"), "").exits(0).says(config);
    }
}

#[test]
fn a_file_in_place_of_the_nodes_config_is_checked_as_boot_would_read_it() {
    let node = Root::new();
    node.write("/file", in_user_data("region: a"));

    node.nova(&format!("--config {} config check", node.typed("/file"))).exits(2).says("write_files");
}

#[test]
fn an_unknown_key_gets_a_guess_only_where_there_is_a_likely_one() {
    for (key, advice) in [
        ("device", "name the volume by `id`, `tag` or `local`"),
        ("luks", "set up with `encryption`"),
        ("mountpoint", "nearest known key is \"mount\""),
        ("label", "nearest known key is \"filesystem-label\""),
        ("required_by", "nearest known key is \"required-by\""),
        ("size", "the known keys here are id, "),
    ] {
        assert_mistakes(&format!("volumes: {{a: {{tag: a, {key}: x}}}}"), &[(1, advice)]);
    }
    assert_mistakes("node-ip: 192.0.2.0/24\nregoin: a", &[(1, "under `kubelet`"), (2, "region")]);
}

#[test]
fn a_forbidden_mount_option_is_named() {
    assert_mistakes("volumes: {a: {tag: a, options: 'noatime,nofail'}}", &[(1, "leave out `nofail`")]);
    assert_mistakes("volumes: {a: {tag: a, options: 'noatime,offset=1'}}", &[(1, "leave out `offset`")]);
}

#[test]
fn a_misspelt_service_gets_a_warning() {
    let node = Root::instance();
    node.install_unit("postgresql.service", "/bin/true");
    let requires = |services: &str| {
        node.config(&format!("volumes: {{a: {{tag: a, mount: /a, wait: 0, required-by: [{services}]}}}}"))
    };

    requires("kublet, postgresq")
        .nova("config check")
        .exits(0)
        .says("mean kubelet.service?")
        .says("mean postgresql.service?");
    node.boot("").says("is required by kublet.service, which is not installed; did you mean kubelet.service?");
    requires("kubelet, postgresql, installed-later").nova("config check").exits(0).never_says("warning");
}

#[test]
fn the_schema_is_the_committed_one() {
    assert_eq!(Root::new().nova("config schema").exits(0).stdout, include_str!("../../docs/config.schema.json"));
}
