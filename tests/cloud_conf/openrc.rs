//! An openrc file that is only read gives what bash gets by running it, or an error.

use crate::fixtures::{APPLICATION, PASSWORD, PROMPTING, Settings, as_saved, production};
use crate::support::process::{Finished, finish, tool};
use crate::support::root::Root;
use std::fs::File;

const INSTALLER: &str = include_str!("samples/installer.openrc");
const LOGIN: &str = "OS_AUTH_URL=https://k.example OS_USER_ID=u OS_PROJECT_ID=p V='a b' E=\n";
const WITH_PASSWORD_FILE: &str = "openrc: /openrc, password-file: /password";

fn read(text: impl AsRef<[u8]>) -> Finished {
    Root::with_credentials("openrc: /openrc").write("/openrc", text).run(&["cloud-config"])
}

/// With the password typed at any prompt.
fn sourced(text: &str) -> Settings {
    let root = Root::new();
    root.write("/openrc", text).write("/typed", format!("{PASSWORD}\n"));
    let novanode = root.command(&["cloud-config", "--from-env"]);
    let mut bash = tool("bash");
    root.in_home(&mut bash).stdin(File::open(root.path("/typed")).unwrap());
    bash.args(["--norc", "-c", "set -a; . \"$0\" >&2; exec \"$@\""]).arg(root.path("/openrc"));
    finish(bash.arg(novanode.get_program()).args(novanode.get_args())).global()
}

#[test]
fn the_samples_mean_what_they_mean_to_bash() {
    assert_eq!(read(APPLICATION).global(), sourced(APPLICATION));
    assert_eq!([read(INSTALLER).global(), sourced(INSTALLER), sourced(PROMPTING)], [(); 3].map(|()| production()));
}

#[test]
fn how_the_files_were_saved_makes_no_difference() {
    let root = Root::with_credentials(WITH_PASSWORD_FILE);
    let passwords = ["{}", "{}\n", "\u{feff}{}\r\n", "{}\n\n"].map(|form| form.replace("{}", PASSWORD));
    for (bytes, password) in as_saved(PROMPTING).iter().zip(passwords.iter().cycle()) {
        root.write("/openrc", bytes).write("/password", password);
        assert_eq!(root.run(&["cloud-config"]).global(), production());
    }
}

