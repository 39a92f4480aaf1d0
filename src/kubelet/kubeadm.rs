//! kubeadm's kubelet.service, whose command line is a row of variables.
//!
//! systemd cannot append to a variable, so our environment file sets one again: its present value, then our flags.

use super::credentials::Credentials;
use super::flags::Flags;
use super::theirs::Theirs;
use super::{Proposal, Wanted};
use crate::formats::env_file;
use crate::formats::unit_file::{DROP_IN, Environment, Service};
use crate::sys::Host;
use anyhow::Result;

pub const UNIT: &str = "kubelet.service";
pub const ENV_FILE: &str = "/run/novanode/kubelet.env";
/// The first that works is used. Users rarely touch the first.
const CARRIERS: [&str; 4] =
    ["KUBELET_CONFIG_ARGS", "KUBELET_KUBECONFIG_ARGS", "KUBELET_KUBEADM_ARGS", "KUBELET_EXTRA_ARGS"];

/// The kubelet's flags without ours, and what they say.
pub fn observe(host: &Host, service: &Service) -> Result<(Environment, Flags, Theirs)> {
    let environment = service.environment_with(host, ENV_FILE, "")?;
    let flags = Flags(service.command(&environment));
    let variables = service.exec_start.iter().map(|word| word.trim_matches(['$', '{', '}']));
    let sets_id =
        |name: &&str| environment.get(*name).is_some_and(|value| value.replace('_', "-").contains("-provider-id"));
    let origin = variables.rev().find(sets_id).unwrap_or("the ExecStart of kubelet.service");
    let theirs = Theirs::find(host, &flags, origin, None)?;
    Ok((environment, flags, theirs))
}

pub(super) fn propose(host: &Host, wanted: &Wanted, mut service: Service) -> Result<Proposal> {
    // A dry run has not written the drop-in that would name it.
    if !service.drop_ins.iter().any(|path| path.ends_with(DROP_IN)) {
        service.environment_files.push(ENV_FILE.into());
    }
    let (environment, flags, theirs) = observe(host, &service)?;
    let added = wanted.flags(&theirs);
    let content = if added.is_empty() { None } else { carry(host, &service, &environment, &added)? };
    Ok(Proposal {
        theirs,
        credentials: Credentials::of_kubelet(host, &flags),
        file: ENV_FILE.into(),
        obstacle: (content.is_none() && !added.is_empty()).then(|| why_not(&service)),
        content,
        warnings: Vec::new(),
    })
}

/// The assignment that gets `added` to the kubelet, proved by working out the command line with it.
fn carry(host: &Host, service: &Service, environment: &Environment, added: &[String]) -> Result<Option<String>> {
    let word = |flag: &String| if flag.contains([' ', '\'']) { format!("\"--{flag}\"") } else { format!("--{flag}") };
    let words = crate::text::joined(added.iter().map(word), " ");
    for name in CARRIERS {
        let value = environment.get(name).map_or("", String::as_str);
        let text = env_file::assignment(name, format!("{value} {words}").trim_start());
        let flags = Flags(service.command(&service.environment_with(host, ENV_FILE, &text)?));
        let arrives = |flag: &String| flag.split_once('=').is_some_and(|(name, value)| flags.get(name) == Some(value));
        if !service.is_opaque(value) && added.iter().all(arrives) {
            return Ok(Some(text));
        }
    }
    Ok(None)
}

fn why_not(service: &Service) -> String {
    if service.exec_start.is_empty() {
        return "it is masked, or has no ExecStart".into();
    }
    "its command line is not kubeadm's: nothing added to $KUBELET_CONFIG_ARGS or $KUBELET_EXTRA_ARGS would take effect\n\
     install kubeadm's package, or pass --provider-id yourself from /run/novanode/node.env"
        .into()
}
