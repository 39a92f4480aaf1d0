#cloud-config
# An RKE2 server with its state, images, pods and logs on one volume, which may be attached later.
# The server may have several networks. The cluster uses the one in NODE_SUBNET, such as 198.51.100.0/24.
# For a Debian or Ubuntu image with curl and e2fsprogs, and without RKE2.
# Fill in the four placeholders; docs/examples.md says how.
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      kubelet:
        node-ip: ${NODE_SUBNET}
      volumes:
        data:
          id: ${VOLUME_ID}
          format: if-blank
          binds:
            rancher: /var/lib/rancher
            kubelet: /var/lib/kubelet
            pod-logs: /var/log/pods
  # OpenStack's cloud controller takes the place of RKE2's own.
  - path: /etc/rancher/rke2/config.yaml
    content: |
      disable-cloud-controller: true
runcmd:
  # runcmd would otherwise carry on after a failure, and start RKE2 on the root disk.
  - set -e
  - curl -fsSL --retry 8 --retry-connrefused -o /run/novanode.deb '${PACKAGE_URL}'
  - echo '${PACKAGE_SHA256}  /run/novanode.deb' | sha256sum --check
  - apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=900 /run/novanode.deb
  # runcmd runs only once, so wait here for the address and the volume, however long that takes.
  - novanode boot --wait-ready
  # Not piped to sh, which would hide a failed download.
  - curl -fsSL --retry 8 --retry-connrefused -o /run/install-rke2.sh https://get.rke2.io
  - sh /run/install-rke2.sh
  - systemctl enable rke2-server
  - systemctl start --no-block rke2-server
