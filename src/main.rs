fn main() -> std::process::ExitCode {
    // With RUST_BACKTRACE set, each error would take a backtrace. None is ever shown, and the static binary lacks the
    // tables for it, so that would abort.
    // SAFETY: there is no other thread yet that could read the environment.
    unsafe { std::env::set_var("RUST_LIB_BACKTRACE", "0") };

    novanode::run()
}
