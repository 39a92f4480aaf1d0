//! clouds.yaml as people save it, and as they get it wrong.

use crate::fixtures::{CLOUDS, CLOUDS_PATH, FROM_CLOUDS, PASSWORD, as_saved, production};
use crate::support::process::Finished;
use crate::support::root::Root;

const PASSWORD_LINE: &str = "password: \"hunter2 #;\"";
const REGION_LINE: &str = "region_name: \"RegionOne\"";

/// With one piece of the sample replaced.
fn edited(old: &str, new: &str) -> Finished {
    assert!(CLOUDS.contains(old), "{old}");
    Root::with_credentials(FROM_CLOUDS).write(CLOUDS_PATH, CLOUDS.replacen(old, new, 1)).run(&["cloud-config"])
}

#[test]
fn how_the_file_was_saved_makes_no_difference() {
    let root = Root::with_credentials(FROM_CLOUDS);
    for bytes in as_saved(CLOUDS) {
        assert_eq!(root.write(CLOUDS_PATH, bytes).run(&["cloud-config"]).global(), production());
    }
}

#[test]
fn an_unquoted_password_stays_as_it_was_typed() {
    for password in ["007", "0x10", "1e3", "1.50", "12:30", "no", "2024-01-01"] {
        assert_eq!(edited(PASSWORD_LINE, &format!("password: {password}")).global()["password"], password);
    }
}

#[test]
fn empty_values_count_as_unset() {
    let empty = "verify:\n    cacert: ''\n    auth_type: ''\n    trust_id: null\n    profile: ''\n    regions: []";
    assert_eq!(edited("verify: true", empty).global(), production());
}

#[test]
fn a_login_that_cannot_work_names_the_key() {
    for (old, new, message) in [
        (PASSWORD_LINE, "", "has no password\n  put it in a file"),
        (PASSWORD_LINE, "password: ''", "has no password"),
        (PASSWORD_LINE, "password: $OS_PASSWORD_INPUT", "clouds.yaml:7: password is Horizon's"),
        (PASSWORD_LINE, "token: hunter2", "token would expire"),
        (PASSWORD_LINE, "application_credential_id: a", "has no application_credential_secret"),
        (PASSWORD_LINE, "application_credential_secret: hunter2", "has no application_credential_id or"),
        ("username: \"kube\"", "", "has no username or user_id"),
        ("user_domain_name: \"Default\"", "", "has no user_domain_id or user_domain_name"),
        ("project_id:", "other:", "has no project_domain_id or project_domain_name"),
        ("project_name:", "trust_id:", "project_id is set beside a trust"),
        ("project_name:", "application_credential_id:", "is set beside a password"),
        ("auth_url: https://", "auth_url: ", "auth_url is not a URL"),
        ("auth_url: https://", "auth_url: https://kube:hunter2@", "holds a user or a password"),
        ("auth_url: https://", "auth_url: https://{site}.", "unfilled"),
        ("auth_url:", "url:", "has no auth_url"),
        ("verify: true", "auth_type: v3oidcpassword", "clouds.yaml:14: auth_type is \"v3oidcpassword\""),
        ("verify: true", "verify: /ca.pem", "a CA goes in cacert"),
        ("verify: true", "cacert: ca.pem", "cacert must be an absolute path"),
        ("verify: true", "key: /key.pem", "has no cert"),
        ("verify: true", "username: other", "username is given twice"),
        ("\"public\"", "private", "must be public, internal or admin"),
        ("production:", "prod:", "no cloud named \"production\"; it has \"prod\", \"staging\""),
        ("clouds:", "cloud:", "nothing under a top-level `clouds:`"),
    ] {
        edited(old, new).fails_with(message);
    }
}

