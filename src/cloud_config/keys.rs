//! The sections and keys that the cloud controller (OCCM) and Cinder CSI know, as of their release 1.36.
//!
//! They drop any other key without a word, and refuse to start on a known key with a value of the wrong type.

use crate::text::{nearest, quoted};
use Kind::{Bool, Duration, Integer, List, Text, Unsigned};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    Bool,
    Integer,
    Unsigned,
    Duration,
    /// Text, and each repetition of the key adds an item.
    List,
}

/// Whether the section is written as `[Name "subsection"]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subsections {
    Never,
    Optional,
    Required,
}

pub struct KnownSection {
    pub name: &'static str,
    pub subsections: Subsections,
    pub keys: &'static [(&'static str, Kind)],
}

#[rustfmt::skip]
pub const SECTIONS: &[KnownSection] = &[
    KnownSection { name: "Global", subsections: Subsections::Optional, keys: &[
        ("auth-url", Text), ("region", Text), ("os-endpoint-type", Text),
        ("user-id", Text), ("username", Text), ("password", Text), ("token", Text),
        ("user-domain-id", Text), ("user-domain-name", Text), ("domain-id", Text), ("domain-name", Text),
        ("tenant-id", Text), ("tenant-name", Text), ("tenant-domain-id", Text), ("tenant-domain-name", Text),
        ("trust-id", Text), ("trustee-id", Text), ("trustee-password", Text),
        ("application-credential-id", Text), ("application-credential-name", Text),
        ("application-credential-secret", Text),
        ("ca-file", Text), ("cafilecontents", Text), ("cert-file", Text), ("key-file", Text), ("tls-insecure", Text),
        ("use-clouds", Bool), ("clouds-file", Text), ("cloud", Text),
    ] },
    KnownSection { name: "Metadata", subsections: Subsections::Never, keys: &[
        ("search-order", Text), ("request-timeout", Duration),
    ] },
    KnownSection { name: "Networking", subsections: Subsections::Never, keys: &[
        ("public-network-name", List), ("internal-network-name", List),
        ("address-sort-order", Text), ("ipv6-support-disabled", Bool),
    ] },
    KnownSection { name: "Route", subsections: Subsections::Never, keys: &[("router-id", Text)] },
    KnownSection { name: "LoadBalancer", subsections: Subsections::Never, keys: &[
        ("enabled", Bool), ("lb-version", Text), ("lb-method", Text), ("lb-provider", Text),
        ("network-id", Text), ("subnet-id", Text), ("member-subnet-id", Text), ("internal-lb", Bool),
        ("floating-network-id", Text), ("floating-subnet-id", Text),
        ("floating-subnet", Text), ("floating-subnet-tags", Text),
        ("create-monitor", Bool), ("monitor-delay", Duration), ("monitor-timeout", Duration),
        ("monitor-max-retries", Unsigned), ("monitor-max-retries-down", Unsigned),
        ("flavor-id", Text), ("availability-zone", Text), ("node-selector", Text), ("max-shared-lb", Integer),
        ("enable-ingress-hostname", Bool), ("ingress-hostname-suffix", Text),
        ("container-store", Text), ("default-tls-container-ref", Text),
        ("manage-security-groups", Bool), ("cascade-delete", Bool), ("provider-requires-serial-api-calls", Bool),
    ] },
    KnownSection { name: "LoadBalancerClass", subsections: Subsections::Required, keys: &[
        ("network-id", Text), ("subnet-id", Text), ("member-subnet-id", Text),
        ("floating-network-id", Text), ("floating-subnet-id", Text),
        ("floating-subnet", Text), ("floating-subnet-tags", Text),
    ] },
    KnownSection { name: "BlockStorage", subsections: Subsections::Never, keys: &[
        ("node-volume-attach-limit", Integer), ("rescan-on-resize", Bool),
        ("ignore-volume-az", Bool), ("ignore-volume-microversion", Bool),
    ] },
];

impl KnownSection {
    fn kind_of(&self, key: &str) -> Option<Kind> {
        self.keys.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map(|&(_, kind)| kind)
    }
}

