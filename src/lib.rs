//! The inside of the `novanode` program. Nothing here is a public API.
//!
//! A module imports only from those below it in docs/architecture.md.

mod cli;
mod cloud_config;
mod commands;
mod config;
mod doctor;
mod duration;
mod exit;
mod formats;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod identity;
mod kubelet;
mod net;
mod node_ip;
mod progress;
mod reason;
mod services;
#[cfg(test)]
mod simulation;
mod sort;
mod state;
mod step_report;
mod storage;
mod sys;
#[cfg(test)]
mod testing;
mod text;
mod uuid;

#[doc(hidden)]
pub use cli::run;
