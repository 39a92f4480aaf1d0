//! Readers and writers of file formats.
//!
//! Most are written by hand because they must agree with another program's reading of the file, quirks included.

pub mod env_file;
pub mod gcfg;
pub mod openrc;
mod shell;
pub mod unit_file;
pub mod yaml;
