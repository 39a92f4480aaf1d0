## An example of /etc/novanode/config.yaml. novanode.yaml(5) explains each key.
##
## Copy it there, and take the # from the lines that you want. The file's presence turns on novanode.service.
## `novanode config check` validates it, `novanode boot` applies it, and `novanode status` shows the result.
## Values are the defaults, unless they are called examples.

## An example. Nova's metadata never holds the region.
#region: RegionOne

#identity:
#  sources: [config-drive, metadata-service, saved, dmi]
#  ## Empty means OpenStack's standard addresses.
#  metadata-urls: []
#  timeout: 5m
#  ## An example: keys of the server's metadata, for node.env.
#  meta: [pool]

#kubelet:
#  ## auto, kubeadm, k3s, rke2, config-dir or none
#  flavor: auto
#  ## Only for the flavor config-dir.
#  config-dir: /etc/kubernetes/kubelet.conf.d
#  ## true gives openstack://<region>/<uuid>.
#  regional-provider-id: false
#  external-cloud-provider: true
#  ## An example, for a node with several networks. Or tag:NAME, for a network card's Nova tag.
#  node-ip: 198.51.100.0/24

#cloud-config:
#  ## [] writes no cloud.conf.
#  paths: [/etc/kubernetes/cloud.conf]
#  mode: "0600"
#  owner: "0:0"
#  ## An example. Without it, cloud.conf holds no credentials, which is right for most nodes.
#  credentials:
#    clouds-yaml: /etc/openstack/clouds.yaml
#    cloud: production
#  ## An example of anything else for cloud.conf.
#  sections:
#    Networking:
#      internal-network-name: [nodes]

## true extends the root partition and filesystem whenever their disk has room.
#grow-root: false

## Three examples. No other disk is ever formatted or mounted.
#volumes:
#  etcd:
#    ## From `openstack volume list`.
#    id: 17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6
#    mount: /var/lib/etcd
#    ## never (the default), if-blank, if-empty or if-no-signature
#    format: if-blank
#    mode: "0700"
#  data:
#    ## A Nova device tag, in place of an ID.
#    tag: data
#    filesystem: xfs
#    format: if-blank
#    options: [noatime]
#    ## For files that are already at a path: refuse (the default), copy or hide.
#    existing-data: copy
#    ## Subdirectories of the volume, and where each one goes.
#    binds:
#      containerd: /var/lib/containerd
#      kubelet: {path: /var/lib/kubelet, mode: "0700"}
#  scratch:
#    ## The flavor's ephemeral disks, as one RAID 0.
#    local: ephemeral
#    stripe: true
#    format: if-empty
#    ## Its data may be lost.
#    disposable: true
#    ## key-file: PATH, key-command: [PROGRAM, ARGUMENT], or a key that is new at each boot.
#    encryption: {key: random}
#    mount: /srv/scratch
