//! Whatever novanode writes, Go's gcfg reads back unchanged.

use crate::fixtures::{CLOUDS_PATH, FROM_CLOUDS, gcfg};
use crate::support::root::Root;
use fastrand::Rng;
use serde_json::json;

fn awkward(rng: &mut Rng) -> String {
    let pieces: Vec<&str> =
        "a|007| |\t|\n|\"|'|\\|\\n|\\\"|\\\n|#|;|=|[|]|$|%|`|é|雲|🔑|\u{1}|\u{7f}|\u{85}|\u{a0}|\u{2028}|\
        \u{feff}|\u{fffd}|\n[Global]\n|\nregion = injected\n|\"\n[Route]\n"
            .split('|')
            .collect();
    (0..rng.usize(1..9)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn awkward_values_in_sections_arrive_unchanged() {
    let (root, mut rng) = (Root::new(), Rng::with_seed(1));
    for _ in 0..50 {
        let names: Vec<String> = (0..100).map(|_| awkward(&mut rng)).collect();
        let (class, subnet) = (awkward(&mut rng).replace(char::is_control, "-"), awkward(&mut rng));
        let sections = json!({
            "Networking": {"public-network-name": names},
            "LoadBalancerClass": {&class: {"floating-subnet": subnet}},
        });
        root.config(&json!({"cloud-config": {"sections": sections}}).to_string());
        let read = gcfg(&root.run(&["cloud-config"]).exits(0).stdout).exits(0).json();
        assert_eq!(read["Networking"]["Public_network_name"], json!(names));
        assert_eq!(read["LoadBalancerClass"], json!({class: {"Floating_subnet": subnet}}));
        assert_eq!(read["Global"], json!(null));
    }
}

#[test]
fn awkward_passwords_arrive_unchanged_and_start_no_key() {
    let (root, mut rng) = (Root::with_credentials(FROM_CLOUDS), Rng::with_seed(2));
    for _ in 0..200 {
        let password = awkward(&mut rng);
        let auth = json!({"auth_url": "https://k.example", "user_id": "u", "project_id": "p", "password": password});
        root.write(CLOUDS_PATH, json!({"clouds": {"production": {"auth": auth}}}).to_string());
        let read = root.run(&["cloud-config"]).global();
        assert_eq!((&read["password"], read.len()), (&password, 4));
    }
}

#[test]
fn what_gcfg_cannot_carry_is_refused() {
    let root = Root::new();
    for (sections, cause) in [
        (r#"{Global: {password: "hunter2\r"}}"#, "carriage return"),
        (r#"{Global: {password: "hunter2\0"}}"#, "NUL"),
        ("{Global: {auth_url: x}}", "syntax error"),
        ("{'Global]': {region: x}}", "syntax error"),
        (r#"{LoadBalancerClass: {"a\nb": {subnet-id: x}}}"#, "control characters"),
    ] {
        root.config(&format!("cloud-config: {{sections: {sections}}}")).run(&["cloud-config"]).fails_with(cause);
    }
}

#[test]
fn a_typed_value_is_refused_exactly_when_go_would_refuse_it() {
    let root = Root::new();
    let numbers = "0|7|010|-3|+3|-0|0x1F|-0x1|0x|0x-1|0b1|1.5|1e3|ten|5s| 5|9223372036854775808|18446744073709551616";
    for (key, values) in [
        ("enabled", "true|FALSE|Yes|off|1|0|2|y|t|enabled|true "),
        ("max-shared-lb", numbers),
        ("monitor-max-retries", numbers),
        ("monitor-delay", "0|5|5s|-5s|+0|1m30s|1.5h|.5s|5.s|.s|s|1d|5 s|5S|1m30|2µs|1..2s|2562047h|2562048h"),
    ] {
        for value in values.split('|') {
            root.config(&format!("cloud-config: {{sections: {{LoadBalancer: {{{key}: '{value}'}}}}}}"));
            let go = gcfg(&format!("[LoadBalancer]\n{key} = \"{value}\"\n"));
            assert_eq!(root.run(&["cloud-config"]).status, go.status, "{key} = {value:?}: {}", go.stderr);
        }
    }
}
