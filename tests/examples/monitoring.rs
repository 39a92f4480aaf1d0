//! The metrics and the alert rules under the real promtool and node_exporter.

use crate::example::{documents, fetched, path};
use crate::support::network::Network;
use crate::support::process::{Daemon, finish, tool};
use crate::support::root::Root;
use crate::support::{eventually, volume_id};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

const ALERTS: &str = "docs/examples/alerts.yaml";
const METRICS: &str = "/textfiles/novanode.prom";
const ETCD: &str = "/var/lib/etcd";

fn program(network: &Network, name: &str) -> Command {
    tool(fetched(network, &format!("prometheus/usr/bin/{name}")).to_str().unwrap())
}

/// A kubeadm node with this config applied.
fn node_with(config: &str) -> Root {
    let node = Root::instance();
    node.install_kubeadm().config(config).boot("--timeout 500ms");
    node
}

fn waiting_node() -> Root {
    node_with(&format!(
        "{{kubelet: {{node-ip: 203.0.113.0/24}}, volumes: {{etcd: {{id: {}, mount: {ETCD}, wait: 0}}}}}}",
        volume_id(1)
    ))
}

fn write_metrics(node: &Root) {
    node.nova(&format!("status --prometheus --output {}", node.typed(METRICS))).exits(0);
}

/// The samples that node_exporter serves from the node's file.
fn served(network: &Network, node: &Root) -> String {
    write_metrics(node);
    let mut exporter = program(network, "prometheus-node-exporter");
    exporter.args(["--web.listen-address=127.0.0.1:9100", "--collector.disable-defaults", "--collector.textfile"]);
    let _exporter =
        Daemon::start(exporter.arg("--collector.textfile.directory").arg(node.path("/textfiles")), &node.path("/log"));

    let fetch = || finish(tool("curl").args(["--silent", "--noproxy", "*", "http://127.0.0.1:9100/metrics"]));
    let page = eventually("node_exporter answers", || Some(fetch()).filter(|answer| answer.status == 0)).stdout;
    assert!(page.contains("\nnode_textfile_scrape_error 0\n"), "{page}");

    let is_ours = |line: &&str| line.starts_with("novanode_") || line.starts_with("node_textfile_mtime");
    page.lines().filter(is_ours).map(|line| format!("{line}\n")).collect()
}

/// Asserts which alerts are firing after a node has served these samples for so many minutes.
fn assert_firing(network: &Network, samples: &str, minutes: u32, expected: &[&str]) {
    let mut series = Vec::new();
    for (name, value) in samples.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        // promtool's clock starts at 0, and so the file's time goes with it unless the test has fixed that.
        let values = match value {
            "stuck" => format!("0+0x{minutes}"),
            _ if name.starts_with("node_textfile_mtime") => format!("0+60x{minutes}"),
            _ => format!("{value}+0x{minutes}"),
        };
        series.push(json!({"series": name, "values": values}));
    }

    let firing: Vec<Value> =
        expected.iter().map(|name| json!({"labels": format!("{{alertname=\"{name}\"}}"), "value": 1})).collect();
    let check = json!({
        "expr": "group by (alertname) (ALERTS{alertstate=\"firing\"})", "eval_time": format!("{minutes}m"), "exp_samples": firing,
    });
    let scratch = Root::new();
    let test = json!({"interval": "1m", "input_series": series, "promql_expr_test": [check]});
    scratch.write("test.yaml", json!({"rule_files": [path(ALERTS)], "tests": [test]}).to_string());

    finish(program(network, "promtool").args(["test", "rules"]).arg(scratch.path("test.yaml"))).exits(0);
}

#[test]
fn promtool_accepts_the_metrics_and_the_rules() {
    let network = Network::enter();
    let lint = |node: &Root| {
        finish(program(&network, "promtool").args(["check", "metrics"]).stdin(File::open(node.path(METRICS)).unwrap()))
    };

    for node in [Root::new(), node_with("volumes: {}"), node_with("broken"), waiting_node()] {
        write_metrics(&node);
        lint(&node).exits(0);
    }
    lint(Root::new().write(METRICS, "novanode_ready yes\n")).exits(1);
    finish(program(&network, "promtool").args(["check", "rules"]).arg(path(ALERTS))).exits(0);
}

#[test]
fn node_exporter_serves_each_documented_metric() {
    let network = Network::enter();
    let served = served(&network, &waiting_node());

    let names: BTreeSet<&str> = served.lines().filter_map(|line| line.split(['{', ' ']).next()).collect();
    let page = fs::read_to_string(path("docs/status.md")).unwrap();
    let documented =
        page.lines().filter(|row| row.starts_with("| `novanode_")).filter_map(|row| row.split(['`', '{']).nth(1));
    assert_eq!(names, documented.chain(["node_textfile_mtime_seconds"]).collect());
}

#[test]
fn each_alert_fires_on_what_node_exporter_serves_and_not_before_its_time() {
    let network = Network::enter();
    let ready = served(&network, &node_with("volumes: {}"));
    let waiting = served(&network, &waiting_node());
    let broken_config = served(&network, node_with("volumes: {}").config("broken"));
    let edited = served(&network, node_with("volumes: {}").config("region: Two"));

    // Nothing is mounted or running under `--root`, so these samples are changed by hand. A guest serves the real ones.
    let with = |samples: &str, start: &str, value: &str| {
        let line = samples.lines().find(|line| line.starts_with(start)).expect(start);
        samples.replace(line, &format!("{} {value}", line.rsplit_once(' ').unwrap().0))
    };
    let broken = with(&waiting, "novanode_volume_state{state=\"broken\"", "1");
    let at_risk = with(&ready, "novanode_service_at_risk", "1");
    let stale = with(&ready, "node_textfile_mtime", "stuck");

    let cases: [(&str, u32, &[&str]); 9] = [
        (&ready, 1500, &[]),
        (&waiting, 9, &[]),
        (&waiting, 16, &["NovanodeServiceHeld", "NovanodeNotReady"]),
        (&broken_config, 16, &["NovanodeNeedsAttention"]),
        (&edited, 1400, &[]),
        (&edited, 1500, &["NovanodeConfigNotApplied"]),
        (&broken, 1, &["NovanodeVolumeBroken"]),
        (&at_risk, 3, &["NovanodeServiceAtRisk"]),
        (&stale, 11, &["NovanodeMetricsStale"]),
    ];
    for (samples, minutes, expected) in cases {
        assert_firing(&network, samples, minutes, expected);
    }

    let rules = documents(&fs::read_to_string(path(ALERTS)).unwrap()).remove(0);
    for rule in rules["groups"][0]["rules"].as_array().unwrap() {
        assert!(cases.iter().any(|(_, _, fired)| fired.contains(&rule["alert"].as_str().unwrap())), "{rule}");
    }
}

#[test]
fn the_problem_detectors_command_answers_as_a_plugin_must() {
    let config: Value =
        serde_json::from_slice(&fs::read(path("docs/examples/node-problem-detector.json")).unwrap()).unwrap();
    let rule = &config["rules"][0];
    assert_eq!(rule["condition"], config["conditions"][0]["type"]);
    let arguments: Vec<&str> = rule["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();

    let _network = Network::enter();
    node_with("volumes: {}").run(&arguments).prints("ready");
    let line = waiting_node().run(&arguments).exits(1).stdout;
    assert!(line.len() as u64 <= config["pluginConfig"]["max_output_length"].as_u64().unwrap(), "{line}");
}
