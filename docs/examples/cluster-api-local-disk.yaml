# Control planes with etcd on a local disk each. These replace the two objects of the same names in the default
# cluster template of Cluster API Provider OpenStack, and clusterctl fills in the variables.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      flavor:
        filter:
          name: ${OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR}
      image:
        filter:
          name: ${OPENSTACK_IMAGE_NAME}
      sshKeyName: ${OPENSTACK_SSH_KEY_NAME}
      additionalBlockDevices:
        # The name becomes the disk's Nova device tag. Its size comes out of the flavor's ephemeral space.
        - name: etcd
          sizeGiB: 10
          storage: {type: Local}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: ${KUBERNETES_VERSION}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    # cloud-init would otherwise mount the disk at /mnt. A name with no mount point turns that off.
    mounts:
      - [ephemeral0]
    files:
      - path: /etc/novanode/config.yaml
        content: |
          volumes:
            etcd:
              tag: etcd  # with an image for virtio-scsi, write `local: ephemeral` instead
              mount: /var/lib/etcd
              format: if-empty
              mode: "0700"
    # These go into runcmd ahead of kubeadm, which `set -e` keeps from running after a failure.
    preKubeadmCommands:
      - set -e
      - curl -fsSL --retry 8 --retry-connrefused -o /run/novanode.deb '${PACKAGE_URL}'
      - echo '${PACKAGE_SHA256}  /run/novanode.deb' | sha256sum --check
      - apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=900 /run/novanode.deb
      - novanode boot --wait-ready
      - systemctl enable kubelet
    clusterConfiguration:
      controllerManager:
        extraArgs: [{name: cloud-provider, value: external}]
    # No kubeletExtraArgs: novanode gives the kubelet its provider ID and --cloud-provider=external.
    initConfiguration:
      nodeRegistration: {name: '{{ local_hostname }}'}
    joinConfiguration:
      nodeRegistration: {name: '{{ local_hostname }}'}
