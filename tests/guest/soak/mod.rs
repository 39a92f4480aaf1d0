//! Long seeded runs. `make soak-test` takes a short slice of each, and `make soak` the whole.

mod churn;
mod cuts;
mod trial;
mod view;

fn setting(name: &str, slice: u64) -> u64 {
    std::env::var(name).map_or(slice, |number| number.parse().expect(name))
}

fn seeded() -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("NOVANODE_SEED", 1))
}
