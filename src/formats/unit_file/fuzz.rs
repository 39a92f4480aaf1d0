//! The fuzz target for unit files and environment files.

use super::{Service, env_file};

/// Reads the input as a unit file, then a form feed, then its environment file.
pub fn unit_and_environment(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    check_written_value(&text);

    let (unit, variables) = text.split_once('\x0c').unwrap_or((&text, ""));
    let mut service = Service::default();
    service.apply("k3s@a.service", "".as_ref(), unit);

    let mut environment = service.environment.clone();
    environment.extend(env_file::parse(variables));
    if service.checked_command(&environment).is_err() {
        return false;
    }

    service.command(&environment).iter().any(|word| !service.is_opaque(word))
}

/// Checks that any value which we write stays one value on one line, with nothing changed except into a space.
fn check_written_value(text: &str) {
    let line = env_file::assignment("V", text);
    let [(name, value)] = &env_file::parse(&line)[..] else { panic!("{line:?}") };

    assert_eq!((name.as_str(), line.lines().count(), value.chars().count()), ("V", 1, text.chars().count()));
    assert!(text.chars().zip(value.chars()).all(|(written, read)| written == read || read == ' '));
}
