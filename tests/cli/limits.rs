//! The limits in docs/limits.md. Each run has a cap on its memory and CPU time, and is killed past it.

use crate::confined::Confined;
use crate::support::http::{Reply, Server};
use crate::support::node::CLOUD_CONF;
use crate::support::process::{Daemon, Finished, finish};
use crate::support::root::Root;
use crate::support::units::{KUBECONFIG, USER_ARGS};
use crate::support::{INSTANCE, document, eventually, volume_id};
use serde_json::json;
use std::fs::File;

const CONFIG: &str = "/etc/novanode/config.yaml";
const OVER_A_MEBIBYTE: &str = "larger than 1 MiB";

impl Root {
    fn capped(&self, line: &str) -> Finished {
        let line = line.replace("DRIVE", &format!("--config-drive {}", self.drive()));
        let finished = finish(self.command(&line.split(' ').collect::<Vec<_>>()).capped());
        assert!(
            (0..=4).contains(&finished.status),
            "`{line}` ended with {}: {:.500}",
            finished.status,
            finished.stderr
        );
        finished
    }

    /// Far more than the cap, and it takes no space.
    fn huge(&self, system_path: &str) -> &Self {
        File::create(self.write(system_path, "").path(system_path)).unwrap().set_len(4 << 30).unwrap();
        self
    }
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

/// A few hundred bytes that stand for ten to the power of `levels` values.
fn aliases(levels: usize) -> String {
    "a0: &a0 x\n".to_owned() + &numbered(levels, |n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(10)))
}

fn volumes(count: usize, settings: impl Fn(usize) -> String) -> String {
    "volumes:\n".to_owned()
        + &numbered(count, |n| format!("  v{n}: {{id: {}, {}}}\n", volume_id(n as u32), settings(n)))
}

#[test]
fn the_cap_is_in_force() {
    let limits = finish(std::process::Command::new("sh").args(["-c", "ulimit -d; ulimit -t"]).capped());
    assert_eq!(limits.stdout, "524288\n30\n");
}

#[test]
fn no_file_is_read_past_its_limit() {
    let etcd = volumes(1, |_| "mount: /data, format: if-blank".into());
    let credentials = |keys: &str| format!("cloud-config: {{credentials: {{{keys}}}}}");
    let record = "/var/lib/kubelet/plugins/kubernetes.io/csi/pv/a/vol_data.json";
    for (file, config, line, refusal) in [
        (CONFIG, "", "config check", OVER_A_MEBIBYTE),
        ("/run/novanode/volumes/v0.json", &etcd, "volume mount v0 --dry-run", OVER_A_MEBIBYTE),
        ("/run/novanode/kubelet-dirs.json", "", "udev relink", OVER_A_MEBIBYTE),
        ("/run/novanode/next-event-unit.json", "", "udev settle", OVER_A_MEBIBYTE),
        (
            "/var/lib/novanode/node-ip.json",
            "kubelet: {node-ip: 192.0.2.77}",
            "boot --timeout 0s DRIVE",
            OVER_A_MEBIBYTE,
        ),
        ("/etc/novanode/config.yaml.d/a.yaml", "", "config check", OVER_A_MEBIBYTE),
        ("/srv/drive/openstack/latest/meta_data.json", "", "provider-id DRIVE", OVER_A_MEBIBYTE),
        ("/run/novanode/plan.json", "", "gate check etcd.service", OVER_A_MEBIBYTE),
        ("/var/lib/novanode/volumes.json", &etcd, "volume mount v0 --dry-run", OVER_A_MEBIBYTE),
        ("/c.yaml", &credentials("clouds-yaml: /c.yaml"), "cloud-config", OVER_A_MEBIBYTE),
        ("/openrc", &credentials("openrc: /openrc"), "cloud-config", OVER_A_MEBIBYTE),
        (CLOUD_CONF, "", "boot DRIVE", OVER_A_MEBIBYTE),
        (CLOUD_CONF, "", "doctor DRIVE", OVER_A_MEBIBYTE),
        (KUBECONFIG, "", "doctor DRIVE", OVER_A_MEBIBYTE),
        (record, "", "doctor DRIVE", OVER_A_MEBIBYTE),
        ("/usr/lib/systemd/system/kubelet.service", "", "boot DRIVE", OVER_A_MEBIBYTE),
        (USER_ARGS, "", "boot DRIVE", OVER_A_MEBIBYTE),
        ("/var/lib/kubelet/config.yaml", "", "boot DRIVE", OVER_A_MEBIBYTE),
        ("/etc/rancher/k3s/config.yaml", "", "boot DRIVE", OVER_A_MEBIBYTE),
        ("/etc/fstab", &etcd, "volume mount v0 --dry-run", OVER_A_MEBIBYTE),
        ("/proc/self/mountinfo", "", "volume list", "larger than 64 MiB"),
    ] {
        let node = Root::instance();
        node.install_kubeadm().config(config).virtio("vdb", &volume_id(0));
        node.huge(file).capped(line).says(&format!("{file} is {refusal}"));
    }
}

