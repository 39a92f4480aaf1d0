//! The command line. Doc comments here are the `--help` text.

use super::output::Format;
use crate::config::{self, ExistingData, Filesystem, FormatPolicy, MetadataUrl};
use crate::duration::Wait;
use crate::identity::Overrides;
use crate::storage::status::Limits;
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  failed
  2  bad usage or bad config
  3  not there, or not in time; trying again may help
  4  refused, to protect data or identity";

/// Identity and Cinder volumes for Kubernetes nodes on OpenStack
#[derive(Parser)]
#[command(name = "novanode", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Read this file instead of /etc/novanode, for this run only
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub config: Option<PathBuf>,
    /// Take system paths below DIR; mount nothing, and leave systemd, udev and default addresses alone
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    pub root: Option<PathBuf>,
    /// Show internal files and details, and log each request and command
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Global options")]
    pub verbose: u8,
    /// Log only errors
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub quiet: bool,
}

impl Cli {
    /// The lines that udev, systemd and health checks run all the time. Setting up the parser would take as long as they do.
    pub fn of_hook() -> Option<Self> {
        let words: Vec<String> =
            std::env::args_os().skip(1).map(|word| word.into_string().ok()).collect::<Option<_>>()?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();

        let (root, rest) = match &words[..] {
            ["--root", root, rest @ ..] if root.starts_with('/') => (Some(root.into()), rest),
            rest => (None, rest),
        };
        let command = match rest {
            ["udev", "identify", path] if path.starts_with('/') => {
                Command::Udev(UdevCommand::Identify { devpath: path.into() })
            }
            ["status"] => Command::Status(Default::default()),
            ["udev", "event"] => Command::Udev(UdevCommand::Event),
            ["udev", "settle"] => Command::Udev(UdevCommand::Settle),
            ["gate", "install"] => Command::Gate(GateCommand::Install),
            ["gate", "check", unit] => Command::Gate(GateCommand::Check { unit: service_name(unit).ok()? }),
            _ => return None,
        };

        Some(Self { command, config: None, root, verbose: 0, quiet: false })
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show whether this node is ready, and what each held service waits for
    Status(super::status::Options),
    /// Apply the config: find the identity, set up the kubelet, write cloud.conf and mount the volumes
    Boot(Boot),
    /// Print this node's provider ID, openstack:///<uuid>
    ProviderId(Sources),
    /// Show this instance's UUID, name, zone and project
    Identity {
        #[command(flatten)]
        json: Json,
        #[command(flatten)]
        sources: Sources,
    },
    /// Print cloud.conf
    CloudConfig(super::cloud_config::Options),
    /// Find, mount, adopt and grow volumes
    #[command(subcommand)]
    Volume(VolumeCommand),
    /// Say why a volume is not reaching its pod, and which side is wrong; changes nothing
    Doctor(super::doctor::Options),
    /// Check a config, or print its schema
    #[command(subcommand)]
    Config(ConfigCommand),
    /// What udev's rules call
    #[command(subcommand)]
    Udev(UdevCommand),
    /// Place the units and udev rules in /etc, where there is no package
    Install,
    /// Remove them again, and leave a plain mount unit for each declared volume
    Uninstall {
        /// Also remove those units, the mount points' write protection and the state
        #[arg(long)]
        purge: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// What novanode's own units call. Internal.
    #[command(subcommand, hide = true)]
    Gate(GateCommand),
    /// What the packages' scripts call. Internal.
    #[command(subcommand, hide = true)]
    Package(PackageCommand),
}

#[derive(Args, Default)]
pub struct Json {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Json {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { Format::Text }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Identity sources")]
pub struct Sources {
    /// Ask this metadata service, such as http://127.0.0.1:8775; repeatable
    #[arg(long, value_name = "URL")]
    #[allow(rustdoc::bare_urls, reason = "this is help text")]
    metadata_url: Vec<MetadataUrl>,
    /// Read this config drive: a device, an image or a directory
    #[arg(long, value_name = "PATH")]
    config_drive: Option<PathBuf>,
    /// Look this long for the instance's identity: 500ms, 30s, 5m or forever
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Wait>,
}

impl Sources {
    pub fn overrides(&self) -> Overrides {
        Overrides { urls: self.metadata_url.clone(), drive: self.config_drive.clone(), timeout: self.timeout }
    }
}

// The same for the `volume` commands, which need them only to look up a tag, and so leave them out of their help.
// A doc comment here would become those commands' own help text.
#[derive(Args)]
#[command(mut_arg("metadata_url", |flag| flag.hide(true)))]
#[command(mut_arg("config_drive", |flag| flag.hide(true)))]
#[command(mut_arg("timeout", |flag| flag.hide(true)))]
pub struct TagSources {
    #[command(flatten)]
    sources: Sources,
}

impl TagSources {
    pub fn overrides(&self) -> Overrides {
        self.sources.overrides()
    }
}

#[derive(Args)]
pub struct Boot {
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub json: Json,
    /// Then wait, with no limit, until the node is ready, and exit 0
    #[arg(long, conflicts_with = "dry_run")]
    pub wait_ready: bool,
    /// Let the kubelet use credentials that were another instance's
    #[arg(long)]
    pub accept_new_identity: bool,
    /// Accept that this volume's tag has moved, or that it was emptied or formatted anew on purpose; repeatable
    #[arg(long, value_name = "NAME")]
    pub accept_new_volume: Vec<String>,
    /// For novanode.service. Internal.
    #[arg(long, hide = true)]
    pub as_service: bool,
    #[command(flatten)]
    pub sources: Sources,
}

#[derive(Args)]
pub struct Named {
    /// A name from the config, a volume ID, or tag:NAME
    pub volume: String,
    #[command(flatten)]
    pub sources: TagSources,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum VolumeCommand {
    /// Show each attached volume and local disk
    List {
        /// Also show the root, swap and config drive, and in JSON the local disks that are not declared
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        json: Json,
        #[command(flatten)]
        sources: TagSources,
    },
    /// Print the kernel's device for a volume
    Path {
        /// Wait this long for it to be attached
        #[arg(long, value_name = "DURATION")]
        wait: Option<Wait>,
        #[command(flatten)]
        named: Named,
    },
    /// Say what a volume holds, and whether it would be formatted
    Probe {
        #[command(flatten)]
        json: Json,
        #[command(flatten)]
        policy: Policy,
        #[command(flatten)]
        named: Named,
    },
    /// Wait for a volume, check it, format it if allowed, and mount it
    Mount(Mount),
    /// Declare the volume that is mounted at a path, as it is; this stops and unmounts nothing
    Adopt(Adopt),
    /// Unmount a volume so that it can be detached
    Unmount(Named),
    /// Grow a volume's filesystem to its device
    Grow {
        /// Show the sizes, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// First extend the disk's last partition
        #[arg(long)]
        partition: bool,
        #[command(flatten)]
        named: Named,
    },
}

#[derive(Args)]
pub struct Policy {
    /// ext4 or xfs [default: what is there, or ext4 when formatting]
    #[arg(long, value_name = "TYPE")]
    pub filesystem: Option<Filesystem>,
    /// When to format: never, if-blank, if-empty or if-no-signature [default: the config's, or never]
    #[arg(long, value_name = "POLICY")]
    pub format: Option<FormatPolicy>,
}

impl Policy {
    pub fn flags(&self) -> Limits {
        Limits { filesystem: self.filesystem, format: self.format, ..Limits::default() }
    }
}

#[derive(Args)]
pub struct Mount {
    #[command(flatten)]
    pub policy: Policy,
    /// What to do with files that are in the directory: refuse, copy or hide [default: the config's, or refuse]
    #[arg(long, value_name = "POLICY")]
    pub existing_data: Option<ExistingData>,
    /// Mount options, between commas, such as noatime,discard [default: the config's]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = config::mount_options)]
    pub options: Option<Vec<String>>,
    /// Wait this long for it to be attached [default: the config's, or 5m]
    #[arg(long, value_name = "DURATION")]
    pub wait: Option<Wait>,
    /// Declare it in a config drop-in, so that it is mounted at every boot
    #[arg(long, requires = "dir")]
    pub persist: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub named: Named,
    /// Where to mount it, if the config does not say
    #[arg(help_heading = None::<&str>)]
    pub dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct Adopt {
    /// Where the volume is mounted
    pub path: PathBuf,
    /// Its name in the config [default: the last part of PATH]
    #[arg(long)]
    pub name: Option<String>,
    /// A service of your own that must not run without it; repeatable
    #[arg(long, value_name = "UNIT", value_delimiter = ',', value_parser = config::service)]
    pub required_by: Vec<String>,
    /// Show what would be declared, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub sources: TagSources,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum ConfigCommand {
    /// Report every mistake in the config, or print it merged and with secrets masked
    Check {
        /// A config, or cloud-init user-data that holds one; - is stdin [default: the files in /etc/novanode]
        file: Option<PathBuf>,
        #[command(flatten)]
        json: Json,
    },
    /// Print the config's JSON Schema, for editors
    Schema,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum UdevCommand {
    /// Print a disk's properties, for IMPORT{program}
    Identify {
        /// udev's %p, such as /devices/pci0000:00/0000:00:07.0/virtio4/block/vdb
        devpath: PathBuf,
    },
    /// Hand an attach, a resize or a detach to systemd, for RUN
    Event,
    /// What novanode-event@.service runs. Internal.
    #[command(hide = true)]
    Settle,
    /// What novanode-links.service runs. Internal.
    #[command(hide = true)]
    Relink,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum GateCommand {
    /// Put the config in force and its gates in place
    Install,
    /// Fail while this unit must not start
    Check {
        #[arg(value_parser = service_name)]
        unit: String,
    },
    /// Note that this unit has stopped
    Stopped {
        #[arg(value_parser = service_name)]
        unit: String,
    },
    /// Wait for the identity and every declared volume
    Wait,
}

/// A gate names a file after its unit, so anything else must not get that far.
fn service_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c));

    if is_plain && text.ends_with(".service") { Ok(text.into()) } else { Err("expected a unit such as etcd.service") }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum PackageCommand {
    /// After an install or an upgrade
    Installed,
    /// Before a removal
    Removing,
}
