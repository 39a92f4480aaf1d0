//! cloud.conf gets the login that openstacksdk would send to Keystone, given the same files.

use crate::fixtures::{CLOUDS, Settings, installed, production};
use crate::support::process::run;
use crate::support::root::Root;

const HERE: &str = "/home/work/clouds.yaml";
const URL: &str = "auth_url: 'https://k.example/v3'";
const BY_ID: &str = "user_id: u1, password: hunter2, project_id: p1";

#[track_caller]
fn agree(root: &Root, cloud: &str, region: &str, variables: &[(&str, &str)]) -> Settings {
    let mut python = installed("NOVANODE_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cloud_conf/tools/sdk_login.py");
    let theirs = run(root.in_home(&mut python).envs(variables.iter().copied()).args(["-B", script, cloud, region]));
    let options = if cloud == "envvars" { "--from-env".into() } else { format!("--os-cloud {cloud}") };
    let mut ours = root.config(&format!("region: '{region}'")).at_a_prompt(&options, variables).global();
    // The default on both sides, which only the SDK spells out.
    ours.entry("os-endpoint-type".into()).or_insert("public".into());
    assert_eq!(ours, serde_json::from_str(&theirs).unwrap());
    ours
}

#[track_caller]
fn agree_on_each(clouds: &[(&str, &str)]) {
    for (auth, rest) in clouds {
        agree(Root::new().write(HERE, format!("clouds: {{c: {{auth: {{{URL}, {auth}}}, {rest}}}}}")), "c", "", &[]);
    }
}

#[test]
fn the_sample() {
    let root = Root::new();
    assert_eq!(agree(root.write(HERE, CLOUDS), "production", "", &[]), production());
    agree(&root, "staging", "", &[]);
}

#[test]
fn names_ids_and_domains() {
    agree_on_each(&[
        ("username: u, password: '007', project_name: p, user_domain_name: A, project_domain_id: b", ""),
        ("username: u, password: 1234, project_name: 2024, domain_name: Both", ""),
        ("username: u, password: x, tenant_name: p, user_domain_id: own, domain_id: other", ""),
        ("username: u, user_id: u1, password: x, project_name: p, project_id: p1, user_domain_name: A", ""),
        ("username: u, password: x, project_name: p, default_domain_id: d", ""),
        ("username: u, password: x, project-id: p1, user-domain-id: a, user-domain-name: A", "auth-type: v3password"),
        ("user_id: u1, password: x", "project_id: beside-auth"),
    ]);
}

#[test]
fn trusts_and_named_application_credentials() {
    agree_on_each(&[
        ("user_id: u1, password: x, trust_id: t1", ""),
        ("username: u, user_domain_name: A, password: x, trust_id: t1", ""),
        (
            "application_credential_name: n, application_credential_secret: s, username: u, user_domain_id: a",
            "auth_type: v3applicationcredential",
        ),
    ]);
}

#[test]
fn tls_and_interfaces() {
    agree_on_each(&[
        (BY_ID, "cacert: ~/ca.pem, cert: /c.pem, key: /k.pem, interface: internal"),
        (BY_ID, "cacert: /ca.pem, verify: False, cert: /both.pem, endpoint_type: adminURL"),
        (BY_ID, "insecure: true, verify: true, interface: admin, endpoint_type: internal"),
    ]);
}

#[test]
fn profiles_regions_anchors_and_secure_yaml() {
    let root = Root::new();
    root.write(
        "/home/.config/openstack/clouds-public.yaml",
        "public-clouds: {vendor: {auth: {auth_url: 'https://{region_name}.example/v3', user_domain_name: Vendor}, \
         interface: admin, regions: [north, {name: south, values: {cacert: /south.pem, auth: {project_id: p2}}}]}}",
    )
    .write(
        HERE,
        "shared: &shared {username: u, password: old, project_id: p1}\n\
         clouds: {c: {profile: vendor, interface: internal, auth: {<<: *shared, username: own}}}",
    )
    .write("/home/.config/openstack/secure.yml", "clouds: {c: {auth: {password: new}}}");
    assert_eq!(agree(&root, "c", "", &[])["auth-url"], "https://north.example/v3");
    assert_eq!(agree(&root, "c", "south", &[])["tenant-id"], "p2");
}

#[test]
fn the_first_file_of_the_search_wins() {
    let root = Root::new();
    let (named, xdg) = (root.path("/named.yaml"), root.path("/xdg"));
    let variables = [("XDG_CONFIG_HOME", xdg.to_str().unwrap()), ("OS_CLIENT_CONFIG_FILE", named.to_str().unwrap())];
    for (path, variables) in [
        ("/home/.config/openstack/clouds.json", &variables[..1]),
        ("/xdg/openstack/clouds.yaml", &variables[..1]),
        ("/home/work/clouds.yml", &variables[..1]),
        ("/named.yaml", &variables[..]),
    ] {
        let auth = serde_json::json!({"auth_url": "https://k.example/v3", "user_id": "u", "password": path, "project_id": "p"});
        root.write(path, serde_json::json!({"clouds": {"c": {"auth": auth}}}).to_string());
        assert_eq!(agree(&root, "c", "", variables)["password"], path);
    }
}

#[test]
fn the_environment() {
    let variables = "OS_AUTH_URL=https://k.example/v3 OS_USERNAME=u OS_PASSWORD=007 OS_TENANT_NAME=old OS_PROJECT_NAME=p \
        OS_USER_DOMAIN_ID=a OS_PROJECT_DOMAIN_NAME=B OS_PROJECT_ID= OS_REGION_NAME=One OS_CACERT=/ca.pem OS_INTERFACE=admin";
    let variables: Vec<_> = variables.split(' ').map(|pair| pair.split_once('=').unwrap()).collect();
    assert_eq!(agree(&Root::new(), "envvars", "One", &variables)["password"], "007");
}
