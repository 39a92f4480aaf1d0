//! Config drives that are damaged, or made to trap their reader.

use crate::support::node::{provider_id, side_by_side};
use crate::support::process::Finished;
use crate::support::root::Root;
use crate::support::{INSTANCE, document, drives};
use std::fs;

/// Small enough for FAT16 with one sector to a cluster, so that the offsets below are simple.
const FAT16: [&str; 6] = ["-F", "16", "-s", "1", "-R", "1"];

fn iso(node: &Root) -> Vec<u8> {
    node.burn(&node.path("/image"), "config-2");
    fs::read(node.path("/image")).unwrap()
}

fn fat(node: &Root, mebibytes: u64, options: &[&str]) -> Vec<u8> {
    drives::fat(&node.path("/image"), node.drive().as_ref(), "config-2", mebibytes, options);
    fs::read(node.path("/image")).unwrap()
}

fn position(image: &[u8], wanted: &[u8]) -> usize {
    image.windows(wanted.len()).position(|window| window == wanted).unwrap()
}

fn patched(image: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    [&image[..at], bytes, &image[at + bytes.len()..]].concat()
}

/// With no deadline, so it ends only by giving the drive up.
#[track_caller]
fn refused(image: &[u8]) -> Finished {
    let node = Root::new();
    let drive = node.write("/image", image).typed("/image");
    node.start(&format!("provider-id --timeout forever --config-drive {drive}")).finish().exits(3)
}

#[test]
fn an_iso_that_loops_or_points_outside_is_refused() {
    let image = iso(&Root::instance());
    let record = position(&image, b"\x06latest") - 32;
    let root_extent = &image[16 * 2048 + 158..][..8];
    let cases = [
        (patched(&image, record + 2, root_extent), "loop"),
        (patched(&image, record + 2, &[0xff; 8]), "outside"),
        (patched(&image, record + 10, &[0xff; 8]), "larger than 1 MiB"),
        (patched(&image, record, &[3]), "damaged"),
        (image[..position(&image, b"\"uuid\"")].to_vec(), "outside"),
        (vec![0; 1 << 16], "neither ISO 9660 nor FAT"),
        (Vec::new(), "neither ISO 9660 nor FAT"),
    ];
    side_by_side(cases, |(image, reason)| drop(refused(&image).says(reason)));
}

#[test]
fn a_fat_that_loops_or_points_outside_is_refused() {
    let image = fat(&Root::instance(), 4, &FAT16);
    let entry = position(&image, b"OPENST~1");
    let cluster = &image[entry + 26..][..2];
    let link = 512 + 2 * usize::from(u16::from_le_bytes(cluster.try_into().unwrap()));
    let cases = [
        (patched(&image, link, cluster), "loop"),
        (patched(&image, link, &[0, 0xf0]), "outside"),
        (patched(&image, entry + 26, &[0, 0]), "outside"),
        (image[..entry + 32].to_vec(), "outside"),
    ];
    side_by_side(cases, |(image, reason)| drop(refused(&image).says(reason)));
}

#[test]
fn a_document_over_a_mebibyte_is_refused() {
    let (node, mut large) = (Root::new(), document(INSTANCE, &[]));
    large["padding"] = "x".repeat(1 << 20).into();
    node.drive_says(&large);
    refused(&iso(&node)).says("1 MiB");
    refused(&fat(&node, 8, &FAT16)).says("1 MiB");
    node.nova(&format!("provider-id --config-drive {}", node.drive())).exits(3).says("1 MiB");
}

#[test]
fn random_damage_gives_the_right_identity_or_none() {
    let source = Root::instance();
    let images =
        [iso(&source), fat(&source, 1, &["-F", "12"]), fat(&source, 4, &FAT16), fat(&source, 34, &["-F", "32"])];
    side_by_side(images.iter().zip(1..), |(image, seed)| {
        let (node, mut rng, mut refusals) = (Root::new(), fastrand::Rng::with_seed(seed), 0);
        let disk = node.virtio("vdb", "");
        // All that is in use comes before the first document, or among the documents, which are left whole.
        let image = &image[..image.len().min(1 << 20)];
        let is_structure = |&at: &usize| image[at] != 0 && image[at - at % 512] != b'{';
        let structures: Vec<usize> = (0..image.len()).filter(is_structure).collect();
        for round in 0..100 {
            let mut damaged = image.to_vec();
            for _ in 0..rng.usize(1..40) {
                let (at, any) = (structures[rng.usize(..structures.len())] ^ rng.usize(..2), rng.u8(..));
                damaged[at] = [0, 1, 0xff, any][rng.usize(..4)];
            }
            disk.write_at(0, &damaged);
            let finished = node.nova(&format!("provider-id --timeout 20s --config-drive {}", disk.image().display()));
            // A thread that panics leaves its source silent.
            let is_refused = finished.status == 3 && finished.stderr.contains("no source gave a usable identity");
            assert!(is_refused || finished.stdout.trim() == provider_id(INSTANCE), "round {round}: {finished:?}");
            refusals += usize::from(is_refused);
        }
        assert!((1..100).contains(&refusals), "{refusals} refusals: the damage is too light or too heavy to tell");
    });
}