#[test]
fn an_endless_standard_input_is_refused() {
    let node = Root::new();
    let mut command = node.command(&["config", "check", "--config", "/dev/stdin"]);
    finish(command.stdin(File::open("/dev/zero").unwrap()).capped()).exits(2).says(OVER_A_MEBIBYTE);

    let mut command = node.command(&["config", "check", "-"]);
    finish(command.stdin(File::open("/dev/zero").unwrap()).capped()).exits(2).says(OVER_A_MEBIBYTE);
}

#[test]
fn a_huge_mount_unit_is_not_adopted() {
    let node = Root::instance();
    let number = node.virtio("vdb", &volume_id(0)).number;
    node.shows_mount(&number, "/dev/vdb", "/data").huge("/etc/systemd/system/data.mount");

    node.capped("volume adopt /data --dry-run").says(&format!("data.mount is {OVER_A_MEBIBYTE}"));
}

#[test]
fn user_data_cannot_multiply_the_work() {
    let file =
        |n: usize, content: &str| format!("- {{path: /etc/novanode/config.yaml.d/{n}.yaml, content: {content}}}\n");
    let user_data = |files: String| format!("#cloud-config\nwrite_files:\n{files}");
    let anchored = format!("&c {}", json!(aliases(4)));

    for (content, said) in [
        (user_data(numbered(250, |n| file(n, if n == 0 { &anchored } else { "*c" }))), "too large"),
        (user_data(numbered(5000, |n| file(n, "''"))), "more than 256 files"),
    ] {
        let node = Root::new();
        node.write("/user-data", content)
            .capped(&format!("config check {}", node.typed("/user-data")))
            .exits(2)
            .says(said);
    }
}

#[test]
fn only_the_first_mistakes_are_looked_for() {
    let node = Root::new();
    node.config(&volumes(256, |_| numbered(30, |n| format!("unknown{n}: 1,"))));

    assert_eq!(node.capped("config check --json").exits(2).json()["mistakes"].as_array().unwrap().len(), 100);
}

/// These only say which services to hold, so the usual directories then count.
#[test]
fn another_services_huge_settings_are_passed_over() {
    for file in ["/etc/containerd/config.toml", "/etc/docker/daemon.json", "/etc/crio/crio.conf", "/etc/default/etcd"] {
        let node = Root::instance();
        node.config(&volumes(1, |_| "mount: /var/lib/etcd".into())).huge(file).capped("gate install").exits(0);
        node.capped("gate check etcd.service").exits(3).says("volume v0");
    }
}

