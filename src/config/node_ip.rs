//! `kubelet.node-ip`: how the node's own address is told from its others.

use super::{Tag, field};
use ipnet::IpNet;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Family {
    #[strum(to_string = "IPv4")]
    V4,
    #[strum(to_string = "IPv6")]
    V6,
}

/// One item of `node-ip`, which picks one address.
#[derive(Clone, Debug, PartialEq)]
pub enum AddressRule {
    Subnet(IpNet),
    /// The address on the network card that has this Nova device tag.
    Tag(Tag, Family),
}

/// An item as it is written. A tag need not say which family it means.
enum Written {
    Whole(AddressRule),
    BareTag(Tag),
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub fn other(self) -> Self {
        if self == Self::V4 { Self::V6 } else { Self::V4 }
    }
}

impl AddressRule {
    pub fn family(&self) -> Family {
        match self {
            Self::Subnet(subnet) => Family::of(subnet.addr()),
            Self::Tag(_, family) => *family,
        }
    }
}

impl fmt::Display for AddressRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subnet(subnet) => subnet.fmt(f),
            Self::Tag(tag, Family::V4) => write!(f, "tag:{}/ipv4", tag.as_str()),
            Self::Tag(tag, Family::V6) => write!(f, "tag:{}/ipv6", tag.as_str()),
        }
    }
}

impl Serialize for AddressRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Written {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains(',') {
            return Err("for dual stack, write a list of two, such as [198.51.100.0/24, \"2001:db8::/64\"]");
        }
        if let Some(tag) = text.strip_prefix("tag:") {
            return Self::tag(tag);
        }

        match text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            Ok(subnet) if is_unreachable(subnet) => Err("no other node could reach this one there"),
            Ok(subnet) => Ok(Self::Whole(AddressRule::Subnet(subnet.trunc()))),
            Err(_) => Err("expected a subnet such as 198.51.100.0/24, or tag:NAME for a network card's Nova tag"),
        }
    }
}

/// Whether no address in it could ever be picked, so that the kubelet would wait for good.
fn is_unreachable(subnet: IpNet) -> bool {
    let is_unfit = |ip: IpAddr| {
        let is_link_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        is_link_local || ip.is_loopback() || ip.is_unspecified() || ip.is_multicast()
    };

    // 0.0.0.0/0 starts and ends in such ranges too, and has all the others between them.
    subnet.prefix_len() >= 8 && is_unfit(subnet.network()) && is_unfit(subnet.broadcast())
}

impl Written {
    /// Reads what follows `tag:`. No tag holds a slash, so one can only lead to the family.
    fn tag(text: &str) -> Result<Self, &'static str> {
        let Some((tag, family)) = text.split_once('/') else { return text.parse().map(Self::BareTag) };

        let family = match family.to_ascii_lowercase().as_str() {
            "ipv4" => Family::V4,
            "ipv6" => Family::V6,
            _ => return Err("after a tag there can only be /ipv4 or /ipv6"),
        };
        Ok(Self::Whole(AddressRule::Tag(tag.parse()?, family)))
    }
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        field::parsed(input)
    }
}

/// Reads `node-ip`. A bare tag means IPv4, unless the other item has that.
///
/// It never means whichever family is there, since at start-up either may come first.
pub fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<AddressRule>, D::Error> {
    let items = Vec::<Written>::deserialize(input)?;
    let is_ipv4 = |item: &Written| matches!(item, Written::Whole(rule) if rule.family() == Family::V4);
    let mut free_family = if items.iter().any(is_ipv4) { Family::V6 } else { Family::V4 };

    let mut rules = Vec::new();
    for item in items {
        match item {
            Written::Whole(rule) => rules.push(rule),
            Written::BareTag(tag) => {
                rules.push(AddressRule::Tag(tag, free_family));
                free_family = Family::V6;
            }
        }
    }

    match &rules[..] {
        [] | [_] => Ok(rules),
        [first, second] if first.family() != second.family() => Ok(rules),
        _ => Err(D::Error::custom("`node-ip` takes one item, or for dual stack one for IPv4 and one for IPv6")),
    }
}
