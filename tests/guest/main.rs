#[path = "../support/mod.rs"]
mod support;
#[test]
fn cluster() {
    let network = support::network::Network::enter();
    let dir = tempfile::tempdir().unwrap();
    let mut cluster = support::cluster::Cluster::start(&network, dir.path());
    cluster.accept_joins();
    println!("{:?}", cluster.kubectl(&["get", "cm", "-A"]));
}
