//! Other people's services: their gates, what each needs, and starting those that were held.
//!
//! A gate is a quick check at each start of a service, which fails while the service must not run. A `Requires=` on
//! one of our units would not be tried again later, and would pass on our restarts.

mod data_dirs;
pub mod dependents;
pub mod drop_in;
pub mod event_units;
pub mod holds;
pub mod node_env;
pub mod own_units;
pub mod ready;
pub mod snapshot;
pub mod start_held;
pub mod static_units;