#[test]
fn a_config_past_any_limit_is_refused() {
    for (config, refusal) in [
        (aliases(30), "too large"),
        (format!("a: [{}]", "a,".repeat(45_000)), "too large"),
        ("- ".repeat(100_000), "nested deeper than 32"),
        ("[".repeat(100_000), "not valid YAML"),
        ("[".repeat(250) + &":,".repeat(520_000), "more than 100000 of YAML's punctuation marks"),
        ("[".repeat(250) + &"? ".repeat(520_000), "more than 100000 of YAML's punctuation marks"),
        (format!("identity: {{timeout: {}s 1000ms}}", u64::MAX), "expected a duration"),
        (format!("%TAG ! {}\n---\n{}", "x".repeat(500_000), "- !a b\n".repeat(70_000)), "no %TAG"),
        (format!("? {}\n: 1", "k".repeat(1025)), "a key is longer than 1024"),
        (format!("region: {}", "r".repeat(4097)), "longer than 4 KiB"),
        (volumes(3000, |n| format!("mount: /srv/{n}")), "more than 256 volumes"),
        (
            volumes(1, |_| format!("binds: {{{}}}", numbered(15_000, |n| format!("b{n}: /{n},")))),
            "more than 1024 mount points",
        ),
        (volumes(1, |_| format!("options: [{}]", "ro,".repeat(65))), "more than 64 items"),
        (volumes(1, |_| format!("encryption: {{key-command: [{}]}}", "a,".repeat(65))), "more than 64 items"),
        (volumes(1, |_| format!("encryption: {{key-file: /{}}}", "k".repeat(4097))), "longer than 4 KiB"),
        (format!("volumes: {{a: {{local: {{model: {}}}, mount: /a}}}}", "m".repeat(4097)), "longer than 4 KiB"),
        (format!("identity: {{meta: [{}]}}", numbered(65, |n| format!("k{n},"))), "more than 64 items"),
        (format!("identity: {{meta: {}}}", "k".repeat(256)), "255"),
        ("kubelet: {node-ip: [10.0.0.0/8, 'fd00::/8', 10.1.0.0/16]}".into(), "node-ip"),
        (format!("identity: {{metadata-urls: [{}]}}", "'http://127.0.0.1',".repeat(65)), "more than 64 items"),
        (
            format!("cloud-config: {{sections: {{A: {{{}}}}}}}", numbered(513, |n| format!("k{n}: v,"))),
            "more than 512 values",
        ),
        (format!("# {}\na: [\n{}]", "x".repeat(1_000_000), "1,\n".repeat(200)), "not valid YAML"),
    ] {
        Root::new().config(&config).capped("config check").exits(2).says(refusal);
    }
}

#[test]
fn files_that_belong_together_share_their_limits() {
    let comment = format!("#{}\n", " ".repeat(600_000));
    for (pattern, line) in [
        ("/etc/novanode/config.yaml.d/N.yaml", "config check"),
        ("/etc/rancher/k3s/config.yaml.d/N.yaml", "boot DRIVE"),
        ("/etc/systemd/system/kubelet.service.d/N.conf", "boot DRIVE"),
        ("/etc/kubelet.d/N.conf", "boot DRIVE"),
        ("/etc/env.d/N", "boot DRIVE"),
    ] {
        let through_aliases = pattern.ends_with("yaml").then(|| (250, aliases(4), "too large"));
        let cases = [(257, String::new(), "more than 256 files"), (2, comment.clone(), "1 MiB together")];
        for (count, content, refusal) in cases.into_iter().chain(through_aliases) {
            let node = Root::instance();
            node.install_unit("kubelet.service", "/kubelet --config-dir=/etc/kubelet.d\nEnvironmentFile=/etc/env.d/*");
            (0..count).for_each(|n| _ = node.write(&pattern.replace('N', &n.to_string()), &content));
            assert_ne!(node.capped(line).says(refusal).status, 0, "{pattern}");
        }
    }
}

#[test]
fn udevs_helper_reads_no_more_of_the_config_than_its_limit() {
    let node = Root::instance();
    let disk = node.virtio("vdb", &volume_id(0));
    for number in 0..1000 {
        let path = format!("/etc/novanode/config.yaml.d/{number}.yaml");
        File::create(node.write(&path, "").path(&path)).unwrap().set_len(1 << 20).unwrap();
    }

    node.capped(&format!("udev identify {}", disk.devpath)).exits(0).says(&volume_id(0)[..20]);
}

