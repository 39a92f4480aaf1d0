//! cloud.conf, as the cloud controller and Cinder CSI will take it. No value is ever quoted, since any may be a secret.

use super::found;
use crate::cloud_config::keys::{self, Kind as KeyKind};
use crate::config::CloudConfig;
use crate::doctor::finding::{Finding, Kind};
use crate::doctor::node::cloud_conf::CloudConf;
use crate::formats::gcfg::{BAD_NAME, Fault, Setting};
use crate::text::{quoted, shell_word};

/// What clouds.yaml and openrc files call some of the keys.
const ALIASES: [&str; 6] = ["region-name", "endpoint-type", "interface", "cacert", "insecure", "auth-type"];
/// A little more than the longest real key.
const LONGEST_KEY: usize = 40;
/// The most lines of evidence for one finding. A file of the wrong kind has a fault in every line.
const MOST_LINES: usize = 10;

/// Checks one file.
pub fn check(conf: &CloudConf) -> Vec<Finding> {
    found([
        check_bom(conf),
        check_syntax(conf),
        check_cut_values(conf),
        check_ignored_keys(conf),
        check_look_alikes(conf),
        check_exposure(conf),
    ])
}

/// Finds a byte order mark.
fn check_bom(conf: &CloudConf) -> Option<Finding> {
    if !conf.parsed.has_bom {
        return None;
    }

    let message = format!("{} starts with a byte order mark, on which the controllers stop", conf.path.display());
    let finding = Finding::new(Kind::CloudConfBom, message)
        .with_evidence("its first bytes are EF BB BF")
        .with_fix(format!(r"sed -i '1s/^\xef\xbb\xbf//' {}", path_for_shell(conf)));
    Some(finding)
}

/// Finds lines that do not parse, and values of the wrong type.
fn check_syntax(conf: &CloudConf) -> Option<Finding> {
    let mut lines = Vec::new();
    for fault in conf.parsed.faults.iter().take(MOST_LINES) {
        lines.push(describe_fault(fault, &conf.parsed.settings));
    }
    lines.extend(remarks(conf, wrong_type));

    let finding = Finding::new(Kind::CloudConfInvalid, format!("the controllers cannot read {}", conf.path.display()))
        .with_fix("mend those lines, or let `novanode cloud-config` write the file");
    if_shown_by(lines, finding)
}

/// Finds values that a comment character ends early.
fn check_cut_values(conf: &CloudConf) -> Option<Finding> {
    let path = conf.path.display();
    let message = format!("a value in {path} is cut short, since `#` and `;` start a comment even within a word");
    let finding = Finding::new(Kind::CloudConfValueCut, message).with_fix("put the value in double quotes");
    if_shown_by(remarks(conf, cut_value), finding)
}

/// Finds keys that the controllers do not know.
fn check_ignored_keys(conf: &CloudConf) -> Option<Finding> {
    let message = format!("{} has keys that the controllers drop without a word", conf.path.display());
    let finding = Finding::new(Kind::CloudConfKeyIgnored, message).with_fix("rename or remove them");

    let mut lines = Vec::new();
    let mut follows_a_secret = false;
    for setting in &conf.parsed.settings {
        // The tail of a secret that was wrapped reads as a key.
        let follows_a_fault = conf.parsed.faults.first().is_some_and(|fault| fault.line < setting.line);
        let may_be_a_tail = !is_familiar(&setting.key) && (follows_a_secret || follows_a_fault || is_odd(setting));

        if let Some(remark) = ignored_key(setting, may_be_a_tail) {
            lines.push(format!("line {}: {remark}", setting.line));
        }
        follows_a_secret = may_be_a_tail || names_a_secret(&setting.key);
    }
    if_shown_by(lines, finding)
}

/// Finds names that were pasted with a character which only looks like the right one.
fn check_look_alikes(conf: &CloudConf) -> Option<Finding> {
    let message = format!("a value in {} is not what it looks like, and may name nothing", conf.path.display());
    let finding = Finding::new(Kind::CloudConfLookAlike, message).with_fix("type those values again");
    if_shown_by(remarks(conf, look_alike), finding)
}

/// Finds secrets in a file that everyone can read.
fn check_exposure(conf: &CloudConf) -> Option<Finding> {
    if !conf.is_world_readable {
        return None;
    }

    let message = format!("every user of this node can read the secrets in {}", conf.path.display());
    let finding = Finding::new(Kind::CloudConfExposed, message)
        .with_fix(format!("chmod o-r {}, and replace the secrets", path_for_shell(conf)));
    if_shown_by(remarks(conf, secret), finding)
}

/// The finding with the first of these lines as its evidence, or None if there are no lines.
fn if_shown_by(mut lines: Vec<String>, finding: Finding) -> Option<Finding> {
    if lines.is_empty() {
        return None;
    }

    lines.truncate(MOST_LINES);
    Some(finding.with_evidence_lines(lines))
}

