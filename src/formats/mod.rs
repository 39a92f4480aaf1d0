//! Readers and writers of file formats.

pub mod env_file;
pub mod gcfg;
pub mod unit_file;
pub mod yaml;
