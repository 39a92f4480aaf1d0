//! No mount, no service: late, absent, pulled, edited and inherited volumes.

use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::support::{INSTANCE, OTHER_INSTANCE, volume_id};

/// etcd's stand-in does not restart by itself, so only novanode can start it after a hold.
const ETCD: &str = "ExecStartPost=/bin/sh -c 'echo start >>/var/lib/etcd/log'\nExecStop=/bin/sh -c 'sleep 2; echo stop >>/var/lib/etcd/log'";
const SERVICES: [&str; 2] = ["etcd", "containerd"];

fn config(etcd: &Disk, data: &Disk) -> String {
    format!(
        "volumes:
  etcd: {{id: {}, mount: /var/lib/etcd, format: if-blank, mode: 0700, wait: 3s}}
  data:
    id: {}
    filesystem: xfs
    format: if-blank
    existing-data: copy
    wait: forever
    binds: {{containerd: /var/lib/containerd, kubelet: {{path: /var/lib/kubelet, mode: 0750}}}}",
        etcd.id, data.id
    )
}

#[test]
fn of_a_control_plane() {
    let mut guest = Guest::new("services");
    guest.kernel_arguments = "";
    guest.power_on();
    guest.install_package();
    let (etcd, data) = (Disk::volume(&guest, 1, Bus::Virtio), Disk::volume(&guest, 2, Bus::Virtio));
    guest.add_service("etcd", ETCD);
    guest.configure(&config(&etcd, &data));
    scenarios!(guest:
        containerd_moves_onto_a_volume_once_it_is_stopped(&data),
        csi_records_on_the_volume_still_complete_links,
        nothing_runs_or_is_written_while_the_volume_is_away,
        a_late_volume_is_mounted_and_its_service_starts(&etcd),
        kubeadm_accepts_the_directory_and_resets_no_pod_volume,
        edits_and_garbage_stop_and_unmount_nothing(&etcd, &data),
        what_an_operator_stopped_stays_stopped(&etcd),
        a_pulled_disk_stops_its_service_until_it_is_back(&etcd),
        the_last_plan_outlasts_a_reboot_with_disks_in_another_order(&etcd, &data),
        the_machine_comes_up_without_its_volumes_and_then_takes_the_edit(&etcd, &data),
        a_replacement_server_keeps_the_data_and_not_the_credentials(&etcd, &data),
    );
}

fn containerd_moves_onto_a_volume_once_it_is_stopped(guest: &mut Guest, data: &Disk) {
    guest.until("ctr namespaces create moved");
    guest.sh("mkdir -p /var/lib/kubelet; touch /var/lib/kubelet/.kubelet-keep");
    let (device, before) = (guest.plug(data), data.checksum());
    guest.try_sh("novanode boot").exits(4).says("/var/lib/containerd: it is in use by containerd.service");
    assert_eq!(data.checksum(), before);
    guest.quiesce();
    guest
        .try_sh("systemctl stop containerd; novanode boot")
        .exits(3)
        .says("were copied to the volume")
        .says("is not attached");
    assert_eq!([guest.source_of("/var/lib/containerd"), guest.source_of("/var/lib/kubelet")], [&*device; 2]);
    guest.sh("systemctl start containerd; ctr namespaces list | grep moved; test -s /var/lib/containerd.before-novanode/*bolt/meta.db");
    assert_eq!(
        guest.sh("stat -c %a /var/lib/kubelet; findmnt -no FSTYPE,PROPAGATION /var/lib/kubelet | xargs"),
        "750\nxfs shared"
    );
}

fn csi_records_on_the_volume_still_complete_links(guest: &mut Guest) {
    let staged = Disk::volume(guest, 7, Bus::Virtio);
    guest.plug(&staged);
    crate::links::stage_by_csi(guest, &staged);
    guest.until(&format!("test -b /dev/disk/openstack/by-volume/{}", staged.id));
    guest.detach(&staged);
}

fn nothing_runs_or_is_written_while_the_volume_is_away(guest: &mut Guest) {
    assert!(!guest.holds("systemctl start etcd") && !guest.holds("systemctl start kubelet"));
    guest.await_log("etcd", "holding etcd.service: volume etcd");
    guest.sh("systemctl stop kubelet");
    guest.try_sh("mkdir /var/lib/etcd/member").exits(1).says("Operation not permitted");
    assert_eq!(guest.sh("ls -A /var/lib/etcd"), "");
    assert!(!guest.is_active("novanode-ready.target"));
}

