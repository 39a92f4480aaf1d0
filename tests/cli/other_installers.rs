//! The hand-off to k3s, RKE2 and a kubelet with `--config-dir`.

use crate::support::node::provider_id;
use crate::support::root::Root;
use crate::support::units::{CONFIG_ARG, EXTERNAL, KUBELET, RANCHER_UNITS};
use crate::support::{INSTANCE, OTHER_INSTANCE};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

const K3S: &str = "k3s.service";
const K3S_CONFIG: &str = "/etc/rancher/k3s/config.yaml";
const CONFIG_DIR: &str = "/etc/kubernetes/kubelet.conf.d";

fn appended(uuid: &str) -> String {
    format!(r#"kubelet-arg+: ["provider-id={}", "cloud-provider=external"]"#, provider_id(uuid))
}

fn k3s_server(arguments: &str) -> Root {
    let node = Root::instance();
    node.install_unit(K3S, &format!("/usr/local/bin/k3s \\\n    server \\\n{arguments}"));
    node
}

fn config_dir_node(arguments: &str) -> Root {
    let node = Root::instance();
    node.install_kubeadm().extra_args(arguments).config("kubelet: {flavor: config-dir}");
    node
}

#[test]
fn k3s_and_rke2_get_the_flags_whichever_was_installed_first() {
    for ((program, unit, role), boot_first) in RANCHER_UNITS.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let (node, config) = (Root::instance(), format!("/etc/rancher/{program}/config.yaml"));
        if boot_first {
            node.boot("").exits(0);
        }
        node.install_unit(unit, &format!("/usr/local/bin/{program} {role}"));
        node.write(&config, "kubelet-arg: [v=2]").write(&format!("{config}.d/zz-mine.yaml"), "kubelet-arg: [v=3]");
        node.keeps(&config, || if boot_first { node.gate(unit) } else { node.boot("") }.exits(0));
        assert_eq!(node.last_drop_in(&config), appended(INSTANCE), "{unit}");
    }
}

#[test]
fn a_chosen_flavor_has_its_file_before_it_is_installed() {
    for program in ["k3s", "rke2"] {
        let node = Root::instance();
        node.config(&format!("kubelet: {{flavor: {program}}}")).boot("").exits(0);
        assert_eq!(node.last_drop_in(&format!("/etc/rancher/{program}/config.yaml")), appended(INSTANCE));
        assert!(!node.has("/etc/systemd/system/kubelet.service.d"));
    }
}

#[test]
fn a_snapshots_file_holds_the_unit_until_it_has_the_new_id() {
    let node = k3s_server("");
    node.boot("").exits(0);
    node.clone_as(OTHER_INSTANCE).gate(K3S).exits(3);
    node.nova("boot --timeout 0").exits(3);
    node.gate(K3S).exits(3);
    node.boot("").exits(0);
    node.gate(K3S).exits(0);
    assert_eq!(node.last_drop_in(K3S_CONFIG), appended(OTHER_INSTANCE));
}

#[test]
fn only_a_server_with_its_own_cloud_controller_on_is_warned() {
    for (program, unit, role) in RANCHER_UNITS {
        let node = Root::instance();
        let log = node.install_unit(unit, &format!("/usr/bin/{program} {role}")).boot("").exits(0).stderr;
        assert_eq!(log.contains("disable-cloud-controller"), role == "server", "{unit}: {log}");
        node.write(&format!("/etc/rancher/{program}/config.yaml.d/1.yml"), "disable-cloud-controller: true");
        node.boot("").exits(0).never_says("warning");
    }
    k3s_server("'--disable-cloud-controller' \\\n'--tls-san' 'a'").boot("").exits(0).never_says("warning");
}

