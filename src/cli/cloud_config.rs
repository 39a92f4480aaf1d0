//! `cloud-config`.

use super::{Context, output};
use crate::cloud_config;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {}

pub fn print(context: &Context, _options: &Options) -> Result<()> {
    output::print(&cloud_config::render(&context.config()?, None)?)
}