fn a_late_volume_is_mounted_and_its_service_starts(guest: &mut Guest, etcd: &Disk) {
    let device = guest.plug(etcd);
    guest.until("systemctl is-active etcd && systemctl is-active novanode-ready.target");
    assert_eq!(guest.source_of("/var/lib/etcd"), device);
    assert_eq!(
        guest.sh("stat -c %a /var/lib/etcd; ls -A /var/lib/etcd; systemctl is-active kubelet || true"),
        "700\nlog\ninactive"
    );
    guest.try_sh("novanode boot >/dev/null; novanode boot").exits(0).says("nothing changed");
}

fn kubeadm_accepts_the_directory_and_resets_no_pod_volume(guest: &mut Guest) {
    // It fails either way, over this small machine. The question is whether etcd's directory is among its reasons.
    let preflight = "kubeadm init phase preflight --config=/run/init.yaml";
    guest.sh("printf 'apiVersion: kubeadm.k8s.io/v1beta4\\nkind: ClusterConfiguration\\nkubernetesVersion: %s\\n' $(kubeadm version -o short) >/run/init.yaml");
    guest.try_sh(preflight).says("ERROR NumCPU").says("ERROR DirAvailable--var-lib-etcd");
    guest.sh("rm /var/lib/etcd/log");
    let finished = guest.try_sh(preflight).says("ERROR NumCPU");
    assert!(!format!("{finished:?}").contains("DirAvailable"), "{finished:?}");

    guest.sh("mkdir -p /var/lib/kubelet/pods/volume; mount -t tmpfs pod /var/lib/kubelet/pods/volume");
    assert_eq!(
        guest.sh("findmnt -no TARGET --source pod; umount /var/lib/kubelet/pods/volume"),
        "/var/lib/kubelet/pods/volume"
    );
}

fn state(guest: &mut Guest) -> (String, [String; 2]) {
    (
        guest.sh("grep -E ' /var/lib/(etcd|containerd|kubelet) ' /proc/self/mountinfo"),
        SERVICES.map(|unit| guest.invocation(unit)),
    )
}

fn edits_and_garbage_stop_and_unmount_nothing(guest: &mut Guest, etcd: &Disk, data: &Disk) {
    let before = state(guest);
    let edits = [
        (config(etcd, data).replace(&etcd.id, &volume_id(9)), 3, "its change waits for the next reboot"),
        ("{}".to_owned(), 0, "stays mounted until the next reboot"),
        (config(etcd, data), 0, "in force"),
        ("volumes: [garbage".to_owned(), 2, "the last applied config stays in force"),
    ];
    for (text, status, message) in edits {
        guest.configure(&text);
        guest.sh("systemctl daemon-reload; udevadm trigger --subsystem-match=block --action=change; udevadm trigger --subsystem-match=block --action=add");
        guest.try_sh("novanode boot").exits(status).says(message);
        guest.quiesce();
        assert_eq!(state(guest), before, "{text}");
    }
    guest.sh("systemctl stop novanode.service 'novanode-event@*'; systemctl restart novanode-gates.service || true");
    guest.sh(&format!("mv /usr/bin/novanode /usr/bin/kept; rm /dev/disk/openstack/by-volume/{}; udevadm trigger --settle --subsystem-match=block; mv /usr/bin/kept /usr/bin/novanode", etcd.id));
    guest.install_package();
    assert_eq!(state(guest), before);
}

fn what_an_operator_stopped_stays_stopped(guest: &mut Guest, etcd: &Disk) {
    guest.try_sh("novanode volume unmount etcd").exits(4).says("systemctl stop etcd.service");
    let device = guest.device_of(etcd);
    guest.try_sh("systemctl stop etcd; novanode volume unmount etcd").exits(0).says("can be detached");
    guest.sh(&format!(
        "e2fsck -fp {device} || [ $? = 1 ]; udevadm trigger --action=add {device}; systemctl restart novanode.service"
    ));
    guest.until("systemctl is-failed novanode.service");
    guest.quiesce();
    assert_eq!(guest.source_of("/var/lib/etcd"), "");
    guest.sh("novanode volume mount etcd");
    assert!(guest.source_of("/var/lib/etcd") == device && !guest.is_active("etcd"));
    guest.sh("systemctl start etcd; echo precious >/var/lib/etcd/member; sync");
}

