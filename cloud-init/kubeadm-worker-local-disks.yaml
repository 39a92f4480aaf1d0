#cloud-config
# A kubeadm worker with containerd and the kubelet on the flavor's ephemeral disks, striped if there are several.
# For a Debian or Ubuntu image with curl, e2fsprogs, mdadm, containerd, the kubelet and kubeadm.
# Fill in the five placeholders; docs/examples.md says how.

# cloud-init would otherwise mount the first of those disks at /mnt.
mounts:
  - [ephemeral0]
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      volumes:
        scratch:
          local: ephemeral
          stripe: true
          format: if-empty
          existing-data: copy  # keeps the images that were preloaded
          binds:
            containerd: /var/lib/containerd
            kubelet: /var/lib/kubelet
runcmd:
  # runcmd would otherwise carry on after a failure, and join with its data on the root disk.
  - set -e
  - curl -fsSL --retry 8 --retry-connrefused -o /run/novanode.deb '${PACKAGE_URL}'
  - echo '${PACKAGE_SHA256}  /run/novanode.deb' | sha256sum --check
  - apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=900 /run/novanode.deb
  # novanode moves no directory that is in use.
  - systemctl stop containerd kubelet
  # runcmd runs only once, so wait here for what boot could not finish, however long that takes.
  - novanode boot --wait-ready
  - systemctl start containerd
  - systemctl enable kubelet
  - kubeadm join '${API_SERVER}' --token '${JOIN_TOKEN}' --discovery-token-ca-cert-hash '${CA_HASH}'
