//! Asking the metadata service.

use crate::support::http::{Reply, Server};
use crate::support::node::{ClosedPort, NODE_ENV, provider_id, service, side_by_side};
use crate::support::process::{Finished, finish};
use crate::support::root::Root;
use crate::support::{INSTANCE, OTHER_INSTANCE, as_on_a_drive, document};
use serde_json::json;
use std::time::Duration;

#[track_caller]
fn ask(url: &str, timeout: &str) -> Finished {
    Root::new().start(&format!("provider-id --metadata-url {url} --timeout {timeout}")).finish()
}

/// Gives these replies, and then the document.
fn recovering(failures: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) -> Server {
    let mut failures = failures.into_iter();
    Server::on_loopback(move |_| failures.next().unwrap_or_else(|| Reply::new(200, document(INSTANCE, &[]))))
}

#[test]
fn one_get_is_enough_even_for_boot() {
    let service = service(document(INSTANCE, &[]));
    Root::new().nova(&format!("boot --metadata-url {}/", service.url())).exits(0).says(INSTANCE);
    let requests = service.requests();
    assert_eq!(requests.len(), 1);
    assert!(requests[0].head.starts_with("GET /openstack/latest/meta_data.json HTTP/1.1"), "{requests:?}");
}

#[test]
fn proxy_variables_are_ignored() {
    let (proxy, service) = (service(document(OTHER_INSTANCE, &[])), service(document(INSTANCE, &[])));
    let variables = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].map(|name| (name, proxy.url()));
    let node = Root::new();
    finish(node.command(&["provider-id", "--metadata-url", &service.url()]).envs(variables))
        .prints(&provider_id(INSTANCE));
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_host_name_is_resolved_by_the_roots_own_hosts_file() {
    let (node, service) = (Root::new(), service(document(INSTANCE, &[])));
    let authority = format!("metadata.invalid:{}", service.address.port());
    node.write("/etc/hosts", "127.0.0.1 metadata.invalid\n");

    node.nova(&format!("provider-id --timeout 10s --metadata-url http://{authority}")).prints(&provider_id(INSTANCE));

    let head = service.requests()[0].head.to_lowercase();
    assert!(head.contains(&format!("host: {authority}")), "{head}");
}