fn a_pulled_disk_stops_its_service_until_it_is_back(guest: &mut Guest, etcd: &Disk) {
    let containerd = guest.invocation("containerd");
    guest.detach(etcd);
    guest.until("! mountpoint /var/lib/etcd");
    assert!(!guest.is_active("etcd") && !guest.holds("touch /var/lib/etcd/file"));
    // Its old name goes to a stranger.
    let stranger = Disk::volume(guest, 8, Bus::Virtio);
    guest.plug(&stranger);
    let device = guest.plug(etcd);
    guest.until("systemctl is-active etcd");
    assert_eq!((guest.source_of("/var/lib/etcd"), guest.sh("cat /var/lib/etcd/member")), (device, "precious".into()));
    assert_eq!((guest.count(&stranger, "wr_operations"), guest.invocation("containerd")), (0, containerd));
}

fn assert_in_place(guest: &mut Guest, etcd: &Disk, data: &Disk) {
    guest.until("systemctl is-active etcd && systemctl is-active containerd");
    assert_eq!(
        [guest.source_of("/var/lib/etcd"), guest.source_of("/var/lib/containerd")],
        [guest.device_of(etcd), guest.device_of(data)]
    );
    guest.sh("grep precious /var/lib/etcd/member; ctr namespaces list | grep moved");
}

fn the_last_plan_outlasts_a_reboot_with_disks_in_another_order(guest: &mut Guest, etcd: &Disk, data: &Disk) {
    let old_device = guest.device_of(data);
    guest.sh(": >/var/lib/etcd/log");
    guest.shut_down();
    guest.disks.reverse();
    guest.power_on();
    assert_in_place(guest, etcd, data);
    assert_ne!(guest.device_of(data), old_device);
    assert_eq!(guest.sh("cat /var/lib/etcd/log"), "stop\nstart", "it must stop while its mount is still there");
    guest.await_log("novanode", "the last applied config stays in force");
}

fn the_machine_comes_up_without_its_volumes_and_then_takes_the_edit(guest: &mut Guest, etcd: &Disk, data: &Disk) {
    guest.configure(
        &config(etcd, data)
            .replace("wait: 3s", "wait: forever, options: [noatime]")
            .replace(", kubelet: {path: /var/lib/kubelet, mode: 0750}", ""),
    );
    guest.try_sh("novanode boot; sync").exits(0).says("waits for the next reboot");
    guest.cut_power();
    guest.disks.clear();
    guest.power_on();
    guest.await_log("containerd", "holding containerd.service");
    assert!(guest.is_active("ssh") && !guest.is_active("etcd") && !guest.holds("touch /var/lib/containerd/file"));
    guest.sh("touch /var/lib/kubelet/given-back");
    // The one that comes first is not kept waiting by the other.
    guest.attach(etcd);
    guest.until("systemctl is-active etcd");
    guest.attach(data);
    assert_in_place(guest, etcd, data);
    guest.sh("findmnt -no OPTIONS /var/lib/etcd | grep noatime; journalctl --boot | grep -c 'which was not unmounted cleanly'");
    // What a kubelet that had joined would leave on the volume.
    guest.sh(&format!("cd /run/novanode/mnt/data; mkdir -p kubelet/pki; echo key >kubelet/pki/kubelet-client-current.pem; grep {INSTANCE} /run/novanode/node.env"));
    guest.configure(&config(etcd, data).replace("wait: 3s", "wait: forever"));
    guest.sh("rm /var/lib/kubelet/given-back");
    guest.reboot();
    guest.until("systemctl is-active novanode-ready.target");
    guest.sh("novanode gate check kubelet.service");
}

fn a_replacement_server_keeps_the_data_and_not_the_credentials(guest: &mut Guest, etcd: &Disk, data: &Disk) {
    guest.shut_down();
    guest.replace_root_disk();
    guest.firmware = Some(OTHER_INSTANCE);
    guest.metadata.describe(OTHER_INSTANCE, &[]);
    guest.power_on();
    guest.install_package();
    guest.add_service("etcd", ETCD);
    guest.configure(&config(etcd, data));
    let finished = guest.try_sh("systemctl stop containerd; novanode boot").exits(4);
    finished.says("the volume already has a filesystem").says(&format!("belongs to instance {INSTANCE}"));
    guest.sh("systemctl start etcd containerd");
    assert_in_place(guest, etcd, data);
    guest.try_sh("systemctl start kubelet").exits(1);
    guest.await_log("kubelet", &format!("this is instance {OTHER_INSTANCE}"));
}
