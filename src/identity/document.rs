//! Nova's meta_data.json. It can hold `admin_pass`, so only the fields in use are kept, and it is never logged.

use super::Miss;
use crate::config::Tag;
use crate::text::quoted;
use crate::uuid::Uuid;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PATH: &str = "openstack/latest/meta_data.json";
pub const LIMIT: u64 = 1 << 20;
/// Nova's own fields stop at 255. A longer one could push node.env past what `exec` accepts.
const LONGEST_FIELD: usize = 1024;
/// Each tag is compared with every other, on every udev event.
const MOST_TAGS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub uuid: Uuid,
    pub name: Option<String>,
    pub hostname: Option<String>,
    pub availability_zone: Option<String>,
    pub project_id: Option<String>,
    #[serde(skip)]
    pub disks: Vec<TaggedDisk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaggedDisk {
    /// None for a local disk.
    pub volume: Option<Uuid>,
    pub tags: Vec<Tag>,
}

impl Instance {
    pub fn bare(uuid: Uuid) -> Self {
        Self { uuid, name: None, hostname: None, availability_zone: None, project_id: None, disks: Vec::new() }
    }
}

/// Only `uuid` has to make sense.
pub fn parse(bytes: &[u8]) -> Result<Instance, Miss> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii();
    let document: Value =
        serde_json::from_str(&String::from_utf8_lossy(bytes)).map_err(|error| match bytes.first() {
            None => Miss::for_now("the document is empty"),
            Some(b'<') => Miss::for_now("got HTML instead of JSON"),
            Some(_) if error.is_eof() => Miss::for_now("the document is cut short"),
            Some(_) => Miss::for_now(format!("the document is not JSON ({error})")),
        })?;
    let Some(claimed) = document["uuid"].as_str() else { return Err(Miss::for_now("the document has no uuid")) };
    let uuid = Uuid::parse(claimed).filter(|uuid| !uuid.is_placeholder());
    let text =
        |key: &str| document[key].as_str().filter(|text| (1..=LONGEST_FIELD).contains(&text.len())).map(str::to_owned);
    let disks: Vec<_> =
        items(&document["devices"]).filter(|device| device["type"] == "disk").map(tagged_disk).collect();
    // Keeping only some could hide that two disks share a tag.
    if disks.iter().map(|disk| disk.tags.len().max(1)).sum::<usize>() > MOST_TAGS {
        return Err(Miss::for_good(format!("the document has more than {MOST_TAGS} disks or device tags")));
    }
    Ok(Instance {
        uuid: uuid.ok_or_else(|| Miss::for_good(format!("its uuid {} is not an instance UUID", quoted(claimed))))?,
        name: text("name"),
        hostname: text("hostname"),
        availability_zone: text("availability_zone"),
        project_id: text("project_id"),
        disks,
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn tagged_disk(device: &Value) -> TaggedDisk {
    TaggedDisk {
        volume: device["serial"].as_str().and_then(Uuid::parse),
        tags: items(&device["tags"]).filter_map(|tag| tag.as_str()?.parse().ok()).collect(),
    }
}
