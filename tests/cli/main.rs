//! The built program, run under `--root`.

#[path = "../support/mod.rs"]
mod support;

mod boot;
mod clones;
mod cloud_conf_file;
mod config_errors;
mod config_forms;
mod drive_damage;
mod drives;
mod firmware;
mod install;
mod kubeadm;
mod links;
mod metadata_service;
mod other_installers;
mod plan;
mod tags;
mod uninstall;
mod volume_decisions;
mod volume_lookup;
