//! One node with one pod and its volume, on which all three views agree until a test changes one.

use crate::keystone::{AUTH_URL, PASSWORD, SECRET};
use crate::kubernetes::{self, url_of};
use crate::nova_cinder;
use crate::support::disks::Disk;
use crate::support::node::{CLOUD_CONF, provider_id};
use crate::support::process::{Finished, finish, run, tool};
use crate::support::root::Root;
use crate::support::units::{EXTERNAL, KUBECONFIG};
use crate::support::{document, eventually, volume_id};
use crate::world::World;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::fs;
use std::sync::atomic::{AtomicU32, Ordering};

pub const DRIVER: &str = "cinder.csi.openstack.org";
pub const ZONE_LABEL: &str = "topology.cinder.csi.openstack.org/zone";
pub const STAGING: &str = "/var/lib/kubelet/plugins/kubernetes.io/csi/cinder.csi.openstack.org/9f2c/globalmount";
pub const PUBLISHED: &str = "/var/lib/kubelet/pods/51d0/volumes/kubernetes.io~csi/pvc-7/mount";
pub const CLOUDS: &str = "/etc/openstack/clouds.yaml";
pub const CA_FILE: &str = "/etc/openstack/ca.crt";
pub const GIB: u64 = 1 << 30;
/// As the kernel numbers the second disk of a scratch root.
pub const VDB: &str = "254:1";

/// Null stands for one that does not exist.
pub struct Objects {
    pub node: Value,
    pub csi_node: Value,
    pub volume: Value,
    pub claim: Value,
    pub pod: Value,
    pub attachment: Value,
}

pub struct Scene {
    pub world: &'static World,
    pub root: Root,
    /// Of the Node and the server.
    pub name: String,
    pub instance: String,
    pub volume: String,
    pub objects: Objects,
}

pub fn listing(volume: &str) -> Value {
    json!({"volumesAttached": [{"name": format!("kubernetes.io/csi/{DRIVER}^{volume}"), "devicePath": ""}]})
}

