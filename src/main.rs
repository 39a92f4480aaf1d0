fn main() -> std::process::ExitCode {
    novanode::run()
}
