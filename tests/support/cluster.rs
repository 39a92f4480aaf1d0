//! A real control plane without containers: etcd and kube-apiserver, with certificates from kubeadm.

use super::eventually;
use super::network::{HOST, Network};
use super::process::{Daemon, Finished, finish, run};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const TOKEN: &str = "abcdef.0123456789abcdef";

pub fn program(name: &str) -> Command {
    let dir =
        std::env::var("KUBERNETES_BIN").expect("KUBERNETES_BIN must name the Kubernetes programs; `make test` sets it");
    let mut command = Command::new(Path::new(&dir).join(name));
    command.env_clear();
    command
}

pub struct Cluster {
    pub dir: PathBuf,
    daemons: Vec<Daemon>,
}

impl Cluster {
    /// With Node and RBAC authorization. Its files and logs go in `dir`.
    pub fn start(_cut_off: &Network, dir: &Path) -> Self {
        let mut cluster = Self { dir: dir.to_owned(), daemons: Vec::new() };
        let version = run(program("kubeadm").args(["version", "--output=short"]));
        let config = format!(
            "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nbootstrapTokens: [{{token: {TOKEN}}}]\n\
             localAPIEndpoint: {{advertiseAddress: {HOST}}}\nnodeRegistration: {{name: control, criSocket: 'unix:///run/containerd/containerd.sock'}}\n---\n\
             apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nencryptionAlgorithm: ECDSA-P256\n\
             certificatesDir: {}/pki\nkubernetesVersion: {version}",
            dir.display()
        );
        fs::create_dir_all(dir).unwrap();
        fs::write(dir.join("kubeadm.yaml"), config).unwrap();
        cluster.kubeadm("init phase certs all");
        cluster.kubeadm("init phase kubeconfig super-admin --kubeconfig-dir=.");
        cluster.launch("etcd", "--data-dir=etcd --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380");
        cluster.launch(
            "kube-apiserver",
            &format!(
                "--advertise-address={HOST} --etcd-servers=http://127.0.0.1:2379 --service-cluster-ip-range=10.96.0.0/12 \
                 --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth \
                 --client-ca-file=pki/ca.crt --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key \
                 --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=pki/sa.pub \
                 --service-account-signing-key-file=pki/sa.key"
            ),
        );
        eventually("kube-apiserver is ready", || {
            assert!(
                !cluster.daemons.iter_mut().any(Daemon::has_ended),
                "the control plane died; see the logs in {}",
                dir.display()
            );
            (cluster.kubectl(&["get", "--raw=/readyz"]).status == 0).then_some(())
        });
        cluster
    }

    /// Adds what `kubeadm join` needs: the token, the uploaded configs, and a signer for the kubelet's certificate.
    pub fn accept_joins(&mut self) {
        // A joining node gets these settings, so they must name its paths and not this machine's.
        let file = self.dir.join("kubeadm.yaml");
        let config = fs::read_to_string(&file).unwrap().replace(self.dir.to_str().unwrap(), "/etc/kubernetes");
        let kubelet =
            "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nresolvConf: /etc/resolv.conf";
        fs::write(&file, format!("{config}---\n{kubelet}\n")).unwrap();
        self.kubeadm("init phase upload-config all --kubeconfig=super-admin.conf");
        self.kubeadm("init phase bootstrap-token --kubeconfig=super-admin.conf");
        self.launch(
            "kube-controller-manager",
            "--kubeconfig=super-admin.conf --leader-elect=false --secure-port=0 --controllers=bootstrapsigner,csrapproving,csrsigning \
             --cluster-signing-cert-file=pki/ca.crt --cluster-signing-key-file=pki/ca.key",
        );
    }

    /// As the administrator.
    pub fn kubectl(&self, arguments: &[&str]) -> Finished {
        finish(
            program("kubectl")
                .current_dir(&self.dir)
                .args(["--kubeconfig=super-admin.conf", "--cache-dir=cache"])
                .args(arguments),
        )
    }

    /// Its stdout.
    #[track_caller]
    pub fn kubeadm(&self, arguments: &str) -> String {
        run(program("kubeadm").current_dir(&self.dir).args(arguments.split(' ')).arg("--config=kubeadm.yaml"))
    }

    fn launch(&mut self, name: &str, arguments: &str) {
        let log = self.dir.join(format!("{name}.log"));
        self.daemons.push(Daemon::start(program(name).current_dir(&self.dir).args(arguments.split_whitespace()), &log));
    }
}
