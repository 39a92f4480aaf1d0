//! The tables from which novanode.yaml(5) is made have a row for each key of the config, and for no other.

use super::project;
use crate::config::Config;
use crate::formats::yaml;
use std::collections::BTreeSet;
use std::fs;

#[test]
fn the_documented_config_keys_are_the_real_ones() {
    assert_eq!(documented_keys(), config_keys());
}

/// The keys in the first column of each table that is headed "Key". `a.b` counts as `a` and `b`.
fn documented_keys() -> BTreeSet<String> {
    let mut keys = BTreeSet::new();

    for page in ["docs/config.md", "docs/cloud-conf.md"] {
        let text = fs::read_to_string(project(page)).unwrap();
        for table in text.split("\n| Key |").skip(1) {
            let rows = table.lines().skip(2).take_while(|row| !row.is_empty());
            keys.extend(rows.flat_map(keys_in_row));
        }
    }

    keys.remove("NAME");
    keys
}

/// The keys that stand between backticks in the row's first cell.
fn keys_in_row(row: &str) -> Vec<String> {
    let first_cell = row.split('|').nth(1).unwrap();
    let dotted_names = first_cell.split('`').skip(1).step_by(2);

    dotted_names.flat_map(|name| name.split('.')).map(String::from).collect()
}

/// The keys that the config has. A serialised config shows most fields, set or not, and the samples set the others.
fn config_keys() -> BTreeSet<String> {
    let samples = [
        "{volumes: {NAME: {tag: a, binds: {NAME: /a}}}, cloud-config: {credentials: {openrc: /a}}}",
        "{volumes: {NAME: {id: 17c1e9a2-4b6d-4f38-a}}, cloud-config: {credentials: {clouds-yaml: /a}}}",
        "{volumes: {NAME: {local: {model: a}, mount: /a, stripe: true, encryption: {key-file: /b}}}, grow-root: true}",
        "{volumes: {NAME: {tag: a, disposable: true, format: if-blank, encryption: {key: random}}}}",
        "{volumes: {NAME: {tag: a, encryption: {key-command: [a]}}}}",
        "{identity: {meta: a}, kubelet: {node-ip: 'tag:a'}}",
    ];

    let mut keys = BTreeSet::new();
    for sample in samples {
        let document = yaml::parse("sample", sample.as_bytes()).unwrap();
        let config = Config::from_document(Some(&document)).unwrap();
        collect_keys(&serde_json::to_value(config).unwrap(), &mut keys);
    }

    keys.remove("NAME");
    keys
}

/// Adds the keys of `value`, at any depth.
fn collect_keys(value: &serde_json::Value, keys: &mut BTreeSet<String>) {
    let Some(map) = value.as_object() else { return };

    for (key, inner) in map {
        keys.insert(key.clone());
        collect_keys(inner, keys);
    }
}