/// The type of a key, or a sentence that says that it has no effect and what may have been meant.
pub fn look_up(section: &str, subsection: Option<&str>, key: &str) -> Result<Kind, String> {
    let dropped = |what: String, hint: String| Err(format!("OCCM and Cinder CSI ignore {what}; {hint}"));
    let Some(known) = SECTIONS.iter().find(|known| known.name.eq_ignore_ascii_case(section)) else {
        let names: Vec<&str> = SECTIONS.iter().map(|known| known.name).collect();
        let hint = format!("the nearest known section is \"{}\"", nearest(section, &names));
        return dropped(format!("section {}", quoted(section)), hint);
    };
    let name = known.name;
    match (known.subsections, subsection) {
        (Subsections::Never, Some(subsection)) => {
            return dropped(format!("[{name} {}]", quoted(subsection)), format!("[{name}] has no subsections"));
        }
        (Subsections::Required, None) => {
            return dropped(format!("[{name}] without a name"), format!("write it as `{name} \"NAME\"`"));
        }
        _ => {}
    }
    if let Some(kind) = known.kind_of(key) {
        return Ok(kind);
    }
    let hint = match SECTIONS.iter().find(|other| other.kind_of(key).is_some()) {
        Some(other) => format!("it belongs in [{}]", other.name),
        None => {
            let keys: Vec<&str> = known.keys.iter().map(|&(key, _)| key).collect();
            // Spelling alone would never lead from Keystone's word to the controllers'.
            let translated = key.to_ascii_lowercase().replace("project", "tenant");
            format!("the nearest known key is \"{}\"", nearest(&translated, &keys))
        }
    };
    dropped(format!("key {} in [{name}]", quoted(key)), hint)
}

impl Kind {
    /// If Go cannot read the value as this type, what it expects.
    pub fn check(self, value: &str) -> Result<(), &'static str> {
        let (fits, expected) = match self {
            Text | List => return Ok(()),
            Bool => (boolean(value).is_some(), "true or false"),
            Integer => (integer(value).is_some_and(|number| i64::try_from(number).is_ok()), "a whole number"),
            Unsigned => (
                !value.contains(['+', '-']) && integer(value).is_some_and(|number| u64::try_from(number).is_ok()),
                "a whole number without a sign",
            ),
            Duration => (is_duration(value), "a duration with its unit, such as 30s or 1m30s"),
        };
        if fits { Ok(()) } else { Err(expected) }
    }
}

pub fn boolean(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn integer(value: &str) -> Option<i128> {
    let value = value.trim();
    match value.split_once("0x") {
        Some((sign @ ("" | "-"), hex)) if !hex.starts_with(['+', '-']) => {
            i128::from_str_radix(&format!("{sign}{hex}"), 16).ok()
        }
        _ => value.parse().ok(),
    }
}

/// By the rules of Go's `time.ParseDuration`.
fn is_duration(value: &str) -> bool {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = value.strip_prefix(['+', '-']).unwrap_or(value);
    if rest == "0" {
        return true;
    }
    let mut nanoseconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return false,
        };
        let Ok(number) = number.parse::<f64>() else { return false };
        nanoseconds += number * scale;
        if tail.is_empty() {
            return nanoseconds < i64::MAX as f64;
        }
        rest = tail;
    }
}

/// OpenStack makes its IDs in lower case, and the controllers compare them as text.
pub fn with_lower_case_id(key: &str, value: &str) -> String {
    let is_generated = matches!(value.len(), 32 | 36 | 64) && value.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if is_generated && key.to_ascii_lowercase().ends_with("-id") { value.to_ascii_lowercase() } else { value.into() }
}

#[cfg(test)]
mod tests {
    use super::SECTIONS;
    use crate::config::CloudConfig;

    #[test]
    fn only_secrets_are_masked_even_when_misspelt() {
        let keys = SECTIONS.iter().flat_map(|section| section.keys).map(|&(key, _)| key);
        assert_eq!(
            keys.filter(|key| CloudConfig::is_secret(key)).collect::<Vec<_>>(),
            ["password", "token", "trust-id", "trustee-id", "trustee-password", "application-credential-secret"]
        );
        assert!(["Pasword", "psasword", "application-credential-secert"].into_iter().all(CloudConfig::is_secret));
    }
}