#[test]
fn a_password_that_upsets_yaml_is_never_shown() {
    let passwords =
        ["@hunter2", "`hunter2", "*hunter2", "!hunter2 x", "{hunter2}", "[hunter2]", "a: hunter2", "\"\\qhunter2\""];
    for password in passwords.into_iter().chain(["\"hunter2\\r\"", &"hunter2".repeat(2000)]) {
        let failed = edited(PASSWORD_LINE, &format!("password: {password}")).fails_with("clouds.yaml:7: ");
        assert!(!failed.stderr.contains(['@', '`']), "{}", failed.stderr);
    }
    edited(PASSWORD_LINE, "password: hunter2\n      password: hunter2b")
        .fails_with("clouds.yaml:8: key \"password\" appears twice");
}

#[test]
fn a_cloud_needs_no_name_only_when_it_is_alone() {
    let root = Root::with_credentials("clouds-yaml: /srv/os.yml");
    root.run(&["cloud-config"]).fails_with("/srv/os.yml does not exist");
    root.write("/srv/os.yml", CLOUDS).run(&["cloud-config"]).fails_with("several clouds");
    root.write("/srv/os.yml", CLOUDS.split("  staging:").next().unwrap());
    assert_eq!(root.run(&["cloud-config"]).global(), production());
    root.write("/srv/secure.yaml", "clouds: {production: {auth: {password: beside}}}");
    assert_eq!(root.run(&["cloud-config"]).global()["password"], "beside");
}

#[test]
fn a_profile_that_is_unknown_matters_only_without_a_url() {
    assert_eq!(edited("verify: true", "profile: acme").says("warning").says("\"acme\"").global(), production());
    edited("auth:\n      auth_url", "profile: acme\n    auth:\n      url").fails_with("add auth_url");
}

#[test]
fn the_regions_have_to_agree() {
    let with = |region: &str, line: &str| {
        let root = Root::new();
        root.config(&format!("region: {region}\ncloud-config: {{credentials: {{{FROM_CLOUDS}}}}}"));
        root.write(CLOUDS_PATH, CLOUDS.replace(REGION_LINE, line)).run(&["cloud-config"])
    };
    with("regionone", REGION_LINE).fails_with("should be \"regionone\", but this cloud has only \"RegionOne\"");
    with("Three", "regions: [One, Two]").fails_with("only \"One\", \"Two\"");
    for line in ["", "regions: [One, Two]", "region_name: One,Two", "regions: [One, Two]\n    region_name: One"] {
        assert_eq!(with("Two", line).global()["region"], "Two");
    }
    assert_eq!(with("", "regions: [One, Two]").says("the first is used").global()["region"], "One");
    assert_eq!(with("", "regions: [One, Two]\n    region_name: Two").global()["region"], "Two");
}

#[test]
fn the_environment_fills_a_gap_only_when_asked_to() {
    let root = Root::new();
    root.at_a_prompt("--os-cloud production", &[]).fails_with("no clouds.yaml in ., ");
    root.write(CLOUDS_PATH, CLOUDS.replace(PASSWORD_LINE, "").replace(REGION_LINE, ""));
    let mut variables = vec![("OS_PASSWORD", PASSWORD), ("OS_REGION_NAME", "RegionOne"), ("OS_USERNAME", "stale")];
    root.at_a_prompt("--os-cloud production", &variables).fails_with("export OS_PASSWORD and add --from-env");
    assert_eq!(root.at_a_prompt("--os-cloud production --from-env", &variables).global(), production());
    root.at_a_prompt("--from-env", &variables).fails_with("the environment has no OS_AUTH_URL");
    variables.push(("OS_CLOUD", "production"));
    assert_eq!(root.at_a_prompt("--from-env", &variables).global(), production());
    variables.push(("OS_AUTH_URL", "https://other.example"));
    root.at_a_prompt("--from-env", &variables).fails_with("both OS_CLOUD and OS_AUTH_URL");
    root.at_a_prompt("--os-cloud staging", &[("OS_CLIENT_CONFIG_FILE", "gone.yaml")])
        .fails_with("gone.yaml does not exist");
}
