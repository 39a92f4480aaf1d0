//! The kubelet's gate, on a server whose firmware proves nothing.
//!
//! The kubelet here is a script that records its arguments. The real one is in kubeadm.rs.

use crate::harness::{Guest, scenarios};
use crate::support::INSTANCE;
use crate::support::http::{Reply, Server};
use std::time::Duration;

const RECORDER: &str = "#!/bin/sh\nprintf '%s\\n' \"$@\" >>/run/arguments\nexec sleep infinity";

#[test]
fn without_an_identity() {
    let mut guest = Guest::new("gates");
    guest.firmware = None;
    guest.power_on();
    guest.install_package();
    guest.write("/usr/bin/kubelet", RECORDER);
    scenarios!(guest:
        either_family_is_enough,
        a_broken_first_config_holds_the_kubelet,
        a_kubelet_installed_later_waits_and_then_starts_by_itself,
        systemd_reads_our_files_as_we_do,
        k3s_is_gated_when_it_is_installed_later,
        write_files_applies_before_a_baked_kubelet_starts,
    );
}

fn either_family_is_enough(guest: &mut Guest) {
    let expected = format!("openstack:///{INSTANCE}");
    assert_eq!(guest.until("http_proxy=http://192.0.2.1:9 novanode provider-id --timeout 10s"), expected);
    assert_eq!(guest.metadata.novanodes_requests().len(), 1);
    guest.metadata.ipv4 = None;
    guest.metadata.ipv4 = Some(Server::at("169.254.169.254:80", |_| Reply::Hang));
    guest.metadata.listen_on_ipv6();
    let finished = guest.try_sh("novanode -v provider-id --timeout forever").exits(0);
    assert_eq!(finished.stdout, expected);
    assert!(!finished.stderr.contains("timed out"), "IPv6 waited for IPv4: {}", finished.stderr);
    assert!(guest.metadata.ipv6.take().unwrap().requests()[0].head.to_lowercase().contains("host: [fe80::a9fe:a9fe]"));
    guest.metadata.ipv4 = None;
}

fn a_broken_first_config_holds_the_kubelet(guest: &mut Guest) {
    guest.configure("volumse: {}");
    guest.try_sh("novanode boot").exits(2).says("config.yaml:1").says("\"volumes\"").says("the kubelet is held");
    guest.try_sh("systemctl start kubelet").exits(1);
    guest.await_log("kubelet", "no config has been applied");
    guest.sh("test ! -e /run/arguments; systemctl stop kubelet");
    guest.write("/run/systemd/system/etcd.service", "[Service]\nExecStart=/bin/true");
    guest.try_sh("systemctl start etcd").exits(1);
    guest.await_log("etcd", "no config has been applied");
    guest.sh("rm /run/systemd/system/etcd.service; systemctl reset-failed etcd");
}

fn a_kubelet_installed_later_waits_and_then_starts_by_itself(guest: &mut Guest) {
    guest.sh("mkdir /opt/units; mv /usr/lib/systemd/system/kubelet.service* /opt/units; systemctl daemon-reload");
    guest.configure("identity: {timeout: 15s}");
    guest.try_sh("novanode boot --timeout 2s").exits(3).says("Connection refused").says("in the background");
    guest.metadata.ipv4 = Some(Server::at("169.254.169.254:80", |_| Reply::new(404, "<html>")));
    guest.sh("mv /opt/units/* /usr/lib/systemd/system; systemctl enable kubelet");
    guest.try_sh("systemctl start kubelet").exits(1);
    guest.sh("systemctl start --no-block novanode-ready.target");
    guest.await_log("kubelet", "identity is not known yet");
    guest.await_log("novanode", "Scheduled restart job");
    assert!(!guest.is_active("novanode-ready.target") && !guest.holds("test -e /run/arguments"));
    let times: Vec<_> = guest.metadata.novanodes_requests().iter().map(|request| request.at).collect();
    assert!(times.len() >= 4 && times.windows(5).all(|five| five[4] - five[0] > Duration::from_secs(10)), "{times:?}");

    guest.metadata.ipv4 = None;
    guest.metadata.listen_on_ipv4();
    guest.until(&format!("grep -x -- --provider-id=openstack:///{INSTANCE} /run/arguments"));
    guest.until("systemctl is-active novanode-ready.target");
}

