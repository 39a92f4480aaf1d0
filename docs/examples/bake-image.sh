#!/bin/sh
# Puts novanode into a Debian or Ubuntu image. Run it as root on the server that the image is made of, as the last step
# before that shuts down, such as in Packer's shell provisioner.
# Usage: bake-image.sh novanode_0.1.0-1_amd64.deb
set -eu

package=$(realpath "$1")

# A server with a cluster's credentials must not become an image.
for credentials in /etc/kubernetes/kubelet.conf /var/lib/rancher/*/agent/kubelet.kubeconfig; do
  if [ -e "$credentials" ]; then
    echo "this server has joined a cluster: it has $credentials" >&2
    exit 1
  fi
done

# If novanode has run here, this removes what it has learned of this server. The config stays.
dpkg --purge novanode
apt-get install --yes --no-install-recommends "$package"

# What all nodes share goes in a drop-in. Each server's user-data can then write config.yaml, with its own volumes.
# With any config file, novanode runs at every boot, and the kubelet waits for it.
mkdir -p /etc/novanode/config.yaml.d
cat >/etc/novanode/config.yaml.d/10-image.yaml <<'END'
region: RegionOne
END
novanode config check >/dev/null

systemctl enable novanode-metrics.timer
