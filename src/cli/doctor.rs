//! `doctor`.

use super::args::{Json, Sources};
use super::logging;
use super::output::{self, Format};
use crate::commands::Context;
use crate::config::Config;
use crate::doctor::{self, Finding, Kind, Report, Request, Severity};
use crate::duration::Wait;
use crate::identity::Search;
use crate::text::{counted, joined};
use anyhow::Result;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Options {
    /// Only this: pod/[NAMESPACE/]NAME, pvc/[NAMESPACE/]NAME, or a volume by its name, ID, tag:NAME or PersistentVolume
    #[allow(rustdoc::broken_intra_doc_links, reason = "this is help text")]
    subject: Option<String>,
    #[command(flatten)]
    json: Json,
    /// Ask the cluster with this kubeconfig, not the kubelet's
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Do not ask the cluster
    #[arg(long, conflicts_with_all = ["kubeconfig", "watch"])]
    no_cluster: bool,
    /// Also ask Nova and Cinder, with the credentials in cloud.conf, else in OS_*
    #[arg(long)]
    cloud: bool,
    /// Ask them with this cloud from clouds.yaml; implies --cloud
    #[arg(long, value_name = "NAME")]
    os_cloud: Option<String>,
    /// First follow the Node's status this long, to catch a volume that comes and goes
    #[arg(long, value_name = "DURATION")]
    watch: Option<Wait>,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(context: &Context, options: Options) -> Result<ExitCode> {
    let (config, config_error) = config_to_go_by(context)?;
    let request = Request {
        search: Search::new(&config.identity, &options.sources.overrides()),
        config,
        config_error,
        subject: options.subject,
        with_cluster: !options.no_cluster,
        kubeconfig: options.kubeconfig,
        watch: options.watch,
        with_cloud: options.cloud || options.os_cloud.is_some(),
        os_cloud: options.os_cloud,
    };
    let (report, outcome) = doctor::examine(&context.host, &request);

    match options.json.format() {
        Format::Json => output::print_json(&report)?,
        Format::Text => output::print(&for_a_person(&report))?,
    }
    outcome?;
    Ok(if report.count(Severity::Error) > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The config to check the node against, and the error if that only stands in for broken files.
fn config_to_go_by(context: &Context) -> Result<(Config, Option<String>)> {
    if context.config_file.is_some() {
        return Ok((context.config()?, None));
    }

    Ok(match (context.config(), context.applied_config()) {
        // What is mounted follows the config in force, whatever has been edited since.
        (Ok(config), Some(applied)) => (Config { volumes: applied.volumes, ..config }, None),
        (Ok(config), None) => (config, None),
        (Err(error), applied) => (applied.unwrap_or_default(), Some(format!("{error:#}"))),
    })
}

fn wants_colour() -> bool {
    let variable = |name: &str| std::env::var_os(name).unwrap_or_default();
    std::io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

fn for_a_person(report: &Report) -> String {
    let count = |severity| counted(report.count(severity), severity);
    let result = format!("{}, {} in what was checked\n", count(Severity::Error), count(Severity::Warning));

    let mut parts = vec![result, output::table(report.overview.clone())];
    if !report.table.is_empty() {
        let header = ["VOLUME", "NAME", "NODE", "KUBERNETES", "OPENSTACK"].map(String::from);
        parts.push(output::table([header].into_iter().chain(report.table.clone())));
    }

    // After the errors and in full, the notes would push those off the screen. Only what was left unchecked cannot wait.
    let (mut notes, trouble): (Vec<&Finding>, Vec<&Finding>) =
        report.findings.iter().partition(|finding| finding.severity == Severity::Info);
    let shown_notes = notes.extract_if(.., |note| logging::is_verbose() || note.id == Kind::PartlyChecked);
    parts.extend(shown_notes.chain(trouble).map(describe));

    let mut kinds: Vec<String> = notes.iter().map(|note| note.id.to_string()).collect();
    kinds.dedup();
    if !kinds.is_empty() {
        parts.push(format!("-v also shows {}: {}\n", counted(notes.len(), "note"), kinds.join(", ")));
    }
    parts.join("\n")
}

fn describe(Finding { id, severity, side, message, evidence, fix, .. }: &Finding) -> String {
    let code = match severity {
        Severity::Error => 31,
        Severity::Warning => 33,
        Severity::Info => 36,
    };

    let label = if wants_colour() { format!("\x1b[1;{code}m{severity}\x1b[0m") } else { severity.to_string() };
    let side = if *severity == Severity::Info { String::new() } else { format!(" (side: {side})") };
    let evidence = joined(evidence.iter().map(|line| format!("  - {line}\n")), "");
    format!("{label} {id}{side}\n  {message}\n{evidence}  fix: {}\n", output::indented(fix, 7))
}
