#cloud-config
# A kubeadm worker, for a Debian or Ubuntu image with curl, containerd, the kubelet and kubeadm.
# Fill in the five placeholders; docs/examples.md says how.
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      region: RegionOne  # yours, for cloud.conf
  # Optional: flags of your own are kept beside novanode's.
  - path: /etc/default/kubelet
    content: |
      KUBELET_EXTRA_ARGS=--node-labels=example.com/pool=workers
runcmd:
  # runcmd would otherwise carry on after a failure, and join without a provider ID.
  - set -e
  - curl -fsSL --retry 8 --retry-connrefused -o /run/novanode.deb '${PACKAGE_URL}'
  - echo '${PACKAGE_SHA256}  /run/novanode.deb' | sha256sum --check
  - apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=900 /run/novanode.deb
  # runcmd runs only once, so wait here for what boot could not finish, however long that takes.
  - novanode boot --wait-ready
  - systemctl enable kubelet
  - kubeadm join '${API_SERVER}' --token '${JOIN_TOKEN}' --discovery-token-ca-cert-hash '${CA_HASH}'
