//! Seeded random histories of edits, one-off configs, lost files and reboots.

use super::*;
use crate::config::{Selector, Volume};
use std::path::{Path, PathBuf};

const UNITS: [&str; 2] = ["etcd.service", "db.service"];
const PATHS: [&str; 3] = ["/a", "/b", "/c"];

/// A node on which a volume is needed by exactly the services that it lists.
struct Listed;

impl Services for Listed {
    fn needing(&self, volume: &Volume) -> BTreeSet<String> {
        volume.required_by.iter().cloned().collect()
    }

    fn paths_of(&self, volume: &Volume) -> Vec<PathBuf> {
        volume.paths().map(PathBuf::from).collect()
    }

    fn is_installed(&self, _unit: &str) -> bool {
        true
    }
}

/// Few names, disks and paths, so that configs often clash.
fn random_config(rng: &mut fastrand::Rng) -> Config {
    let mut config = Config::default();

    for _ in 0..rng.usize(..4) {
        let id = format!("c1de000{}-4b6d-4f38-a", rng.u8(..3)).parse().unwrap();
        let volume = Volume {
            mount: PATHS.get(rng.usize(..4)).map(PathBuf::from),
            required_by: UNITS.iter().filter(|_| rng.u8(..4) > 0).map(|unit| unit.to_string()).collect(),
            ..Volume::new(Selector::Id(id))
        };
        let name = ["one", "two", "three"][rng.usize(..3)];
        if !config.volumes.contains_key(name) && Roster::of(&config.volumes).admit(name, &volume).is_ok() {
            config.volumes.insert(name.into(), volume);
        }
    }
    config
}

/// What is to be applied, and whether a person has written it whole.
fn random_offer(rng: &mut fastrand::Rng) -> (Offer, bool) {
    let main_file = Presence { has_main_file: true, ..Presence::default() };

    match rng.u8(..8) {
        0 => (Offer::Broken("it does not parse".into()), false),
        1 => (Offer::Files(Config::default(), Presence::default()), false),
        2 => (Offer::Files(Config::default(), Presence { blank_file: Some("config.yaml".into()), ..main_file }), false),
        3 | 4 => (Offer::OneOff(random_config(rng)), false),
        _ => (Offer::Files(random_config(rng), main_file), true),
    }
}

/// Whether a service cannot start while nothing is mounted at the path. This restates the gate's rule by itself.
fn is_gated(node: &Before, unit: &str, path: &Path) -> bool {
    let Some(active) = &node.active else { return node.installed_gates.iter().any(|(gated, _)| gated == unit) };

    let has_drop_in = node.installed_gates.iter().any(|gate| gate == (unit, path));
    let by_volume = (active.config.volumes.values())
        .any(|volume| volume.mount.as_deref() == Some(path) && volume.required_by.iter().any(|listed| listed == unit));
    has_drop_in && (by_volume || active.kept_gates.iter().any(|gate| gate == (unit, path)))
}

fn all_gates() -> impl Iterator<Item = (&'static str, &'static Path)> {
    UNITS.into_iter().flat_map(|unit| PATHS.map(|path| (unit, Path::new(path))))
}

/// Does what `boot` does, and returns the warnings.
fn boot(node: &mut Before, offer: Offer, mounted: &BTreeSet<String>) -> Vec<String> {
    let wanted = match accept(node, offer) {
        Ok(wanted) => wanted,
        Err(Rejection { fallback: Fallback::Restore(saved), .. }) => *saved,
        Err(_) => return Vec::new(),
    };

    let after = apply(node, &wanted, mounted, &Listed);
    node.installed_gates = after.gates;
    node.active = Some(after.active);
    if let Some(to_save) = after.to_save {
        node.saved = Saved::Own(Box::new(to_save));
    }
    after.warnings
}

#[test]
fn no_history_takes_a_gate_away_unannounced_or_changes_a_mounted_volume() {
    let mut announced = 0;

    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut node = Before {
            active: None,
            saved: Saved::Nothing,
            installed_gates: Gates::default(),
            guarded_by_units: BTreeSet::new(),
        };
        let mut mounted = Volumes::new();
        // The gates that have been shut and whose loss nobody has been told of, and those of them that a file declared.
        let mut promised = BTreeSet::new();
        let mut lasting = BTreeSet::new();

        for step in 0..30 {
            match rng.u8(..12) {
                0 => node.saved = Saved::Nothing,
                1 => node.saved = Saved::Damaged("it is cut short".into()),
                2..5 => (node.active, mounted) = (None, Volumes::new()),
                _ => {}
            }

            let (offer, is_deliberate) = random_offer(&mut rng);
            let declared = if let Offer::Files(config, _) = &offer {
                Gates::of(&config.volumes, &Listed)
            } else {
                Gates::default()
            };
            let warnings = boot(&mut node, offer, &mounted.keys().cloned().collect());
            let context = format!("seed {seed}, step {step}: {warnings:?}");

            for (unit, path) in all_gates() {
                let start = format!("{} loses its gate", path.display());
                let is_told = warnings.iter().any(|warning| warning.starts_with(&start) && warning.contains(unit));
                if is_told {
                    assert!(is_deliberate || !lasting.contains(&(unit, path)), "an accident drops a gate; {context}");
                    promised.remove(&(unit, path));
                    lasting.remove(&(unit, path));
                    announced += 1;
                } else if is_gated(&node, unit, path) && node.active.is_some() {
                    promised.insert((unit, path));
                    if is_deliberate && declared.iter().any(|gate| gate == (unit, path)) {
                        lasting.insert((unit, path));
                    }
                }
                assert!(!promised.contains(&(unit, path)) || is_gated(&node, unit, path), "{unit} {path:?}; {context}");
            }

            let Some(active) = &node.active else { continue };
            for (name, volume) in &mounted {
                assert_eq!(active.config.volumes.get(name), Some(volume), "{context}");
            }
            mounted = active.config.volumes.clone();
            mounted.retain(|_, volume| volume.is_to_be_mounted() && rng.bool());
        }
    }
    assert!(announced > 1000, "only {announced} gates were ever dropped");
}
