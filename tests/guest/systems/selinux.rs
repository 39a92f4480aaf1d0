//! A node's life on Debian 13 with SELinux enforcing. Any denial of novanode's doing fails its scenario.
//!
//! novanode is run only by cloud-init, systemd, udev and a login through sshd, so it gets the domains of a real node.
//! The harness's own shell only prepares and looks.

use crate::harness::audit::{self, assert_no_denial};
use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::links::{await_watches, stage_by_csi};
use crate::support::INSTANCE;

const LINKS: &str = "/dev/disk/openstack";
const PATHS: [&str; 3] = ["/var/lib/etcd", "/var/lib/kubelet", "/srv/logs"];

struct Volumes {
    /// It comes late, and gets ext4.
    etcd: Disk,
    /// It comes late and by its tag, and gets XFS and a copy of the kubelet's directory.
    data: Disk,
    /// It is there from the start, and gets XFS.
    logs: Disk,
    /// It is Cinder CSI's.
    staged: Disk,
}

#[test]
fn enforcing() {
    let mut guest = Guest::new("selinux");
    let [etcd, data, logs, staged] = [1, 2, 3, 4].map(|number| Disk::volume(&guest, number, Bus::Virtio));
    let volumes = Volumes { etcd, data, logs, staged };

    guest.metadata.offer_user_data(&user_data(&volumes));
    guest.disks.extend([guest.config_drive(INSTANCE, &[], None), volumes.logs.clone()]);
    guest.cloud_init = true;
    guest.power_on();
    guest.until("test -e /run/runcmd-ended");

    scenarios!(guest:
        cloud_init_installs_it_and_a_volume_is_formatted(&volumes),
        a_denial_would_be_seen,
        a_late_volume_is_formatted_and_opens_its_gate(&volumes),
        a_late_tag_leads_to_a_copy_and_the_kubelet_starts(&volumes),
        mounted_volumes_grow(&volumes),
        csi_records_complete_a_link_and_routine_events_start_nothing(&volumes),
        a_pulled_disk_stops_its_service_until_it_is_back(&volumes),
        an_administrator_runs_the_commands,
        an_upgrade_gives_udev_what_an_earlier_release_did_not,
        all_is_back_after_a_relabel_and_a_reboot(&volumes),
        after_a_removal_plain_units_mount_the_volumes(&volumes),
        a_bare_binary_from_a_home_takes_over(&volumes),
        a_purge_leaves_nothing,
    );
}

fn user_data(Volumes { etcd, logs, .. }: &Volumes) -> String {
    format!(
        "#cloud-config
write_files:
- path: /etc/novanode/config.yaml
  content: |
    volumes:
      etcd: {{id: {}, mount: /var/lib/etcd, format: if-blank, wait: 1s}}
      data: {{tag: data, filesystem: xfs, format: if-blank, existing-data: copy, wait: 1s, binds: {{kubelet: /var/lib/kubelet}}}}
      logs: {{id: {}, mount: /srv/logs, filesystem: xfs, format: if-blank}}
- path: /etc/systemd/system/etcd.service
  content: |
    [Service]
    ExecStart=/bin/sleep infinity
    [Install]
    WantedBy=multi-user.target
- {{path: /etc/default/kubelet, content: KUBELET_EXTRA_ARGS=--version}}
- {{path: /var/lib/kubelet/pods/one/file, content: copied}}
runcmd:
- restorecon -R /var/lib/kubelet
- dpkg --install /host/novanode.deb
- novanode boot >/run/first-boot 2>&1
- systemctl enable etcd
- touch /run/runcmd-ended
",
        etcd.id, logs.id
    )
}

/// The path shows that volume and has that type, and everything below it has the type that the policy gives it.
#[track_caller]
fn assert_labelled(guest: &mut Guest, path: &str, disk: &Disk, wanted: &str) {
    assert_eq!(guest.source_of(path), guest.device_of(disk), "{path}");
    assert_eq!(guest.sh(&format!("stat -c %C {path} | cut -d: -f3")), wanted, "{path}");
    assert_eq!(guest.sh(&format!("restorecon -Rnv {path} | cat")), "");
}

#[track_caller]
fn assert_all_labelled(guest: &mut Guest, volumes: &Volumes) {
    assert_labelled(guest, "/var/lib/etcd", &volumes.etcd, "container_file_t");
    assert_labelled(guest, "/var/lib/kubelet", &volumes.data, "container_var_lib_t");
    assert_labelled(guest, "/srv/logs", &volumes.logs, "var_t");
}

