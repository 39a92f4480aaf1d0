//! The control-plane example under real cloud-init, and then the rest of docs/examples.md and docs/adopting.md.

use crate::harness::{Bus, Disk, Guest, Page, scenarios};
use crate::kubeadm::with_package;
use crate::support::INSTANCE;
use crate::support::http::{Reply, Server};
use crate::support::network::HOST;

const OUTPUT: &str = "/var/log/cloud-init-output.log";
const ETCD_IS_NOT_EMPTY: &str = "[ERROR DirAvailable--var-lib-etcd]";

/// Its k3s only notes what it finds when it starts.
const K3S_INSTALLER: &str = r#"set -e
cat >/usr/local/bin/k3s <<'END'
#!/bin/sh
for path in /var/lib/rancher /var/lib/kubelet /var/log/pods; do findmnt -no SOURCE $path; done >/run/k3s-saw
END
chmod +x /usr/local/bin/k3s
printf '[Service]\nType=oneshot\nExecStart=/usr/local/bin/k3s %s\n' "$1" >/etc/systemd/system/k3s.service
systemctl daemon-reload
systemctl restart k3s
"#;

#[test]
fn from_the_examples() {
    let mut guest = Guest::new("examples");
    guest.cloud_init = true;
    // As its package does, so that it is already looping when runcmd starts.
    guest.kernel_arguments = "systemd.wants=kubelet.service";
    let etcd = Disk::volume(&guest, 1, Bus::Virtio);
    let (user_data, _packages) = with_package(&guest, include_str!("../../cloud-init/kubeadm-control-plane.yaml"));
    guest.metadata.offer_user_data(&user_data.replace("${VOLUME_ID}", &etcd.id));
    scenarios!(guest:
        kubeadm_waits_for_a_volume_that_is_late_and_then_refused(&etcd),
        kubeadm_reaches_its_preflight_on_the_volume(&etcd),
        kubeadm_stops_at_old_etcd_data,
        a_volume_in_fstab_is_adopted_while_in_use,
        k3s_starts_on_its_late_volume,
        butanes_units_gate_the_kubelet_on_their_first_boot,
    );
}

fn kubeadm_waits_for_a_volume_that_is_late_and_then_refused(guest: &mut Guest, etcd: &Disk) {
    let assert_waiting = |guest: &mut Guest| {
        assert!(!guest.sh(&format!("cat {OUTPUT}")).contains("[init]"));
        guest.sh("test ! -e /run/cloud-init/result.json");
        assert!(!guest.holds("pgrep --exact kubeadm") && !guest.is_active("kubelet"));
        guest.try_sh("mkdir /var/lib/etcd/member").exits(1).says("Operation not permitted");
    };
    guest.power_on();
    guest.until(&format!("grep 'waiting.*{}' {OUTPUT}", etcd.short_id()));
    assert_waiting(guest);

    etcd.write_at(0, b"somebody's data");
    let before = etcd.checksum();
    guest.attach(etcd);
    guest.until(&format!("grep 'waiting until the node is ready.*refusing' {OUTPUT}"));
    assert_waiting(guest);
    guest.detach(etcd);
    assert_eq!(etcd.checksum(), before);
}

fn kubeadm_reaches_its_preflight_on_the_volume(guest: &mut Guest, etcd: &Disk) {
    etcd.write_at(0, &[0; 512]);
    let device = guest.plug(etcd);
    guest.until("test -e /run/cloud-init/result.json");
    let output = guest.sh(&format!("cat {OUTPUT}"));
    // Preflight lists all its errors at once. The guest's single CPU is one, so kubeadm goes no further.
    assert!(output.contains("[ERROR NumCPU]") && !output.contains(ETCD_IS_NOT_EMPTY), "{output}");
    assert_eq!(guest.source_of("/var/lib/etcd"), device);
    assert_eq!(guest.sh("stat -c %a /var/lib/etcd; ls -A /var/lib/etcd"), "700");
    // The kubelet's gate writes it, and systemd may still be waiting to restart the kubelet.
    guest.until(&format!("grep -- --provider-id=openstack:///{INSTANCE} /run/novanode/kubelet.env"));
}

/// As a replacement server finds it. Running the script again is also the documented way on after a failure.
fn kubeadm_stops_at_old_etcd_data(guest: &mut Guest) {
    guest.sh("systemctl stop kubelet");
    guest.write("/var/lib/etcd/member/snap/db", "the only copy");
    guest.sh("novanode volume unmount etcd");
    guest.try_sh("sh /var/lib/cloud/instance/scripts/runcmd").exits(1).says(ETCD_IS_NOT_EMPTY);
    assert_eq!(guest.sh("cat /var/lib/etcd/member/snap/db"), "the only copy");
}