#[test]
fn with_both_units_installed_the_server_is_warned_once_it_is_enabled_or_starts() {
    const WARNING: &str = "disable-cloud-controller";

    for (enabled, is_warned) in
        [(None, false), (Some("rke2-agent.service"), false), (Some("rke2-server.service"), true)]
    {
        let node = Root::instance();
        node.install_unit("rke2-server.service", "/usr/local/bin/rke2 server");
        node.install_unit("rke2-agent.service", "/usr/local/bin/rke2 agent");
        if let Some(unit) = enabled {
            let wants = node.path("/etc/systemd/system/multi-user.target.wants");
            fs::create_dir_all(&wants).unwrap();
            symlink(format!("/usr/lib/systemd/system/{unit}"), wants.join(unit)).unwrap();
        }

        assert_eq!(node.boot("").exits(0).stderr.contains(WARNING), is_warned, "{enabled:?}");
        node.gate("rke2-agent.service").exits(0).never_says("warning");
        node.gate("rke2-server.service").exits(0).says(WARNING);
    }
}

#[test]
fn an_agent_whose_config_comes_before_k3s_itself_is_not_taken_for_a_server() {
    let node = Root::instance();
    node.write(K3S_CONFIG, "server: https://192.0.2.7:6443\ntoken: secret").boot("").exits(0).never_says("warning");
    assert_eq!(node.last_drop_in(K3S_CONFIG), appended(INSTANCE));
}

#[test]
fn the_agents_directory_gets_the_mode_that_its_program_would_give_it() {
    for (program, unit, role) in RANCHER_UNITS {
        let (node, data_dir) = (Root::instance(), format!("/var/lib/rancher/{program}"));
        let agent_dir = node.path(&format!("{data_dir}/agent"));
        let mode = |path: &Path| path.metadata().unwrap().mode() & 0o7777;

        node.install_unit(unit, &format!("/usr/local/bin/{program} {role}")).boot("").exits(0);
        node.gate(unit).exits(0);
        assert_eq!(mode(&agent_dir), if program == "k3s" { 0o700 } else { 0o750 }, "{unit}");
        assert_eq!(mode(&node.path(&data_dir)), 0o755);

        fs::set_permissions(&agent_dir, fs::Permissions::from_mode(0o711)).unwrap();
        node.gate(unit).exits(0);
        assert_eq!(mode(&agent_dir), 0o711, "one that is there is left as it is");
    }
}

#[test]
fn a_script_around_k3s_has_its_variables_filled_in() {
    let (node, id) = (Root::instance(), provider_id(OTHER_INSTANCE));
    node.install_unit(K3S, "/bin/sh -c 'exec k3s server $MORE'\nEnvironmentFile=/etc/k3s.env");

    node.write("/etc/k3s.env", format!("MORE=--kubelet-arg provider-id={id}")).boot("").exits(4).says(&id);
}

