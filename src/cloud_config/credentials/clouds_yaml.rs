//! Reads one cloud from clouds.yaml.
//!
//! A cloud's settings come in layers, each of which overrides those before it: its profile from clouds-public.yaml,
//! its own entry, its entry in secure.yaml, and the `values` of the chosen region.

use super::raw::{Item, RawCredentials, Spelling};
use super::search::Search;
use crate::formats::yaml::{Entry, Node, Value};
use crate::text::{joined, quoted};
use anyhow::{Result, bail};

/// The most names of clouds or regions that one message lists.
const MOST_NAMES_SHOWN: usize = 20;

/// Reads the cloud `name`, or the only one if there is no name. `region` chooses among its regions.
pub fn read(search: &Search, name: Option<&str>, region: Option<&str>) -> Result<RawCredentials> {
    let clouds = search.clouds()?;
    let mut document = clouds.document;
    require_map(&document)?;

    if let Some(secure) = search.secure()?
        && !secure.document.is_unset()
    {
        require_map(&secure.document)?;
        document.merge(secure.document);
    }

    let entry = choose_cloud(&document, &clouds.name, name)?;
    let own = &entry.node;
    require_map(own)?;

    let source = format!("cloud {} in {}", quoted(&entry.key), clouds.name);
    let mut raw = RawCredentials::new(&source, Spelling::Yaml, clouds.host);
    raw.is_interactive = search.is_interactive;

    let profile = find_profile(search, own, &mut raw.warnings)?;
    let mut cloud = profile.as_ref().unwrap_or(own).clone();
    cloud.merge(own.clone());

    let mut regions = list_regions(own)?;
    if regions.is_empty()
        && let Some(profile) = &profile
    {
        regions = list_regions(profile)?;
    }

    let chosen = choose_region(&regions, region.or(default_region(own)), &mut raw)?;
    if let Some(chosen) = chosen
        && let Some(values) = chosen.node.get("values")
    {
        require_map(values)?;
        cloud.merge(values.clone());
    }

    copy_settings(&cloud, &mut raw)?;
    if let Some(chosen) = chosen {
        raw.set("region_name", Item { value: Ok(chosen.name.into()), origin: chosen.node.place.to_string() });
    }
    Ok(raw)
}

/// The entry of the cloud `name` in the file, or of its only cloud if there is no name.
fn choose_cloud<'a>(document: &'a Node, file: &str, name: Option<&str>) -> Result<&'a Entry> {
    let clouds = entries_below(document, "clouds")?;
    if clouds.is_empty() {
        bail!("{file} has nothing under a top-level `clouds:`");
    }
    let names = list_names(clouds.iter().map(|cloud| cloud.key.as_str()));

    let Some(name) = name else {
        if let [only] = clouds {
            return Ok(only);
        }
        bail!("{file} has several clouds: {names}\nname one as cloud-config.credentials.cloud");
    };

    match clouds.iter().find(|cloud| cloud.key == name) {
        Some(cloud) => Ok(cloud),
        None => bail!("{file} has no cloud named {}; it has {names}", quoted(name)),
    }
}

/// The profile in clouds-public.yaml that a cloud refers to, if it refers to one.
///
/// Python's clients also have profiles built in, and fetch others. A cloud that gives its own URL can do without
/// those, so for it a missing profile is only a warning.
fn find_profile(search: &Search, cloud: &Node, warnings: &mut Vec<String>) -> Result<Option<Node>> {
    let Some(reference) = field(cloud, "profile").or(field(cloud, "cloud")) else { return Ok(None) };
    let name = reference.text()?;

    if let Some(file) = search.profiles()?
        && let Some(profiles) = file.document.get("public-clouds")
        && let Some(profile) = profiles.get(name)
    {
        require_map(profile)?;
        return Ok(Some(profile.clone()));
    }

    let unknown = format!("profile {} is in no clouds-public.yaml, and novanode has none built in", quoted(name));
    let auth = cloud.get("auth").unwrap_or(cloud);
    if field(auth, "auth_url").is_none() {
        let advice = "add auth_url to the cloud, or the profile to that file";
        return Err(reference.place.error(format!("{unknown}\n{advice}")));
    }

    warnings.push(format!("{}: {unknown}; only the cloud's own settings are used", reference.place));
    Ok(None)
}

