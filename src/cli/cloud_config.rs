//! `cloud-config`.

use super::output;
use crate::cloud_config::CloudConf;
use crate::cloud_config::CredentialSource;
use crate::cloud_config::secret;
use crate::commands::Context;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// Take the credentials from this cloud in clouds.yaml, not from the config
    #[arg(long, value_name = "NAME")]
    os_cloud: Option<String>,
    /// Take them from the OS_* variables; with --os-cloud, only the region and a missing password
    #[arg(long)]
    from_env: bool,
    /// Print a Kubernetes Secret that holds cloud.conf and its CA, for `kubectl apply -f -`
    #[arg(long)]
    secret: bool,
    /// The Secret's name
    #[arg(long, requires = "secret", default_value = "cloud-config", value_parser = secret::name)]
    name: String,
    /// The Secret's namespace
    #[arg(long, requires = "secret", default_value = "kube-system", value_parser = secret::namespace)]
    namespace: String,
}

pub fn print(context: &Context, options: &Options) -> Result<()> {
    let config = context.config()?;
    let source = match (options.os_cloud.clone(), options.from_env) {
        (Some(cloud), true) => Some(CredentialSource::CloudAndEnvironment(cloud)),
        (Some(cloud), false) => Some(CredentialSource::Cloud(cloud)),
        (None, true) => Some(CredentialSource::Environment),
        (None, false) => config.cloud_config.credentials.clone().map(CredentialSource::Files),
    };

    let conf = CloudConf::new(&context.host, &config, source.as_ref())?;
    let (text, warnings) = if options.secret {
        conf.into_secret(&options.name, &options.namespace)?
    } else {
        (conf.text(), conf.warnings)
    };

    for warning in warnings {
        log::warn!("{warning}");
    }
    output::print(&text)
}
