//! node.env: the identity and the node IP as variables, for other people's scripts and units.

use crate::config::Config;
use crate::formats::env_file;
use crate::identity::Identity;
use crate::node_ip::NodeIp;
use crate::state::catalog::NODE_ENV;
use crate::sys::write::Writer;
use anyhow::Result;

/// Writes the file. Every variable is there, even if empty, so that `set -u` is safe. Callers hold the lock on our files.
pub fn write(writer: &mut Writer, config: &Config, identity: &Identity, node_ip: Option<&NodeIp>) -> Result<()> {
    let instance = &identity.instance;
    let variables = [
        ("NOVANODE_INSTANCE_ID", Some(instance.uuid.to_string())),
        ("NOVANODE_PROVIDER_ID", Some(identity.provider_id(config.provider_id_region()))),
        ("NOVANODE_NAME", instance.name.clone()),
        ("NOVANODE_HOSTNAME", instance.hostname.clone()),
        ("NOVANODE_AVAILABILITY_ZONE", instance.availability_zone.clone()),
        ("NOVANODE_PROJECT_ID", instance.project_id.clone()),
        ("NOVANODE_REGION", config.region.clone()),
        ("NOVANODE_NODE_IP", node_ip.map(NodeIp::to_string)),
    ];

    let mut text = String::from("# Written by `novanode boot`.\n");
    for (name, value) in variables {
        text += &env_file::assignment(name, &value.unwrap_or_default());
    }
    for key in &config.identity.meta {
        text += &env_file::assignment(&key.variable(), instance.meta.get(key.as_str()).map_or("", String::as_str));
    }

    writer.write(NODE_ENV, text.as_str())?;
    Ok(())
}

/// Keeps a node IP that has just been chosen, and puts it in the file.
pub fn publish_node_ip(writer: &mut Writer, config: &Config, identity: &Identity, node_ip: &NodeIp) -> Result<()> {
    node_ip.record(writer)?;

    write(writer, config, identity, Some(node_ip))
}
