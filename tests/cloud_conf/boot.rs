//! Credentials at `boot`.

use crate::fixtures::{CLOUDS, CLOUDS_PATH, FROM_CLOUDS, PROMPTING, SECRET, global, production};
use crate::support::process::{Finished, run, tool};
use crate::support::root::Root;
use crate::support::{INSTANCE, document};
use std::os::unix::fs::MetadataExt;

const CLOUD_CONF: &str = "/etc/kubernetes/cloud.conf";

fn node(more: &str) -> Root {
    let root = Root::new();
    root.config(&format!("cloud-config: {{credentials: {{{FROM_CLOUDS}}}, {more}}}")).write(CLOUDS_PATH, CLOUDS);
    root.write("/drive/openstack/latest/meta_data.json", document(INSTANCE, &[]).to_string());
    root
}

/// As talkative as it gets.
fn boot(root: &Root, options: &[&str]) -> Finished {
    let drive = root.path("/drive");
    root.run(&[&["boot", "-v", "--config-drive", drive.to_str().unwrap()], options].concat()).keeps_the_secret()
}

#[test]
fn every_path_gets_the_login_and_nothing_else_does() {
    let paths = ["/etc/config/cloud.conf", "/etc/kubernetes/cloud-config"];
    let root = node(&format!("paths: {paths:?}, mode: 0640, owner: '0:1001'"));
    boot(&root, &["--dry-run"]).exits(0).says("+password = \"********\"");
    boot(&root, &[]).exits(0);
    for path in paths {
        let metadata = root.path(path).metadata().unwrap();
        assert_eq!((global(&root.read(path)), metadata.mode() & 0o777, metadata.gid()), (production(), 0o640, 1001));
    }
    let holders = run(tool("grep").args(["-rl", SECRET, "."]).current_dir(root.path("/")));
    let mut holders: Vec<&str> = holders.lines().map(|path| &path[1..]).collect();
    holders.sort();
    assert_eq!(holders, [paths[0], paths[1], CLOUDS_PATH]);
    assert_eq!(boot(&root, &["--json"]).exits(0).json()["changed"], false);
}

#[test]
fn a_new_password_is_a_change_that_shows_neither() {
    let root = node("");
    boot(&root, &[]).exits(0);
    root.write(CLOUDS_PATH, CLOUDS.replace("hunter2 #;", "hunter2-new"));
    assert_eq!(boot(&root, &["--dry-run", "--json"]).exits(0).json()["changed"], true);
    boot(&root, &[]).exits(0);
    assert_eq!(global(&root.read(CLOUD_CONF))["password"], "hunter2-new");
    boot(root.config(""), &["--dry-run"]).exits(0).says("-password = \"********\"");
    boot(&root, &[]).exits(0);
    assert!(!root.read(CLOUD_CONF).contains(SECRET));
}

#[test]
fn broken_credentials_keep_the_old_file_and_stop_nothing_else() {
    let root = node("");
    boot(&root, &[]).exits(0);
    let before = root.read(CLOUD_CONF);
    root.write("/openrc", PROMPTING).write("/password", SECRET);
    for (credentials, cause) in [
        ("clouds-yaml: /gone.yaml", "does not exist"),
        ("openrc: /openrc, password-file: /gone", "/gone does not exist"),
        ("openrc: /openrc, password-file: /password", "is \"RegionOne\", but the config's region is \"Two\""),
    ] {
        std::fs::remove_dir_all(root.path("/run")).unwrap();
        root.config(&format!(
            "region: Two\nkubelet: {{flavor: config-dir, regional-provider-id: true}}\ncloud-config: {{credentials: {{{credentials}}}}}"
        ));
        boot(&root, &[]).exits(1).says(cause).says("kubelet.conf.d");
        assert_eq!(root.read(CLOUD_CONF), before);
        assert!(root.read("/run/novanode/node.env").contains(&format!("openstack://Two/{INSTANCE}")));
    }
}

#[test]
fn boot_warns_of_what_would_fail_or_leak_later() {
    let root = node("mode: '0644', sections: {Route: {routerid: r}}");
    root.write(CLOUDS_PATH, CLOUDS.replace("verify: true", "cacert: /etc/cacert/ca.pem"));
    boot(&root, &[]).exits(0).says("\"router-id\"").says("every user").says("/etc/cacert/ca.pem is not on this node");
}

#[test]
fn somebody_elses_file_is_checked_for_the_region() {
    let root = node("");
    root.config("region: RegionOne\nkubelet: {regional-provider-id: true}");
    root.write(CLOUD_CONF, "[Global]\npassword = hunter2\nregion = regionone ; theirs\n");
    boot(&root, &[]).exits(0).says("\"regionone\"").says("OCCM would reject");
    root.write(CLOUD_CONF, "[global]\r\nRegion=\"RegionOne\"\r\n[Global \"other\"]\r\nregion = Two\r\n");
    assert!(!boot(&root, &[]).exits(0).stderr.contains("warning"));
}
