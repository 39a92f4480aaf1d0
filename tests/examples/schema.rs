//! `config schema` under a real validator, beside `config check`.

use crate::example::{CONFIG, documents, entry, filled, path};
use crate::support::process::{run, tool};
use crate::support::root::Root;
use crate::user_data::every_example;
use std::fs;

/// Prints whether each of its arguments fits the schema, which it checks first.
const VALIDATOR: &str = "import json, sys, yaml, jsonschema
schema = json.loads(sys.argv[1])
validator = jsonschema.validators.validator_for(schema)
validator.check_schema(schema)
json.dump([validator(schema).is_valid(yaml.safe_load(text)) for text in sys.argv[2:]], sys.stdout)";

#[track_caller]
fn assert_both_say(is_valid: bool, configs: &[String]) {
    let schema = Root::new().nova("config schema").exits(0).stdout;
    let answer = run(tool("/usr/bin/python3").args(["-c", VALIDATOR, &schema]).args(configs));
    let by_schema: Vec<bool> = serde_json::from_str(&answer).unwrap();
    assert_eq!(by_schema.len(), configs.len());

    let mut disagreements = String::new();
    for (config, by_schema) in configs.iter().zip(by_schema) {
        let by_check = Root::new().config(config).nova("config check").status == 0;
        if by_schema != is_valid || by_check != is_valid {
            disagreements += &format!("schema {by_schema}, check {by_check}: {config}\n");
        }
    }
    assert_eq!(disagreements, "");
}

/// Each line is a config. One that starts with a space holds the keys of a volume.
fn each_line(lines: &str) -> Vec<String> {
    let config = |line: &str| if line.starts_with(' ') { format!("volumes: {{a: {{{line}}}}}") } else { line.into() };

    lines.lines().skip(1).map(config).collect()
}

#[test]
fn both_accept_the_examples() {
    let mut configs = Vec::new();
    for example in every_example() {
        let user_data = documents(&filled(&example)).remove(0);
        configs.push(entry(&user_data["write_files"], "path", CONFIG)["content"].as_str().unwrap().to_owned());
    }

    let commented = fs::read_to_string(path("packaging/config.yaml")).unwrap();
    configs.push(commented.replace("\n#", "\n"));
    configs.push(commented);

    for page in ["README.md", "docs/config.md", "docs/local-disks.md", "docs/encryption.md", "docs/identity.md"] {
        let text = fs::read_to_string(path(page)).unwrap();
        configs.push(text.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap().to_owned());
    }

    // What `config check` prints has every default in it.
    let printed = configs.iter().map(|config| Root::new().config(config).nova("config check").stdout);
    assert_both_say(true, &[configs.clone(), printed.collect()].concat());
}

#[test]
fn both_accept_the_short_forms() {
    let configs = "
volumes:
{volumes: {a: null}, kubelet: null, region: null}
{region: One, kubelet: {regional-provider-id: yes, flavor: K3S}}
kubelet: {node-ip: ['tag:a/ipv6', 198.51.100.0/24], external-cloud-provider: 'Off'}
kubelet: {node-ip: '2001:db8::/64'}
identity: {sources: dmi, timeout: 90, meta: pool, metadata-urls: 'http://127.0.0.1:8775'}
cloud-config: {paths: [], mode: 0640, owner: 0, sections: {LoadBalancer: {enabled: false}}}
 id: 17C1E9A24B6D4F38A5C091D2E3F4A5B6, wait: forever
 id: 17c1e9a2-4b6d-4f38-a, mount: /a, options: 'noatime,discard', required-by: etcd, wait: 1m 30s
 tag: 7, partition: 1, grow: partition, format: never, filesystem: XFS
 tag: a, binds: {b: /b, c: {path: /c, mode: '0700'}, d: null}, grow: no
 local: {model: 'SAMSUNG*'}, mount: /a, stripe: true, encryption: {key-command: [cat, /key]}";

    assert_both_say(true, &each_line(configs));
}

#[test]
fn both_refuse_the_common_mistakes() {
    let configs = "
regoin: One
[region]
volumes: [etcd]
volumes: {a/b: {tag: a}}
volumes: {a: /var/lib/etcd}
kubelet: {flavor: kubadm}
kubelet: {regional-provider-id: true}
kubelet: {external-cloud-provider: maybe}
kubelet: {node-ip: eth0}
kubelet: {node-ip: '198.51.100.0/24,2001:db8::/64'}
kubelet: {node-ip: ['tag:a', 'tag:b', 'tag:c']}
identity: {sources: []}
identity: {sources: [drive]}
identity: {timeout: soon}
identity: {metadata-urls: ['https://127.0.0.1']}
identity: {meta: ['a=b']}
cloud-config: {paths: cloud.conf}
cloud-config: {credentials: {password: secret}}
 mount: /a
 id: etcd
 id: '${VOLUME_ID}'
 id: 17c1e9a2-4b6d-4f38-a, tag: a
 tag: a/b
 device: /dev/vdb, tag: a
 tag: a, mount: var/lib/etcd
 tag: a, mount: /var/../etc
 tag: a, mount: [/a]
 tag: a, format: true
 tag: a, format: always
 tag: a, filesystem: btrfs
 tag: a, mode: rwx
 tag: a, mode: '0800'
 tag: a, options: 'noatime,nofail'
 tag: a, options: [noatime, bind]
 tag: a, existing-data: move
 tag: a, partition: 0
 tag: a, partition: 1, format: if-blank
 tag: a, grow: partition
 tag: a, stripe: true
 tag: a, binds: [/a]
 tag: a, binds: {b: relative}
 tag: a, binds: {b: {mode: '0700'}}
 tag: a, encryption: true
 tag: a, encryption: {key: hunter2}
 tag: a, encryption: {key-file: /a, key-command: [b]}
 tag: a, encryption: {key: random}, format: if-blank
 local: ephemeral
 local: nvme, mount: /a";

    assert_both_say(false, &each_line(configs));
}
