//! Installing, upgrading and removing: the deb, the rpm and the bare binary.

use crate::harness::{Bus, Disk, Guest, scenarios};
use crate::links::assert_linked;
use crate::support::INSTANCE;

const ODD_PATH: &str = "/srv/100% odd";
/// Runs the real program, without the cluster that it would otherwise need.
const KUBELET_ONLY_STARTS: &str = "echo KUBELET_EXTRA_ARGS=--version >/etc/default/kubelet";

/// A volume on each bus that a plain unit has to find without novanode.
pub struct Volumes {
    etcd: Disk,
    data: Disk,
    logs: Disk,
}

impl Volumes {
    fn all(&self) -> [Disk; 3] {
        [&self.etcd, &self.data, &self.logs].map(Disk::clone)
    }
}

pub fn running_node(name: &'static str, data_bus: Bus, logs_bus: Bus) -> (Guest, Volumes) {
    let mut guest = Guest::new(name);
    let [etcd, data, logs] =
        [(1, Bus::Virtio), (2, data_bus), (3, logs_bus)].map(|(n, bus)| Disk::volume(&guest, n, bus));
    let volumes = Volumes { etcd, data, logs };
    guest.metadata.describe(INSTANCE, &[(&volumes.data.id, "data")]);
    guest.disks.extend(volumes.all());
    guest.share_packages();
    guest.power_on();
    guest.add_service("etcd", "");
    guest.sh(KUBELET_ONLY_STARTS);
    // Under emulation on a busy machine, a disk can take longer to show than systemd would wait.
    guest.write("/etc/systemd/system.conf.d/patient.conf", "[Manager]\nDefaultDeviceTimeoutSec=600");
    (guest, volumes)
}

#[test]
fn the_deb() {
    let (mut guest, volumes) = running_node("deb", Bus::ScsiAlias, Bus::Nvme);
    let install = "dpkg --install /host/novanode.deb";
    scenarios!(guest:
        installing_links_the_disks_and_disturbs_nothing(&volumes, install),
        boot_mounts_the_volumes(&volumes),
        an_upgrade_keeps_links_and_mounts(&volumes, "dpkg --install /host/next.deb"),
        removal_disturbs_nothing_and_leaves_a_kubelet_that_starts("dpkg --remove novanode"),
        the_data_is_mounted_after_a_reboot_beside_a_clone(&volumes),
        without_its_volume_etcd_stays_down_and_the_machine_comes_up(&volumes),
        installing_again_takes_over(&volumes, install),
        a_purge_unmounts_nothing_and_leaves_nothing("dpkg --purge novanode"),
    );
}

#[test]
fn the_rpm_and_then_a_bare_binary() {
    let (mut guest, volumes) = running_node("rpm", Bus::Usb, Bus::Sata);
    scenarios!(guest:
        // Debian's own packages are not in rpm's database.
        installing_links_the_disks_and_disturbs_nothing(&volumes, "rpm --install --nodeps /host/novanode.rpm"),
        boot_mounts_the_volumes(&volumes),
        an_upgrade_keeps_links_and_mounts(&volumes, "rpm --upgrade --nodeps /host/next.rpm; rpm --verify --nodeps novanode"),
        removal_disturbs_nothing_and_leaves_a_kubelet_that_starts("rpm --erase novanode"),
        the_data_is_mounted_after_a_reboot_beside_a_clone(&volumes),
        a_bare_binary_works_with_a_read_only_usr(&volumes),
        an_upgrade_keeps_links_and_mounts(&volumes, "cp /host/novanode /tmp/; /tmp/novanode install | grep /opt/bin/novanode"),
        removal_disturbs_nothing_and_leaves_a_kubelet_that_starts("/opt/bin/novanode uninstall"),
        a_purge_unmounts_nothing_and_leaves_nothing("/opt/bin/novanode uninstall --purge"),
    );
}

/// What would show a restart, or a mount that was made anew.
fn running_state(guest: &mut Guest) -> [String; 3] {
    let mounts = guest.sh("grep -E ' /(var/lib|srv|run/novanode)/' /proc/self/mountinfo");
    [mounts, guest.invocation("etcd"), guest.invocation("ssh")]
}

