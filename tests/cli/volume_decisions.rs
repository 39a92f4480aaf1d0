//! What would be done with a disk: `volume probe`, dry runs and `--persist`.

use crate::support::disks::{Disk, SIZE};
use crate::support::process::{Finished, run, tool};
use crate::support::root::Root;
use crate::support::volume_id;
use serde_json::json;
use std::fs;

const DROP_INS: &str = "/etc/novanode/config.yaml.d";
const POLICIES: [&str; 3] = ["never", "if-blank", "if-no-signature"];

impl Disk<'_> {
    /// With blocks of 1 KiB, so that even a small one has backup superblocks.
    pub fn ext4(self) -> Self {
        run(tool("mkfs.ext4").args(["-q", "-b", "1024"]).arg(self.image()));
        self
    }

    fn partitioned(self, label: &str) -> Self {
        run(tool("sh").args(["-c", "echo , | sfdisk -q --label $0 \"$1\"", label]).arg(self.image()));
        self
    }

    fn written(self, offset: u64, bytes: &[u8]) -> Self {
        self.write_at(offset, bytes);
        self
    }
}

impl Root {
    fn etcd_disk(&self) -> Disk<'_> {
        self.virtio("vdb", &volume_id(1))
    }

    fn declare(&self, settings: &str) -> &Self {
        self.config(&format!("volumes: {{etcd: {{id: {}, mount: /var/lib/etcd, {settings}}}}}", volume_id(1)))
    }

    /// Asserts that both dry runs end alike, say this and change nothing.
    #[track_caller]
    fn foretells(&self, status: i32, text: &str) {
        self.keeps("/", || self.boot("--dry-run").exits(status).says(text));
        self.keeps("/", || self.nova("volume mount etcd --dry-run").exits(status).says(text));
    }

    /// Asserts that exactly the policies in `formatting` would format the disk, and that the others refuse it.
    #[track_caller]
    fn judges(&self, content: &str, reason: &str, formatting: &[&str]) {
        for policy in POLICIES {
            let formats = formatting.contains(&policy);
            self.declare(&format!("format: {policy}"));
            let probe = self.keeps("/", || self.nova("volume probe etcd --json").exits(0).says(reason).json());
            let found = ["content", "would_format", "formatted_under"].map(|key| &probe[key]);
            assert_eq!(json!(found), json!([content, formats, formatting]), "{probe}");
            if formats { self.foretells(0, "would make ext4") } else { self.foretells(4, reason) }
        }
    }

    #[track_caller]
    fn mount(&self, options: &str) -> Finished {
        self.nova(&format!("volume mount {} {options}", volume_id(1)))
    }
}

#[test]
fn a_blank_disk_is_formatted_only_when_that_is_allowed() {
    let node = Root::instance();
    node.etcd_disk();
    node.judges("blank", "is blank", &POLICIES[1..]);
    node.declare("").foretells(4, "format: if-blank");
    node.nova("volume probe etcd").exits(0).says("is blank").says("refuse");
}

#[test]
fn noise_or_one_stray_byte_is_formatted_only_under_if_no_signature() {
    let mut noise = vec![0; SIZE as usize];
    fastrand::Rng::with_seed(3).fill(&mut noise);
    for (offset, bytes) in [(0, &noise[..]), (0, b"x"), (SIZE - 1, b"x")] {
        let node = Root::instance();
        node.etcd_disk().write_at(offset, bytes);
        node.judges("data", "unrecognised data", &POLICIES[2..]);
    }
}

#[test]
fn a_signature_amid_noise_is_refused_and_only_there_is_chance_offered_as_its_cause() {
    const CHANCE: &str = "can turn up by chance";
    let mut noise = vec![0; SIZE as usize];
    fastrand::Rng::with_seed(3).fill(&mut noise);
    // All that marks a member of a JMicron array is two letters in the last sector.
    let signature = SIZE - 512;

    let node = Root::instance();
    let disk = node.etcd_disk().written(0, &noise).written(signature, b"JM");
    node.judges("signature", CHANCE, &[]);
    node.foretells(4, &format!("wipefs --all \"$(novanode volume path {})\"", volume_id(1)));
    run(tool("wipefs").arg("--all").arg(disk.image()));
    node.foretells(0, "would make ext4");

    // Real ones have unused fields, even where the rest of the disk is encrypted.
    let disk = disk.written(signature, b"JM").written(signature + 64, &[0; 64]);
    node.nova("volume mount etcd --dry-run").exits(4).says("jmicron").never_says(CHANCE);
    disk.written(0, &noise).written(0, &[b"LUKS\xba\xbe\0\x01aes".as_slice(), &[0; 29]].concat());
    node.nova("volume mount etcd --dry-run").exits(4).says("LUKS").never_says(CHANCE);
}

