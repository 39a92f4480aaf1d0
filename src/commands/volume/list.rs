//! `volume list`. Its rows are also the public JSON.

use super::local_disks::{self, NamedDisk};
use super::subject::fresh_tags;
use crate::commands::Context;
use crate::config::Tag;
use crate::identity::Overrides;
use crate::storage::block::probe::{self, Signature};
use crate::storage::block::{Block, Bus, Disk, HolderRow, Holders, VolumeId};
use crate::storage::select::local::Role;
use crate::storage::select::tags::Tags;
use crate::storage::select::{Attached, VolumeResolver, csi};
use crate::sys::mounts::Mounts;
use crate::sys::{Host, open_without_waiting};
use anyhow::Result;
use serde::Serialize;

const UNREADABLE: &str = "unreadable";

/// One attached volume, or one local disk.
#[derive(Serialize)]
pub struct Row {
    /// Whole where it is known. A local disk has none.
    pub id: Option<VolumeId>,
    pub serial: Option<String>,
    pub name: Option<String>,
    pub device: String,
    pub bus: Bus,
    pub size: u64,
    pub tags: Vec<Tag>,
    pub content: String,
    /// With those of the devices that are built on it.
    pub mounts: Vec<String>,
    pub holders: Vec<HolderRow>,
    /// For a person: the holder that lies on the disk itself.
    #[serde(skip)]
    pub held_by: Option<String>,
    pub persistent_volume: Option<String>,
    /// None for a Cinder volume.
    pub local: Option<Local>,
}

/// What only a local disk has.
#[derive(Serialize)]
pub struct Local {
    pub role: Role,
    pub model: Option<String>,
    pub label: Option<String>,
}

/// The Cinder volumes, and then every local disk.
pub fn run(context: &Context, overrides: &Overrides) -> Result<Vec<Row>> {
    let host = &context.host;
    let config = context.config_or_applied()?;
    let tags = if overrides.names_a_source() { fresh_tags(context, &config, overrides) } else { Tags::load(host) };
    let resolver = VolumeResolver::with_tags(host, Some(&config), tags);

    let table = Mounts::read(host)?;
    let records = csi::records(host);
    let declared: Vec<(&String, VolumeId)> = config
        .volumes
        .iter()
        .filter_map(|(name, volume)| Some((name, resolver.resolve(&volume.selector).ok()?)))
        .collect();

    let mut rows = Vec::new();
    for Attached { disk, id } in resolver.attached(host)? {
        rows.push(Row {
            serial: Some(id.short().into()),
            name: declared.iter().find(|(_, declared)| declared.matches(&id)).map(|(name, _)| name.to_string()),
            tags: resolver.tags.of(&id).cloned().collect(),
            content: content(host, &disk.block).unwrap_or_else(|_| UNREADABLE.into()),
            persistent_volume: csi::find(&records, &id).and_then(|record| record.persistent_volume.clone()),
            id: Some(id),
            ..Row::of_any(host, &table, &disk)?
        });
    }

    for NamedDisk { local, volume, tag } in local_disks::all(host, &config, &resolver)? {
        let labels = local.writing.as_ref().ok().map(|writing| &writing.labels);
        let content = match labels {
            Some(_) => content(host, &local.disk.block).ok(),
            None => None,
        };

        rows.push(Row {
            name: volume,
            tags: tag.into_iter().collect(),
            content: content.unwrap_or(UNREADABLE.into()),
            local: Some(Local {
                role: local.role,
                model: local.model.clone(),
                label: labels.and_then(|labels| labels.label.clone()),
            }),
            ..Row::of_any(host, &table, &local.disk)?
        });
    }
    Ok(rows)
}

impl Row {
    /// What every disk has.
    fn of_any(host: &Host, table: &Mounts, disk: &Disk) -> Result<Self> {
        let holders = Holders::of(host, table, &disk.block)?;
        let mounts = holders.mounts_with_those_of(host, table, &disk.block.with_partitions(host));

        Ok(Self {
            id: None,
            serial: None,
            name: None,
            device: disk.block.node().display().to_string(),
            bus: disk.serial.bus,
            size: disk.block.size(host),
            tags: Vec::new(),
            content: String::new(),
            mounts: mounts.iter().map(|mount| mount.target.display().to_string()).collect(),
            holders: holders.rows(),
            held_by: holders.lowest().map(|holder| holder.title()),
            persistent_volume: None,
            local: None,
        })
    }
}

/// What a disk holds, by its signature alone, which is quick. Whether one with none is blank is for `volume probe`.
fn content(host: &Host, disk: &Block) -> Result<String> {
    let device = open_without_waiting(&host.path(disk.node()))?;

    Ok(match probe::look_up(device.file())? {
        Some(Signature::Filesystem { kind, .. } | Signature::Other { kind, .. }) => kind,
        None => "no signature".into(),
    })
}