pub fn installing_links_the_disks_and_disturbs_nothing(guest: &mut Guest, volumes: &Volumes, install: &str) {
    let started = "systemctl show --value --property=InvocationID ssh systemd-udevd systemd-networkd";
    let before = guest.sh(started);
    guest.sh(&format!("{install}; test -b /dev/disk/openstack/by-volume/{}", volumes.etcd.short_id()));
    guest.until("systemctl is-active novanode-links.path && ! systemctl is-active novanode-links.service");
    assert_linked(guest, &volumes.all(), false);
    assert_eq!(guest.sh(started), before);
    assert!(guest.metadata.novanodes_requests().is_empty() && !guest.is_active("novanode.service"));
    assert_eq!(guest.sh("systemctl list-units --failed --no-legend 'novanode*'"), "");
}

pub fn boot_mounts_the_volumes(guest: &mut Guest, volumes: &Volumes) {
    guest.configure(&format!(
        "volumes:
  etcd: {{id: {}, mount: /var/lib/etcd, binds: {{kubelet: /var/lib/kubelet}}, format: if-blank}}
  data: {{tag: data, filesystem: xfs, format: if-blank, binds: {{odd: '{ODD_PATH}'}}}}
  logs: {{id: {}, mount: /srv/logs, format: if-blank, options: noatime, required-by: []}}",
        volumes.etcd.id, volumes.logs.id
    ));
    guest.sh("novanode boot; systemctl start etcd");
    guest.sh(&format!(
        "for dir in /var/lib/{{etcd,kubelet}} '{ODD_PATH}' /srv/logs; do echo \"$dir\" >\"$dir/mine\"; done; sync"
    ));
    assert_in_place(guest, volumes);
}

#[track_caller]
fn assert_in_place(guest: &mut Guest, volumes: &Volumes) {
    let Volumes { etcd, data, logs } = volumes;
    for (path, disk) in [("/var/lib/etcd", etcd), ("/var/lib/kubelet", etcd), (ODD_PATH, data), ("/srv/logs", logs)] {
        assert_eq!(guest.until(&format!("cat '{path}/mine'")), path);
        assert_eq!(guest.source_of(&format!("'{path}'")), guest.device_of(disk), "{path}");
    }
    guest.until("systemctl is-active etcd");
    guest.sh("findmnt -no OPTIONS /srv/logs | grep noatime");
}

pub fn an_upgrade_keeps_links_and_mounts(guest: &mut Guest, volumes: &Volumes, upgrade: &str) {
    let links = "udevadm settle; find /dev/disk/openstack -type l -printf '%p %l\\n' | sort";
    guest.until("test -b /dev/disk/openstack/by-tag/data");
    let before = (running_state(guest), guest.sh(links));
    guest.sh(upgrade);
    assert_eq!((running_state(guest), guest.sh(links)), before);
    guest.sh("systemctl cat etcd | grep 'gate check'; test ! -e /etc/systemd/system/var-lib-etcd.mount; test -e /run/novanode/node.env");
    assert_in_place(guest, volumes);
}

fn assert_the_kubelet_starts(guest: &mut Guest) {
    guest.sh("journalctl --sync; journalctl --lines=1 --cursor-file=/run/cursor; systemctl restart kubelet");
    guest.until("cp /run/cursor /run/from; journalctl --cursor-file=/run/from --unit=kubelet | grep 'Kubernetes v1'");
    guest.sh("systemctl stop kubelet");
}

pub fn removal_disturbs_nothing_and_leaves_a_kubelet_that_starts(guest: &mut Guest, remove: &str) {
    assert_the_kubelet_starts(guest);
    let before = running_state(guest);
    guest.try_sh(remove).exits(0).says("var-lib-etcd.mount").says("etcd.service, kubelet.service will not start");
    guest.sh("test ! -e /usr/bin/novanode; udevadm trigger --settle --subsystem-match=block");
    assert_the_kubelet_starts(guest);
    assert_eq!(running_state(guest), before);
    assert_eq!(
        guest.try_sh(&format!("grep -rlE '{INSTANCE}|novanode gate' /etc /run/novanode /run/systemd/system")).stdout,
        ""
    );
    assert_eq!(guest.sh("systemctl list-units --no-legend --type=service,path 'novanode*'"), "");
}

