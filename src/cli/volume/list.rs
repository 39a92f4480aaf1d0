//! `volume list`.

use super::subject::fresh_tags;
use crate::cli::args::Sources;
use crate::cli::{Context, output};
use crate::config::Tag;
use crate::storage::block::probe::{self, Signature};
use crate::storage::block::{Bus, VolumeId};
use crate::storage::select::tags::Tags;
use crate::storage::select::{Attached, Names, csi};
use crate::sys::Host;
use crate::sys::mounts::Mounts;
use crate::sys::open_without_waiting;
use crate::text::{joined, size};
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
struct Row<'a> {
    /// Whole where it is known.
    id: &'a VolumeId,
    serial: &'a str,
    name: Option<&'a str>,
    device: String,
    bus: Bus,
    size: u64,
    tags: Vec<&'a Tag>,
    content: String,
    mounts: Vec<String>,
    persistent_volume: Option<&'a str>,
}

pub fn run(context: &Context, sources: &Sources, json: bool) -> Result<()> {
    let (host, config) = (&context.host, context.config_or_plan()?);
    let tags =
        if sources.overrides().names_a_source() { fresh_tags(context, &config, sources) } else { Tags::load(host) };
    let names = Names::with_tags(host, Some(&config), tags);
    let (attached, mounts, records) = (names.attached(host)?, Mounts::read(host)?, csi::records(host));
    let declared: Vec<(&str, VolumeId)> = config
        .volumes
        .iter()
        .filter_map(|(name, volume)| Some((name.as_str(), names.resolve(&volume.selector).ok()?)))
        .collect();
    let rows: Vec<Row> = attached
        .iter()
        .map(|volume @ Attached { disk, id }| Row {
            id,
            serial: id.short(),
            name: declared.iter().find(|(_, declared)| declared.matches(id)).map(|(name, _)| *name),
            device: disk.block.node().display().to_string(),
            bus: disk.serial.bus,
            size: disk.block.size(host),
            tags: names.tags.of(id).collect(),
            content: content(host, volume),
            mounts: disk
                .block
                .with_partitions(host)
                .iter()
                .flat_map(|block| block.mounts(host, &mounts))
                .map(|mount| mount.target.display().to_string())
                .collect(),
            persistent_volume: csi::find(&records, id).and_then(|record| record.persistent_volume.as_deref()),
        })
        .collect();
    if json {
        return output::print_json(&rows);
    }
    if rows.is_empty() {
        log::info!("no Cinder volume is attached");
        return Ok(());
    }
    let header = ["ID", "NAME", "DEVICE", "BUS", "SIZE", "TAGS", "CONTENT", "PV", "MOUNTS"].map(String::from);
    output::print(&output::table([header].into_iter().chain(rows.into_iter().map(cells))))
}

fn cells(row: Row) -> [String; 9] {
    let [name, persistent_volume] = [row.name, row.persistent_volume].map(|text| text.unwrap_or_default().to_owned());
    [
        row.id.to_string(),
        name,
        row.device,
        row.bus.to_string(),
        size(row.size),
        joined(row.tags, ","),
        row.content,
        persistent_volume,
        row.mounts.join(","),
    ]
}

/// By signature only, which is quick. Whether a disk with none is blank is for `volume probe` to say.
fn content(host: &Host, volume: &Attached) -> String {
    let device = open_without_waiting(&host.path(volume.disk.block.node()));
    match device.map_err(anyhow::Error::from).and_then(|device| probe::look_up(device.file())) {
        Ok(Some(Signature::Filesystem { kind, .. } | Signature::Other { kind, .. })) => kind,
        Ok(None) => "no signature".into(),
        Err(_) => "unreadable".into(),
    }
}
