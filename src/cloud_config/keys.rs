//! The sections and keys that the cloud controller (OCCM), Cinder CSI and the Barbican KMS plugin know, as of their
//! release 1.36.
//!
//! They drop any other key without a word, and refuse to start on a known key with a value of the wrong type.

pub use super::go_values::boolean;

use super::go_values;
use crate::config::CloudConfig;
use crate::text::{hint_at, look_alike, quoted};
use Kind::{Bool, Duration, Integer, List, Text, Unsigned};

/// The type of a key's value in the controllers' Go code.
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

/// Whether a section is written as `[Name "subsection"]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subsections {
    Never,
    Optional,
    Required,
}

/// A section that the controllers read.
pub struct KnownSection {
    pub name: &'static str,
    pub subsections: Subsections,
    /// Its keys, each with its type.
    pub keys: &'static [(&'static str, Kind)],
}

/// Every section that the controllers read.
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
    KnownSection { name: "KeyManager", subsections: Subsections::Never, keys: &[("key-id", Text)] },
];

/// Keys of earlier providers that installers still write. Dropping them does no harm.
const RETIRED_KEYS: [&str; 5] =
    ["use-octavia", "bs-version", "trust-device-path", "node-security-group", "dhcp-domain"];

/// The keys by which the provider that was built into Kubernetes fetched its login from a Secret.
const IN_TREE_LOGIN_KEYS: [&str; 3] = ["secret-name", "secret-namespace", "kubeconfig-path"];

/// Whether a key is one that does no harm, although nothing reads it any more.
pub fn is_retired(key: &str) -> bool {
    RETIRED_KEYS.iter().any(|retired| retired.eq_ignore_ascii_case(key))
}

/// Whether a key says where the old in-tree provider found its login. Its value is no secret.
pub fn is_in_tree_login(key: &str) -> bool {
    IN_TREE_LOGIN_KEYS.iter().any(|old| old.eq_ignore_ascii_case(key))
}

/// The type of a key. The error is a sentence that says that the key has no effect, and what may have been meant.
pub fn look_up(section: &str, subsection: Option<&str>, key: &str) -> Result<Kind, String> {
    let Some(known) = SECTIONS.iter().find(|known| known.name.eq_ignore_ascii_case(section)) else {
        let names: Vec<&str> = SECTIONS.iter().map(|known| known.name).collect();
        let hint = hint_at("section", section, &names);
        return Err(ignored(&format!("section {}", quoted(section)), &hint));
    };
    known.check_subsection(subsection)?;

    match known.kind_of(key) {
        Some(kind) => Ok(kind),
        None => Err(ignored(&format!("key {} in [{}]", quoted(key), known.name), &known.hint_for_unknown(key))),
    }
}

/// The sentence about something that the controllers drop.
fn ignored(what: &str, hint: &str) -> String {
    format!("OCCM and Cinder CSI ignore {what}; {hint}")
}

impl KnownSection {
    /// The type of a key, or None if this section has no such key.
    fn kind_of(&self, key: &str) -> Option<Kind> {
        let (_, kind) = self.keys.iter().find(|(known, _)| known.eq_ignore_ascii_case(key))?;

        Some(*kind)
    }

    /// Fails if the section has a subsection that it may not have, or lacks one that it needs.
    fn check_subsection(&self, subsection: Option<&str>) -> Result<(), String> {
        let name = self.name;

        match (self.subsections, subsection) {
            (Subsections::Never, Some(subsection)) => {
                Err(ignored(&format!("[{name} {}]", quoted(subsection)), &format!("[{name}] has no subsections")))
            }
            (Subsections::Required, None) => {
                Err(ignored(&format!("[{name}] without a name"), &format!("write it as `{name} \"NAME\"`")))
            }
            _ => Ok(()),
        }
    }

    /// Says what may have been meant by a key that this section does not have.
    fn hint_for_unknown(&self, key: &str) -> String {
        if is_retired(key) {
            return "only earlier releases read it, so it can go".into();
        }
        if is_in_tree_login(key) {
            return "only the old in-tree provider fetched its login from a Secret, so put the login in [Global]"
                .into();
        }
        if let Some(other) = SECTIONS.iter().find(|other| other.kind_of(key).is_some()) {
            return format!("it belongs in [{}]", other.name);
        }

        // Spelling alone would never lead from Keystone's word to the controllers'.
        let translated = key.to_ascii_lowercase().replace("project", "tenant");
        let keys: Vec<&str> = self.keys.iter().map(|&(key, _)| key).collect();

        hint_at("key", &translated, &keys)
    }
}

impl Kind {
    /// Checks that Go can read the value as this type. The error says what it expects.
    pub fn check(self, value: &str) -> Result<(), &'static str> {
        match self {
            Bool if boolean(value).is_none() => Err("true or false"),
            Integer if !go_values::is_integer(value) => Err("a whole number"),
            Unsigned if !go_values::is_unsigned(value) => Err("a whole number without a sign"),
            Duration if !go_values::is_duration(value) => Err("a duration with its unit, such as 30s or 1m30s"),
            _ => Ok(()),
        }
    }
}

/// The value, in lower case if it is an ID that OpenStack has generated.
///
/// OpenStack makes its IDs in lower case, and the controllers compare them as text.
pub fn with_lower_case_id(key: &str, value: &str) -> String {
    let is_id_key = key.to_ascii_lowercase().ends_with("-id");
    // These are the lengths of a UUID without and with its dashes, and of a SHA-256.
    let has_id_length = matches!(value.len(), 32 | 36 | 64);
    let is_hexadecimal = value.chars().all(|c| c.is_ascii_hexdigit() || c == '-');

    if is_id_key && has_id_length && is_hexadecimal { value.to_ascii_lowercase() } else { value.into() }
}

/// A complaint about a character that was probably pasted in place of a plain one, so that a name matches nothing.
///
/// It continues a sentence that starts with the key. A secret gets none, which would give away a part of it.
pub fn look_alike_in(key: &str, value: &str) -> Option<&'static str> {
    if CloudConfig::is_secret(key) {
        return None;
    }

    // Some keyboards type every apostrophe curly, so a real name may have one. Only at its ends is that a quote.
    let is_in_quotes = value.starts_with('\u{2019}') || value.ends_with('\u{2019}');
    if is_in_quotes { look_alike(value) } else { look_alike(&value.replace('\u{2019}', "")) }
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