/// One of a cloud's regions.
struct Region<'a> {
    name: &'a str,
    /// Where it is listed. If this is a map, it may have `values` for the region.
    node: &'a Node,
}

/// The regions that a cloud or a profile lists under `regions`, or else under `region_name`.
fn list_regions(cloud: &Node) -> Result<Vec<Region<'_>>> {
    let mut listing = field(cloud, "regions").map(Node::items).unwrap_or_default();
    if listing.is_empty() {
        listing = field(cloud, "region_name").map(Node::items).unwrap_or_default();
    }

    let mut regions = Vec::new();
    for node in listing {
        if let Value::Text(names) = &node.value {
            // Commas are the old way to list several.
            for name in names.split(',') {
                regions.push(Region { name: name.trim(), node });
            }
        } else if let Some(name) = node.get("name") {
            regions.push(Region { name: name.text()?, node });
        } else {
            return Err(node.place.error("a region needs a `name`"));
        }
    }
    Ok(regions)
}

/// The region that a cloud chooses for itself, by naming exactly one in `region_name`.
fn default_region(cloud: &Node) -> Option<&str> {
    let name = field(cloud, "region_name")?.text().ok()?;

    if name.contains(',') { None } else { Some(name) }
}

/// The wanted region among those listed, or the first if none is wanted. None if the cloud lists no regions.
fn choose_region<'a>(
    regions: &'a [Region<'a>],
    wanted: Option<&str>,
    raw: &mut RawCredentials,
) -> Result<Option<&'a Region<'a>>> {
    let Some(first) = regions.first() else { return Ok(None) };
    let names = list_names(regions.iter().map(|region| region.name));

    let Some(wanted) = wanted else {
        if regions.len() > 1 {
            raw.warnings.push(format!(
                "{} has the regions {names}, so the first is used\n\
                 set the config's `region` to the one that the cluster is in",
                raw.source
            ));
        }
        return Ok(Some(first));
    };

    match regions.iter().find(|region| region.name == wanted) {
        Some(region) => Ok(Some(region)),
        None => Err(first.node.place.error(format!(
            "the region should be {}, but this cloud has only {names}\nmake them the same; letter case counts",
            quoted(wanted)
        ))),
    }
}

/// Copies a cloud's keys into `raw`. A key may stand in `auth` or beside it, with hyphens or underscores.
fn copy_settings(cloud: &Node, raw: &mut RawCredentials) -> Result<()> {
    let auth = entries_below(cloud, "auth")?;

    for Entry { key, place, node } in cloud.entries()?.iter().chain(auth) {
        let key = key.replace('-', "_");

        let mut value = match &node.value {
            Value::Empty | Value::Null => continue,
            Value::Text(text) if text.is_empty() => continue,
            Value::Text(text) => Ok(text.clone()),
            Value::List(_) | Value::Map(_) => Err("is a list or a map; if it is one value, put it in single quotes"),
        };
        if raw.item(&key).is_some_and(|earlier| earlier.value != value) {
            value = Err("is given twice, with different values; keep one");
        }

        raw.set(&key, Item { value, origin: place.to_string() });
    }
    Ok(())
}

/// The value of a key that may be written with underscores or hyphens. An empty one counts as none.
fn field<'a>(map: &'a Node, key: &str) -> Option<&'a Node> {
    let node = map.get(key).or_else(|| map.get(&key.replace('_', "-")))?;

    if matches!(node.text(), Ok("")) { None } else { Some(node) }
}

/// The entries of the map under `key`, of which there are none if the key is absent.
fn entries_below<'a>(map: &'a Node, key: &str) -> Result<&'a [Entry]> {
    match map.get(key) {
        Some(node) => node.entries(),
        None => Ok(&[]),
    }
}

/// Fails, with the file and line, if the node holds something other than a map.
fn require_map(node: &Node) -> Result<()> {
    node.entries()?;
    Ok(())
}

/// Names for a message.
fn list_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    joined(names.take(MOST_NAMES_SHOWN).map(quoted), ", ")
}
