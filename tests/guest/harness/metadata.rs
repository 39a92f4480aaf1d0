//! A mock of Nova's metadata service, on the standard addresses inside the test's own namespace.

use crate::support::http::{Reply, Request, Server};
use crate::support::network::{Network, TAP};
use crate::support::{INSTANCE, document, virtio_device};
use serde_json::{Value, json};
use std::net::SocketAddrV6;
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Content {
    document: String,
    user_data: Option<String>,
}

pub struct Metadata {
    content: Arc<Mutex<Content>>,
    /// None refuses connections.
    pub ipv4: Option<Server>,
    pub ipv6: Option<Server>,
}

impl Metadata {
    /// Listening on IPv4 only, as on most clouds.
    pub fn start(cut_off: &Network) -> Self {
        cut_off.ip(&format!("address add 169.254.169.254/32 dev {TAP}"));
        cut_off.ip(&format!("address add fe80::a9fe:a9fe/64 dev {TAP} nodad"));
        let mut metadata = Self { content: Arc::default(), ipv4: None, ipv6: None };
        metadata.describe(INSTANCE, &[]);
        metadata.listen_on_ipv4();
        metadata
    }

    pub fn describe(&self, uuid: &str, tagged: &[(&str, &str)]) {
        self.content.lock().unwrap().document = document(uuid, tagged).to_string();
    }

    /// Adds a tag on the local disk in this PCI slot.
    pub fn tag_local_disk(&self, tag: &str, slot: u8) {
        self.add_device(virtio_device(None, tag, slot.into()));
    }

    pub fn tag_network_card(&self, tag: &str, mac: &str) {
        self.add_device(json!({"type": "nic", "mac": mac, "bus": "pci", "address": "0000:00:1e.0", "tags": [tag]}));
    }

    fn add_device(&self, device: Value) {
        let mut content = self.content.lock().unwrap();
        let mut document: Value = serde_json::from_str(&content.document).unwrap();

        document["devices"].as_array_mut().unwrap().push(device);
        content.document = document.to_string();
    }

    pub fn offer_user_data(&self, text: &str) {
        self.content.lock().unwrap().user_data = Some(text.into());
    }

    pub fn listen_on_ipv4(&mut self) {
        self.ipv4 = Some(Server::at("169.254.169.254:80", self.replies()));
    }

    pub fn listen_on_ipv6(&mut self) {
        let scope = nix::net::if_::if_nametoindex(TAP).unwrap();
        self.ipv6 =
            Some(Server::at(SocketAddrV6::new("fe80::a9fe:a9fe".parse().unwrap(), 80, 0, scope), self.replies()));
    }

    /// Those to IPv4 for the path that novanode asks for. cloud-init asks for a dated one.
    pub fn novanodes_requests(&self) -> Vec<Request> {
        self.ipv4
            .iter()
            .flat_map(Server::requests)
            .filter(|request| request.path == "/openstack/latest/meta_data.json")
            .collect()
    }

    fn replies(&self) -> impl FnMut(&Request) -> Reply + use<> {
        let content = self.content.clone();
        move |request| {
            let content = content.lock().unwrap();
            match (&request.path.split('/').collect::<Vec<_>>()[..], &content.user_data) {
                (["", "openstack"], _) => Reply::new(200, "2012-08-10\n2018-08-27\nlatest"),
                (["", "openstack", _, "meta_data.json"], _) => Reply::new(200, &content.document),
                (["", "openstack", _, "user_data"], Some(user_data)) => Reply::new(200, user_data),
                _ => Reply::new(404, "<html>404 Not Found</html>"),
            }
        }
    }
}
