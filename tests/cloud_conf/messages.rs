//! Credentials that are refused or doubted, and what a person is told to do about them.

use crate::fixtures::{CLOUDS_PATH, FROM_CLOUDS};
use crate::support::process::Finished;
use crate::support::root::Root;

fn from_clouds_yaml(login: &str) -> Finished {
    let clouds = format!("clouds:\n  production:\n    auth: {{auth_url: 'https://k.example/v3', {login}}}\n");

    Root::with_credentials(FROM_CLOUDS).write(CLOUDS_PATH, clouds).run(&["cloud-config"])
}

fn from_openrc(lines: &str) -> Finished {
    let text = format!("export OS_AUTH_URL=https://k.example/v3 OS_PASSWORD=hunter2\n{lines}\n");

    Root::with_credentials("openrc: /openrc").write("/openrc", text).run(&["cloud-config"])
}

#[test]
fn a_name_with_a_look_alike_is_written_with_a_warning() {
    let found = from_clouds_yaml("user_id: u, password: x, project_name: my\u{a0}lab, project_domain_id: d");
    let found = found.says("clouds.yaml:3: project_name holds a no-break space");
    assert_eq!(found.global()["tenant-name"], "my\u{a0}lab");

    from_openrc("export OS_PROJECT_ID=p OS_USERNAME='kim\u{200b}' OS_USER_DOMAIN_ID=d")
        .exits(0)
        .says("warning: /openrc:2: OS_USERNAME holds an invisible character");
}

#[test]
fn neither_a_secret_nor_a_name_that_is_not_used_is_warned_of() {
    let found = from_clouds_yaml("user_id: u, password: a\u{a0}b, project_id: p, project_name: my\u{a0}lab");
    assert_eq!(found.exits(0).stderr, "");
}

#[test]
fn the_one_domain_that_is_given_is_offered_for_the_other() {
    let names = "username: kim, password: hunter2, project_name: lab";

    from_clouds_yaml(&format!("{names}, user_domain_name: Corp")).fails_with("set project_domain_name to \"Corp\"");
    from_clouds_yaml(&format!("{names}, project_domain_id: d1")).fails_with("set user_domain_id to \"d1\"");
    from_clouds_yaml(names).fails_with("named Default");
    from_openrc("export OS_USERNAME=kim OS_PROJECT_NAME=lab OS_USER_DOMAIN_ID=d1")
        .fails_with("set OS_PROJECT_DOMAIN_ID to \"d1\"");
}

#[test]
fn a_script_is_refused_with_its_cause_and_the_way_out() {
    for (line, cause) in [
        ("DIR=$(cd $(dirname \"${BASH_SOURCE:-$0}\") && pwd); source $DIR/hunter2", "sources another file"),
        ("if [ -r ~/.secrets ]; then . ~/.secrets; fi", "sources another file"),
        ("eval \"$(vault env hunter2)\"", "uses eval"),
        ("fetch-login hunter2", "would run as a command"),
        ("cat <<END", "`<<`"),
        ("export OS_USER_ID=$(whoami)", "OS_USER_ID is worked out by the shell"),
        ("export OS_USER_ID=$USER", "OS_USER_ID uses a $variable"),
        ("[ -n \"$1\" ] && export OS_USER_ID=u", "OS_USER_ID depends on a condition"),
        ("OS_USER_ID=u; read -sr OS_PASSWORD", "OS_PASSWORD is asked for at a prompt"),
    ] {
        let refusal = from_openrc(line).fails_with(cause).says("/openrc:2: ");
        refusal.says("source the file in a shell").says("novanode cloud-config --from-env");
    }

    // A shell would take these quotes as part of the name.
    from_openrc("export OS_USER_ID=\u{201c}u\u{201d}").fails_with("typographic").never_says("--from-env");
}