#[test]
fn no_policy_formats_a_disk_that_shows_a_past() {
    type Prepare = fn(Disk) -> Disk;
    let cases: [(Prepare, &str, &str); 6] = [
        (|disk| disk.ext4().written(0, &[0; 1 << 20]), "signature", "superblock"),
        (|disk| disk.partitioned("dos"), "signature", "partition table"),
        (|disk| disk.partitioned("gpt"), "signature", "partition table"),
        (|disk| disk.partitioned("gpt").written(0, &[0; 1 << 20]), "signature", "GPT"),
        (|disk| disk.written(0, b"LUKS\xba\xbe\0\x01"), "signature", "LUKS"),
        (|disk| disk.with("size", (SIZE / 256).to_string()), "unreadable", "cannot be read"),
    ];
    for (prepare, content, reason) in cases {
        let node = Root::instance();
        prepare(node.etcd_disk());
        node.judges(content, reason, &[]);
    }
}

#[test]
fn no_policy_formats_a_blank_disk_that_is_not_ours_to_write() {
    type Prepare = fn(&Root, Disk);
    let cases: [(Prepare, &str); 6] = [
        (|node, _| _ = node.csi_stages(&volume_id(1)), "pvc-7"),
        (|_, disk| _ = disk.with("ro", "1\n"), "read-only"),
        (|_, disk| _ = disk.with("holders/dm-0", ""), "held by dm-0"),
        (|node, disk| _ = node.shows_mount(&disk.partition(1).number, "/dev/vdb1", "/mnt"), "mounted at /mnt"),
        (|node, _| _ = node.write("/var/lib/novanode/volumes.json", "{"), "cannot tell"),
        (
            |node, _| {
                let mounted_before = json!({"version": 1, "volumes": [volume_id(1)], "tags": []});
                node.write("/var/lib/novanode/volumes.json", mounted_before.to_string());
            },
            "held a filesystem",
        ),
    ];
    for (prepare, reason) in cases {
        let node = Root::instance();
        prepare(&node, node.etcd_disk());
        node.declare("format: if-no-signature").foretells(4, reason);
        assert_eq!(node.nova("volume probe etcd --json").exits(0).says(reason).json()["formatted_under"], json!([]));
    }
}

#[test]
fn a_path_below_a_mount_that_is_still_to_come_is_a_wait() {
    let node = Root::instance();
    node.etcd_disk();
    node.declare("format: if-blank, wait: 1s")
        .write("/etc/fstab", "LABEL=ephemeral0 /var/lib auto defaults,nofail 0 2\n");
    node.boot("").exits(3).says("its path is below /var/lib, which is not mounted").never_says("would make");
}

#[test]
fn a_filesystem_is_mounted_as_it_is_unless_another_type_is_wanted() {
    let node = Root::instance();
    node.etcd_disk().ext4();
    for policy in POLICIES {
        node.declare(&format!("format: {policy}")).foretells(0, "would mount /dev/vdb at /var/lib/etcd");
        node.declare(&format!("format: {policy}, filesystem: xfs")).foretells(4, "ext4, not xfs");
    }
}

#[test]
fn a_named_partition_is_mounted_and_never_formatted() {
    let node = Root::instance();
    let disk = node.etcd_disk().partitioned("gpt");
    let partition = disk.partition(1);
    node.declare("partition: 1").foretells(4, "never formatted");
    node.nova("volume mount etcd --dry-run --format if-blank").exits(4);
    partition.ext4();
    node.foretells(0, "would mount /dev/vdb1");
}

#[test]
fn files_at_the_target_are_never_hidden_silently() {
    let node = Root::instance();
    let disk = node.write("/var/lib/etcd/empty/.keep", "").etcd_disk();
    node.declare("format: if-blank").foretells(0, "would make ext4");
    node.write("/var/lib/etcd/member/db", "data").foretells(4, "member/db");
    node.declare("format: if-blank, existing-data: hide").foretells(0, "would be moved aside");
    node.declare("format: if-blank, existing-data: copy").foretells(0, "would be copied");
    disk.ext4();
    node.foretells(0, "would be moved aside");
}

#[test]
fn what_is_mounted_at_the_target_must_be_the_volume() {
    let node = Root::instance();
    let disk = node.declare("").etcd_disk().ext4();
    node.shows_mount("8:16", "/dev/sdz", "/var/lib/etcd").foretells(4, "/dev/sdz");
    node.shows_mount("8:16", "/dev/sdz", "/var/lib/etcd/member").foretells(4, "/dev/sdz");
    node.shows_mount(&disk.number, "/dev/vdb", "/mnt").foretells(4, "mounted at /mnt");
    node.shows_mount(&disk.number, "/dev/vdb", "/var/lib/etcd").foretells(0, "is mounted");
}

#[test]
fn a_dry_run_does_not_wait_for_a_volume() {
    let node = Root::instance();
    node.declare("wait: forever");
    node.start(&format!("boot --dry-run --config-drive {}", node.drive())).finish().exits(0).says("would wait");
    node.start("volume mount etcd --dry-run").finish().exits(3);
}

#[test]
fn under_a_scratch_root_no_disk_is_written() {
    let node = Root::instance();
    node.declare("format: if-blank").etcd_disk();
    node.keeps("/dev", || [node.boot(""), node.nova("volume mount etcd")].map(|run| run.exits(0).says("--root")));
}

