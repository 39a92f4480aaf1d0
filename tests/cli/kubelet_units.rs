//! A kubelet.service that is not as kubeadm's packages leave it.

use crate::support::node::provider_id;
use crate::support::root::Root;
use crate::support::units::{EXTERNAL, KUBELET};
use crate::support::{INSTANCE, OTHER_INSTANCE};

const UNIT_FILE: &str = "/etc/systemd/system/kubelet.service";
const VARIABLES: &str = "/etc/kubernetes/kubelet.env";

/// Command lines in the shapes that installers give them. Each takes more flags from `$ARGS`.
const SHAPES: [(&str, &str); 7] = [
    (
        "Magnum",
        "/bin/bash -c '/usr/bin/podman run --name kubelet \\\n  --volume /var/lib/kubelet:/var/lib/kubelet:rshared,z \\\n  \
         ${PREFIX:-${REGISTRY}}hyperkube:${TAG} \\\n  kubelet \\\n  $LOG_LEVEL $ARGS'",
    ),
    ("kubespray", "/usr/local/bin/kubelet \\\n\t\t$LOG_LEVEL \\\n\t\t$ARGS \\\n\t\t$CLOUD"),
    ("kOps", "/usr/local/bin/kubelet \"$ARGS\""),
    ("a wrapper", "/usr/lib/flatcar/kubelet-wrapper --v=2 $ARGS"),
    ("a script of several commands", "/bin/sh -ec 'mkdir -p /var/log/pods; exec kubelet $${ARGS} 2>&1'"),
    ("a shell behind env", "-/usr/bin/env bash -o pipefail -c \"kubelet ${ARGS} | cat\""),
    ("arguments for the script", "/bin/sh -c 'exec kubelet \"$$@\"' sh $ARGS"),
];

fn node_with(command: &str, arguments: &str) -> Root {
    let node = Root::instance();
    node.write(UNIT_FILE, format!("[Service]\nEnvironmentFile={VARIABLES}\nExecStart={command}\n"));
    node.write(VARIABLES, format!("ARGS=\"{arguments}\"\n"));
    node
}

#[track_caller]
fn doctors_findings(node: &Root) -> String {
    node.nova(&format!("doctor --json --config-drive {}", node.drive())).json()["findings"].to_string()
}

#[test]
fn another_servers_provider_id_is_seen_in_every_shape() {
    let id = provider_id(OTHER_INSTANCE);

    for (shape, command) in SHAPES {
        let node = node_with(command, &format!("{EXTERNAL} --provider-id={id}"));
        assert!(doctors_findings(&node).contains(OTHER_INSTANCE), "{shape}");
        node.boot("").exits(4).says("ARGS sets the provider ID").says(&id);
        node.gate(KUBELET).exits(4);
    }
}

#[test]
fn a_unit_is_read_whatever_ends_its_lines() {
    for ending in ["\r\n", "\r"] {
        let node = node_with(SHAPES[0].1, &format!("--provider-id={}", provider_id(OTHER_INSTANCE)));
        node.write(UNIT_FILE, node.read(UNIT_FILE).replace('\n', ending)).boot("").exits(4).says(OTHER_INSTANCE);
    }
}

#[test]
fn this_servers_provider_id_raises_no_alarm_in_any_shape() {
    for (_, command) in SHAPES {
        let node = node_with(command, &format!("{EXTERNAL} --provider-id {}", provider_id(INSTANCE)));
        node.boot("").exits(0).says("keeps the provider ID from ARGS").never_says("warning");
        assert_eq!(node.gate(KUBELET).exits(0).stderr, "", "{command}");
    }
}

#[test]
fn a_provider_id_that_a_script_works_out_is_neither_checked_nor_overridden() {
    for script in [
        "exec kubelet --provider-id=$(novanode provider-id)",
        "exec kubelet --provider-id openstack:///`cat /var/lib/cloud/data/instance-id`",
        "ID=$(cat /etc/id); exec kubelet --provider-id=openstack:///$ID",
        ". /run/novanode/node.env; exec kubelet --provider-id=$NOVANODE_PROVIDER_ID",
    ] {
        let node = node_with(&format!("/bin/sh -c '{script} $ARGS $KUBELET_EXTRA_ARGS'"), EXTERNAL);
        node.boot("").exits(0).says("keeps the provider ID").says("not checked").never_says("warning");
        node.gate(KUBELET).exits(0);
        assert!(!node.has("/run/novanode/kubelet.env") && !doctors_findings(&node).contains("provider-id"), "{script}");
    }

    // With no shell, the kubelet would get that very text.
    node_with("/usr/bin/kubelet --provider-id=openstack:///$(id)", "").boot("").exits(4);
}

