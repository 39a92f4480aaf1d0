#!/bin/bash
# Runs inside the new image, and gives containerd the container images that `kubeadm init` would pull.
#
# The cloud reaches no registry, so one image of our own goes by all their names. It holds the real API server,
# controller manager, scheduler and etcd. It lacks kube-proxy and CoreDNS, which a Node does not need to register.
set -euo pipefail
cd /opt

add_programs() {
  for package in ./*.deb; do
    dpkg-deb --extract "$package" container
  done
  ldd container/usr/bin/etcd | grep -o '/[^ ]*' | xargs cp --parents --dereference -t container
  ln -s /usr/bin/busybox container/bin/sleep
  mkdir -m 1777 container/tmp

  # kubeadm writes two flags as etcd 3.6 spells them, and Debian has etcd 3.5.
  cat >container/bin/etcd <<'END'
#!/usr/bin/busybox sh
for flag; do
  shift
  case $flag in
    --feature-gates=InitialCorruptCheck=true) flag=--experimental-initial-corrupt-check=true ;;
    --watch-progress-notify-interval=*) flag=--experimental-${flag#--} ;;
  esac
  set -- "$@" "$flag"
done
exec /usr/bin/etcd "$@"
END
  chmod +x container/bin/etcd
}

# In the format of `docker save`. Its own command only sleeps, which is all that a pod's sandbox has to do.
pack() {
  local layer tags
  tar --create --file layer.tar --directory container .
  layer=$(sha256sum layer.tar | cut -d' ' -f1)
  tags=$(printf '"%s",' "$@")
  cat >config.json <<END
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]},
 "config": {"Env": ["PATH=/bin"], "Entrypoint": ["/bin/sleep", "inf"]}}
END
  echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [${tags%,}]}]" >manifest.json
  tar --create --file image.tar manifest.json config.json layer.tar
}

mapfile -t names < <(kubeadm config images list --kubernetes-version "$(kubeadm version -o short)")
add_programs
pack "${names[@]}"

cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$(printf '%s\n' "${names[@]}" | grep /pause:)"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
END

mount -t tmpfs tmpfs /run
containerd --log-level fatal &
containerd=$!
ctr --namespace k8s.io --connect-timeout 60s images import image.tar >/dev/null
kill "$containerd"
wait "$containerd"
rm -r container etcd-server*.deb busybox-static*.deb ./*.{json,tar}