fn systemd_reads_our_files_as_we_do(guest: &mut Guest) {
    let arguments = |guest: &mut Guest| {
        guest.sh("systemctl daemon-reload; systemctl stop kubelet; rm -f /run/arguments; systemctl start kubelet");
        guest.until("grep . /run/arguments")
    };
    let ours = format!("--provider-id=openstack:///{INSTANCE}\n--cloud-provider=external");
    let drop_in = "/etc/systemd/system/kubelet.service.d/override.conf";
    guest.write(drop_in, "[Service]\nEnvironment=\"KUBELET_CONFIG_ARGS=--a='b c' --d=\\x24e`f` --g=100%%\"");
    assert!(arguments(guest).ends_with(&format!("--a=b c\n--d=$e`f`\n--g=100%\n{ours}")));
    guest.write(drop_in, "[Service]\nEnvironment=KUBELET_CONFIG_ARGS=--host=%H");
    assert!(arguments(guest).ends_with(&format!("{ours}\n--host=node-1")));
    guest.write(drop_in, "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --mine $KUBELET_ARGS");
    assert_eq!(arguments(guest), "--mine");
    let report = guest.try_sh("novanode boot").exits(0).says("cannot give kubelet.service its provider ID");
    assert!(!report.stdout.contains("starts with"));
    guest.sh(&format!("rm {drop_in}"));

    let name = "a\"b'c\\d $(e) `f` #g é";
    let mut document = crate::support::document(INSTANCE, &[]);
    document["name"] = format!("{name}\nX=1").into();
    let awkward = Server::at("192.0.2.1:0", move |_| Reply::new(200, &document));
    guest.sh(&format!("novanode boot --metadata-url {}", awkward.url()));
    assert_eq!(
        guest.sh("systemd-run --quiet --pipe --wait -p EnvironmentFile=/run/novanode/node.env printenv NOVANODE_NAME"),
        format!("{name} X=1")
    );
}

/// k3s itself cannot be had here, so its stand-in only shows the file that k3s would read.
fn k3s_is_gated_when_it_is_installed_later(guest: &mut Guest) {
    guest.write(
        "/usr/local/bin/k3s",
        "#!/bin/sh\ncat /etc/rancher/k3s/config.yaml.d/* >/run/k3s-config\nexec sleep infinity",
    );
    guest.write(
        "/etc/systemd/system/k3s-agent.service",
        "[Service]\nExecStart=/usr/local/bin/k3s \\\n    agent \\\n\nRestart=always",
    );
    guest.sh("test ! -e /etc/rancher; chmod +x /usr/local/bin/k3s; systemctl daemon-reload; systemctl start k3s-agent");
    assert!(guest.until("grep kubelet-arg+ /run/k3s-config").contains(&format!("provider-id=openstack:///{INSTANCE}")));
    guest.sh("systemctl stop k3s-agent; rm -r /etc/systemd/system/k3s-agent.service /etc/rancher");
}

fn write_files_applies_before_a_baked_kubelet_starts(guest: &mut Guest) {
    guest.sh("rm -r /etc/novanode /var/lib/novanode /etc/kubernetes /etc/systemd/system/*.d/zz-novanode.conf");
    guest.shut_down();
    let user_data = "#cloud-config\nruncmd: [touch /run/runcmd-ran]\nwrite_files:\n- path: /etc/novanode/config.yaml\n  content: |\n    \
        {region: Region Two, kubelet: {regional-provider-id: true}, identity: {sources: [metadata-service], timeout: forever}}";
    guest.disks.push(guest.config_drive(INSTANCE, &[], Some(user_data)));
    guest.metadata.ipv4 = None;
    guest.cloud_init = true;
    guest.power_on();
    guest.until("test -e /run/runcmd-ran");
    guest.await_log("kubelet", "identity is not known yet");
    assert!(guest.is_active("ssh") && !guest.holds("test -e /run/arguments"));
    assert!(!guest.sh("journalctl --boot _PID=1").contains("ordering cycle"));
    guest.metadata.listen_on_ipv4();
    assert_eq!(
        guest.until("grep -- --provider-id /run/arguments"),
        format!("--provider-id=openstack://Region Two/{INSTANCE}")
    );
}
