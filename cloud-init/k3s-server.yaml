#cloud-config
# A k3s server with its state, images, pods and logs on one volume, which may be attached later.
# For a Debian or Ubuntu image with curl and e2fsprogs, and without k3s.
# Fill in the three placeholders; docs/examples.md says how.
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      volumes:
        data:
          id: ${VOLUME_ID}
          format: if-blank
          binds:
            # Not /var/lib/rancher/k3s, which some releases of k3s-killall.sh unmount.
            rancher: /var/lib/rancher
            kubelet: /var/lib/kubelet
            pod-logs: /var/log/pods
  # OpenStack's cloud controller takes the place of these two.
  - path: /etc/rancher/k3s/config.yaml
    content: |
      disable-cloud-controller: true
      disable: [servicelb]
runcmd:
  # runcmd would otherwise carry on after a failure, and start k3s on the root disk.
  - set -e
  - curl -fsSL --retry 8 --retry-connrefused -o /run/novanode.deb '${PACKAGE_URL}'
  - echo '${PACKAGE_SHA256}  /run/novanode.deb' | sha256sum --check
  - apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=900 /run/novanode.deb
  # runcmd runs only once, so wait here for a volume that is late or refused, however long that takes.
  - novanode boot --wait-ready
  # Not piped to sh, which would hide a failed download.
  - curl -fsSL --retry 8 --retry-connrefused -o /run/install-k3s.sh https://get.k3s.io
  - sh /run/install-k3s.sh server