impl Objects {
    fn new(number: u32, node: &str, instance: &str, id: &str) -> Self {
        let object = |kind: &str, name: &str, spec: Value, status: Value| {
            let group = if ["CSINode", "VolumeAttachment"].contains(&kind) { "storage.k8s.io/v1" } else { "v1" };
            let namespace = ["Pod", "PersistentVolumeClaim"].contains(&kind).then_some("default");
            let metadata = json!({"name": name, "namespace": namespace});
            json!({"apiVersion": group, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
        };
        let (volume, pod) = (format!("pvc-{number}"), format!("db-{number}"));
        let (claim, modes, size) = (format!("{pod}-data"), ["ReadWriteOnce"], json!({"storage": "1Gi"}));
        let zone = json!({"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": ["zone-a"]}]});
        let volume_spec = json!({
            "accessModes": modes, "capacity": size, "claimRef": {"namespace": "default", "name": claim},
            "csi": {"driver": DRIVER, "volumeHandle": id}, "nodeAffinity": {"required": {"nodeSelectorTerms": [zone]}},
        });
        let claim_spec = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": volume});
        let pod_spec = json!({
            "nodeName": node,
            "containers": [{"name": "db", "image": "db", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
        });
        let digest: String = Sha256::digest(format!("{id}{DRIVER}{node}")).iter().map(|b| format!("{b:02x}")).collect();
        let attacher = json!({"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume}});
        let attached = json!({"attached": true, "attachmentMetadata": {"DevicePath": "/dev/vdb"}});
        let mut objects = Self {
            node: object("Node", node, json!({"providerID": provider_id(instance)}), listing(id)),
            csi_node: object("CSINode", node, json!({"drivers": [{"name": DRIVER, "nodeID": instance}]}), Value::Null),
            volume: object("PersistentVolume", &volume, volume_spec, Value::Null),
            claim: object("PersistentVolumeClaim", &claim, claim_spec, Value::Null),
            pod: object("Pod", &pod, pod_spec, Value::Null),
            attachment: object("VolumeAttachment", &format!("csi-{digest}"), attacher, attached),
        };
        objects.node["metadata"]["labels"] = json!({ZONE_LABEL: "zone-a", "node.kubernetes.io/instance-type": "m1"});
        objects
    }
}

impl Scene {
    /// The healthy twin of whatever a test does to it next.
    #[track_caller]
    pub fn healthy() -> Self {
        let scene = Self::with(|_| {});
        scene.doctor("--cloud").finds_no_fault().has_no_note();
        scene
    }

    /// For what the API server does not let anyone change later.
    pub fn with(change: impl FnOnce(&mut Objects)) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let (name, instance) = (format!("node-{number}"), format!("8a6f1c3e-52b7-4d09-b1e4-7c9d0f2a{number:04x}"));
        let (volume, world, root) = (volume_id(number), World::enter(), Root::new());
        let mut objects = Objects::new(number, &name, &instance, &volume);
        change(&mut objects);
        let scene = Self { world, root, name, instance, volume, objects };
        scene.set_up_node();
        scene.join_cluster();
        scene.name_server(&scene.name).nova_attaches(Some("/dev/vdb")).cinder_says(
            "in-use",
            &[&scene.instance],
            json!({}),
        );
        scene
    }

    /// A node whose volume no pod wants. Instead it was attached with the tag `etcd`, by which the config declares it.
    pub fn with_tagged_volume() -> Self {
        let scene = Self::with(|objects| {
            objects.node["status"]["volumesAttached"] = Value::Null;
            [objects.volume, objects.claim, objects.pod, objects.attachment] = Default::default();
        });
        let root = &scene.unstage().nova_attachment_has("tag", "etcd".into()).root;

        root.write("/etc/novanode/config.yaml.d/etcd.yaml", "volumes: {etcd: {tag: etcd, mount: /var/lib/etcd}}");
        root.drive_says(&document(&scene.instance, &[(&scene.volume, "etcd")])).reboot().boot("").exits(0);
        scene.mount(&[(VDB, "/", "/var/lib/etcd")]).doctor("--cloud").finds_no_fault();
        scene
    }

    fn set_up_node(&self) {
        let root = &self.root;
        root.nova_firmware(&self.instance).install_kubeadm().install_unit("novanode.service", "/usr/bin/novanode boot");
        root.write("/usr/lib/udev/rules.d/62-novanode.rules", include_str!("../../udev-rules/62-novanode.rules"));
        root.write("/etc/hosts", "127.0.0.1 keystone.test\n").write(CA_FILE, &self.world.keystone.authority);
        root.config(&format!("cloud-config: {{credentials: {{clouds-yaml: {CLOUDS}}}}}"));
        self.name_server(&self.name).write_cloud_conf(json!({}));
        self.run_kubelet(&[EXTERNAL, &format!("--provider-id={}", provider_id(&self.instance))]);
        root.virtio("vda", "").sized(GIB);
        self.format(&root.virtio("vdb", &self.volume).sized(GIB));
        self.link(&format!("by-id/virtio-{:.20}", self.volume), "vdb");
        self.link(&format!("openstack/by-volume/{:.20}", self.volume), "vdb");
        for dir in [STAGING, PUBLISHED] {
            root.csi_record(
                dir.strip_prefix("/var/lib/kubelet/").unwrap().rsplit_once('/').unwrap().0,
                DRIVER,
                &self.volume,
            );
            fs::create_dir_all(root.path(dir)).unwrap();
        }
        self.mount(&[(VDB, "/", STAGING), (VDB, "/", PUBLISHED)]);
    }

    fn join_cluster(&self) {
        let (kubernetes, Objects { node, csi_node, volume, claim, pod, attachment }) =
            (&self.world.kubernetes, &self.objects);
        let kubeconfig = kubernetes.kubeconfig_of(&self.name);
        self.root.write(KUBECONFIG, &kubeconfig);
        let exists = |object: &&Value| !object.is_null();
        [node, csi_node, volume, claim, pod, attachment].into_iter().filter(exists).for_each(|o| kubernetes.create(o));
        // The authorizer learns a moment later what this node may read.
        let as_node = kubernetes::client(&kubeconfig);
        for object in [volume, claim, attachment].into_iter().filter(exists) {
            eventually("the node has its rights", || as_node.get(url_of(object)).send().ok()?.error_for_status().ok());
        }
    }

    /// Has `boot` write cloud.conf from a clouds.yaml with these changes.
    pub fn write_cloud_conf(&self, changes: Value) -> &Self {
        let auth = json!({
            "auth_url": AUTH_URL, "username": "kube", "password": PASSWORD, "project_name": "kube",
            "user_domain_name": "Default", "project_domain_id": "default",
        });
        let cloud = merged(json!({"auth": auth, "region_name": "RegionOne", "cacert": CA_FILE}), changes);
        // `boot` would keep one that a test has edited.
        fs::remove_file(self.root.path(CLOUD_CONF)).ok();
        self.root.write(CLOUDS, json!({"clouds": {"test": cloud}}).to_string()).boot("").exits(0);
        self
    }

    pub fn run_kubelet(&self, arguments: &[&str]) -> &Self {
        let command = format!("/usr/bin/kubelet\0--kubeconfig={KUBECONFIG}\0{}\0", arguments.join("\0"));
        self.root.write("/proc/812/comm", "kubelet\n").write("/proc/812/cmdline", command);
        self.root.write("/proc/812/status", "Name:\tkubelet\nUid:\t0\t0\t0\t0\nNSpid:\t812\n");
        self
    }

    pub fn format(&self, disk: &Disk) {
        run(tool("mkfs.ext4").args(["-qF", "-O", "^has_journal"]).arg(disk.image()));
    }

    pub fn link(&self, name: &str, device: &str) -> &Self {
        let path = self.root.path("/dev/disk").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::remove_file(&path).ok();
        std::os::unix::fs::symlink(format!("{}{device}", "../".repeat(name.split('/').count())), path).unwrap();
        self
    }

    /// Makes these the mounts besides the root's: device number, directory of the filesystem, and target.
    pub fn mount(&self, mounts: &[(&str, &str, &str)]) -> &Self {
        let line = |(at, (device, root, target))| format!("{} 1 {device} {root} {target} rw - ext4 none rw\n", at + 2);
        let lines: String = mounts.iter().copied().enumerate().map(line).collect();
        self.root.write("/proc/self/mountinfo", format!("1 0 254:0 / / rw - ext4 /dev/vda rw\n{lines}"));
        self
    }

    pub fn unstage(&self) -> &Self {
        if self.root.has("/var/lib/kubelet/plugins") {
            self.root.remove("/var/lib/kubelet/plugins").remove("/var/lib/kubelet/pods");
        }
        self.mount(&[])
    }

    pub fn pull_disk(&self) -> &Self {
        fs::remove_file(self.root.path("/sys/class/block/vdb")).unwrap();
        self.root.remove("/dev/vdb").remove("/dev/disk");
        self.unstage()
    }

    pub fn list_in_status(&self, is_listed: bool) -> &Self {
        let status = if is_listed { listing(&self.volume) } else { json!({"volumesAttached": null}) };
        self.world.kubernetes.set_status(&self.objects.node, status);
        self
    }

    pub fn name_server(&self, name: &str) -> &Self {
        self.root.drive_says(&merged(document(&self.instance, &[]), json!({"name": name})));
        let server = nova_cinder::server(&self.instance, name, &[&self.volume]);
        self.world.cloud.answer(format!("servers/{}", self.instance), 200, server);
        self
    }

    pub fn nova_attaches(&self, device: Option<&str>) -> &Self {
        let server = &self.instance;
        let list = Vec::from_iter(device.map(|device| nova_cinder::server_volume(server, &self.volume, device)));
        let listed: Value = list.iter().map(|attachment| json!({"id": attachment["id"]})).collect();

        let cloud = &self.world.cloud;
        cloud.answer(format!("servers/{server}/os-volume_attachments"), 200, json!({"volumeAttachments": list}));
        cloud
            .edit(&format!("servers/{server}"), |body| body["server"]["os-extended-volumes:volumes_attached"] = listed);
        self
    }

    /// Sets one field of the attachment that Nova has.
    pub fn nova_attachment_has(&self, field: &str, value: Value) -> &Self {
        let resource = format!("servers/{}/os-volume_attachments", self.instance);
        self.world.cloud.edit(&resource, |body| body["volumeAttachments"][0][field] = value);
        self
    }

    /// Makes another server in Nova, which has the volume, and returns its ID.
    pub fn other_server(&self, changes: Value) -> String {
        let id = format!("0d4e7b19{}", &self.instance[8..]).replace("52b7", "93c6");
        let server = merged(nova_cinder::server(&id, "other", &[&self.volume])["server"].take(), changes);
        self.world.cloud.answer(format!("servers/{id}"), 200, json!({"server": server}));
        id
    }

    pub fn cinder_says(&self, status: &str, servers: &[&str], changes: Value) -> &Self {
        let volume = merged(nova_cinder::volume(&self.volume, status, servers), changes);
        self.world.cloud.answer(format!("volumes/{}", self.volume), 200, json!({"volume": volume}));
        self
    }

    pub fn detach_in_cloud(&self) -> &Self {
        self.nova_attaches(None).cinder_says("available", &[], json!({}))
    }

    pub fn command_line(&self, options: &str) -> String {
        format!("doctor --config-drive {} {options}", self.root.drive())
    }

    #[track_caller]
    pub fn doctor(&self, options: &str) -> Finished {
        self.doctor_with(options, &[])
    }

    /// As JSON. Every run also shows that it changes no file and tells no secret.
    #[track_caller]
    pub fn doctor_with(&self, options: &str, variables: &[(&str, &str)]) -> Finished {
        let line = self.command_line(&format!("--json -v {options}"));
        let mut command = self.root.command(&line.split_whitespace().collect::<Vec<_>>());
        let finished = self.root.keeps("/", || finish(command.envs(variables.iter().copied())));
        // Every Fernet token starts alike.
        finished.never_says(SECRET).never_says("must-not-leak").never_says("gAAAA").never_says("PRIVATE KEY")
    }
}

/// A null removes the key.
pub fn merged(mut object: Value, changes: Value) -> Value {
    for (key, value) in changes.as_object().unwrap() {
        object[key] = value.clone();
    }
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

impl Finished {
    fn ids(&self, severities: &[&str]) -> Vec<String> {
        let findings = self.json()["findings"].as_array().unwrap().clone();
        let chosen = findings.iter().filter(|finding| severities.contains(&finding["severity"].as_str().unwrap()));
        chosen.map(|finding| finding["id"].as_str().unwrap().into()).collect()
    }

    /// Exactly these errors and warnings, in this order, and the exit status that goes with them.
    #[track_caller]
    pub fn reports(self, ids: &[&str]) -> Self {
        assert_eq!(self.ids(&["error", "warning"]), ids, "{:#}", self.json()["findings"]);
        let status = i32::from(!self.ids(&["error"]).is_empty());
        self.exits(status)
    }

    #[track_caller]
    pub fn finds_no_fault(self) -> Self {
        self.reports(&[])
    }

    #[track_caller]
    pub fn has_no_note(self) -> Self {
        self.notes(&[])
    }

    /// Exactly these findings of severity `info`.
    #[track_caller]
    pub fn notes(self, ids: &[&str]) -> Self {
        assert_eq!(self.ids(&["info"]), ids, "{:#}", self.json()["findings"]);
        self
    }

    /// The lines in the fix of this finding that are commands of `program`.
    #[track_caller]
    pub fn commands(&self, id: &str, program: &str) -> Vec<String> {
        let findings = self.json()["findings"].take();
        let finding = findings.as_array().unwrap().iter().find(|finding| finding["id"] == id).expect(id);
        let lines = finding["fix"].as_str().unwrap().lines();
        lines.filter(|line| line.starts_with(&format!("{program} "))).map(String::from).collect()
    }

    /// In its worst finding.
    #[track_caller]
    pub fn blames(self, side: &str) -> Self {
        assert_eq!(self.json()["findings"][0]["side"], side, "{:#}", self.json()["findings"]);
        self
    }
}
