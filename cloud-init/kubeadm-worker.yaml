#cloud-config
# A kubeadm worker, for an image that already has containerd, the kubelet and kubeadm.
# Replace the four words in capitals.
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      region: RegionOne
  - path: /etc/default/kubelet
    content: |
      KUBELET_EXTRA_ARGS=--node-labels=example.com/pool=workers
runcmd:
  # runcmd would otherwise carry on after a failure, and join without a provider ID.
  - set -e
  - curl --fail --silent --show-error --location --retry 5 --output /run/novanode.deb PACKAGE_URL
  - dpkg --install /run/novanode.deb
  - novanode boot --timeout forever
  - systemctl enable kubelet
  - kubeadm join API_SERVER --token JOIN_TOKEN --discovery-token-ca-cert-hash CA_HASH
