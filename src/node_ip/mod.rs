//! The node IP: the address under which the kubelet registers, where `kubelet.node-ip` says how to pick it.
//!
//! `choose` has the rule. The choice is kept, so that an address which is added later cannot take its place.

mod choose;

use crate::config::Config;
use crate::reason::Obstacle;
use crate::state::catalog;
use crate::state::file::StateFile;
use crate::storage::select::tags::Tags;
use crate::sys::write::Writer;
use crate::sys::{Host, addresses};
use crate::text::joined;
use crate::uuid::Uuid;
use anyhow::Result;
use choose::Situation;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::IpAddr;

/// The choice since the kernel started, and the last one of any boot.
const CURRENT: StateFile<NodeIp> = StateFile::new(catalog::CURRENT_NODE_IP);
const SAVED: StateFile<NodeIp> = StateFile::new(catalog::SAVED_NODE_IP);

/// One address, or for dual stack two. It is shown as `--node-ip` takes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeIp {
    /// Whose it is, since the file may have come with an image.
    instance: Uuid,
    addresses: Vec<Chosen>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Chosen {
    /// The item of `node-ip` that picked it.
    rule: String,
    address: IpAddr,
}

impl NodeIp {
    /// Looks at the node's addresses and chooses. It writes nothing. None if the config asks for no node IP.
    pub fn choose(host: &Host, config: &Config, instance: Uuid, tags: &Tags) -> Result<Option<Self>, Obstacle> {
        if config.kubelet.node_ip.is_empty() {
            return Ok(None);
        }

        let interfaces = addresses::interfaces(host).map_err(|error| Obstacle::of(&error))?;
        let earlier = load(host, &CURRENT, instance).or_else(|| load(host, &SAVED, instance));

        let mut addresses = Vec::new();
        for rule in &config.kubelet.node_ip {
            let text = rule.to_string();
            let situation = Situation {
                rule,
                interfaces: &interfaces,
                network_cards: tags.network_cards(),
                earlier: earlier.as_ref().and_then(|earlier| earlier.picked_by(&text)),
            };
            addresses.push(Chosen { address: situation.choose()?, rule: text });
        }
        Ok(Some(Self { instance, addresses }))
    }

    /// The choice that is on record for this boot, if this config has made it.
    pub fn on_record(host: &Host, config: &Config, instance: Uuid) -> Option<Self> {
        let current = load(host, &CURRENT, instance)?;
        let rules = current.addresses.iter().map(|chosen| chosen.rule.clone());

        rules.eq(config.kubelet.node_ip.iter().map(ToString::to_string)).then_some(current)
    }

    /// Keeps the choice. Callers hold the lock on our files.
    pub fn record(&self, writer: &mut Writer) -> Result<()> {
        CURRENT.save(writer, self)?;

        // A full root disk must not hold the kubelet.
        if let Err(error) = SAVED.save(writer, self) {
            log::warn!("{error:#}; after a reboot the node IP is chosen afresh");
        }
        Ok(())
    }

    fn picked_by(&self, rule: &str) -> Option<IpAddr> {
        Some(self.addresses.iter().find(|chosen| chosen.rule == rule)?.address)
    }
}

fn load(host: &Host, file: &StateFile<NodeIp>, instance: Uuid) -> Option<NodeIp> {
    file.load_if_readable(host).filter(|stored| stored.instance == instance)
}

impl fmt::Display for NodeIp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(self.addresses.iter().map(|chosen| chosen.address), ","))
    }
}
