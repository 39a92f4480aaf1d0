//! Reads Nova's meta_data.json.
//!
//! The document can hold `admin_pass`, so only the fields in use are kept, and it is never logged.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use super::miss::Miss;
use crate::config::{MetaKey, Tag};
use crate::text::quoted;
use crate::uuid::Uuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// Where the document is, both on a config drive and below the service's URL.
pub const PATH: &str = "openstack/latest/meta_data.json";

/// The size of the largest document that is read, in bytes.
pub const LIMIT: u64 = 1 << 20;

/// The longest name that is kept, in bytes. Nova's own fields stop at 255, and a much longer one could push node.env
/// past what `exec` accepts.
const LONGEST_FIELD: usize = 1024;

/// The most device tags in one document. Each tag is compared with every other, on every udev event.
const MOST_TAGS: usize = 1024;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// What Nova says about a server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub uuid: Uuid,
    pub name: Option<String>,
    pub hostname: Option<String>,
    pub availability_zone: Option<String>,
    pub project_id: Option<String>,
    /// The disks in the document's list of devices. They are not stored with the identity.
    #[serde(skip)]
    pub disks: Vec<TaggedDisk>,
    /// The same for its network cards.
    #[serde(skip)]
    pub network_cards: Vec<TaggedCard>,
    /// Those keys of the server's metadata that the config names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub meta: BTreeMap<String, String>,
    /// All of its metadata, until `keep_meta` has chosen from it. People keep secrets there, so it is never stored.
    #[serde(skip)]
    offered_meta: BTreeMap<String, String>,
}

/// A network card and the device tags that it was attached with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaggedCard {
    /// In lower case, with colons.
    pub mac: String,
    pub tags: Vec<Tag>,
}

/// A disk and the device tags that it was attached with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaggedDisk {
    /// The ID of the Cinder volume, or None for a local disk.
    pub volume: Option<Uuid>,
    pub tags: Vec<Tag>,
    /// The PCI address that a local disk had when the server was made, such as `0000:00:04.0`. SCSI gives none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

impl Instance {
    /// An instance of which only the UUID is known.
    pub fn bare(uuid: Uuid) -> Self {
        Self {
            uuid,
            name: None,
            hostname: None,
            availability_zone: None,
            project_id: None,
            disks: Vec::new(),
            network_cards: Vec::new(),
            meta: BTreeMap::new(),
            offered_meta: BTreeMap::new(),
        }
    }

    /// Keeps these keys of the server's metadata, and forgets all others.
    pub fn keep_meta(&mut self, keys: &[MetaKey]) {
        self.meta.append(&mut self.offered_meta);
        self.meta.retain(|name, _| keys.iter().any(|key| key.as_str() == name));
    }
}

/// The fields of meta_data.json that we use.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    uuid: Lenient<String>,
    name: Lenient<String>,
    hostname: Lenient<String>,
    availability_zone: Lenient<String>,
    project_id: Lenient<String>,
    devices: Lenient<Vec<Value>>,
    meta: Lenient<BTreeMap<String, Lenient<String>>>,
}

/// One entry of `devices`: a disk or a network card.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Device {
    #[serde(rename = "type")]
    kind: Lenient<String>,
    serial: Lenient<String>,
    mac: Lenient<String>,
    bus: Lenient<String>,
    address: Lenient<String>,
    tags: Lenient<Vec<Lenient<Tag>>>,
}

/// A field that counts as absent if it has the wrong type, so that it does not spoil the rest of the document.
#[derive(Default)]
struct Lenient<T>(Option<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Ok(Self(serde_json::from_value(value).ok()))
    }
}

/// Reads the instance from the bytes of a document. Only `uuid` has to make sense.
pub fn parse(bytes: &[u8]) -> Result<Instance, Miss> {
    let document: Document = fields_of(parse_json(bytes)?);

    let Some(claimed_uuid) = document.uuid.0 else {
        return Err(Miss::temporary("the document has no uuid"));
    };
    let devices = document.devices.0.unwrap_or_default();
    let network_cards = tagged_cards(&devices)?;
    let disks = tagged_disks(devices)?;
    let uuid = match Uuid::parse(&claimed_uuid) {
        Some(uuid) if !uuid.is_placeholder() => uuid,
        _ => return Err(Miss::permanent(format!("its uuid {} is not an instance UUID", quoted(&claimed_uuid)))),
    };

    let mut offered_meta = BTreeMap::new();
    for (key, value) in document.meta.0.unwrap_or_default() {
        offered_meta.extend(usable_text(value).map(|text| (key, text)));
    }

    Ok(Instance {
        uuid,
        name: usable_text(document.name),
        hostname: usable_text(document.hostname),
        availability_zone: usable_text(document.availability_zone),
        project_id: usable_text(document.project_id),
        disks,
        network_cards,
        meta: BTreeMap::new(),
        offered_meta,
    })
}