pub fn the_data_is_mounted_after_a_reboot_beside_a_clone(guest: &mut Guest, volumes: &Volumes) {
    guest.shut_down();
    // It has the same filesystem UUID, and gets the first name.
    let clone = volumes.etcd.clone_as(guest, 9);
    guest.disks.insert(0, clone.clone());
    guest.power_on();
    assert_in_place(guest, volumes);
    assert_the_kubelet_starts(guest);
    assert_eq!(guest.count(&clone, "wr_operations"), 0);
    guest.sh("mkdir -p /var/lib/kubelet/pod; mount -t tmpfs pod /var/lib/kubelet/pod");
    assert_eq!(
        guest.sh(
            "findmnt -no TARGET --source pod; umount /var/lib/kubelet/pod; findmnt -no PROPAGATION /var/lib/kubelet"
        ),
        "/var/lib/kubelet/pod\nshared"
    );
    assert!(!guest.sh("journalctl --boot _PID=1").contains("ordering cycle"));
}

fn without_its_volume_etcd_stays_down_and_the_machine_comes_up(guest: &mut Guest, volumes: &Volumes) {
    let device = format!("$(systemd-escape --path /dev/disk/by-id/virtio-{}).device", volumes.etcd.short_id());
    guest.write(&format!("/etc/systemd/system/{device}.d/soon.conf"), "[Unit]\nJobRunningTimeoutSec=5");
    guest.shut_down();
    guest.disks.retain(|disk| disk.name != volumes.etcd.name);
    guest.power_on();
    // On a busy machine that comes before journald runs, and is then filed under no unit.
    guest.until("journalctl --boot | grep --count 'Dependency failed for etcd'");
    assert!(guest.is_active("ssh") && !guest.is_active("etcd") && !guest.holds("touch /var/lib/etcd/file"));
    guest.plug(&volumes.etcd);
    guest.sh("systemctl start etcd");
    assert_in_place(guest, volumes);
}

pub fn installing_again_takes_over(guest: &mut Guest, volumes: &Volumes, install: &str) {
    let before = running_state(guest);
    guest.sh(install);
    guest.until("systemctl is-active novanode-ready.target");
    assert_eq!(guest.sh("ls /etc/systemd/system /etc/udev/rules.d | grep -E 'mount$|novanode-by' || true"), "");
    assert_the_kubelet_starts(guest);
    assert_eq!(running_state(guest), before);
    assert_in_place(guest, volumes);
}

fn a_bare_binary_works_with_a_read_only_usr(guest: &mut Guest, volumes: &Volumes) {
    guest.write(
        "/etc/systemd/system/read-only-usr.service",
        "[Unit]\nDefaultDependencies=no\nBefore=systemd-udevd.service sysinit.target\n[Install]\nWantedBy=sysinit.target
         [Service]\nType=oneshot\nExecStart=/bin/mount --bind --read-only /usr /usr",
    );
    guest.sh("systemctl enable --now read-only-usr");
    installing_again_takes_over(guest, volumes, "/host/novanode install | grep /opt/bin/novanode");
    guest.try_sh("/opt/bin/novanode install").exits(0).says("nothing changed");
    guest.reboot();
    guest.try_sh("touch /usr/local/bin/file").exits(1).says("Read-only file system");
    guest.until("systemctl is-active novanode-ready.target");
    assert_in_place(guest, volumes);
    assert_linked(guest, &[volumes.etcd.clone(), volumes.logs.clone()], true);
    guest.sh("systemctl start kubelet; grep provider-id=openstack /run/novanode/kubelet.env; systemctl stop kubelet");
    // An attach goes through the rules and the event unit.
    guest.sh("/opt/bin/novanode volume unmount logs");
    let late = Disk { bus: Bus::Virtio, ..volumes.logs.clone() };
    guest.sh("echo 1 >/sys/block/$(basename $(/opt/bin/novanode volume path logs))/device/delete");
    guest.disks.retain(|disk| disk.name != late.name);
    guest.attach(&Disk { name: "late".into(), ..late });
    guest.await_mount("/srv/logs");
}

pub fn a_purge_unmounts_nothing_and_leaves_nothing(guest: &mut Guest, purge: &str) {
    let before = running_state(guest);
    guest.try_sh(purge).exits(0).says("start on an empty directory");
    assert_eq!(running_state(guest), before);
    let ours = "find /etc /usr/{bin,lib/systemd,lib/udev,share/doc} /var/lib -path /var/lib/dpkg -prune -o -name '*novanode*' -print";
    assert_eq!(guest.sh(&format!("{ours}; ls /etc/systemd/system | grep mount$ || true")), "/etc/novanode");
    guest.sh(&format!("systemctl stop etcd; for dir in /var/lib/{{etcd,kubelet}} '{ODD_PATH}' /srv/logs; do umount \"$dir\"; touch \"$dir/file\"; done"));
}