fn cloud_init_installs_it_and_a_volume_is_formatted(guest: &mut Guest, volumes: &Volumes) {
    guest.try_sh("cat /run/first-boot").says("made xfs on /dev/").says("is not attached");
    assert_labelled(guest, "/srv/logs", &volumes.logs, "var_t");
    guest.sh(&format!("test -b {LINKS}/by-volume/{}; grep {INSTANCE} /run/novanode/node.env", volumes.logs.id));

    assert_no_denial(guest);
}

/// It also shows that udev and mkfs are confined here, without which this guest would prove little.
fn a_denial_would_be_seen(guest: &mut Guest) {
    guest.write("/run/udev/rules.d/99-nosy.rules", r#"KERNEL=="vda", PROGRAM="/bin/cat /var/lib/novanode/plan.json""#);
    guest.sh("udevadm control --reload; udevadm trigger --settle /dev/vda");
    guest.sh("rm /run/udev/rules.d/99-nosy.rules; udevadm control --reload");
    guest.try_sh("systemd-run --wait sh -c 'mkfs.ext4 -n /proc/$$$$/fd/0; exit $?'").exits(1);

    let denials = audit::new_denials(guest);
    for domain in [":udev_t:", ":fsadm_t:"] {
        assert!(denials.iter().any(|denial| denial.contains(domain)), "{domain} is not in {denials:#?}");
    }
}

fn a_late_volume_is_formatted_and_opens_its_gate(guest: &mut Guest, volumes: &Volumes) {
    guest.as_administrator("systemctl start etcd").exits(1);
    guest.await_log("etcd", "holding etcd.service: volume etcd");

    guest.attach(&volumes.etcd);
    guest.until("systemctl is-active etcd");
    assert_eq!(guest.sh("findmnt -no FSTYPE /var/lib/etcd; echo precious >/var/lib/etcd/member; sync"), "ext4");
    assert_labelled(guest, "/var/lib/etcd", &volumes.etcd, "container_file_t");

    assert_no_denial(guest);
}

fn a_late_tag_leads_to_a_copy_and_the_kubelet_starts(guest: &mut Guest, volumes: &Volumes) {
    guest.as_administrator("systemctl start kubelet").exits(1);
    guest.await_log("kubelet", "holding kubelet.service");

    guest.plug(&volumes.data);
    guest.metadata.describe(INSTANCE, &[(&volumes.data.id, "data")]);
    guest.await_log("kubelet", "Kubernetes v1");
    guest.sh(&format!("systemctl stop kubelet; grep provider-id=openstack:///{INSTANCE} /run/novanode/kubelet.env"));
    guest.until(&format!("test -b {LINKS}/by-tag/data -a -b {LINKS}/by-volume/{}", volumes.data.id));

    assert_eq!(guest.sh("findmnt -no FSTYPE /var/lib/kubelet; cat /var/lib/kubelet/pods/one/file"), "xfs\ncopied");
    assert_labelled(guest, "/var/lib/kubelet", &volumes.data, "container_var_lib_t");
    guest.sh("stat -c %C /var/lib/kubelet/pods/one/file | grep :container_file_t:");

    assert_no_denial(guest);
}

fn mounted_volumes_grow(guest: &mut Guest, volumes: &Volumes) {
    for (disk, path) in [(&volumes.etcd, "/var/lib/etcd"), (&volumes.data, "/var/lib/kubelet")] {
        guest.extend(disk, 1024);
        guest.until(&format!("[ $(findmnt -bno SIZE {path}) -gt {} ]", 800 << 20));
    }

    assert_no_denial(guest);
}

fn csi_records_complete_a_link_and_routine_events_start_nothing(guest: &mut Guest, volumes: &Volumes) {
    guest.plug(&volumes.staged);
    // The unit that follows tags would pass the ID on too. A node with only the package has none.
    guest.quiesce();
    guest.sh("systemctl stop 'novanode-event@*'");

    stage_by_csi(guest, &volumes.staged);
    guest.until(&format!("test -b {LINKS}/by-volume/{}", volumes.staged.id));
    guest.try_sh("journalctl --sync; journalctl --boot --unit=novanode-links.service | grep warning").exits(1);
    await_watches(guest);
    guest.quiesce();

    // The units that udev starts are named after the event's number.
    let started = "journalctl --sync; journalctl --boot _PID=1 | grep -c 'Started novanode-event@[0-9]'";
    let before = guest.sh(started);
    guest.sh("udevadm trigger --settle --subsystem-match=block --action=change");
    guest.quiesce();
    assert_eq!(guest.sh(started), before);
    guest.sh(&format!("test -b {LINKS}/by-tag/data -a -b {LINKS}/by-volume/{}", volumes.staged.id));

    assert_no_denial(guest);
}

fn a_pulled_disk_stops_its_service_until_it_is_back(guest: &mut Guest, volumes: &Volumes) {
    guest.detach(&volumes.etcd);
    guest.until("! mountpoint /var/lib/etcd");
    assert!(!guest.is_active("etcd") && !guest.holds("touch /var/lib/etcd/file"));

    guest.attach(&volumes.etcd);
    guest.until("systemctl is-active etcd");
    assert_eq!(guest.sh("cat /var/lib/etcd/member"), "precious");
    guest.await_log("'novanode-event@*'", "checking volume etcd");

    assert_no_denial(guest);
}

fn an_administrator_runs_the_commands(guest: &mut Guest) {
    guest
        .as_administrator("id -Z; novanode boot; novanode status; novanode volume list; novanode doctor || true")
        .exits(0)
        .says(":unconfined_t:");

    let disk = Disk::volume(guest, 5, Bus::Virtio);
    guest.plug(&disk);
    let mount = format!("novanode volume mount {} /srv/www --format if-blank", disk.id);
    guest.as_administrator_without("/usr/sbin/restorecon", &mount).exits(1).says("restorecon is not installed");

    guest.as_administrator(&mount).exits(0);
    assert_labelled(guest, "/srv/www", &disk, "httpd_sys_content_t");
    guest.as_administrator(&format!("novanode volume unmount {}", disk.id)).exits(0);
    guest.detach(&disk);

    assert_no_denial(guest);
}

fn an_upgrade_gives_udev_what_an_earlier_release_did_not(guest: &mut Guest) {
    let links = format!("udevadm settle; ls {LINKS}/*");
    let before = guest.sh(&links);

    guest.sh("rm -r /etc/udev/novanode /run/udev/novanode");
    guest.as_administrator("dpkg --install /host/novanode.deb").exits(0);
    assert_eq!(guest.sh(&links), before);
    guest.sh("test -e /run/udev/novanode/config-in-force");

    assert_no_denial(guest);
}

fn all_is_back_after_a_relabel_and_a_reboot(guest: &mut Guest, volumes: &Volumes) {
    guest.as_administrator("restorecon -RF /etc/udev /etc/novanode /etc/systemd /var/lib/novanode").exits(0);
    assert_no_denial(guest);

    // It sees the links that fstab would: those from before any unit of novanode's has run.
    guest.write(
        "/etc/systemd/system/early.service",
        &format!(
            "[Unit]\nDefaultDependencies=no\nAfter=systemd-udev-trigger.service\nBefore=sysinit.target
             [Service]\nType=oneshot\nExecStart=/bin/sh -c '/opt/harness/bin/udevadm settle; ls {LINKS}/* >/run/early-links'
             [Install]\nWantedBy=sysinit.target"
        ),
    );
    guest.sh("systemctl enable early; rm -r /var/lib/kubelet/plugins");
    guest.cloud_init = false;
    guest.reboot();
    assert_eq!(audit::denials_at_shutdown(guest), [""; 0]);

    guest.until("systemctl is-active etcd && test -e /run/novanode/node.env");
    for path in PATHS {
        guest.await_mount(path);
    }

    assert_all_labelled(guest, volumes);
    guest.until(&format!("test -b {LINKS}/by-tag/data"));
    guest.sh(&format!("grep {} /run/early-links; grep precious /var/lib/etcd/member", volumes.staged.id));
    guest.as_administrator("systemctl start novanode-ready.target").exits(0);

    assert_no_denial(guest);
}

fn after_a_removal_plain_units_mount_the_volumes(guest: &mut Guest, volumes: &Volumes) {
    guest.as_administrator("dpkg --remove novanode").exits(0).says("var-lib-etcd.mount");
    guest.reboot();
    guest.until("! systemctl list-jobs | grep mount");

    assert_no_denial(guest);
    assert_all_labelled(guest, volumes);
    guest.until("systemctl is-active etcd");
}

fn a_bare_binary_from_a_home_takes_over(guest: &mut Guest, volumes: &Volumes) {
    guest.as_administrator("cp /var/lib/novanode/novanode .; mv novanode /usr/local/bin; novanode install").exits(0);
    guest.until("systemctl is-active novanode-ready.target");

    guest.extend(&volumes.logs, 1024);
    guest.until(&format!("[ $(findmnt -bno SIZE /srv/logs) -gt {} ]", 800 << 20));

    assert_no_denial(guest);
}

fn a_purge_leaves_nothing(guest: &mut Guest) {
    guest.as_administrator("novanode uninstall --purge; dpkg --purge novanode").exits(0);
    assert_eq!(guest.sh("find /etc /run/udev /var/lib -maxdepth 2 -name novanode"), "/etc/novanode");

    assert_no_denial(guest);
}
