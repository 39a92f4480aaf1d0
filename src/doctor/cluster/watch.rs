//! Follows the Node's status for a while, and the disks with it.

use super::{Connection, listed};
use crate::doctor::api::{REPLY_LIMIT, parse, segment};
use crate::doctor::in_background;
use crate::doctor::node::STORAGE_LIMIT;
use crate::duration::Wait;
use crate::storage::block::{Disk, VolumeId};
use crate::sys::Host;
use crate::text::quoted;
use anyhow::{Context, Result, bail};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

/// A detach that was called off makes two changes. A third is a pattern.
pub const FLAPPING: u32 = 3;
/// Proxies drop a request that is silent for long, so a long watch is made of short ones.
const LONGEST_REQUEST: Duration = Duration::from_secs(30);
/// In a row. A busy API server ends a watch with an error while its cache is behind, and expects another try.
const MOST_BREAKS: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);
const GRACE: Duration = Duration::from_secs(10);

pub struct Watched {
    pub duration: Wait,
    /// How often each volume came into the Node's status or left it.
    pub changes: BTreeMap<VolumeId, u32>,
    /// The volumes whose disk was the same one from start to end.
    pub steady: Vec<VolumeId>,
}

/// Watching forever ends with the first volume that keeps changing.
pub fn follow(host: &Host, connection: &Connection, duration: Wait) -> Result<Watched> {
    let (before, mut deadline, node) = (arrivals(host)?, duration.start(), &connection.node);
    let (mut changes, mut previous, mut breaks) = (BTreeMap::<VolumeId, u32>::new(), None, 0);
    'requests: loop {
        let span = deadline.remaining().min(LONGEST_REQUEST);
        let (server, name, seconds) = (&connection.server, segment(node), span.as_secs_f64().ceil().max(1.0));
        let url =
            format!("{server}/api/v1/nodes?watch=1&fieldSelector=metadata.name%3D{name}&timeoutSeconds={seconds}");
        let mut events = BufReader::new(connection.api.stream(&url, span + GRACE)?);
        let mut is_silent = true;
        while let Some(event) = next_event(&mut events)? {
            if event["object"]["kind"] != "Node" {
                breaks += 1;
                if breaks == MOST_BREAKS {
                    bail!(
                        "the API server broke off the watch: {}",
                        quoted(event["object"]["reason"].as_str().unwrap_or_default())
                    );
                }
                std::thread::sleep(PAUSE);
                if previous.is_none() {
                    deadline = duration.start();
                }
                continue 'requests;
            }
            let now: BTreeSet<VolumeId> = listed(&event["object"]).into_iter().map(|(id, _)| id).collect();
            match previous.replace(now.clone()) {
                None => {
                    log::info!("watching the status of Node {node} (limit: {duration})");
                }
                Some(last) => {
                    last.symmetric_difference(&now).for_each(|id| *changes.entry(id.clone()).or_default() += 1)
                }
            }
            (is_silent, breaks) = (false, 0);
            if duration == Wait::FOREVER && changes.values().any(|&count| count >= FLAPPING) {
                break 'requests;
            }
        }
        // Every watch starts with the Node as it is.
        if is_silent {
            bail!("the API server sent nothing about Node {node}");
        }
        if deadline.has_passed() {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    let steady = arrivals(host)?.into_iter().filter(|disk| before.contains(disk)).map(|(id, _)| id).collect();
    Ok(Watched { duration: Wait::seconds(deadline.elapsed().as_secs().max(1)), changes, steady })
}

fn next_event(events: &mut impl BufRead) -> Result<Option<Value>> {
    let mut line = Vec::new();
    if events.take(REPLY_LIMIT).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    parse(&line).ok().context("the API server broke off the watch").map(Some)
}

fn arrivals(host: &Host) -> Result<Vec<(VolumeId, u64)>> {
    let host = host.clone();
    let read = move || {
        let arrival = |Disk { block, serial }| Some((serial.id.or(serial.wwn.map(Into::into))?, block.arrival(&host)?));
        Ok(Disk::all(&host)?.into_iter().filter_map(arrival).collect())
    };
    in_background(STORAGE_LIMIT, read)().context("a disk gave no answer")?
}
