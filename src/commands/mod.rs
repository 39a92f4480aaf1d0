//! What each command does: it observes, decides and acts.

pub mod boot;
pub mod event;
pub mod install;
