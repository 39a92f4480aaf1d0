//! cloud.conf and its credentials, held against other people's parsers. `make cloud-conf-test` sets those up.

#[path = "../support/mod.rs"]
mod support;

mod boot;
mod clouds_yaml;
mod fixtures;
mod go_parser;
mod messages;
mod openrc;
mod sdk;
mod secret;
mod sections;