#[test]
fn the_largest_config_is_stored_read_back_and_compared() {
    // Each volume lies inside the one before, as far as a path's length allows.
    let nested = |options: &str| {
        let binds = |n: usize| numbered(4, |bind| format!("b{bind}: /{}-{bind}{},", n / 64, "/d".repeat(n % 64)));
        volumes(256, |n| format!("options: {options}, binds: {{{}}}", binds(n)))
    };
    let node = Root::new();
    node.config(&nested("ro")).capped("config check").exits(0);
    let flat = |options: &str| volumes(256, |n| format!("options: {options}, mount: /srv/{n}"));
    node.config(&flat("ro")).capped("gate install").exits(0);
    node.capped("gate check kubelet.service").exits(3).says("volume v0 ");
    node.config(&flat("rw")).capped("boot --dry-run -v --timeout 0s").says("+          \"rw\"");
}

#[test]
fn a_plan_that_could_not_be_read_back_is_not_stored() {
    let node = Root::new();
    node.nova("gate install").exits(0);
    let options = format!("options: [&long {}, {}]", "o".repeat(4000), "*long,".repeat(60));
    node.config(&volumes(5, |_| options.clone()));
    node.keeps("/var", || node.capped("gate install").exits(1).says("could not be read again"));
}

#[test]
fn credentials_past_any_limit_are_refused() {
    for (kind, content, refusal) in [
        ("clouds-yaml", aliases(30), "too large"),
        ("clouds-yaml", "- ".repeat(100_000), "nested deeper than 32"),
        ("openrc", "#".repeat(65 << 10), "larger than 64 KiB"),
        ("openrc", "$(".repeat(30_000), "nested too deeply"),
        ("openrc", "{ ".repeat(16_000) + &"a\n".repeat(16_000), "nested too deeply"),
        ("openrc", format!("A=x\n{}OS_AUTH_URL=$A", "A=$A$A\n".repeat(9000)), "longer than 8 KiB"),
    ] {
        let node = Root::new();
        node.write("/login", content).config(&format!("cloud-config: {{credentials: {{{kind}: /login}}}}"));
        node.capped("cloud-config").exits(1).says(refusal);
    }
}

#[test]
fn a_metadata_answer_past_any_limit_is_refused() {
    let body = document(INSTANCE, &[]).to_string();
    let with_headers = |headers: String| format!("HTTP/1.1 200 OK\r\n{headers}\r\n{body}").into_bytes();
    let with_devices = |devices: serde_json::Value| json!({"uuid": INSTANCE, "devices": devices});
    for (reply, refusal) in [
        (Reply::Raw(with_headers(format!("A: {}\r\n", "x".repeat(4 << 20)))), "too large"),
        (Reply::Raw(with_headers("A: b\r\n".repeat(101))), "too large"),
        (Reply::new(200, body.clone() + &" ".repeat(1 << 20)), OVER_A_MEBIBYTE),
        (Reply::new(200, "[".repeat(1 << 20)), "recursion limit"),
        (Reply::new(200, with_devices(json!([{"type": "disk", "tags": vec!["t"; 200_000]}]))), "more than 1024 disks"),
        (Reply::new(200, with_devices(json!(vec![json!({"type": "disk"}); 1025]))), "more than 1024 disks"),
        (
            Reply::new(
                200,
                with_devices(json!([{"type": "nic", "mac": "fa:16:3e:00:00:01", "tags": vec!["t"; 1025]}])),
            ),
            "more than 1024",
        ),
    ] {
        let Reply::Raw(bytes) = reply else { unreachable!() };
        let server = Server::on_loopback(move |_| Reply::Raw(bytes.clone()));
        let node = Root::new();
        // Some of these count as passing faults, so the refusal shows in the log while it goes on asking.
        let (log, url) = (node.path("/log"), server.url());
        let _asking = Daemon::start(node.command(&["provider-id", "-v", "--metadata-url", &url]).capped(), &log);
        let verdict = |log: String| log.lines().find(|line| line.contains(&format!("{url}: "))).map(str::to_owned);
        let said = eventually("the answer is judged", || verdict(node.read("/log")));
        assert!(said.contains(refusal), "{said}");
    }
}

