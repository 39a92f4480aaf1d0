//! A unit file, then a form feed, then its environment file. Any value that we write stays one value.

use super::{Service, env_file};

pub fn unit_and_environment(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let line = env_file::assignment("V", &text);
    let [(name, value)] = &env_file::parse(&line)[..] else { panic!("{line:?}") };
    assert_eq!((name.as_str(), line.lines().count(), value.chars().count()), ("V", 1, text.chars().count()));
    assert!(text.chars().zip(value.chars()).all(|(written, read)| written == read || read == ' '));

    let (unit, variables) = text.split_once('\x0c').unwrap_or((&text, ""));
    let mut service = Service::default();
    service.apply("k3s@a.service", unit);
    let mut environment = service.environment.clone();
    environment.extend(env_file::parse(variables));
    service.check_expansion(&environment).is_ok()
        && service.command(&environment).iter().any(|word| !service.is_opaque(word))
}
