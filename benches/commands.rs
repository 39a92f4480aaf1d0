//! Commands on this machine, under `--root` and against loopback.

use crate::figures::{Times, duration, megabytes, ratio_row, row};
use crate::hyperfine::{Here, peak_memory, side_by_side};
use crate::node::TRUE;
use crate::support::http::{Reply, Server};
use crate::support::node::{ClosedPort, provider_id, service};
use crate::support::root::Root;
use crate::support::{INSTANCE, document, drives, program, volume_id};
use std::process::Stdio;
use std::time::{Duration, Instant};

pub const ALL: [(&str, fn()); 6] = [
    ("provider_id_from_the_service", provider_id_from_the_service),
    ("provider_id_from_a_drive", provider_id_from_a_drive),
    ("identify", identify),
    ("service_returns", service_returns),
    ("many_disks", many_disks),
    ("size", size),
];

/// A command line for novanode under this root.
pub fn line(root: &Root, arguments: &str) -> String {
    format!("{} --root {} {arguments}", program(), root.typed("/"))
}

fn provider_id_from_the_service() {
    let (root, server) = (Root::new(), service(document(INSTANCE, &[])));
    let arguments = format!("provider-id --metadata-url {}", server.url());
    root.nova(&arguments).prints(&provider_id(INSTANCE));
    let requests = server.requests().len();
    let peer =
        format!("sh -c 'curl -sf --noproxy \"*\" {}/openstack/latest/meta_data.json | jq -r .uuid'", server.url());
    let ours = line(&root, &arguments);
    let [our_times, their_times] = side_by_side(&mut Here, [&ours, &peer], 200);
    ratio_row("`provider-id` from the service", &our_times, ("`curl \\| jq`", &their_times), 0.25);
    let (memory, beside) = (
        peak_memory(&mut Here, &ours, 0),
        format!("the larger of the two: {}", megabytes(peak_memory(&mut Here, &peer, 0))),
    );
    let result = format!("{requests} request");
    row(
        "Its peak memory",
        megabytes(memory),
        &beside,
        &result,
        "5 MB, 1 request",
        memory <= 5_000_000 && requests == 1,
    );
}

fn provider_id_from_a_drive() {
    let root = Root::instance();
    drives::iso(&root.path("/iso"), root.drive().as_ref(), "config-2", &drives::NOVA_ISO_OPTIONS);
    drives::fat(&root.path("/fat"), root.drive().as_ref(), "config-2", 64, &[]);
    for (kind, image) in [("an ISO", "/iso"), ("a FAT", "/fat")] {
        let arguments = format!("provider-id --config-drive {}", root.typed(image));
        root.nova(&arguments).prints(&provider_id(INSTANCE));
        let [ours, theirs] = side_by_side(&mut Here, [&line(&root, &arguments), TRUE], 1000);
        ratio_row(&format!("`provider-id` from {kind} drive"), &ours, ("`/bin/true`", &theirs), 3.0);
    }
}

fn identify() {
    let root = Root::instance();
    let volumes: String =
        (0..100).map(|n| format!("  v{n}: {{id: {}, mount: /srv/v{n}, wait: 0}}\n", volume_id(n))).collect();
    // Without the metadata service, the hook does not stay to wait for tags.
    root.config(&format!("identity: {{sources: config-drive}}\nvolumes:\n{volumes}"));
    let (declared, other) = (root.virtio("vdb", &volume_id(99)), root.virtio("vdc", &volume_id(200)));
    let measure = |case: &str, disk: &crate::support::disks::Disk, id: &str, most: f64| {
        disk.is_linked_as(id);
        let ours = line(&root, &format!("udev identify {}", disk.devpath));
        let [ours, theirs] = side_by_side(&mut Here, [&ours, TRUE], 1000);
        ratio_row(&format!("`udev identify` with 100 volumes: {case}"), &ours, ("`/bin/true`", &theirs), most);
    };
    measure("one of them, before its ID is on record", &declared, &volume_id(99), 2.0);
    root.boot("").says("in force");
    root.nova("udev settle").exits(0);
    root.nova("udev relink").exits(0);
    measure("one of them", &declared, &volume_id(99), 1.6);
    measure("another, whose ID is on no record", &other, &volume_id(200)[..20], 1.7);
}

fn service_returns() {
    let (root, mut rng) = (Root::new(), fastrand::Rng::with_seed(1));
    let mut measure = |_| {
        let port = ClosedPort::new();
        let mut command = root.command(&["-q", "provider-id", "--metadata-url", &port.url()]);
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(rng.u64(500..6000)));
        let returned = Instant::now();
        let _server = Server::at(port.address, |_| Reply::new(200, document(INSTANCE, &[])));
        assert!(child.wait().unwrap().success());
        returned.elapsed().as_secs_f64()
    };
    let times = Times((0..10).map(&mut measure).collect());
    let worst = format!("{} at worst", duration(times.worst()));
    row("Identity after the service stops refusing", &times, "", &worst, "1 s", times.worst() <= 1.0);
}

fn many_disks() {
    let node = |count: u32| {
        let root = Root::instance();
        root.install_kubeadm().boot("").exits(0);
        for number in 0..count {
            let (id, driver) = (volume_id(number), "cinder.csi.openstack.org");
            root.scsi(&format!("sd{number}"), &id, &id);
            root.csi_record(&format!("plugins/kubernetes.io/csi/{driver}/{number}"), driver, &id);
        }
        assert_eq!(root.nova("volume list --json").json().as_array().unwrap().len(), count as usize);
        root
    };
    let roots = [25, 250].map(node);
    for (name, options) in [("volume list", ""), ("doctor", " --no-cluster")] {
        let [few, many] = roots.each_ref().map(|root| line(root, &format!("{name}{options} -q")));
        let [before, after] = side_by_side(&mut Here, [&few, &many], 30);
        let [small, large] = [&few, &many].map(|command| peak_memory(&mut Here, command, 0));
        let growth = [after.over(&before), large as f64 / small as f64];
        row(
            &format!("`{name}` with 250 disks"),
            format!("{after}, {}", megabytes(large)),
            &format!("25 disks: {before}, {}", megabytes(small)),
            &format!("{:.1}×, {:.1}×", growth[0], growth[1]),
            "10×",
            growth.iter().all(|&growth| growth <= 10.0),
        );
    }
}

fn size() {
    let bytes = std::fs::metadata(program()).unwrap().len();
    row("The static binary", megabytes(bytes), "", "", "5 MB", bytes <= 5_000_000);
}
