//! The fuzzer's entry points. Each takes any bytes, and panics only where a parser breaks a promise.

use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::io::Write;

/// One entry point. It returns whether the parser made something of the input.
pub type Target = fn(&[u8]) -> bool;

/// Every entry point, under the name that fuzz/seeds.sh gives the directory of its seeds.
pub const TARGETS: [(&str, Target); 16] = [
    ("iso9660", crate::identity::fuzz::iso9660),
    ("fat", crate::identity::fuzz::fat),
    ("vpd", crate::storage::block::fuzz::vpd),
    ("superblock", crate::storage::block::probe::superblock),
    ("emptiness", crate::storage::block::probe::emptiness),
    ("partitions", crate::storage::layer::partition::fuzz::tables),
    ("arrays", crate::storage::layer::arrays),
    ("known-ids", crate::storage::block::known_ids),
    ("metadata", crate::identity::metadata),
    ("openrc", crate::cloud_config::fuzz::openrc),
    ("cloud-conf", crate::formats::gcfg::fuzz::cloud_conf),
    ("mounts", crate::sys::mounts::fuzz::tables),
    ("resolver", crate::net::resolver::fuzz::resolver),
    ("units", crate::formats::unit_file::fuzz::unit_and_environment),
    ("yaml", crate::formats::yaml::fuzz::yaml),
    ("user-data", crate::config::fuzz::user_data),
];

/// A disk in memory that starts with these bytes, and has zeros after them.
pub fn disk_with(bytes: &[u8], length: u64) -> File {
    let mut disk = File::from(memfd_create(c"disk", MFdFlags::MFD_CLOEXEC).unwrap());

    disk.write_all(bytes).unwrap();
    disk.set_len(length).unwrap();
    disk
}

#[cfg(test)]
mod tests {
    use super::TARGETS;
    use std::fs;
    use std::process::Command;

    /// The number of damaged copies of each seed to try.
    const MUTANTS: usize = 300;

    /// A copy of `seed` with a few random changes.
    fn mutate(seed: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = seed.to_vec();
        for _ in 0..rng.usize(1..5) {
            let at = place_to_change(&bytes, rng);
            match rng.u8(..8) {
                0 => bytes.truncate(at + 1),
                1 => {
                    bytes.splice(at..at, crate::testing::awkward_text(rng).into_bytes());
                }
                2..5 => bytes[at] = seed[rng.usize(..seed.len())],
                _ => bytes[at] = rng.u8(..),
            }
        }
        bytes
    }

    /// A random offset, if possible of a byte that is not zero: a drive is mostly zeros that nothing reads.
    fn place_to_change(bytes: &[u8], rng: &mut fastrand::Rng) -> usize {
        for _ in 0..100 {
            let at = rng.usize(..bytes.len());
            if bytes[at] != 0 {
                return at;
            }
        }
        0
    }

    #[test]
    fn every_target_accepts_its_seeds_and_survives_their_mutants() {
        let dir = tempfile::tempdir().unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds.sh");
        assert!(Command::new(script).arg(dir.path()).status().unwrap().success());

        for (name, target) in TARGETS {
            let mut accepted = 0;
            for entry in fs::read_dir(dir.path().join(name)).unwrap() {
                let path = entry.unwrap().path();
                let seed = fs::read(&path).unwrap();
                assert!(target(&seed), "{name} makes nothing of {}", path.display());

                let mut rng = fastrand::Rng::with_seed(7);
                for _ in 0..MUTANTS {
                    if target(&mutate(&seed, &mut rng)) {
                        accepted += 1;
                    }
                }
            }
            assert!(accepted > 10, "only {accepted} mutants got through {name}");
        }
    }
}