#[test]
fn an_api_answer_past_any_limit_is_refused() {
    for (body, refusal) in [
        (" ".repeat(33 << 20), "larger than 32 MiB"),
        (format!("[{}0]", "[0],".repeat(4 << 20)), "more than 1000000 values"),
        ("[".repeat(100_000), "not JSON"),
    ] {
        let (node, server) = (Root::instance(), Server::on_loopback(move |_| Reply::new(200, &body)));
        let kubeconfig = json!({
            "contexts": [{"context": {}}],
            "clusters": [{"cluster": {"server": server.url()}}],
            "users": [{"user": {"token": "t0ken"}}],
        });
        node.install_kubeadm().extra_args("--hostname-override=a").write(KUBECONFIG, kubeconfig.to_string());
        node.huge("/etc/hosts").capped("doctor DRIVE").says(refusal).says("/etc/hosts is larger than 1 MiB");
    }
}

#[test]
fn other_programs_files_cannot_multiply_the_work() {
    for (file, content, line, said) in [
        (KUBECONFIG, aliases(30), "doctor DRIVE", "it is not YAML"),
        (
            CLOUD_CONF,
            format!("[{}]\n{}", "s".repeat(500_000), "k\n".repeat(250_000)),
            "doctor DRIVE",
            "more than 2048 bytes",
        ),
        (CLOUD_CONF, format!("[Global]\n{}", "k_\n".repeat(300_000)), "doctor DRIVE", "more than 1024 settings"),
        (CLOUD_CONF, format!("[Global]\n{}=1", "k".repeat(100_000)), "doctor DRIVE", "an unknown key"),
        (
            "/etc/systemd/system/kubelet.service.d/a.conf",
            format!("[Service]\nEnvironment=A={}\nExecStart=/kubelet {}", "x".repeat(400_000), "$A ".repeat(100_000)),
            "boot DRIVE",
            "come to more than 1 MiB",
        ),
        (
            "/etc/rancher/k3s/config.yaml",
            numbered(20_000, |n| format!("k{}: v\n", n % 10_000)),
            "boot DRIVE",
            "zzz-novanode.yaml",
        ),
    ] {
        let node = Root::instance();
        node.install_kubeadm().write(file, content).capped(line).says(said);
    }
}

#[test]
fn the_most_mounts_that_a_kernel_allows_can_be_walked() {
    let node = Root::instance();
    node.virtio("vdb", &volume_id(0));
    let stack = numbered(100_000, |n| format!("{} {} 0:9 / /data rw - tmpfs a rw\n", n + 2, n + 1));
    node.write("/proc/self/mountinfo", format!("1 0 8:1 / / rw - ext4 /dev/root rw\n{stack}"));
    node.config(&volumes(1, |_| "mount: /data, format: if-blank".into()));
    node.capped("volume mount v0 --dry-run").exits(4).says("/data");
    node.remove("/proc").write("/etc/fstab", format!("a {} ext4\n", "/a".repeat(500_000)));
    node.capped("volume mount v0 --dry-run").exits(0).says("would make ext4");
}

#[test]
fn a_volume_with_a_great_many_mounts_is_listed() {
    let node = Root::new();
    let number = node.virtio("vdb", &volume_id(1)).number;
    let mount =
        |n| format!("{n} 1 {number} /{n} /var/lib/kubelet/pods/{n:036}/volume-subpaths/a/b/0 rw - ext4 /dev/vdb rw\n");
    node.write("/proc/self/mountinfo", numbered(1000, mount))
        .capped("volume list")
        .exits(0)
        .says("0999/volume-subpaths");
}