/// Parses the bytes as JSON. The error says what came instead, without quoting any of it.
fn parse_json(bytes: &[u8]) -> Result<Value, Miss> {
    let bytes = bytes.strip_prefix(UTF8_BOM).unwrap_or(bytes).trim_ascii();

    match serde_json::from_str(&String::from_utf8_lossy(bytes)) {
        Ok(value) => Ok(value),
        Err(_) if bytes.is_empty() => Err(Miss::temporary("the document is empty")),
        Err(_) if bytes.starts_with(b"<") => Err(Miss::temporary("got HTML instead of JSON")),
        Err(error) if error.is_eof() => Err(Miss::temporary("the document is cut short")),
        Err(error) => Err(Miss::temporary(format!("the document is not JSON ({error})"))),
    }
}

/// The fields of a JSON object. Any other value has none, although serde would fill them from a list by position.
fn fields_of<T: DeserializeOwned + Default>(value: Value) -> T {
    if !value.is_object() {
        return T::default();
    }
    serde_json::from_value(value).unwrap_or_default()
}

/// The text of a field, unless it is empty or too long.
fn usable_text(field: Lenient<String>) -> Option<String> {
    field.0.filter(|text| !text.is_empty() && text.len() <= LONGEST_FIELD)
}

/// The disks among the devices, each with its valid tags.
fn tagged_disks(devices: Vec<Value>) -> Result<Vec<TaggedDisk>, Miss> {
    let mut disks = Vec::new();
    let mut tag_count = 0;

    for device in devices {
        let device: Device = fields_of(device);
        if device.kind.0.as_deref() != Some("disk") {
            continue;
        }

        let volume = device.serial.0.as_deref().and_then(Uuid::parse);
        let tags = valid_tags(device.tags);

        // The whole document is refused: keeping only some tags could hide that two disks share one.
        tag_count += tags.len().max(1);
        if tag_count > MOST_TAGS {
            return Err(Miss::permanent(format!("the document has more than {MOST_TAGS} disks or device tags")));
        }

        let is_local_on_pci =
            device.serial.0.is_none_or(|serial| serial.is_empty()) && device.bus.0.as_deref() == Some("pci");
        let address = device.address.0.filter(|address| is_local_on_pci && is_pci_address(address));
        disks.push(TaggedDisk { volume, tags, address: address.map(|address| address.to_ascii_lowercase()) });
    }

    Ok(disks)
}

/// The network cards among the devices that have a valid tag.
fn tagged_cards(devices: &[Value]) -> Result<Vec<TaggedCard>, Miss> {
    let mut cards = Vec::new();

    for device in devices.iter().filter(|device| device["type"] == "nic") {
        let device: Device = fields_of(device.clone());
        let tags = valid_tags(device.tags);

        if let Some(mac) = device.mac.0.filter(|mac| has_shape(mac, "00:00:00:00:00:00"))
            && !tags.is_empty()
        {
            cards.push(TaggedCard { mac: mac.to_ascii_lowercase(), tags });
        }
    }

    if cards.iter().map(|card| card.tags.len()).sum::<usize>() > MOST_TAGS {
        return Err(Miss::permanent(format!("the document has more than {MOST_TAGS} tags on network cards")));
    }
    Ok(cards)
}

fn valid_tags(field: Lenient<Vec<Lenient<Tag>>>) -> Vec<Tag> {
    field.0.unwrap_or_default().into_iter().filter_map(|tag| tag.0).collect()
}

/// Whether the text has the shape of `0000:00:04.0`.
pub fn is_pci_address(text: &str) -> bool {
    has_shape(text, "0000:00:00.0")
}

/// Whether the text is `shape` with any hex digit for each 0.
fn has_shape(text: &str, shape: &str) -> bool {
    text.replace(|c: char| c.is_ascii_hexdigit(), "0") == shape
}
