//! `--watch`: follows the Node's status for a while, to catch a volume that comes and goes while its disk stays.

use super::Connection;
use super::objects::{Node, NodeEvent};
use crate::doctor::api::{REPLY_LIMIT, escaped, parse_json};
use crate::doctor::forgiving;
use crate::doctor::node::STORAGE_LIMIT;
use crate::duration::{Deadline, Wait};
use crate::storage::block::{Disk, VolumeId};
use crate::sys::Host;
use crate::sys::background::Background;
use crate::text::quoted;
use anyhow::{Context, Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::thread;
use std::time::Duration;

/// The number of changes from which a volume is flapping. A detach that was called off makes two; a third is a pattern.
pub const FLAPPING: u32 = 3;
/// The longest single request. Proxies drop one that is silent for long, so a long watch is made of short ones.
const LONGEST_REQUEST: Duration = Duration::from_secs(30);
/// The number of breaks in a row at which to give up. A busy API server ends a watch with an error, and expects another
/// try.
const MOST_BREAKS: u32 = 5;
/// The pause between two requests.
const PAUSE: Duration = Duration::from_millis(100);
/// How much longer than was asked the server may take to end a request.
const GRACE: Duration = Duration::from_secs(10);

/// What a watch saw.
pub struct Watched {
    /// How long it really lasted.
    pub duration: Wait,
    /// How often each volume came into the Node's status or left it.
    pub changes: BTreeMap<VolumeId, u32>,
    /// The volumes whose disk was the same one from start to end.
    pub steady: Vec<VolumeId>,
}

/// Watches for `duration`. Watching forever ends with the first volume that keeps changing.
pub fn follow(host: &Host, connection: &Connection, duration: Wait) -> Result<Watched> {
    let disks_before = arrivals(host)?;

    let mut watch = Watch::new(connection, duration);
    while watch.follow_one_request()? == Next::AskAgain {
        thread::sleep(PAUSE);

        // Time in which nothing was watched yet does not count.
        if watch.listed.is_none() {
            watch.deadline = duration.start();
        }
    }

    let mut steady = Vec::new();
    for arrival in arrivals(host)? {
        if disks_before.contains(&arrival) {
            steady.push(arrival.volume);
        }
    }

    let seconds = watch.deadline.elapsed().as_secs().max(1);
    Ok(Watched { duration: Wait::seconds(seconds), changes: watch.changes, steady })
}

/// What to do when one request has ended.
#[derive(PartialEq)]
enum Next {
    AskAgain,
    Stop,
}

/// A watch that is under way, across its requests.
struct Watch<'a> {
    connection: &'a Connection,
    deadline: Deadline,
    /// The volumes that the Node's status listed last. None until the first Node has come.
    listed: Option<BTreeSet<VolumeId>>,
    /// The version of the Node that `listed` is from.
    version: u64,
    changes: BTreeMap<VolumeId, u32>,
    breaks_in_a_row: u32,
}

impl<'a> Watch<'a> {
    fn new(connection: &'a Connection, duration: Wait) -> Self {
        let deadline = duration.start();
        Self { connection, deadline, listed: None, version: 0, changes: BTreeMap::new(), breaks_in_a_row: 0 }
    }

    /// Makes one request, and takes in its events until it ends.
    fn follow_one_request(&mut self) -> Result<Next> {
        let mut events = self.request_events()?;

        let mut has_seen_node = false;
        while let Some(NodeEvent { object }) = next_event(&mut events)? {
            if !object.is_node() {
                self.note_break(&object.reason)?;
                return Ok(Next::AskAgain);
            }

            has_seen_node = true;
            self.note_node(&object);
            if self.deadline.limit == Wait::FOREVER && self.changes.values().any(|&count| count >= FLAPPING) {
                log::debug!("ending the watch: a volume keeps changing");
                return Ok(Next::Stop);
            }
        }

        // Every watch starts with the Node as the server has it.
        if !has_seen_node {
            bail!("the API server sent nothing about Node {}", self.connection.node);
        }
        Ok(if self.deadline.has_passed() { Next::Stop } else { Next::AskAgain })
    }

    /// Starts a request that the server ends by itself, at the deadline or before.
    ///
    /// Version 0 starts it with the Node that the server has in its cache. Without that, the server first waits for
    /// its cache to catch up with etcd. If etcd does not report its progress, that happens only when some Node changes.
    fn request_events(&self) -> Result<impl BufRead + use<>> {
        let span = self.deadline.remaining().min(LONGEST_REQUEST);
        let seconds = span.as_secs_f64().ceil().max(1.0);
        let server = &self.connection.server;
        let name = escaped(&self.connection.node);

        let url = format!(
            "{server}/api/v1/nodes?watch=1&resourceVersion=0&fieldSelector=metadata.name%3D{name}&timeoutSeconds={seconds}"
        );
        Ok(BufReader::new(self.connection.api.stream(&url, span + GRACE)?))
    }

    /// Counts a request that the server ended with an error, and fails if that keeps happening.
    fn note_break(&mut self, reason: &str) -> Result<()> {
        self.breaks_in_a_row += 1;
        if self.breaks_in_a_row == MOST_BREAKS {
            bail!("the API server broke off the watch: {}", quoted(reason));
        }

        log::debug!("asking again after a break in the watch: {}", quoted(reason));
        Ok(())
    }

    /// Counts each volume that has come into the Node's status, or left it, since the last event.
    fn note_node(&mut self, node: &Node) {
        self.breaks_in_a_row = 0;

        // A new request may reach another API server, whose cache is behind. What it repeats is no change.
        let version = node.metadata.resource_version.parse().unwrap_or(self.version);
        if version < self.version {
            return;
        }

        let now: BTreeSet<VolumeId> = node.cinder_volumes().into_keys().collect();
        match &self.listed {
            None => log::info!("watching the status of Node {} (limit: {})", self.connection.node, self.deadline.limit),
            Some(before) => {
                for id in before.symmetric_difference(&now) {
                    *self.changes.entry(id.clone()).or_default() += 1;
                }
            }
        }

        self.listed = Some(now);
        self.version = version;
    }
}

/// Reads the next event, which is one line. None at the end of the request.
fn next_event(events: &mut impl BufRead) -> Result<Option<NodeEvent>> {
    let mut line = Vec::new();
    if events.take(REPLY_LIMIT).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }

    let Ok(event) = parse_json(&line) else {
        bail!("the API server broke off the watch");
    };
    Ok(Some(forgiving::read(&event)))
}

/// One attachment of a volume's disk. A disk that left and came back has another number.
#[derive(PartialEq)]
struct Arrival {
    volume: VolumeId,
    number: u64,
}

/// The volumes' disks as they are now. A stuck disk would block the reading, so that has a limit.
fn arrivals(host: &Host) -> Result<Vec<Arrival>> {
    let host = host.clone();
    let reading = Background::start(STORAGE_LIMIT, move || read_arrivals(&host));
    reading.wait().context("a disk gave no answer")?
}

fn read_arrivals(host: &Host) -> Result<Vec<Arrival>> {
    let mut arrivals = Vec::new();
    for Disk { block, serial } in Disk::all(host)? {
        if let Some(volume) = serial.id.clone().or(serial.unproven_ids().next().map(VolumeId::from))
            && let Some(number) = block.arrival(host)
        {
            arrivals.push(Arrival { volume, number });
        }
    }
    Ok(arrivals)
}
