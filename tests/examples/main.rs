//! The examples, held against the programs that read them. `make examples-test` sets those up.

#[path = "../support/mod.rs"]
mod support;

mod example;
mod monitoring;
mod schema;
mod templates;
mod user_data;