#[test]
fn a_mount_without_persist_warns_that_it_ends_at_the_reboot() {
    let node = Root::instance();
    node.etcd_disk().ext4();
    node.mount("/srv/data").exits(0).says("reboot").says("--persist");
    assert!(!node.has("/etc"));
    for options in ["", "/", "/etc", "/proc/x", "--persist"] {
        node.mount(options).exits(2);
    }
}

#[test]
fn persist_declares_the_volume_and_applies_it() {
    let node = Root::instance();
    node.install_kubeadm().etcd_disk();
    let options = format!("/srv/data --format if-blank --persist --config-drive {}", node.drive());
    node.keeps("/", || node.mount(&format!("{options} --dry-run")).exits(0).says("mount: /srv/data"));
    node.mount(&options).exits(0);
    node.nova("config check").exits(0).says(&volume_id(1)).says("mount: /srv/data").says("format: if-blank");
    node.nova("volume path data").prints("/dev/vdb");
    node.gate("kubelet.service").exits(3).says("data");
    node.keeps(DROP_INS, || node.mount(&options).exits(0));
    node.keeps(DROP_INS, || node.mount("/srv/elsewhere --persist").exits(2));
}

#[test]
fn persist_declares_nothing_that_it_could_not_mount() {
    let node = Root::instance();
    node.etcd_disk().write_at(0, b"data");
    node.mount("/srv/data --format if-blank --persist").exits(4);
    node.config(&format!("volumes: {{other: {{id: {}, mount: /srv/data}}}}", volume_id(2)));
    node.mount("/srv/data --format if-no-signature --persist").exits(2).says("both claim /srv/data");
    node.config("volumes: [").mount("/srv/data --format if-no-signature --persist").exits(2);
    assert!(fs::read_dir(node.path(DROP_INS)).is_err());
}

#[test]
fn a_broken_config_declares_nothing_and_a_typed_directory_needs_none() {
    let node = Root::instance();
    node.declare("format: if-blank, partiton: 1").etcd_disk();
    node.nova("volume mount etcd").exits(2).says("partiton");
    node.mount("/var/lib/etcd").exits(4).says("partiton").says("formatting is not allowed");
}

#[test]
fn a_copy_that_would_not_fit_is_refused_before_the_format() {
    let (many, large) = (Root::instance(), Root::instance());
    (0..SIZE / (16 << 10)).for_each(|number| _ = many.write(&format!("/var/lib/etcd/{number}"), ""));
    many.write("/var/lib/etcd/db", "data");
    large.write("/var/lib/etcd/db", vec![1; SIZE as usize]);
    for node in [many, large] {
        node.declare("format: if-blank, existing-data: copy").etcd_disk();
        node.nova("volume mount etcd --dry-run").exits(4).says("would not fit");
    }
}

#[test]
fn a_symlink_cannot_lead_a_mount_onto_a_system_directory() {
    let node = Root::instance();
    node.write("/var/lib/dpkg/status", "packages").etcd_disk();
    std::os::unix::fs::symlink("/var/lib", node.path("/data")).unwrap();

    let settings = "mount: /data, format: if-blank, existing-data: hide";
    node.config(&format!("volumes: {{etcd: {{id: {}, {settings}}}}}", volume_id(1)));
    node.foretells(4, "/var/lib");
}

#[test]
fn a_csi_record_that_cannot_be_read_forbids_a_format_but_no_mount() {
    let record = "plugins/kubernetes.io/csi/cinder.csi.openstack.org/9f2c/vol_data.json";
    let cut = format!("{{\"volumeHandle\":\"{}\",\"driverNa", volume_id(1));

    for kubelet_dir in ["/var/lib/kubelet", "/srv/kubelet"] {
        let node = Root::instance();
        node.install_kubeadm().extra_args(&format!("--root-dir={kubelet_dir}"));
        let disk = node.declare("format: if-blank").write(&format!("{kubelet_dir}/{record}"), &cut).etcd_disk();

        node.foretells(4, "the CSI record in");
        disk.ext4();
        node.foretells(0, "would mount");
    }
}

#[test]
fn a_probe_refuses_whatever_a_mount_would() {
    type Prepare = fn(&Root) -> &Root;
    let cases: [(Prepare, &str); 3] = [
        (|node| node.write("/var/lib/etcd/member/db", "data"), "files-in-the-way"),
        (|node| node.write("/etc/fstab", "/dev/vdc /var/lib/etcd ext4 nofail 0 2\n"), "fstab-conflict"),
        (|node| node.shows_mount("8:16", "/dev/sdz", "/var/lib/etcd"), "path-occupied"),
    ];

    for (prepare, code) in cases {
        let node = Root::instance();
        prepare(node.declare("format: if-blank")).etcd_disk();

        node.nova("volume mount etcd --dry-run").exits(4);
        let probe = node.nova("volume probe etcd --json").exits(0).json();
        assert_eq!(json!([probe["action"], probe["would_format"], probe["code"]]), json!(["refuse", false, code]));
    }
}
