//! The fuzzer's entry points. Each takes any bytes, and panics only where a parser breaks a promise.

/// Returns whether the parser made something of the input.
pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, Target); 10] = [
    ("iso9660", crate::identity::fuzz::iso9660),
    ("fat", crate::identity::fuzz::fat),
    ("vpd", crate::storage::block::fuzz::vpd),
    ("superblock", crate::storage::block::probe::fuzz::superblock),
    ("openrc", crate::cloud_config::fuzz::openrc),
    ("cloud-conf", crate::formats::gcfg::fuzz::cloud_conf),
    ("mounts", crate::sys::mounts::fuzz::tables),
    ("resolver", crate::net::resolver::fuzz::resolver),
    ("units", crate::formats::unit_file::fuzz::unit_and_environment),
    ("yaml", crate::formats::yaml::fuzz::yaml),
];

#[cfg(test)]
mod tests {
    use super::TARGETS;
    use std::fs;
    use std::process::Command;

    const MUTANTS: usize = 300;

    fn mutate(seed: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = seed.to_vec();
        for _ in 0..rng.usize(1..5) {
            // A drive is mostly zeros that nothing reads.
            let at = (0..100).map(|_| rng.usize(..bytes.len())).find(|&at| bytes[at] != 0).unwrap_or(0);
            match rng.u8(..8) {
                0 => bytes.truncate(at + 1),
                1 => drop(bytes.splice(at..at, crate::testing::awkward_text(rng).into_bytes())),
                2..5 => bytes[at] = seed[rng.usize(..seed.len())],
                _ => bytes[at] = rng.u8(..),
            }
        }
        bytes
    }

    #[test]
    fn every_target_accepts_its_seeds_and_survives_their_mutants() {
        let dir = tempfile::tempdir().unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds.sh");
        assert!(Command::new(script).arg(dir.path()).status().unwrap().success());
        for (name, target) in TARGETS {
            let mut accepted = 0;
            for path in fs::read_dir(dir.path().join(name)).unwrap().map(|entry| entry.unwrap().path()) {
                let (seed, mut rng) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(7));
                assert!(target(&seed), "{name} makes nothing of {}", path.display());
                accepted += (0..MUTANTS).filter(|_| target(&mutate(&seed, &mut rng))).count();
            }
            assert!(accepted > 10, "only {accepted} mutants got through {name}");
        }
    }
}
