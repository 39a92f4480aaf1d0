//! Every file that novanode stores, and the locks between its processes.

pub mod applied_config;
pub mod catalog;
pub mod file;
pub mod lock;
pub mod udev_copies;
