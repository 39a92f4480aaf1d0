//! The rule that picks one address for one item of `kubelet.node-ip`. Nothing here reads or writes.

use crate::config::{AddressRule, Family, Tag};
use crate::identity::TaggedCard;
use crate::reason::{Obstacle, Reason};
use crate::sort;
use crate::sys::addresses::{Address, Interface};
use crate::text::joined;
use ipnet::IpNet;
use std::net::IpAddr;

/// The most addresses that a message lists. kube-proxy can give a node thousands.
const MOST_LISTED: usize = 8;

/// All that the choice depends on.
pub struct Situation<'a> {
    pub rule: &'a AddressRule,
    pub interfaces: &'a [Interface],
    pub network_cards: &'a [TaggedCard],
    /// What this very rule picked last time, in this boot or an earlier one.
    pub earlier: Option<IpAddr>,
}

/// An address, and the interface that has it.
type Found<'a> = (&'a Interface, Address);

impl<'a> Situation<'a> {
    pub fn choose(&self) -> Result<IpAddr, Obstacle> {
        let fitting = self.fitting_addresses()?;
        if let Some((_, kept)) = fitting.iter().find(|(_, address)| self.earlier == Some(address.ip)) {
            return Ok(kept.ip);
        }

        let mut candidates = fitting.clone();
        candidates.retain(|(_, address)| !self.may_be_virtual(address));
        sort::sort_by_key(&mut candidates, |(_, address)| address.ip);
        candidates.dedup_by_key(|(_, address)| address.ip);

        match candidates[..] {
            [(_, only)] => Ok(only.ip),
            [] => Err(Reason::AddressMissing.because(self.why_none(&fitting))),
            _ => Err(Reason::SeveralAddresses.because(format!(
                "refusing to choose a node IP: this node has several {}: {}\n\
                 remove the others, or narrow `kubelet.node-ip` in the config and run `novanode boot`",
                self.what_is_wanted("addresses"),
                listed(&candidates)
            ))),
        }
    }

    fn fitting_addresses(&self) -> Result<Vec<Found<'a>>, Obstacle> {
        let mut found = all_on(self.interfaces_in_question()?);

        found.retain(|(_, address)| match self.rule {
            AddressRule::Subnet(subnet) => subnet.contains(&address.ip),
            AddressRule::Tag(_, family) => Family::of(address.ip) == *family,
        });
        Ok(found)
    }

    /// For a tag, those with the card's MAC address: the card itself, and a bridge or a bond that has taken it over.
    fn interfaces_in_question(&self) -> Result<Vec<&'a Interface>, Obstacle> {
        let AddressRule::Tag(tag, _) = self.rule else { return Ok(self.interfaces.iter().collect()) };
        let macs = self.macs_of(tag)?;

        let has_one = |interface: &&Interface| interface.mac.as_deref().is_some_and(|mac| macs.contains(&mac));
        let interfaces: Vec<&Interface> = self.interfaces.iter().filter(has_one).collect();
        if interfaces.is_empty() {
            return Err(Reason::AddressMissing.because(format!(
                "the network card with the tag {tag} ({}) is not attached, or is not up",
                macs.join(", ")
            )));
        }
        Ok(interfaces)
    }

    fn macs_of(&self, tag: &Tag) -> Result<Vec<&'a str>, Obstacle> {
        let cards = self.network_cards.iter().filter(|card| card.tags.contains(tag));
        let macs: Vec<&str> = cards.map(|card| card.mac.as_str()).collect();
        if !macs.is_empty() {
            return Ok(macs);
        }

        let known = joined(self.network_cards.iter().flat_map(|card| &card.tags), ", ");
        let known = if known.is_empty() { "none" } else { &known };
        Err(Reason::AddressMissing
            .because(format!("Nova reports no network card with the tag {tag}\ntags on network cards: {known}")))
    }

    /// Whether keepalived, kube-vip or kube-proxy may have added the address. None of them leases one.
    fn may_be_virtual(&self, address: &Address) -> bool {
        let as_subnet = IpNet::from(address.ip);
        if address.is_leased || *self.rule == AddressRule::Subnet(as_subnet) {
            return false;
        }

        // They add a single address, with no subnet, unless they are told otherwise, and for IPv6 a deprecated one.
        // Whatever is there without the node's own address is in doubt, after a reboot too: it may only be quicker.
        address.prefix_length == as_subnet.prefix_len() || address.is_deprecated || self.earlier.is_some()
    }

    /// Such as "address in 198.51.100.0/24".
    fn what_is_wanted(&self, noun: &str) -> String {
        match self.rule {
            AddressRule::Subnet(subnet) => format!("{noun} in {subnet}"),
            AddressRule::Tag(tag, family) => format!("{family} {noun} on the network card with the tag {tag}"),
        }
    }

    /// `passed_over` are the addresses that fit, and may all be virtual.
    fn why_none(&self, passed_over: &[Found]) -> String {
        if !passed_over.is_empty() {
            let gone = self.earlier.map(|own| format!("this node's address {own} has gone, and ")).unwrap_or_default();
            return format!(
                "{gone}{} may be a virtual IP\n\
                 if it is the node's own, write that very address in `kubelet.node-ip` and run `novanode boot`",
                listed(passed_over)
            );
        }

        let mut text = format!("this node has no {}", self.what_is_wanted("address"));
        let others = all_on(self.interfaces_in_question().unwrap_or_default());
        if !others.is_empty() {
            text += &format!("\nit has {}", listed(&others));

            if let AddressRule::Tag(tag, family) = self.rule {
                text += &format!("; for that family alone, write {}", AddressRule::Tag(tag.clone(), family.other()));
            }
        }
        text
    }
}

fn all_on(interfaces: Vec<&Interface>) -> Vec<Found<'_>> {
    let mut found = Vec::new();

    for interface in interfaces {
        found.extend(interface.addresses.iter().map(|address| (interface, *address)));
    }
    found
}

/// Such as "198.51.100.7/24 on eth1".
fn listed(found: &[Found]) -> String {
    let describe =
        |(interface, address): &Found| format!("{}/{} on {}", address.ip, address.prefix_length, interface.name);
    let rest = if found.len() > MOST_LISTED { " and more" } else { "" };

    joined(found.iter().take(MOST_LISTED).map(describe), ", ") + rest
}
