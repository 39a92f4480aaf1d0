//! Configs that are refused, and what the message says.

use crate::support::root::Root;
use crate::support::volume_id;

#[track_caller]
fn refused(text: &str, line: usize, cause: &str) {
    let finished = Root::new().config(text).nova("config check").exits(2);
    assert_eq!(finished.says(&format!("/etc/novanode/config.yaml:{line}: ")).says(cause).stdout, "");
}

#[test]
fn an_unknown_key_is_named_with_its_file_its_line_and_the_nearest_key() {
    for (text, line, nearest) in [
        ("# ours\nregoin: One", 2, "region"),
        ("cloud_config: {}", 1, "cloud-config"),
        ("kubelet:\r\n\r\n  flavour: k3s", 3, "flavor"),
        ("identity:\n  metadata-url: x", 2, "metadata-urls"),
        ("volumes:\n  a:\n    tag: a\n    Mountpoint: /a", 4, "mount"),
        ("volumes:\n  a:\n    tag: a\n    binds:\n      b: {pth: /b}", 5, "path"),
    ] {
        refused(text, line, &format!("nearest known key is \"{nearest}\""));
    }
    let node = Root::new();
    node.config("kubelet: {flavor: k3s}").write("/etc/novanode/config.yaml.d/10.yaml", "kubelet:\n  flavour: k3s");
    node.nova("config check").exits(2).says("config.yaml.d/10.yaml:2: ");
}

#[test]
fn text_that_could_be_read_two_ways_is_refused_with_its_line() {
    refused("region: One\nregion: Two", 2, "twice");
    refused("region: One\n---\nregion: Two", 3, "second YAML document");
    refused("kubelet:\n\tflavor: k3s", 2, "not valid YAML");
    refused("kubelet:\n  flavor:k3s", 2, "colon");
    refused("cloud-config:\n  sections:\n    Route:\n      router-id:\u{a0}r", 4, "no-break space");
    refused("volumes:\n  a:\n    id: {{ volume_id }}", 3, "template");
    let node = Root::new();
    node.config("").write("/etc/novanode/config.yml", "").nova("config check").exits(2).says("keep one");
}

#[test]
fn characters_pasted_from_a_web_page_are_named() {
    refused("region:\u{a0}One\nkubelet: {}", 2, "line 1 holds a no-break space");
    refused("region: \u{201c}One\u{201d}", 1, "curly quote");
    for (pasted, cause) in [('\u{a0}', "no-break space"), ('\u{200b}', "invisible")] {
        refused(&format!("volumes:\n  a:\n    tag: a\n    mount: /var/lib/etcd{pasted}"), 4, cause);
    }
}

#[test]
fn a_bad_value_is_refused_with_its_line() {
    for (setting, cause) in [
        ("identity: {sources: []}", "at least one"),
        ("identity: {sources: [ec2]}", "config-drive"),
        ("identity: {timeout: soon}", "duration"),
        ("identity: {metadata-urls: [127.0.0.1]}", "base URL"),
        ("identity: {metadata-urls: ['http://127.0.0.1/openstack/latest/meta_data.json']}", "base URL"),
        ("kubelet: {flavor: k8s}", "kubeadm"),
        ("kubelet: {config-dir: conf.d}", "absolute"),
        ("kubelet: {external-cloud-provider: maybe}", "true or false"),
        ("kubelet: {regional-provider-id: true}", "region"),
    ] {
        refused(&format!("# ours\n{setting}"), 2, cause);
    }
}

#[test]
fn a_bad_volume_is_refused_with_its_line() {
    for (settings, cause) in [
        ("mount: /a", "needs `id` or `tag`"),
        (&format!("tag: a, id: {}", volume_id(1)), "both `id` and `tag`"),
        ("id: /dev/vdb", "volume ID"),
        ("id: '${VOLUME_ID}'", "volume ID"),
        ("tag: a/b", "slash"),
        ("tag: a, mount: data", "absolute"),
        ("tag: a, mount: /srv/../etc", "`..`"),
        ("tag: a, mount: /var", "needs this directory"),
        ("tag: a, mount: /a, binds: {b: /a/b}", "inside another"),
        ("tag: a, binds: {../b: /b}", "subdirectory"),
        ("tag: a, format: always", "if-blank"),
        ("tag: a, format: true", "if-blank"),
        ("tag: a, filesystem: btrfs", "ext4, xfs"),
        ("tag: a, partition: 1, format: if-blank", "never formatted"),
        ("tag: a, mode: 448", "octal"),
        ("tag: a, mode: 420", "decimal"),
        ("tag: a, filesystem: xfs, filesystem-label: thirteen-long", "12 bytes"),
        ("tag: a, options: ['noatime,bind']", "filesystem's options"),
        ("tag: a, mount: /a, required-by: [multi-user.target]", "only a service"),
        ("tag: a, required-by: [etcd]", "no `mount`"),
    ] {
        refused(&format!("volumes:\n  a: {{{settings}}}"), 2, cause);
    }
}

