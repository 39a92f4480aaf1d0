//! A server that boots from a volume and has four more, named and attached in each way, on each bus.

use crate::doctor::{self, the_fix_for_a_reserved_volume_works, the_fix_for_an_attachment_that_only_cinder_has_works};
use crate::harness::{PACKAGE_URL, Server, Volume, home, openstack, scenarios};
use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Held while a server of these tests runs. One at a time, beside a control plane, is all that two cores can carry.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Volumes {
    early_id: Volume,
    early_tag: Volume,
    late_id: Volume,
    late_tag: Volume,
}

impl Volumes {
    fn create() -> Self {
        let [early_id, early_tag, late_id, late_tag] = NAMES.map(Volume::create);
        Self { early_id, early_tag, late_id, late_tag }
    }

    /// Each with its name in the config, which is also that of its directory in /srv and of its tag, if it has one.
    fn named(&self) -> impl Iterator<Item = (&'static str, &Volume)> {
        NAMES.into_iter().zip([&self.early_id, &self.early_tag, &self.late_id, &self.late_tag])
    }
}

const NAMES: [&str; 4] = ["early-id", "early-tag", "late-id", "late-tag"];

#[test]
fn on_virtio_blk() {
    let _turn = take_turn();
    let volumes = Volumes::create();
    let server = create_server("virtio-blk", "", &volumes);

    play_on_either_bus(&server, &volumes, "virtio");
    scenarios!(server:
        the_fix_for_a_reserved_volume_works,
        the_fix_for_an_attachment_that_only_cinder_has_works,
        all_comes_back_from_a_resize(&volumes),
    );
    server.delete();
}

#[test]
fn on_virtio_scsi() {
    let _turn = take_turn();
    let volumes = Volumes::create();
    // Its drive never learns of the late tag.
    let server = create_server("virtio-scsi", "--use-config-drive", &volumes);

    play_on_either_bus(&server, &volumes, "scsi");
    scenarios!(server: all_comes_back_from_a_shelve(&volumes));
    server.delete();
}

fn play_on_either_bus(server: &Server, volumes: &Volumes, bus: &str) {
    scenarios!(server:
        the_volumes_from_creation_are_mounted_and_the_service_waits(volumes),
        the_root_volume_is_linked_and_left_alone(bus),
        late_volumes_are_mounted_and_start_the_service(volumes),
        an_online_extend_grows_ext4_and_xfs(volumes),
        doctor_sees_room_behind_the_root_partition_and_its_fix_grows_that,
        a_detach_stops_the_service_and_an_attach_starts_it(&volumes.late_id),
        the_fix_for_a_lost_tag_works(&volumes.early_tag),
        the_fix_for_a_lost_disk_works_and_keeps_the_tag(&volumes.late_tag),
        all_comes_back_from_a_hard_reboot_without_the_metadata_service(volumes),
    );
}

/// The service `db` needs all four volumes.
fn create_server(image: &str, options: &str, volumes: &Volumes) -> Server {
    let user_data = format!(
        "#cloud-config
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      volumes:
        early-id: {{id: {}, mount: /srv/early-id, format: if-blank, required-by: [db]}}
        early-tag: {{tag: early-tag, mount: /srv/early-tag, format: if-blank, required-by: [db]}}
        late-id: {{id: {}, mount: /srv/late-id, format: if-blank, required-by: [db], wait: 1s}}
        late-tag: {{tag: late-tag, mount: /srv/late-tag, format: if-blank, filesystem: xfs, required-by: [db], wait: 1s}}
  - path: /etc/systemd/system/db.service
    content: |
      [Service]
      ExecStart=/bin/sleep infinity
      [Install]
      WantedBy=multi-user.target
runcmd:
  - systemctl disable --now kubelet containerd
  - curl -fsS -o /run/novanode.deb {PACKAGE_URL} && dpkg --install /run/novanode.deb
  - novanode boot; echo boot exited $?
  - systemctl enable --now --no-block db
",
        volumes.early_id.id, volumes.late_id.id
    );
    fs::write(home().join(format!("{image}.yaml")), user_data).unwrap();

    let options = format!(
        "--image {image} --boot-from-volume 3 --flavor small --network lab --user-data {image}.yaml {options} {} {}",
        volumes.early_id.at_creation(None),
        volumes.early_tag.at_creation(Some("early-tag"))
    );
    Server::create(image, &options)
}