#[test]
fn any_value_that_is_accepted_is_the_one_that_bash_gets() {
    // Nothing here can spell a command that exists.
    let pieces: Vec<&str> =
        "q|07|é|'|\"|\"|\\|\\\\|\\\n|\n| |;|#|!|*|?|~|:|=|,|{|}|[|]|%|$|$V|${V}|$E|$U|${U:-|${E:-q}|${V:-q}"
            .split('|')
            .collect();
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..700 {
        let value: String = (0..rng.usize(1..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let (export, quote) = (["", "export "][rng.usize(..2)], ["", "\"", "\"", "'"][rng.usize(..4)]);
        let text = format!("{LOGIN}{export}OS_PASSWORD={quote}{value}{quote}\n");
        let ours = read(&text);
        if ours.status == 0 {
            accepted += 1;
            assert_eq!(ours.global(), sourced(&text), "{text}");
        } else {
            ours.exits(1).says("/openrc");
        }
    }
    assert!(accepted > 200, "only {accepted} values were compared");
}

#[test]
fn conditions_that_can_be_decided_are_followed() {
    for script in [
        "OS_PASSWORD=a; if [ -z \"$E\" ]; then OS_PASSWORD=b; fi",
        "OS_PASSWORD=a; if [ -z \"$V\" ]; then OS_PASSWORD=b; source /nothing; fi",
        "if [ -n \"${U:-}\" ]; then OS_PASSWORD=a; else if [[ -z $U ]]; then OS_PASSWORD=b; fi; fi",
        "OS_PASSWORD=a OS_TRUST_ID=t; unset -v OS_TRUST_ID",
        "OS_PASSWORD=a; export V=new OS_PASSWORD=$V",
        "V=new OS_PASSWORD=$V",
        "OS_PASSWORD=a\nreturn\nOS_PASSWORD=b",
        "case $V in a*) W=1;; *) W=2;; esac; OS_PASSWORD=a",
    ] {
        let text = format!("{LOGIN}{script}\n");
        assert_eq!(read(&text).global(), sourced(&text), "{script}");
    }
}

#[test]
fn what_only_a_shell_could_know_is_an_error_with_its_line() {
    for (line, cause) in [
        ("export OS_PASSWORD=$(echo hunter2)", "never runs the file"),
        ("export OS_PASSWORD=\"`echo hunter2`\"", "never runs the file"),
        ("export OS_PASSWORD=$'hunter2\\n'", "never runs the file"),
        ("export OS_PASSWORD=\"pa$hunter2\"", "use single quotes"),
        ("export OS_PASSWORD=\"hunter2\\!\"", "Horizon means as an escape"),
        ("export OS_PASSWORD=hunter2>x", "outside quotes"),
        ("export OS_PASSWORD=\u{201c}hunter2\u{201d}", "typographic"),
        ("export OS_PASSWORD='hunter2", "never closed"),
        ("export OS_PASSWORD=pa hunter2", "cannot follow"),
        ("export OS_PASSWORD=pa;hunter2", "cannot follow"),
        ("export OS_PASSWORD=pa(hunter2)", "cannot follow"),
        ("export OS_PASSWORD = hunter2", "no space around the ="),
        ("export OS_PASSWORD= hunter2", "no space around the ="),
        ("$env:OS_PASSWORD=\"hunter2\"", "cannot follow"),
        ("OS_PASSWORD=old; printf -v OS_PASSWORD hunter2", "cannot follow"),
        ("export OS_PASSWORD=hunter2;;", "cannot follow"),
        ("source ~/hunter2", "sources another file"),
        ("export OS_PASSWORD=pa&hunter2", "condition"),
        ("[ -f /x ] && export OS_PASSWORD=hunter2", "condition"),
        ("if [ -f /x ]; then OS_PASSWORD=hunter2; fi", "condition"),
        ("login() { OS_PASSWORD=hunter2; }", "condition"),
        ("(OS_PASSWORD=hunter2)", "condition"),
        ("if true; then OS_PASSWORD=hunter2", "never closed"),
        ("OS_PASSWORD=hunter2; unset $(hostname)", "cannot follow"),
        ("OS_PASSWORD=x OS_REGION_NAME='a\nOS_PASSWORD=hunter2'", "quote left open"),
    ] {
        read(format!("{LOGIN}{line}\n")).fails_with(cause).says("/openrc:2: ");
    }
}

#[test]
fn nothing_in_the_file_is_run() {
    let root = Root::with_credentials("openrc: /openrc");
    let witness = root.path("/ran");
    root.write("/openrc", format!("{APPLICATION}UNUSED=$(touch {0})\necho `touch {0}`\n", witness.display()));
    root.run(&["cloud-config"]).exits(0);
    assert!(!witness.exists());
}

#[test]
fn a_prompt_needs_a_password_file_that_is_beyond_doubt() {
    read(PROMPTING).fails_with("/openrc:13: OS_PASSWORD is asked for at a prompt").says("password-file");
    let root = Root::with_credentials(WITH_PASSWORD_FILE);
    root.write("/openrc", PROMPTING).run(&["cloud-config"]).fails_with("/password does not exist");
    root.write("/password", "\n").run(&["cloud-config"]).fails_with("/password is empty");
    root.write("/password", "kube\nhunter2\n").run(&["cloud-config"]).fails_with("several lines");
    root.write("/password", "hunter2-b").write("/openrc", APPLICATION);
    root.run(&["cloud-config"]).fails_with("OS_APPLICATION_CREDENTIAL_SECRET differs from the one in /password");
    root.write("/openrc", APPLICATION.replace("hunter2-staging", ""));
    assert_eq!(root.run(&["cloud-config"]).global()["application-credential-secret"], "hunter2-b");
}