#[test]
fn a_mode_that_a_tool_made_decimal_is_refused_wherever_it_stands() {
    let places = [
        "volumes:\n  a: {tag: a, mode: MODE}",
        "volumes:\n  a: {tag: a, binds: {b: {path: /b, mode: MODE}}}",
        "cloud-config:\n  mode: MODE",
    ];

    for config in places {
        for decimal in ["1023", "360", "365", "320", "256", "416", "420", "432", "436", "504", "511", "1533"] {
            refused(&config.replace("MODE", decimal), 2, "turned into decimal");
        }
        for octal in ["700", "755", "644", "600", "750", "400", "500", "1777", "2770", "0360", "01023"] {
            Root::new().config(&config.replace("MODE", octal)).nova("config check").exits(0).says(octal);
        }
    }
}

#[test]
fn a_key_that_a_template_left_empty_is_not_taken_for_its_default() {
    for key in ["mount", "partition"] {
        refused(&format!("volumes:\n  etcd:\n    tag: etcd\n    {key}:\n    grow: true"), 4, "missing");
    }
}

#[test]
fn two_volumes_cannot_claim_one_disk_or_one_path() {
    let id = volume_id(1);
    for (first, second) in [
        (&*format!("id: {id}"), &*format!("id: {}", id[..20].to_uppercase())),
        ("tag: data", "tag: data"),
        ("tag: a, mount: /srv/data", "tag: b, mount: /srv//data/"),
        ("tag: a, mount: /srv/data", "tag: b, binds: {data: /srv/data}"),
    ] {
        refused(&format!("volumes:\n  a: {{{first}}}\n  b: {{{second}}}"), 3, "volumes a and b both claim");
    }
}

#[test]
fn mount_points_may_nest_but_not_in_a_circle() {
    Root::new().config("volumes: {a: {tag: a, mount: /a/b}, b: {tag: b, mount: /a}}").nova("config check").exits(0);
    refused("volumes:\n  a: {tag: a, binds: {x: /a, y: /b/y}}\n  b: {tag: b, binds: {x: /b, y: /a/y}}", 3, "first");
}

#[test]
fn a_region_in_the_sections_must_be_the_provider_ids() {
    let config =
        "region: One\nkubelet: {regional-provider-id: true}\ncloud-config: {sections: {Global: {region: one}}}";
    refused(config, 3, "One");
}

#[test]
fn bad_usage_is_exit_2_and_changes_nothing() {
    let node = Root::instance();
    for options in ["--force", "--timeout soon", "--metadata-url ftp://127.0.0.1"] {
        node.keeps("/", || node.boot(options).exits(2));
    }
}

#[test]
fn a_secret_that_would_be_cut_or_logged_is_refused_without_being_shown() {
    for (setting, cause) in [
        ("password: ab,hunter2", "a comma may have cut"),
        ("auth-url: 'https://u:hunter2@keystone.example/v3'", "would end up in logs"),
    ] {
        let node = Root::new();
        node.config(&format!("cloud-config: {{sections: {{Global: {{{setting}}}}}}}"));
        let finished = node.nova("config check").exits(2).says(cause);
        assert!(!(finished.stdout + &finished.stderr).contains("hunter2"));
    }
}

#[test]
fn layers_that_contradict_each_other_are_refused() {
    for (settings, cause) in [
        ("tag: a, local: ephemeral, mount: /a", "keep one"),
        ("local: nvme, mount: /a", "expected `ephemeral`"),
        ("local: {model: ''}, mount: /a", "expected `ephemeral`"),
        ("local: ephemeral", "no `mount` or `binds`"),
        ("local: ephemeral, partition: 1, mount: /a", "used whole"),
        ("tag: a, stripe: true, mount: /a", "only for the disks that `local` finds"),
        ("tag: a, grow: partition, mount: /a", "names no `partition`"),
        ("tag: a, mount: /a, encryption: {key: random}", "add `disposable: true`"),
        ("tag: a, mount: /a, encryption: {key-file: /a/key}", "on the volume itself"),
        ("tag: a, mount: /a, encryption: {key-file: /key, key: random}", "exactly one"),
        ("tag: a, mount: /a, encryption: {key-command: cat /key}", "is a list"),
        ("tag: a, mount: /a, disposable: true, encryption: {key: random}", "formatted at each boot"),
        ("tag: a, mount: /a, encryption: true", "with the keys key-file, key-command, key"),
        ("tag: a, mount: /a, encryption: ", "encryption"),
        ("tag: a, mount: /a, encryption: {}", "encryption"),
    ] {
        refused(&format!("volumes: {{a: {{{settings}}}}}"), 1, cause);
    }
}