#[test]
fn a_host_name_that_does_not_resolve_is_found_once_it_does() {
    let (node, service) = (Root::new(), service(document(INSTANCE, &[])));
    let url = format!("http://metadata.invalid:{}", service.address.port());

    let waiting = node.start(&format!("provider-id --timeout forever --metadata-url {url}"));
    let waiting = waiting.waits_saying("cannot resolve metadata.invalid");
    node.write("/etc/hosts", "127.0.0.1 metadata.invalid\n");

    waiting.finish().exits(0).says(&provider_id(INSTANCE));
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = service(document(OTHER_INSTANCE, &[]));
    let redirect = format!("HTTP/1.1 302 Found\r\nLocation: {}/\r\nContent-Length: 0\r\n\r\n", elsewhere.url());
    let service = Server::on_loopback(move |_| Reply::Raw(redirect.clone().into()));
    ask(&service.url(), "2s").exits(3).says("302");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_service_that_refuses_connections_is_found_once_it_is_up() {
    let (node, port) = (Root::new(), ClosedPort::new());
    let waiting = node.start(&format!("provider-id --timeout forever --metadata-url {}", port.url()));
    let waiting = waiting.waits_saying("refused");
    let _service = Server::at(port.address, |_| Reply::new(200, document(INSTANCE, &[])));
    waiting.finish().exits(0).says(&provider_id(INSTANCE));
}

#[test]
fn passing_faults_are_retried() {
    let other = document(OTHER_INSTANCE, &[]).to_string();
    let mut failures: Vec<Reply> = [404, 429, 500, 502, 503, 504].map(|status| Reply::new(status, &other)).into();
    failures.extend([
        Reply::new(200, "<html><body>Please wait</body></html>"),
        Reply::new(200, &other[..60]),
        Reply::new(200, ""),
        Reply::Raw(format!("HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n{other}").into()),
        Reply::Raw(Vec::new()),
    ]);
    side_by_side(failures, |failure| {
        let service = recovering([failure]);
        ask(&service.url(), "forever").exits(0).says(&provider_id(INSTANCE));
        assert_eq!(service.requests().len(), 2);
    });
}

#[test]
fn two_failing_addresses_together_get_fewer_than_five_requests_in_ten_seconds() {
    let services = [(); 2].map(|()| recovering([429, 429].map(|status| Reply::new(status, ""))));
    ask(&format!("{} --metadata-url {}", services[0].url(), services[1].url()), "forever").exits(0);
    let mut times: Vec<_> = services.iter().flat_map(Server::requests).map(|request| request.at).collect();
    times.sort();
    assert!(times[4] - times[0] > Duration::from_secs(10), "{times:?}");
}

#[test]
fn a_request_that_hangs_is_sent_again() {
    ask(&recovering([Reply::Hang]).url(), "8s").exits(0).says(&provider_id(INSTANCE));
}

#[test]
fn dead_addresses_do_not_hold_up_a_live_one() {
    let (closed, silent) = (ClosedPort::new(), Server::on_loopback(|_| Reply::Hang));
    let live = service(document(INSTANCE, &[]));
    let urls = [closed.url(), silent.url(), live.url()].join(" --metadata-url ");
    ask(&urls, "forever").exits(0).says(&provider_id(INSTANCE)).never_says("timed out");
}

#[test]
fn at_the_deadline_each_source_has_its_say() {
    let (closed, silent) = (ClosedPort::new(), Server::on_loopback(|_| Reply::Hang));
    let busy = Server::on_loopback(|_| Reply::new(503, ""));
    let node = Root::new();
    node.config(&format!("identity: {{metadata-urls: [{}, {}, {}]}}", closed.url(), busy.url(), silent.url()));
    let finished = node.nova("-q provider-id --timeout 2s").exits(3);
    assert_eq!(finished.stdout, "");
    finished
        .says("config drive: no usable drive")
        .says(&format!("{}: Connection refused", closed.url()))
        .says(&format!("{}: HTTP 503", busy.url()))
        .says(&silent.url())
        .says("saved: ")
        .says("dmi: ");
}

#[test]
fn no_default_address_is_asked_under_a_scratch_root() {
    Root::new().nova("provider-id --timeout 1s").exits(3).says("--root allows no default address");
}

#[test]
fn a_document_with_only_a_uuid_will_do() {
    for body in [json!({"uuid": INSTANCE.to_uppercase()}), json!({"uuid": INSTANCE, "name": 7, "devices": "none"})] {
        let (node, service) = (Root::new(), service(body));
        node.nova(&format!("boot --metadata-url {}", service.url())).exits(0);
        assert_eq!(node.variable("NOVANODE_PROVIDER_ID"), provider_id(INSTANCE));
        assert_eq!(node.variable("NOVANODE_NAME"), "");
    }
}

#[test]
fn what_is_not_an_instance_uuid_is_never_written() {
    let zeros = "00000000-0000-0000-0000-000000000000";
    let texts = ["", "i-0000002a", zeros, &INSTANCE[..35], &INSTANCE.replace('-', ""), &format!("{INSTANCE}\nX=1")];
    let uuids = texts.map(Into::into).into_iter().chain([json!(null), json!(42), json!([INSTANCE])]);
    side_by_side(uuids, |uuid| {
        let (node, service) = (Root::new(), service(json!({"uuid": uuid, "instance-id": INSTANCE})));
        node.nova(&format!("boot --timeout 2s --metadata-url {}", service.url())).exits(3).says("uuid");
        assert!(!node.has(NODE_ENV));
    });
}

#[test]
fn a_document_over_a_mebibyte_is_refused_with_or_without_a_length() {
    let body = json!({"uuid": INSTANCE, "padding": "x".repeat(1 << 20)});
    for reply in [Reply::new(200, &body), Reply::Raw(format!("HTTP/1.1 200 OK\r\n\r\n{body}").into())] {
        ask(&recovering([reply]).url(), "forever").exits(3).says("1 MiB");
    }
}

#[test]
fn the_admin_password_is_neither_shown_nor_kept() {
    let whole = as_on_a_drive(&document(INSTANCE, &[]));
    let (password, text) = (whole["admin_pass"].as_str().unwrap(), whole.to_string());
    let bodies = [text.clone(), text[..text.len() - 1].into(), text.replace(INSTANCE, "i-2a"), format!("<{text}")];
    side_by_side(bodies, |body| {
        let (node, service) = (Root::new(), Server::on_loopback(move |_| Reply::new(200, &body)));
        for command in ["identity --json", "boot --dry-run", "boot --json"] {
            node.nova(&format!("-v {command} --timeout 500ms --metadata-url {}", service.url())).never_says(password);
        }
        assert!(!service.requests().is_empty());
        assert!(node.files("/").values().all(|file| !file.text.contains(password)));
    });
}
