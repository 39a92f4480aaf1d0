//! Other people's services: their gates, what each needs, and starting those that were held.

pub mod dependents;
pub mod drop_in;
pub mod gate;
pub mod holds;
pub mod ready;
pub mod start_held;
pub mod static_units;
