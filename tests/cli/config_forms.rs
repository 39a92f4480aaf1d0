//! The config as people save it, and how its files merge.

use crate::support::root::Root;

const ID: &str = "17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6";
const PLAIN: &str = r#"region: RegionOne
identity:
  sources: [metadata-service, dmi]
  timeout: 90s
kubelet:
  regional-provider-id: true
volumes:
  etcd:
    id: 17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6
    mount: /var/lib/etcd
    format: if-blank
    mode: "0700"
  data:
    tag: "007"
    binds:
      kubelet: {path: /var/lib/kubelet, owner: "0:0"}
    format: if-blank
"#;

impl Root {
    #[track_caller]
    fn merged(&self) -> String {
        self.nova("config check").exits(0).stdout
    }

    fn drop_in(&self, name: &str, text: &str) -> &Self {
        self.write(&format!("/etc/novanode/config.yaml.d/{name}"), text)
    }
}

#[track_caller]
fn read(text: impl AsRef<[u8]>) -> String {
    Root::new().write("/etc/novanode/config.yaml", text).merged()
}

#[test]
fn no_file_and_an_empty_one_give_the_documented_defaults() {
    let defaults = Root::new().merged();
    for line in [
        "sources: [config-drive, metadata-service, saved, dmi]",
        "metadata-urls: []",
        "timeout: \"5m\"",
        "flavor: auto",
        "config-dir: /etc/kubernetes/kubelet.conf.d",
        "regional-provider-id: false",
        "external-cloud-provider: true",
        "paths: [/etc/kubernetes/cloud.conf]",
        "mode: \"0600\"",
        "owner: \"0:0\"",
    ] {
        assert!(defaults.contains(line), "no {line} in {defaults}");
    }
    for text in ["", "# nothing yet\n", "---\n", "{}", "volumes:\n#  etcd:\nkubelet:\n"] {
        assert_eq!(read(text), defaults, "{text}");
    }
}

#[test]
fn what_config_check_prints_is_the_same_config() {
    let printed = read(PLAIN);
    for line in [ID, "mode: \"0700\"", "tag: \"007\"", "existing-data: refuse", "grow: true", "required-by: [auto]"] {
        assert!(printed.contains(line), "no {line} in {printed}");
    }
    assert_eq!(read(&printed), printed);
}

#[test]
fn each_way_to_save_or_spell_it_gives_the_same_config() {
    let expected = read(PLAIN);
    let anchored = PLAIN.replacen("format: if-blank", "<<: &new {format: if-blank }", 1);
    for text in [
        format!("\u{feff}{PLAIN}"),
        PLAIN.replace('\n', "\r\n"),
        PLAIN.trim_end().into(),
        format!("---\n# ours\n{}...\n", PLAIN.replace('\n', "  # a note\n\n")),
        anchored.replace("format: if-blank\n", "<<: *new\n"),
        PLAIN.replace("[metadata-service, dmi]", "[\nmetadata-service,\n  dmi\n]# a note"),
        PLAIN.replace(ID, &ID.to_uppercase()),
        PLAIN.replace(ID, &ID.replace('-', "")),
        PLAIN.replace('"', ""),
        PLAIN.replace('"', "'"),
        PLAIN.replace("\"0700\"", "700"),
        PLAIN.replace("\"0700\"", "0o700"),
        PLAIN.replace("true", "Yes").replace("90s", "90").replace("lib/etcd", "lib/etcd/"),
    ] {
        assert_eq!(read(&text), expected, "{text}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), expected);
    assert_eq!(Root::new().write("/etc/novanode/config.yml", PLAIN).merged(), expected);
    assert_eq!(Root::new().drop_in("10.yml", PLAIN).merged(), expected);
}

#[test]
fn drop_ins_apply_in_name_order_and_only_maps_merge() {
    let node = Root::new();
    node.config(PLAIN).drop_in("20.yml", "region: Last\nvolumes: {etcd: {mode: 0750}}");
    node.drop_in("10.yaml", "region: First\nidentity: {sources: [saved]}");
    for ignored in ["30.yaml.bak", "30.yaml~", ".30.yaml", "README"] {
        node.drop_in(ignored, "region: Ignored");
    }
    let expected = PLAIN.replace("RegionOne", "Last").replace("0700", "0750").replace("metadata-service, dmi", "saved");
    assert_eq!(node.merged(), read(expected));
}

#[test]
fn null_takes_a_volume_away_and_an_empty_key_does_not() {
    let node = Root::new();
    assert!(node.config(PLAIN).drop_in("10.yaml", "volumes:\n  etcd:\n").merged().contains(ID));
    assert!(!node.drop_in("10.yaml", "volumes:\n  etcd: null\n").merged().contains(ID));
}

#[test]
fn a_named_file_stands_alone_and_is_taken_as_typed() {
    let (node, elsewhere) = (Root::new(), Root::new());
    node.config("[").drop_in("10.yaml", "region: Ignored");
    let file = elsewhere.write("/mine.yaml", PLAIN).typed("/mine.yaml");
    assert_eq!(node.run(&["config", "check", "--config", &file]).exits(0).stdout, read(PLAIN));
    node.run(&["--config", &elsewhere.typed("/absent.yaml"), "config", "check"]).exits(2).says("absent.yaml");
}

#[test]
fn secrets_are_masked() {
    let node = Root::new();
    node.config("cloud-config: {sections: {Global: {auth-url: 'https://k.example', username: u, password: hunter2}}}");
    node.nova("config check").exits(0).says("password").never_says("hunter2");
}

#[test]
fn the_examples_in_the_manual_are_valid() {
    for page in [include_str!("../../docs/config.md"), include_str!("../../docs/identity.md")] {
        let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        let merged: Vec<String> = blocks.map(read).collect();
        assert!(!merged.is_empty());
    }
}
