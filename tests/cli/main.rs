//! The built program, run under `--root`.

#[path = "../support/mod.rs"]
mod support;

mod confined;

mod adopt;
mod boot;
mod clones;
mod cloud_conf_file;
mod cloud_conf_of_others;
mod config_check;
mod config_errors;
mod config_forms;
mod drive_damage;
mod drives;
mod emptiness;
mod encryption;
mod faults;
mod firmware;
mod foreign_stacks;
mod gates;
mod install;
mod kubeadm;
mod kubelet_units;
mod limits;
mod links;
mod local_disks;
mod metadata_service;
mod metrics;
mod other_installers;
mod output;
mod outside_text;
mod plan;
mod released_formats;
mod server_meta;
mod status;
mod tags;
mod uninstall;
mod volume_decisions;
mod volume_layers;
mod volume_lookup;