fn the_volumes_from_creation_are_mounted_and_the_service_waits(server: &Server, volumes: &Volumes) {
    let output = server.await_cloud_init();
    assert!(output.contains("boot exited 3"), "{output}");
    assert_eq!(server.sh("novanode provider-id"), server.provider_id());

    server.assert_mounted(&volumes.early_id, "/srv/early-id");
    server.assert_mounted(&volumes.early_tag, "/srv/early-tag");
    server.until("systemctl is-failed db");
    server.try_sh("novanode status").exits(3).says("disk-missing").says("tag-unknown");
}

fn root_volume(server: &Server) -> String {
    let attached = openstack(&format!("server volume list {} -f value -c Device -c 'Volume ID'", server.id));

    attached.lines().find_map(|line| line.split_once("da ")).unwrap().1.to_owned()
}

fn the_root_volume_is_linked_and_left_alone(server: &Server, bus: &str) {
    let root = root_volume(server);

    let link = format!("/dev/disk/openstack/by-volume/{}-part2", &root[..20]);
    assert_eq!(server.sh(&format!("realpath -e {link}")), server.sh("findmnt --noheadings --output SOURCE /"));
    server.try_sh(&format!("novanode volume mount {root} /mnt --format if-no-signature")).exits(4);

    let listed = server.try_sh("novanode volume list --json").json();
    let buses: Vec<_> = listed.as_array().unwrap().iter().map(|volume| &volume["bus"]).collect();
    assert_eq!(buses, [bus; 3]);
}

fn late_volumes_are_mounted_and_start_the_service(server: &Server, volumes: &Volumes) {
    server.attach(&volumes.late_id, None);
    server.until("mountpoint /srv/late-id");
    server.try_sh("systemctl is-active db").exits(3);

    server.attach(&volumes.late_tag, Some("late-tag"));
    server.until("systemctl is-active db");
    for (name, volume) in volumes.named() {
        server.sh(&format!("echo {} >/srv/{name}/data; sync", volume.id));
    }

    doctor::give_credentials(server);
    assert_all_is_well(server, volumes);
}

/// Each volume is in its place with its data and its links, the service runs, and doctor has nothing to say.
#[track_caller]
fn assert_all_is_well(server: &Server, volumes: &Volumes) {
    server.until("novanode status && systemctl is-active db");

    for (name, volume) in volumes.named() {
        server.assert_mounted(volume, &format!("/srv/{name}"));
        assert_eq!(server.sh(&format!("cat /srv/{name}/data")), volume.id);

        let device = server.sh(&format!("findmnt --noheadings --output SOURCE /srv/{name}"));
        assert_eq!(server.until(&format!("realpath -e /dev/disk/openstack/by-volume/{}", volume.id)), device);
        if name.ends_with("tag") {
            assert_eq!(server.until(&format!("realpath -e /dev/disk/openstack/by-tag/{name}")), device);
        }
    }
    doctor::assert_healthy(server);
}

fn an_online_extend_grows_ext4_and_xfs(server: &Server, volumes: &Volumes) {
    for (volume, path, filesystem) in
        [(&volumes.early_id, "/srv/early-id", "ext4"), (&volumes.late_tag, "/srv/late-tag", "xfs")]
    {
        let is_over_one_gib = format!("[ $(findmnt --noheadings --bytes --output SIZE {path}) -gt $((1 << 30)) ]");
        assert_eq!(server.sh(&format!("findmnt --noheadings --output FSTYPE {path}")), filesystem);
        server.try_sh(&is_over_one_gib).exits(1);

        openstack(&format!("--os-volume-api-version 3.42 volume set --size 2 {}", volume.id));
        server.until(&is_over_one_gib);
    }
}