#[test]
fn a_provider_id_from_a_file_that_comes_just_before_the_start_is_checked_then() {
    let metadata = "/run/metadata/flatcar";
    let command = format!("/opt/bin/kubelet $ARGS --provider-id=openstack:///${{UUID}}\nEnvironmentFile={metadata}");
    let node = node_with(&command, EXTERNAL);

    node.boot("").exits(0).never_says("warning");
    node.write(metadata, format!("UUID={INSTANCE}")).gate(KUBELET).exits(0);
    node.write(metadata, format!("UUID={OTHER_INSTANCE}")).gate(KUBELET).exits(4);
    node.write(metadata, "").gate(KUBELET).exits(4);
}

#[test]
fn a_kubeconfig_that_the_installer_wrote_does_not_mean_that_the_node_has_joined() {
    let kubeconfig = "/etc/kubernetes/kubelet-config.yaml";
    let arguments = format!("--kubeconfig {kubeconfig} {EXTERNAL} --provider-id={}", provider_id(OTHER_INSTANCE));
    let node = node_with(SHAPES[0].1, &arguments);

    node.write(kubeconfig, "kind: Config").boot("").exits(4);
    node.write("/var/lib/kubelet/pods/1/etc-hosts", "").boot("").exits(0).says("the node has joined");
}

#[test]
fn a_clone_of_another_installers_node_is_not_sent_to_kubeadm() {
    let kubeconfig = "/var/lib/kubelet/kubeconfig-real";
    let node = node_with("/opt/bin/kubelet $ARGS $KUBELET_EXTRA_ARGS", &format!("--kubeconfig={kubeconfig}"));

    node.write(kubeconfig, "kind: Config").boot("").exits(0).says("starts with provider ID");
    node.clone_as(OTHER_INSTANCE).boot("").exits(4).says(kubeconfig).never_says("kubeadm");
}

#[test]
fn a_unit_that_takes_no_flags_from_us_is_named_with_the_cause_and_the_way_out() {
    let drop_in = "/etc/systemd/system/kubelet.service.d/50-ours.conf";

    for (command, cause) in [
        ("/usr/bin/kubelet --v=2", "add $KUBELET_EXTRA_ARGS to that line"),
        ("/usr/bin/kubelet ${KUBELET_EXTRA_ARGS}", "has none of kubeadm's variables"),
        ("/usr/bin/kubelet $KUBELET_EXTRA_ARGS --provider-id=", "a later flag"),
        ("/bin/sh -c 'exec kubelet $KUBELET_EXTRA_ARGS'", "is a shell script"),
    ] {
        let node = Root::instance();
        node.install_kubeadm().write(drop_in, format!("[Service]\nExecStart=\nExecStart={command}"));

        let said = node.boot("").exits(0).says(drop_in).says(cause).says("flavor: none");
        said.never_says("install kubeadm").never_says("starts with");
    }
}

#[test]
fn a_script_that_hands_on_its_arguments_gets_our_flags() {
    let node = node_with("/bin/sh -c 'exec kubelet \"$$@\" 2>>/var/log/kubelet' kubelet $ARGS $KUBELET_EXTRA_ARGS", "");
    node.boot("").exits(0).says("starts with provider ID");
    assert!(node.read("/run/novanode/kubelet.env").contains(&provider_id(INSTANCE)));

    let drops_them = node_with("/bin/sh -c 'exec kubelet --v=2' kubelet $KUBELET_EXTRA_ARGS", "");
    drops_them.boot("").exits(0).says("is a shell script");
}

#[test]
fn a_secret_that_a_script_hands_on_is_not_shown() {
    let node = node_with("/bin/sh -c 'T=${JOIN_TOKEN}; exec kubelet --x=$T --provider-id=$T'", "");
    node.write(VARIABLES, "JOIN_TOKEN=hunter2\n");
    node.nova(&format!("doctor --json --config-drive {}", node.drive())).says("--x=").never_says("hunter2");
}

#[test]
fn a_unit_that_lacks_only_the_cloud_provider_is_told_of_that() {
    let node = node_with(SHAPES[1].1, &format!("--provider-id={}", provider_id(INSTANCE)));

    let said = node.boot("").exits(0).says("keeps the provider ID").says(UNIT_FILE);
    said.says("cannot give kubelet.service --cloud-provider=external").never_says("its provider ID:");
}
