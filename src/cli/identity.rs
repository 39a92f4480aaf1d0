//! `provider-id` and `identity`.

use super::args::Sources;
use super::output::{self, Format};
use crate::commands::Context;
use crate::identity::{Identity, Search};
use anyhow::Result;

/// The identity and its provider ID.
fn find(context: &Context, sources: &Sources) -> Result<(Identity, String)> {
    let config = context.config()?;
    let identity = Search::new(&config.identity, &sources.overrides()).run(&context.host)?;
    let provider_id = identity.provider_id(config.provider_id_region());
    Ok((identity, provider_id))
}

pub fn provider_id(context: &Context, sources: &Sources) -> Result<()> {
    output::print(&(find(context, sources)?.1 + "\n"))
}

pub fn show(context: &Context, sources: &Sources, format: Format) -> Result<()> {
    let (Identity { instance, source, .. }, provider_id) = find(context, sources)?;
    let fields = [
        ("uuid", Some(instance.uuid.to_string())),
        ("provider_id", Some(provider_id)),
        ("name", instance.name),
        ("hostname", instance.hostname),
        ("availability_zone", instance.availability_zone),
        ("project_id", instance.project_id),
        ("source", Some(source.to_string())),
    ];

    if format == Format::Json {
        let mut object = serde_json::Value::from_iter(fields);
        object["meta"] = serde_json::Value::from_iter(instance.meta);
        return output::print_json(&object);
    }

    let rows = fields.map(|(key, value)| [key.replace('_', " "), value.unwrap_or_default()]);
    let meta_rows = instance.meta.into_iter().map(|(key, value)| [format!("meta {key}"), value]);
    output::print(&output::table(rows.into_iter().chain(meta_rows)))
}
