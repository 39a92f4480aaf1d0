//! The inside of the `novanode` program. Nothing here is a public API.
//!
//! A module imports only from those below it in docs/development.md.

mod boot;
mod cli;
mod cloud_config;
mod config;
mod disk;
mod doctor;
mod done;
mod duration;
mod exit;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod gate;
mod held;
mod host;
mod identity;
mod install;
mod kubelet;
mod leftovers;
mod names;
mod plan;
mod probe;
#[cfg(test)]
mod testing;
mod text;
mod uuid;
mod volume;
mod yaml;

#[doc(hidden)]
pub use cli::run;
