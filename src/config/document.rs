//! From the YAML that a person wrote to a checked `Config`.
//!
//! serde does most of it. The steps around it deal with what only the tree shows: short forms, keys that were left
//! empty, modes that a tool has rewritten, and the order and lines of things.

use super::cloud_config::read_sections;
use super::{Config, LocalKind, Mode, Roster, Tag, Volume, Volumes};
use crate::formats::yaml::{self, Entry, Node, Value};
use crate::storage::block::VolumeId;
use crate::text::quoted;
use anyhow::{Error, Result};

/// What people write in a volume, with what novanode has for it. Spelling alone would not lead from one to the other.
const OTHER_WORDS: [(&[&str], &str); 5] = [
    (&["device", "dev", "disk", "serial"], "a device's name can change, so name the volume by `id`, `tag` or `local`"),
    (&["uuid", "volume", "volume-id", "volume_id"], "a Cinder volume's ID goes in `id`"),
    (&["luks", "encrypted", "crypt"], "LUKS is set up with `encryption`"),
    (&["fs", "fstype", "fs-type", "fs_type", "type"], "ext4 or xfs goes in `filesystem`"),
    (&["path", "dir", "directory", "target"], "the mount point goes in `mount`"),
];

/// Reads and checks the config. Every error names a file and a line.
pub fn read(document: &Node) -> Result<Config> {
    let config = read_values(document)?;

    if let Some(mistake) = config.mistakes().into_iter().next() {
        return Err(mistake.in_document(document));
    }
    if let Some(clash) = clashes(&config.volumes, document).next() {
        return Err(clash);
    }
    Ok(config)
}

/// Reads the config, and checks each value by itself.
pub fn read_values(document: &Node) -> Result<Config> {
    refuse_slips_in_node_ip(document)?;

    let mut document = document.clone();
    if let Some(volumes) = document.get_mut("volumes") {
        prepare_volumes(volumes)?;
    }
    if let Some(cloud_config) = document.get("cloud-config") {
        refuse_decimal_mode(cloud_config)?;
    }

    let mut config: Config = yaml::deserialize(&document)?;
    if let Some(sections) = document.get("cloud-config").and_then(|part| part.get("sections")) {
        config.cloud_config.sections = read_sections(sections)?;
    }

    Ok(config)
}

/// Names likely mistakes, for which the general messages would show no way on, or which would leave the kubelet to guess.
fn refuse_slips_in_node_ip(document: &Node) -> Result<()> {
    if let Some(entry) = document.entry("node-ip") {
        return Err(entry.place.error("unknown key \"node-ip\"; it belongs under `kubelet`"));
    }

    let Some(node_ip) = document.get("kubelet").and_then(|kubelet| kubelet.entry("node-ip")) else { return Ok(()) };
    refuse_unfilled(node_ip)?;

    match node_ip.node.items().iter().find(|item| item.entry("tag").is_some()) {
        Some(item) => Err(item.place.error("write tag:NAME, with no space after the colon")),
        None => Ok(()),
    }
}

/// Checks how each volume is written, and spells out its short forms.
fn prepare_volumes(volumes: &mut Node) -> Result<()> {
    let keys = Volume::keys()?;

    for volume in volumes.entries_mut() {
        // `null` is how a drop-in takes a volume away.
        if matches!(volume.node.value, Value::Null) {
            log::debug!("{}: volume {} is taken away", volume.node.place, quoted(&volume.key));
            continue;
        }

        // The selector is flattened into `Volume`, so serde could name no line for these two kinds of mistake.
        refuse_unknown_volume_keys(&volume.node, &keys)?;
        check_selector(volume)?;

        refuse_unfilled_keys(&volume.node)?;
        refuse_decimal_mode(&volume.node)?;
        if let Some(binds) = volume.node.get_mut("binds") {
            spell_out_binds(binds)?;
            for bind in binds.entries()? {
                refuse_decimal_mode(&bind.node)?;
            }
        }
    }

    Ok(())
}

/// Fails unless the volume is a map with only these keys, which are those of `Volume::keys`.
pub fn refuse_unknown_volume_keys(volume: &Node, keys: &[String]) -> Result<()> {
    for Entry { key, place, .. } in volume.entries()? {
        if let Some((_, advice)) = OTHER_WORDS.iter().find(|(words, _)| words.contains(&key.as_str())) {
            return Err(place.error(format!("unknown key {}; {advice}", quoted(key))));
        }
    }

    volume.refuse_unknown_keys(&keys.iter().map(String::as_str).collect::<Vec<_>>())
}

/// Checks that a volume has exactly one of `id`, `tag` and `local`, and that it is valid.
pub fn check_selector(volume: &Entry) -> Result<()> {
    let id: Option<VolumeId> = volume.node.get("id").map(Node::parse).transpose()?;
    let tag: Option<Tag> = volume.node.get("tag").map(Node::parse).transpose()?;
    let local: Option<LocalKind> = volume.node.get("local").map(yaml::deserialize).transpose()?;

    let why = match (id, tag, local) {
        (None, None, None) => "needs `id` or `tag`, or `local`",
        (Some(_), Some(_), _) => "has both `id` and `tag`; keep one",
        (Some(_), _, Some(_)) => "has both `id` and `local`; keep one",
        (_, Some(_), Some(_)) => "has both `tag` and `local`; keep one",
        _ => return Ok(()),
    };
    Err(volume.place.error(format!("volume {} {why}", quoted(&volume.key))))
}

/// Refuses `mount`, `partition` or `encryption` with nothing after it.
///
/// Their defaults are to mount nothing, to use the whole disk and not to encrypt, which an unfilled template must not
/// choose.
fn refuse_unfilled_keys(volume: &Node) -> Result<()> {
    for entry in volume.entries()? {
        if matches!(entry.key.as_str(), "mount" | "partition" | "encryption") {
            refuse_unfilled(entry)?;
        }
    }

    Ok(())
}

fn refuse_unfilled(Entry { key, place, node }: &Entry) -> Result<()> {
    match node.value {
        Value::Empty => Err(place.error(format!("the value of `{key}` is missing; fill it in, or remove the key"))),
        _ => Ok(()),
    }
}

/// Refuses the `mode` of this map, if it has one that a tool seems to have turned into decimal.
fn refuse_decimal_mode(map: &Node) -> Result<()> {
    match map.get("mode") {
        Some(mode) => mode.convert(Mode::refuse_decimal),
        None => Ok(()),
    }
}

/// Turns each `name: /path` into `name: {path: /path}`. A bind with nothing after it is refused, as `mount` is.
fn spell_out_binds(binds: &mut Node) -> Result<()> {
    for bind in binds.entries_mut() {
        if matches!(bind.node.value, Value::Map(_) | Value::Null) {
            continue;
        }
        bind.node.text()?;

        let path = Entry { key: "path".into(), place: bind.place.clone(), node: bind.node.clone() };
        bind.node.value = Value::Map(vec![path]);
    }

    Ok(())
}

/// Why volumes cannot stand together. It goes in the order of the files, so a clash is blamed on the later one.
pub fn clashes<'a>(volumes: &'a Volumes, document: &'a Node) -> impl Iterator<Item = Error> + 'a {
    let written = document.get("volumes").and_then(|volumes| volumes.entries().ok()).unwrap_or_default();
    let mut roster = Roster::default();

    written.iter().filter_map(move |entry| {
        let clash = roster.admit(&entry.key, volumes.get(&entry.key)?).err()?;
        Some(entry.place.error(clash))
    })
}