/// What `remark_on` has to say of each setting, after that setting's line number.
fn remarks(conf: &CloudConf, remark_on: fn(&Setting) -> Option<String>) -> Vec<String> {
    let mut lines = Vec::new();
    for setting in &conf.parsed.settings {
        if let Some(remark) = remark_on(setting) {
            lines.push(format!("line {}: {remark}", setting.line));
        }
    }
    lines
}

fn path_for_shell(conf: &CloudConf) -> String {
    shell_word(&conf.path.display().to_string())
}

/// The type of a setting's key, or why the controllers do not know that key.
fn kind_of(setting: &Setting) -> Result<KeyKind, String> {
    keys::look_up(&setting.section, setting.subsection.as_deref(), &setting.key)
}

/// A line that does not parse, with the key that was meant if that can be told.
fn describe_fault(Fault { line, what }: &Fault, settings: &[Setting]) -> String {
    if *what == BAD_NAME
        && let Some(setting) = settings.iter().find(|setting| setting.line == *line)
        && let Some(meant) = key_meant_by(setting)
    {
        return format!("line {line}: {what}; write {meant} for {}", setting.key);
    }
    format!("line {line}: {what}")
}

/// The known key behind one that is spelt as in clouds.yaml, such as `tenant-id` for `project_id`.
fn key_meant_by(setting: &Setting) -> Option<String> {
    let key = setting.key.replace('_', "-").replace("project", "tenant");
    let is_known = keys::look_up(&setting.section, setting.subsection.as_deref(), &key).is_ok();
    is_known.then_some(key)
}

/// A remark on a known key whose value is not of its type.
fn wrong_type(setting: &Setting) -> Option<String> {
    let expected = match (kind_of(setting).ok()?, &setting.value) {
        (KeyKind::Bool | KeyKind::List, None) => return None,
        (_, None) => "a value",
        (kind, Some(value)) => kind.check(value).err()?,
    };
    Some(format!("{} needs {expected}", setting.key))
}

/// A remark on a known key whose value is cut short.
fn cut_value(setting: &Setting) -> Option<String> {
    if setting.is_cut && kind_of(setting).is_ok() { Some(format!("{} is cut", setting.key)) } else { None }
}

/// A remark on a known key whose value holds a look-alike character.
fn look_alike(setting: &Setting) -> Option<String> {
    kind_of(setting).ok()?;
    let why = keys::look_alike_in(&setting.key, setting.value.as_ref()?)?;
    Some(format!("{} {why}", setting.key))
}

/// A remark on a key that the controllers drop. It does not quote one that may be the tail of a secret.
fn ignored_key(setting: &Setting, may_be_a_tail: bool) -> Option<String> {
    let why = kind_of(setting).err()?;

    let is_syntax_fault = setting.key.contains(['_', '.']) || setting.section.is_empty();
    if is_syntax_fault || keys::is_retired(&setting.key) {
        return None;
    }

    if may_be_a_tail && why.contains(&quoted(&setting.key)) {
        return Some("an unknown key, which may be the rest of the line before".into());
    }
    Some(why)
}

/// Whether a line looks less like a setting than like a piece of a token: a very long key, or one with no value.
fn is_odd(setting: &Setting) -> bool {
    let has_value = setting.value.as_ref().is_some_and(|value| !value.trim_matches('=').is_empty());
    !has_value || setting.key.len() > LONGEST_KEY
}

/// Whether a key's value is a secret. That of an old key is none, whatever its name suggests.
fn names_a_secret(key: &str) -> bool {
    CloudConfig::is_secret(key) && !is_from_the_past(key)
}

/// Whether only earlier providers knew this key.
fn is_from_the_past(key: &str) -> bool {
    keys::is_retired(key) || keys::is_in_tree_login(key)
}

/// Whether this is an old key, or else a known key or an alias, give or take a typing error.
fn is_familiar(key: &str) -> bool {
    let key = key.replace("project", "tenant");
    let known_keys = keys::SECTIONS.iter().flat_map(|section| section.keys).map(|&(known, _)| known);
    is_from_the_past(&key) || known_keys.chain(ALIASES).any(|known| is_near(&key, known))
}

/// Whether `key` is at most one typing error from a short `known`, or two from a long one.
fn is_near(key: &str, known: &str) -> bool {
    let most_errors = if known.len() < 8 { 1 } else { 2 };
    // The length comes first, since measuring the distance to a long key is slow.
    key.len() <= known.len() + 8 && strsim::osa_distance(key, known) <= most_errors
}

/// A remark on a setting that holds a secret. An unknown key is not named, since it may be part of one.
fn secret(setting: &Setting) -> Option<String> {
    let has_value = setting.value.as_ref().is_some_and(|value| !value.is_empty());
    if !has_value || !names_a_secret(&setting.key) {
        return None;
    }

    let name = if kind_of(setting).is_ok() { &setting.key } else { "a secret" };
    Some(format!("{name} is set"))
}
