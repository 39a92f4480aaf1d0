//! Hides the secrets in the kubelet's arguments and in cloud.conf, since people paste reports into bug trackers.

use crate::config::CloudConfig;
use crate::doctor::api::{MASK, without_user};
use crate::formats::gcfg::Setting;
use crate::kubelet::Flags;

/// The kubelet's command line, with its secrets masked.
///
/// No kubelet flag is meant for a secret, except the headers for a manifest URL, but a wrapper's may be.
pub fn arguments(flags: &Flags) -> Vec<String> {
    let mut shown = Vec::new();
    let mut previous = "";
    for word in &flags.0 {
        shown.push(argument(previous, word));
        previous = word;
    }
    shown
}

/// One word of a command line, masked if it or the word before it says that it is a secret.
fn argument(previous: &str, word: &str) -> String {
    // As in `--token SECRET`.
    if is_secret_flag(previous) && !previous.contains('=') && !word.starts_with("--") {
        return MASK.into();
    }

    // As in `--token=SECRET`, or `env TOKEN=SECRET`.
    if let Some((name, _value)) = word.split_once('=')
        && (is_secret_flag(name) || CloudConfig::is_secret(name))
    {
        return format!("{name}={MASK}");
    }

    without_user(word)
}

/// Whether `word` is a flag whose value may be a secret.
fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-') && (CloudConfig::is_secret(word) || word.contains("header"))
}

/// The value of a setting in cloud.conf, masked if it may hold a secret. None for a key with no `=`.
pub fn value_of(setting: &Setting) -> Option<String> {
    let value = setting.value.as_ref()?;
    // Two lines that ran together put a secret in the value of another key.
    let holds_secret_line = value.contains('=') && CloudConfig::is_secret(value);

    // A URL that is cut within its password has lost the `@` that marks it.
    if setting.is_cut || CloudConfig::is_secret(&setting.key) || holds_secret_line {
        return Some(MASK.into());
    }
    Some(without_user(value))
}
