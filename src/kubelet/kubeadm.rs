//! The hand-off to kubeadm's kubelet.service, whose command line is a row of variables.
//!
//! systemd cannot append to a variable, so our environment file sets one again: its present value, then our flags.
//! That variable is called the carrier here.

use super::credentials::Credentials;
use super::flags::Flags;
use super::proposal::{Proposal, Wanted};
use super::user_settings::UserSettings;
use crate::formats::env_file;
use crate::formats::unit_file::{DROP_IN, Environment, Service};
use crate::state::catalog::NODE_ENV;
use crate::sys::Host;
use crate::text::joined;
use anyhow::Result;

/// The unit of a kubelet that runs as a program of its own.
pub const UNIT: &str = "kubelet.service";

/// The environment file that carries our flags. Our drop-in for `UNIT` names it.
pub const ENV_FILE: &str = "/run/novanode/kubelet.env";

/// The variables that may carry our flags. The first that works is used, and users rarely touch the first.
const CARRIERS: [&str; 4] =
    ["KUBELET_CONFIG_ARGS", "KUBELET_KUBECONFIG_ARGS", "KUBELET_KUBEADM_ARGS", "KUBELET_EXTRA_ARGS"];

/// How kubelet.service would start the kubelet without our environment file.
pub struct Setup {
    pub environment: Environment,
    pub flags: Flags,
    pub user_settings: UserSettings,
}

impl Setup {
    /// Reads the unit's environment files, and the config files that its flags name.
    pub fn read(host: &Host, service: &Service) -> Result<Self> {
        let environment = service.environment_with(host, ENV_FILE, "")?;
        let flags = Flags(service.command(&environment));

        let origin = origin_of_provider_id(service, &environment);
        let user_settings = UserSettings::find(host, &flags, origin, None)?;

        Ok(Self { environment, flags, user_settings })
    }
}

/// Where a `--provider-id` on the command line comes from: the last variable that holds one, or else the unit itself.
fn origin_of_provider_id<'a>(service: &'a Service, environment: &Environment) -> &'a str {
    for word in service.exec_start.iter().rev() {
        // A script is one word with any number of variables in it.
        for name in word.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            if environment.get(name).is_some_and(|value| value.replace('_', "-").contains("-provider-id")) {
                return name;
            }
        }
    }
    "the ExecStart of kubelet.service"
}

/// Works out the environment file for an installed kubelet.service.
pub fn propose(host: &Host, wanted: &Wanted, service: Service) -> Result<Proposal> {
    let setup = Setup::read(host, &service)?;
    let missing_flags = wanted.missing_flags(&setup.user_settings);

    let mut content = None;
    if !missing_flags.is_empty() {
        content = carrier_assignment(host, &service, &setup.environment, &missing_flags)?;
    }

    let mut obstacle = None;
    let mut warnings = Vec::new();
    if !missing_flags.is_empty() && content.is_none() {
        if setup.user_settings.provider_id.is_none() {
            obstacle = Some(why_no_id_arrives(&service));
        } else if !setup.flags.is_unknown("cloud-provider") {
            warnings.push(warning_of_lost_flags(&service, &missing_flags));
        }
    }

    Ok(Proposal {
        credentials: Credentials::of_kubelet(host, &setup.flags),
        user_settings: setup.user_settings,
        file: ENV_FILE.into(),
        content,
        flags_beside: None,
        obstacle,
        warnings,
        warning_at_start: None,
    })
}

/// The assignment that gets `flags` to the kubelet, or None if no carrier does.
///
/// Each carrier is put to the test, by working out the command line that systemd would make with it.
pub fn carrier_assignment(
    host: &Host,
    service: &Service,
    environment: &Environment,
    flags: &[String],
) -> Result<Option<String>> {
    // A dry run has not written the drop-in that would name our file.
    let mut service = service.clone();
    if !service.drop_ins.iter().any(|path| path.ends_with(DROP_IN)) {
        service.environment_files.push(ENV_FILE.into());
    }

    let our_words = joined(flags.iter().map(|flag| as_word(flag)), " ");

    for carrier in CARRIERS.into_iter().filter(|carrier| service.hands_on(carrier)) {
        let old_value = environment.get(carrier).map_or("", String::as_str);
        let new_value = format!("{old_value} {our_words}");
        let assignment = env_file::assignment(carrier, new_value.trim_start());

        let new_environment = service.environment_with(host, ENV_FILE, &assignment)?;
        let command_line = Flags(service.command(&new_environment));

        if service.is_opaque(old_value) {
            log::debug!("${carrier} cannot be set again, since it holds a specifier that only systemd can expand");
        } else if flags.iter().all(|flag| is_in_force(&command_line, flag)) {
            log::debug!("${carrier} carries our flags to the kubelet");
            return Ok(Some(assignment));
        } else {
            log::debug!("flags added to ${carrier} would have no effect");
        }
    }

    Ok(None)
}

/// Turns `name=value` into a flag that stays one word when systemd splits the variable.
fn as_word(flag: &str) -> String {
    if flag.contains([' ', '\'']) { format!("\"--{flag}\"") } else { format!("--{flag}") }
}

/// Whether the command line ends up with `flag`, which has the form `name=value`.
fn is_in_force(command_line: &Flags, flag: &str) -> bool {
    let Some((name, value)) = flag.split_once('=') else { return false };

    command_line.get(name) == Some(value)
}

/// The warning for a kubelet that has its provider ID, and cannot be given these other flags.
pub fn warning_of_lost_flags(service: &Service, flags: &[String]) -> String {
    let advice = if flags.iter().any(|flag| flag.starts_with("node-ip=")) {
        format!("add that to its command line yourself; {NODE_ENV} has the address as NOVANODE_NODE_IP")
    } else {
        "add that flag yourself".into()
    };

    format!("cannot give {UNIT} --{}: {}\n{advice}", flags.join(" --"), why_nothing_carries(service))
}

/// The reason, and the advice, for a unit that gets no provider ID from us.
fn why_no_id_arrives(service: &Service) -> String {
    let reason = why_nothing_carries(service);
    if service.exec_start.is_empty() {
        return reason;
    }

    let mend = if service.runs_a_script() || has_a_carrier(service) {
        ""
    } else {
        "add $KUBELET_EXTRA_ARGS to that line, or "
    };
    format!(
        "{reason}\n{mend}pass --provider-id yourself; {NODE_ENV} has it\n\
         to leave the kubelet to its installer, with no gate for the identity, set `kubelet: {{flavor: none}}`"
    )
}

/// Why no carrier works. It names the file whose `ExecStart=` wins, which is not always the one that people look at.
fn why_nothing_carries(service: &Service) -> String {
    let file = service.exec_start_file.display();

    if service.exec_start.is_empty() {
        "it is masked, or has no ExecStart".into()
    } else if service.runs_a_script() {
        format!("its ExecStart, from {file}, is a shell script, to which novanode adds no flags")
    } else if has_a_carrier(service) {
        format!("in its ExecStart, from {file}, a later flag or EnvironmentFile undoes what novanode would add")
    } else {
        format!("its ExecStart, from {file}, has none of kubeadm's variables, such as $KUBELET_EXTRA_ARGS")
    }
}

/// Whether the command line has a carrier as a word of its own. In braces it would stay one argument.
fn has_a_carrier(service: &Service) -> bool {
    service.exec_start.iter().filter_map(|word| word.strip_prefix('$')).any(|name| CARRIERS.contains(&name))
}
