//! One cloud from clouds.yaml: its profile, then its own entry, then secure.yaml, then its region's values.

use super::given::{Given, Item, Spelling};
use super::search::Search;
use crate::formats::yaml::{Entry, Node, Value};
use crate::text::{joined, quoted};
use anyhow::{Result, bail};

pub fn read(search: &Search, name: Option<&str>, region: Option<&str>) -> Result<Given> {
    let found = search.clouds()?;
    let mut document = found.document;
    document.entries()?;
    if let Some(secure) = search.secure()?.filter(|secure| !secure.document.is_unset()) {
        secure.document.entries()?;
        document.merge(secure.document);
    }
    let Entry { key: name, node: own, .. } = choose_cloud(&document, &found.name, name)?;
    own.entries()?;
    let mut given = Given::new(&format!("cloud {} in {}", quoted(name), found.name), Spelling::Yaml, found.host);
    given.is_interactive = search.is_interactive;

    let profile = profile(search, own, &mut given)?;
    let mut cloud = profile.clone().unwrap_or_else(|| own.clone());
    cloud.merge(own.clone());
    let listing = [Some(own), profile.as_ref()]
        .into_iter()
        .flatten()
        .map(regions)
        .find(|listed| !listed.as_ref().is_ok_and(Vec::is_empty));
    let listed = listing.transpose()?.unwrap_or_default();
    let chosen = choose_region(&listed, region, own, &mut given)?;
    if let Some(values) = chosen.and_then(|region| region.node.get("values")) {
        values.entries()?;
        cloud.merge(values.clone());
    }
    flatten(&cloud, &mut given)?;
    if let Some(Region { name, node }) = chosen {
        given.set("region_name", Item { value: Ok((*name).into()), origin: node.place.to_string() });
    }
    Ok(given)
}

fn choose_cloud<'a>(document: &'a Node, file: &str, name: Option<&str>) -> Result<&'a Entry> {
    let clouds = document.get("clouds").map(Node::entries).transpose()?.unwrap_or_default();
    let names = || joined(clouds.iter().take(20).map(|cloud| quoted(&cloud.key)), ", ");
    match (name, clouds) {
        (_, []) => bail!("{file} has nothing under a top-level `clouds:`"),
        (None, [only]) => Ok(only),
        (None, _) => bail!("{file} has several clouds: {}\nname one as cloud-config.credentials.cloud", names()),
        (Some(name), _) => match clouds.iter().find(|cloud| cloud.key == name) {
            Some(cloud) => Ok(cloud),
            None => bail!("{file} has no cloud named {}; it has {}", quoted(name), names()),
        },
    }
}

/// Python's clients also have profiles built in, and fetch others. A cloud that gives its own URL can do without.
fn profile(search: &Search, cloud: &Node, given: &mut Given) -> Result<Option<Node>> {
    let Some(reference) = field(cloud, "profile").or_else(|| field(cloud, "cloud")) else { return Ok(None) };
    let name = reference.text()?;
    let profiles = search.profiles()?;
    if let Some(profile) = profiles.as_ref().and_then(|found| found.document.get("public-clouds")?.get(name)) {
        profile.entries()?;
        return Ok(Some(profile.clone()));
    }
    let unknown = format!("profile {} is in no clouds-public.yaml, and novanode has none built in", quoted(name));
    if field(cloud.get("auth").unwrap_or(cloud), "auth_url").is_none() {
        return Err(reference
            .place
            .error(format!("{unknown}\nadd auth_url to the cloud, or the profile to that file")));
    }
    given.warnings.push(format!("{}: {unknown}; only the cloud's own settings are used", reference.place));
    Ok(None)
}

/// Under either spelling, unless it is empty.
fn field<'a>(map: &'a Node, key: &str) -> Option<&'a Node> {
    let node = map.get(key).or_else(|| map.get(&key.replace('_', "-")));
    node.filter(|node| !node.text().is_ok_and(str::is_empty))
}

struct Region<'a> {
    name: &'a str,
    node: &'a Node,
}

fn regions(cloud: &Node) -> Result<Vec<Region<'_>>> {
    let listing =
        field(cloud, "regions").filter(|list| !list.items().is_empty()).or_else(|| field(cloud, "region_name"));
    let mut regions = Vec::new();
    for node in listing.map(Node::items).unwrap_or_default() {
        match &node.value {
            // Commas are the old way to list several.
            Value::Text(names) => regions.extend(names.split(',').map(|name| Region { name: name.trim(), node })),
            _ => {
                let name = node.get("name").ok_or_else(|| node.place.error("a region needs a `name`"))?;
                regions.push(Region { name: name.text()?, node });
            }
        }
    }
    Ok(regions)
}

fn choose_region<'a, 'b>(
    listed: &'b [Region<'a>],
    wanted: Option<&str>,
    cloud: &Node,
    given: &mut Given,
) -> Result<Option<&'b Region<'a>>> {
    let [first, others @ ..] = listed else { return Ok(None) };
    let names = joined(listed.iter().take(20).map(|region| quoted(region.name)), ", ");
    let named = field(cloud, "region_name").and_then(|node| node.text().ok()).filter(|name| !name.contains(','));
    let Some(wanted) = wanted.or(named) else {
        if !others.is_empty() {
            given.warnings.push(format!(
                "{} has the regions {names}, so the first is used\nset the config's `region` to the one that the cluster is in",
                given.source
            ));
        }
        return Ok(Some(first));
    };
    match listed.iter().find(|region| region.name == wanted) {
        Some(region) => Ok(Some(region)),
        None => Err(first.node.place.error(format!(
            "the region should be {}, but this cloud has only {names}\nmake them the same; letter case counts",
            quoted(wanted)
        ))),
    }
}

/// A key may stand in `auth` or beside it, with hyphens or underscores.
fn flatten(cloud: &Node, given: &mut Given) -> Result<()> {
    let auth = cloud.get("auth").map(Node::entries).transpose()?.unwrap_or_default();
    for Entry { key, place, node } in cloud.entries()?.iter().chain(auth) {
        let key = key.replace('-', "_");
        let mut value = match &node.value {
            Value::Empty | Value::Null => continue,
            Value::Text(text) if text.is_empty() => continue,
            Value::Text(text) => Ok(text.clone()),
            Value::List(_) | Value::Map(_) => Err("is a list or a map; if it is one value, put it in single quotes"),
        };
        if given.item(&key).is_some_and(|earlier| earlier.value != value) {
            value = Err("is given twice, with different values; keep one");
        }
        given.set(&key, Item { value, origin: place.to_string() });
    }
    Ok(())
}