fn a_volume_in_fstab_is_adopted_while_in_use(guest: &mut Guest) {
    let disk = Disk::volume(guest, 3, Bus::Virtio);
    let device = guest.plug(&disk);
    guest.write("/srv/db/stale", "from a boot without the volume");
    guest.sh(&format!(
        "mkfs.ext4 -q -L db {device}; echo 'LABEL=db /srv/db ext4 noatime 0 2' >>/etc/fstab
         systemctl daemon-reload; systemctl start srv-db.mount; echo live >/srv/db/data"
    ));
    guest.add_service("db", "WorkingDirectory=/srv/db");
    guest.sh("systemctl start db");
    let in_use = |guest: &mut Guest| (guest.invocation("db"), guest.sh("findmnt -no ID,SOURCE /srv/db"));
    let before = in_use(guest);

    let mut page = Page::new(include_str!("../../docs/adopting.md"), &[("/var/lib/etcd", "/srv/db --required-by db")]);
    page.run(guest, "volume adopt").exits(0).says("would adopt").says("+    options: [noatime]");
    let adopted = page.run(guest, "volume adopt").exits(0).says("has no `nofail`");
    adopted.says("files such as stale are hidden under the mount at /srv/db");
    page.run(guest, "novanode status").exits(0).says("/srv/db");
    page.finish();

    guest.sh("test -e /etc/systemd/system/db.service.d/zz-novanode.conf");
    guest.sh("sed -i /LABEL=db/d /etc/fstab; systemctl daemon-reload");
    assert_eq!(in_use(guest), before);

    // What the next start-up would meet.
    guest.sh("systemctl stop db; novanode volume unmount db");
    guest.try_sh("novanode boot").exits(4).says("stale");
    guest.sh(
        "novanode volume mount db --existing-data hide; systemctl start db; findmnt -no OPTIONS /srv/db | grep noatime",
    );
    assert_eq!(guest.sh("cat /srv/db/data; ls /srv/db.before-novanode"), "live\nstale");
}

/// To save a boot, the user-data is applied by hand, with cloud-init's own code for runcmd.
fn k3s_starts_on_its_late_volume(guest: &mut Guest) {
    let disk = Disk::volume(guest, 4, Bus::Scsi);
    let installer = Server::at((HOST, 0), |_| Reply::new(200, K3S_INSTALLER));
    let (user_data, _packages) = with_package(guest, include_str!("../../cloud-init/k3s-server.yaml"));
    let user_data = user_data.replace("${VOLUME_ID}", &disk.id).replace("https://get.k3s.io", &installer.url());
    guest.write("/run/user-data", &user_data);
    guest.sh("systemctl stop novanode-ready.target; rm -rf /var/lib/kubelet
python3 - <<END
import yaml
from cloudinit import util
user_data = yaml.safe_load(open('/run/user-data'))
for file in user_data['write_files']:
    util.write_file(file['path'], file['content'])
util.write_file('/run/runcmd', util.shellify(user_data['runcmd']))
END
(set +e; sh /run/runcmd >/run/runcmd.log 2>&1; echo $? >/run/runcmd.status) &");
    guest.until(&format!("grep 'waiting.*{}' /run/runcmd.log", disk.short_id()));
    assert!(installer.requests().is_empty());

    let device = guest.plug(&disk);
    let status = guest.until("grep . /run/runcmd.status");
    let output = guest.sh("cat /run/runcmd.log");
    assert!(status == "0" && !output.contains("cloud controller is still on"), "{output}");
    assert_eq!(guest.sh("cat /run/k3s-saw"), format!("{device}[/rancher]\n{device}[/kubelet]\n{device}[/pod-logs]"));
    let drop_in = guest.try_sh("cat /etc/rancher/k3s/config.yaml.d/zzz-novanode.yaml");
    drop_in.says(&format!("provider-id=openstack:///{INSTANCE}")).says("cloud-provider=external");
}

/// On Debian, with the files placed by hand where Ignition would place them.
fn butanes_units_gate_the_kubelet_on_their_first_boot(guest: &mut Guest) {
    let etcd = Disk::volume(guest, 5, Bus::Virtio);
    guest.write("/run/butane", &include_str!("../../docs/examples/butane.yaml").replace("${VOLUME_ID}", &etcd.id));
    guest.sh("install -D /usr/bin/novanode /opt/bin/novanode; dpkg --purge novanode; rm -rf /etc/novanode /etc/rancher
python3 - <<END
import yaml
from cloudinit import util
butane = yaml.safe_load(open('/run/butane'))
for file in butane['storage']['files']:
    if 'inline' in file['contents']:
        util.write_file(file['path'], file['contents']['inline'], file['mode'])
for unit in butane['systemd']['units']:
    util.write_file('/etc/systemd/system/' + unit['name'], unit['contents'])
END
systemctl enable --no-reload install-novanode kubeadm-init");
    guest.shut_down();
    etcd.write_at(0, b"somebody's data");
    (guest.disks, guest.cloud_init) = (vec![etcd.clone()], false);
    guest.power_on();
    guest.await_log("kubelet", "holding kubelet.service");
    let journal = guest.sh("journalctl --boot");
    for text in ["Started kubelet", "Starting kubeadm-init", "ordering cycle"] {
        assert!(!journal.contains(text), "{text}");
    }

    guest.detach(&etcd);
    etcd.write_at(0, &[0; 512]);
    let device = guest.plug(&etcd);
    guest.until("systemctl is-failed kubeadm-init");
    guest.await_log("kubeadm-init", "[ERROR NumCPU]");
    assert!(!guest.sh("journalctl --boot --unit=kubeadm-init").contains(ETCD_IS_NOT_EMPTY));
    assert_eq!(guest.source_of("/var/lib/etcd"), device);
}
