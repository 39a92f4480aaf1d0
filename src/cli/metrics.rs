//! The node's status in Prometheus's text format. The names and labels are public; docs/status.md lists them.

use crate::commands::status::{NodeStatus, ServiceState};
use crate::exit::Exit;
use crate::text::joined;

/// Each has a sample for every volume, so that a state which has passed reads as 0 and does not just go missing.
const VOLUME_STATES: [&str; 7] = ["waiting", "retrying", "mounted", "linked", "refused", "unmounted", "broken"];
const CONFIG_STATES: [&str; 4] = ["applied", "edited", "waiting", "broken"];

/// The text so far. Every metric is a gauge.
#[derive(Default)]
struct Metrics {
    text: String,
    /// The metric that samples are added to.
    name: &'static str,
}

/// The metrics of a node. One whose status could not be read says only that it is not ready.
pub fn render(status: Option<&NodeStatus>) -> String {
    let mut metrics = Metrics::default();

    metrics.begin("ready", "Whether the node has all that its services need.");
    metrics.flag(&[], status.is_some_and(|status| status.ready));

    metrics.begin("needs_attention", "Whether a person has to act before the node can be ready.");
    metrics.flag(&[], status.is_none_or(|status| status.exit() > Some(Exit::NotYet)));

    if let Some(status) = status {
        add_node(&mut metrics, status);
        add_volumes(&mut metrics, status);
        add_services(&mut metrics, status);
    }
    metrics.text
}

fn add_node(metrics: &mut Metrics, status: &NodeStatus) {
    // Not `instance`, which is Prometheus's own label.
    let instance = status.instance.map(|uuid| uuid.to_string()).unwrap_or_default();
    metrics.begin("info", "The release of novanode, and the UUID of the Nova instance.");
    metrics.flag(&[("version", env!("CARGO_PKG_VERSION")), ("instance_id", &instance)], true);

    metrics.begin("config_state", "Which state the config is in.");
    for state in CONFIG_STATES {
        metrics.flag(&[("state", state)], status.config.state == state);
    }

    metrics.begin("identity_known", "Whether novanode knows which instance this is.");
    metrics.flag(&[], status.instance.is_some());

    if let Some(node_ip) = &status.node_ip {
        metrics.begin("node_ip_known", "Whether the kubelet has the node IP that the config asks for.");
        metrics.flag(&[], node_ip.reason.is_none());
    }
}

fn add_volumes(metrics: &mut Metrics, status: &NodeStatus) {
    metrics.begin("volume_state", "Which state a declared volume is in.");
    for volume in &status.volumes {
        for state in VOLUME_STATES {
            metrics.flag(&[("volume", &volume.name), ("state", state)], volume.part.state == state);
        }
    }

    metrics.begin("volume_problem", "Why a volume is not in place, by the code that status shows.");
    for volume in &status.volumes {
        if let Some(reason) = volume.part.reason {
            metrics.flag(&[("volume", &volume.name), ("reason", &reason.to_string())], true);
        }
    }
}

fn add_services(metrics: &mut Metrics, status: &NodeStatus) {
    let kinds = [
        ("service_held", "Whether novanode keeps a service from starting.", ServiceState::Held),
        ("service_at_risk", "Whether a service runs without something that it needs.", ServiceState::Running),
    ];

    for (name, help, state) in kinds {
        metrics.begin(name, help);
        for unit in &status.gated_units {
            let is_so = status.services.iter().any(|service| service.unit == *unit && service.state == state);
            metrics.flag(&[("unit", unit)], is_so);
        }
    }
}

impl Metrics {
    fn begin(&mut self, name: &'static str, help: &str) {
        self.name = name;
        self.text += &format!("# HELP novanode_{name} {help}\n# TYPE novanode_{name} gauge\n");
    }

    fn flag(&mut self, labels: &[(&str, &str)], is_on: bool) {
        let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let pairs = joined(labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))), ",");
        let labels = if labels.is_empty() { pairs } else { format!("{{{pairs}}}") };

        self.text += &format!("novanode_{}{labels} {}\n", self.name, u8::from(is_on));
    }
}
