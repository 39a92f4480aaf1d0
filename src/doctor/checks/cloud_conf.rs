//! cloud.conf, as the cloud controller and Cinder CSI will take it. No value is ever quoted.

use crate::cloud_config::keys::{self, Kind as KeyKind};
use crate::config::CloudConfig;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::cloud_conf::CloudConf;
use crate::formats::gcfg::{BAD_NAME, Fault, Setting};
use crate::text::{quoted, shell_word};

/// The built-in provider's, which old installers still write. Dropping them does no harm.
const RETIRED_KEYS: [&str; 4] = ["use-octavia", "bs-version", "trust-device-path", "node-security-group"];
/// What clouds.yaml and openrc files call some of the keys.
const ALIASES: [&str; 6] = ["region-name", "endpoint-type", "interface", "cacert", "insecure", "auth-type"];
/// A file of the wrong kind has a fault in every line.
const MOST_LINES: usize = 10;

pub fn check(conf: &CloudConf) -> Vec<Finding> {
    let (path, parsed) = (conf.path.display(), &conf.parsed);
    let word = shell_word(&path.to_string());
    let per_setting = |judge: fn(&Setting) -> Option<String>| {
        parsed.settings.iter().filter_map(move |setting| Some(format!("line {}: {}", setting.line, judge(setting)?)))
    };
    let mut findings = Vec::new();
    let mut add = |kind: Kind, message: String, fix: &str, mut evidence: Vec<String>| {
        evidence.truncate(MOST_LINES);
        findings.extend((!evidence.is_empty()).then(|| kind.found(message, &[fix]).because(evidence)));
    };
    add(
        Kind::CloudConfBom,
        format!("{path} starts with a byte order mark, on which the controllers stop"),
        &format!("sed -i '1s/^\\xef\\xbb\\xbf//' {word}"),
        parsed.has_bom.then(|| "its first bytes are EF BB BF".into()).into_iter().collect(),
    );
    add(
        Kind::CloudConfInvalid,
        format!("the controllers cannot read {path}"),
        "mend those lines, or let `novanode cloud-config` write the file",
        parsed
            .faults
            .iter()
            .take(MOST_LINES)
            .map(|fault| describe(fault, &parsed.settings))
            .chain(per_setting(wrong_type))
            .collect(),
    );
    add(
        Kind::CloudConfValueCut,
        format!("a value in {path} is cut short, since `#` and `;` start a comment even within a word"),
        "put the value in double quotes",
        per_setting(|setting| (setting.is_cut && kind_of(setting).is_ok()).then(|| format!("{} is cut", setting.key)))
            .collect(),
    );
    add(
        Kind::CloudConfKeyIgnored,
        format!("{path} has keys that the controllers drop without a word"),
        "rename or remove them",
        per_setting(ignored).collect(),
    );
    add(
        Kind::CloudConfExposed,
        format!("every user of this node can read the secrets in {path}"),
        &format!("chmod o-r {word}, and replace the secrets"),
        per_setting(secret).filter(|_| conf.is_world_readable).collect(),
    );
    findings
}

fn kind_of(setting: &Setting) -> Result<KeyKind, String> {
    keys::look_up(&setting.section, setting.subsection.as_deref(), &setting.key)
}

fn describe(Fault { line, what }: &Fault, settings: &[Setting]) -> String {
    let meant = |setting: &Setting| {
        let key = setting.key.replace('_', "-").replace("project", "tenant");
        kind_of(&Setting { key: key.clone(), ..setting.clone() }).ok()?;
        Some(format!("; write {key} for {}", setting.key))
    };
    let hint = settings.iter().find(|setting| setting.line == *line && *what == BAD_NAME).and_then(meant);
    format!("line {line}: {what}{}", hint.unwrap_or_default())
}

fn wrong_type(setting: &Setting) -> Option<String> {
    let expected = match (kind_of(setting).ok()?, &setting.value) {
        (KeyKind::Bool | KeyKind::List, None) => return None,
        (_, None) => "a value",
        (kind, Some(value)) => kind.check(value).err()?,
    };
    Some(format!("{} needs {expected}", setting.key))
}

fn ignored(setting: &Setting) -> Option<String> {
    let why = kind_of(setting).err()?;
    if setting.key.contains(['_', '.']) || setting.section.is_empty() || RETIRED_KEYS.contains(&setting.key.as_str()) {
        return None;
    }
    // The tail of a secret that was wrapped reads as a key.
    let is_safe = !why.contains(&quoted(&setting.key)) || is_familiar(&setting.key);
    Some(if is_safe { why } else { "an unknown key, which may be the rest of the line before".into() })
}

/// A known key or an alias, give or take a typing error.
fn is_familiar(key: &str) -> bool {
    let key = key.replace("project", "tenant");
    let mut known = keys::SECTIONS.iter().flat_map(|section| section.keys).map(|&(key, _)| key).chain(ALIASES);
    known.any(|known| {
        key.len() <= known.len() + 8 && strsim::osa_distance(&key, known) <= if known.len() < 8 { 1 } else { 2 }
    })
}

fn secret(setting: &Setting) -> Option<String> {
    let holds_one =
        CloudConfig::is_secret(&setting.key) && setting.value.as_ref().is_some_and(|value| !value.is_empty());
    let is_harmless = RETIRED_KEYS.contains(&setting.key.as_str());
    (holds_one && !is_harmless)
        .then(|| format!("{} is set", if kind_of(setting).is_ok() { &setting.key } else { "a secret" }))
}
