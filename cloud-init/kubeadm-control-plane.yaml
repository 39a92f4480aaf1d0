#cloud-config
# A new cluster's first control plane, with etcd on a volume of its own, which may be attached later.
# For a Debian or Ubuntu image with curl, e2fsprogs, containerd, the kubelet and kubeadm.
# Fill in the three placeholders; docs/examples.md says how.
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      volumes:
        etcd:
          id: ${VOLUME_ID}
          mount: /var/lib/etcd
          format: if-blank
          mode: "0700"
runcmd:
  # runcmd would otherwise carry on after a failure, and start etcd on the root disk.
  - set -e
  - curl -fsSL --retry 8 --retry-connrefused -o /run/novanode.deb '${PACKAGE_URL}'
  - echo '${PACKAGE_SHA256}  /run/novanode.deb' | sha256sum --check
  - apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=900 /run/novanode.deb
  # runcmd runs only once, so wait here for a volume that is late or refused, however long that takes.
  - novanode boot --wait-ready
  - systemctl enable kubelet
  # If the volume holds etcd's data already, this stops at its preflight. Do not `kubeadm reset`, which erases it.
  - kubeadm init --kubernetes-version "$(kubeadm version -o short)" --pod-network-cidr 10.244.0.0/16
