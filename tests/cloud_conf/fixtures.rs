//! Inputs, and the Go parser that reads the output.

use crate::support::process::{Finished, finish};
use crate::support::root::Root;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::process::Command;

pub const CLOUDS: &str = include_str!("samples/clouds.yaml");
pub const PROMPTING: &str = include_str!("samples/prompting.openrc");
pub const APPLICATION: &str = include_str!("samples/application.openrc");
/// Every secret in these tests holds this.
pub const SECRET: &str = "hunter2";
pub const PASSWORD: &str = "hunter2 #;";
pub const CLOUDS_PATH: &str = "/etc/openstack/clouds.yaml";
pub const FROM_CLOUDS: &str = "clouds-yaml: /etc/openstack/clouds.yaml, cloud: production";

pub type Settings = BTreeMap<String, String>;

/// From `key=value, key=value`.
pub fn settings(text: &str) -> Settings {
    text.split(", ").map(|pair| pair.split_once('=').unwrap()).map(|(key, value)| (key.into(), value.into())).collect()
}

/// What the samples' password login comes to.
pub fn production() -> Settings {
    settings(&format!(
        "auth-url=https://keystone.example.com:5000/v3, username=kube, user-domain-name=Default, password={PASSWORD}, \
         tenant-id=0f5c2d7e1a9b4c38a6e0d4b7f2c9e1a3, region=RegionOne, os-endpoint-type=public"
    ))
}

/// The same text as other editors and systems save it.
pub fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let upper_case_id = text.replace("0f5c2d7e1a9b4c38a6e0d4b7f2c9e1a3", "0F5C2D7E1A9B4C38A6E0D4B7F2C9E1A3");
    let texts = [text, &windows, text.trim_end(), &text.replace('\n', "  # it's a note\n\n"), &upper_case_id];
    texts.map(Vec::from).into_iter().chain([utf16]).collect()
}

pub fn installed(variable: &str) -> Command {
    Command::new(
        std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; `make cloud-conf-test` sets it")),
    )
}

pub fn gcfg(text: &str) -> Finished {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(text.as_bytes()).and_then(|()| input.rewind()).unwrap();
    finish(installed("NOVANODE_READ_GCFG").stdin(input))
}

/// `[Global]` as Go reads it.
#[track_caller]
pub fn global(text: &str) -> Settings {
    let parsed = gcfg(text).exits(0).json();
    let setting =
        |(key, value): (&String, &Value)| (key.to_lowercase().replace('_', "-"), value.as_str().unwrap().into());
    let mut settings: Settings = parsed["Global"][""].as_object().unwrap().iter().map(setting).collect();
    settings.retain(|_, value| !value.is_empty());
    settings
}

impl Root {
    pub fn with_credentials(keys: &str) -> Self {
        let root = Self::new();
        root.config(&format!("cloud-config: {{credentials: {{{keys}}}}}"));
        root
    }

    /// `cloud-config` as a person runs it, from the root's /home/work and with its /home.
    pub fn at_a_prompt(&self, options: &str, variables: &[(&str, &str)]) -> Finished {
        let mut command = self.command(&["cloud-config"]);
        finish(self.in_home(&mut command).args(options.split_whitespace()).envs(variables.iter().copied()))
    }

    pub fn in_home<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        std::fs::create_dir_all(self.path("/home/work")).unwrap();
        command.env_clear().env("HOME", self.path("/home")).current_dir(self.path("/home/work"))
    }
}

impl Finished {
    #[track_caller]
    pub fn global(self) -> Settings {
        global(&self.exits(0).stdout)
    }

    #[track_caller]
    pub fn keeps_the_secret(self) -> Self {
        assert!(!self.stdout.contains(SECRET) && !self.stderr.contains(SECRET), "{self:?}");
        self
    }

    /// With nothing for a pipe to take.
    #[track_caller]
    pub fn fails_with(self, text: &str) -> Self {
        assert_eq!(self.stdout, "", "expected {text:?}");
        self.exits(1).keeps_the_secret().says(text)
    }
}