#[test]
fn a_provider_id_of_the_users_is_found_wherever_k3s_takes_it_from() {
    let id = provider_id(OTHER_INSTANCE);
    for (arguments, file, text) in [
        (String::new(), K3S_CONFIG, format!("kubelet-arg:\n  - provider-id={id}\n")),
        (String::new(), K3S_CONFIG, format!("kubelet-arg: [\n  \"provider-id={id}\"\n]\n")),
        (String::new(), K3S_CONFIG, format!("kubelet-arg: --provider-id={id}\n")),
        (String::new(), "/etc/rancher/k3s/config.yaml.d/50.yml", format!("kubelet-arg+: [\"provider-id={id}\"]")),
        (String::new(), "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/50.conf", format!("providerID: {id}")),
        (format!("'--kubelet-arg' 'provider-id={id}'"), K3S_CONFIG, String::new()),
        ("--kubelet-arg=config=/etc/kubelet.yaml".into(), "/etc/kubelet.yaml", format!("providerID: {id}")),
    ] {
        let node = k3s_server(&arguments);
        node.write(file, text).boot("").exits(4).says(&id).says(&provider_id(INSTANCE));
        node.write("/var/lib/rancher/k3s/agent/client-kubelet.crt", "certificate").gate(K3S).exits(0).says(&id);
        assert_eq!(node.last_drop_in(K3S_CONFIG), r#"kubelet-arg+: ["cloud-provider=external"]"#);
    }
}

#[test]
fn the_file_follows_a_config_that_was_moved() {
    let (by_flag, by_variable) = (k3s_server("--config /srv/k3s.yaml"), k3s_server(""));
    by_variable.write("/etc/systemd/system/k3s.service.d/1.conf", "[Service]\nEnvironmentFile=-/etc/default/%N");
    by_variable.write("/etc/default/k3s", "K3S_CONFIG_FILE=/srv/k3s.yaml");
    for node in [by_flag, by_variable] {
        node.boot("").exits(0);
        assert_eq!(node.last_drop_in("/srv/k3s.yaml"), appended(INSTANCE));
    }
}

#[test]
fn a_later_file_that_would_discard_ours_is_named() {
    let node = k3s_server("");
    node.write(&format!("{K3S_CONFIG}.d/zzzz.yaml"), "kubelet-arg: [v=2]");
    node.boot("").exits(4).says("zzzz.yaml").never_says("starts with");
    node.gate("k3s.service").exits(4);
}

#[test]
fn config_dir_gets_a_kubelet_configuration_and_no_flags() {
    let flags = format!("--config-dir={CONFIG_DIR} {EXTERNAL}");
    let node = config_dir_node(&flags);
    node.boot("").exits(0).never_says("warning");
    node.clone_as(OTHER_INSTANCE).gate(KUBELET).exits(3);
    node.boot("").exits(0);
    assert_eq!(node.start_kubelet().join(" "), format!("{CONFIG_ARG} {flags}"));
    let expected = format!(
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nproviderID: \"{}\"\n",
        provider_id(OTHER_INSTANCE)
    );
    assert!(node.read(&format!("{CONFIG_DIR}/zz-novanode.conf")).ends_with(&expected));
}

#[test]
fn nothing_is_claimed_of_a_kubelet_that_will_not_see_the_drop_in() {
    let blanked = format!("--config-dir={CONFIG_DIR} --provider-id=");
    for (arguments, cause) in [("", "--config-dir="), ("--config-dir=/other", CONFIG_DIR), (&blanked, "empty")] {
        let node = config_dir_node(arguments);
        node.boot("").exits(0).says(cause).says(EXTERNAL).never_says("starts with");
        assert!(node.read(&format!("{CONFIG_DIR}/zz-novanode.conf")).contains(INSTANCE));
    }
}

#[test]
fn a_change_of_flavor_leaves_no_old_id_behind() {
    let node = k3s_server("");
    node.install_kubeadm();
    for (kubelet, holders) in [
        ("flavor: k3s", &["/etc/rancher/k3s/config.yaml.d/zzz-novanode.yaml"][..]),
        ("flavor: config-dir, config-dir: /etc/one", &["/etc/one/zz-novanode.conf"]),
        ("flavor: config-dir, config-dir: /etc/two", &["/etc/two/zz-novanode.conf"]),
        ("flavor: kubeadm", &[]),
    ] {
        node.config(&format!("kubelet: {{{kubelet}}}")).boot("").exits(0);
        let found = node.files("/etc").into_iter().filter(|(_, file)| file.text.contains(INSTANCE));
        let expected: Vec<_> = holders.iter().map(|file| node.path(file)).collect();
        assert_eq!(found.map(|(path, _)| path).collect::<Vec<_>>(), expected, "{kubelet}");
    }
}

#[test]
fn a_shells_own_option_is_not_taken_for_that_of_k3s() {
    let commands = [
        ("/bin/sh -c 'exec k3s server'", K3S_CONFIG),
        ("/usr/bin/bash -e -xc 'exec k3s server -c /srv/k3s.yaml'", "/srv/k3s.yaml"),
    ];
    for (command, config) in commands {
        let node = Root::instance();
        node.install_unit(K3S, command).boot("").exits(0);
        assert_eq!(node.last_drop_in(config), appended(INSTANCE));
    }
}