fn doctor_sees_room_behind_the_root_partition_and_its_fix_grows_that(server: &Server) {
    let root = root_volume(server);
    openstack(&format!("--os-volume-api-version 3.42 volume set --size 4 {root}"));

    let finding = server.until("(novanode doctor || true) | grep --after-context=8 partition-not-grown");
    let command = finding.split(['`', '\n']).map(str::trim).find(|text| text.contains("novanode volume grow"));
    let command = command.unwrap_or_else(|| panic!("no command in {finding}"));
    server.sh(command.trim_start_matches("fix: "));

    server.sh("[ $(findmnt --noheadings --bytes --output SIZE /) -gt $((3500 << 20)) ]");
    doctor::assert_healthy(server);
}

/// Nova takes the disk away although it is mounted.
fn a_detach_stops_the_service_and_an_attach_starts_it(server: &Server, volume: &Volume) {
    server.detach(volume);
    server.until("! systemctl is-active db && ! mountpoint /srv/late-id");
    server.try_sh("touch /srv/late-id/stray").exits(1);

    server.attach(volume, None);
    server.until("systemctl is-active db");
    assert_eq!(server.sh("cat /srv/late-id/data"), volume.id);
}

/// Nova forgets a tag at the detach. The node goes on with the one that it saved.
fn the_fix_for_a_lost_tag_works(server: &Server, volume: &Volume) {
    let release = "systemctl stop db; novanode volume unmount early-tag";
    server.sh(release);
    server.detach(volume);
    server.attach(volume, None);
    server.until("mountpoint /srv/early-tag");

    server.sh(release);
    doctor::paste_fix(server, "--cloud", "tag-lost");
    server.until("mountpoint /srv/early-tag");
    server.sh("systemctl start db");
    assert_attachment(server, volume, "Tag", "early-tag");
}

fn the_fix_for_a_lost_disk_works_and_keeps_the_tag(server: &Server, volume: &Volume) {
    openstack(&format!(
        "--os-compute-api-version 2.85 server volume set --delete-on-termination {} {}",
        server.id, volume.id
    ));
    doctor::lose_disk(server, volume);
    server.until("! systemctl is-active db && ! mountpoint /srv/late-tag");

    doctor::paste_fix(server, "--cloud", "disk-missing");
    server.until("systemctl is-active db");
    assert_attachment(server, volume, "Tag", "late-tag");
    assert_attachment(server, volume, "Delete On Termination?", "True");
}

#[track_caller]
fn assert_attachment(server: &Server, volume: &Volume, column: &str, value: &str) {
    volume.await_status("in-use");
    let listed = openstack(&format!(
        "--os-compute-api-version 2.79 server volume list {} -f value -c 'Volume ID' -c '{column}'",
        server.id
    ));
    assert!(listed.contains(&format!("{} {value}", volume.id)), "{listed}");
}

/// Only the node's own record has the late tag then.
fn all_comes_back_from_a_hard_reboot_without_the_metadata_service(server: &Server, volumes: &Volumes) {
    server.sh("sync");
    server.without_metadata(|| {
        server.restart_by(&format!("server reboot --hard {}", server.id));
        server.until("novanode status && systemctl is-active db");
    });
    assert_all_is_well(server, volumes);
}

fn all_comes_back_from_a_resize(server: &Server, volumes: &Volumes) {
    server.restart_with(|| {
        openstack(&format!("server resize --wait --flavor medium {}", server.id));
        openstack(&format!("server resize confirm {}", server.id));
    });

    server.sh("awk '/MemTotal/ { exit $2 < 1200000 }' /proc/meminfo");
    assert_all_is_well(server, volumes);
}

fn all_comes_back_from_a_shelve(server: &Server, volumes: &Volumes) {
    server.restart_with(|| {
        openstack(&format!("server shelve {}", server.id));
        server.await_status("SHELVED_OFFLOADED");
        openstack(&format!("server unshelve --wait {}", server.id));
    });

    assert_eq!(server.sh("novanode provider-id"), server.provider_id());
    assert_all_is_well(server, volumes);
}
