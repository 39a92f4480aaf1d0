# A control plane with etcd on its own volume, for Flatcar with containerd, the kubelet and kubeadm.
# For Fedora CoreOS, write `variant: fcos` and `version: 1.4.0`.
variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /opt/bin/novanode
      mode: 0755
      contents:
        source: ${BINARY_URL}
        verification:
          hash: sha256-${BINARY_SHA256}
    - path: /etc/novanode/config.yaml
      mode: 0644
      contents:
        inline: |
          volumes:
            etcd:
              id: ${VOLUME_ID}
              mount: /var/lib/etcd
              format: if-blank
              mode: "0700"
systemd:
  units:
    - name: install-novanode.service
      enabled: true
      contents: |
        [Unit]
        Description=Install novanode and apply its config
        # These have no gates until boot has run. From then on, novanode's own units do the work.
        Before=containerd.service crio.service kubelet.service
        ConditionFileIsExecutable=/opt/bin/novanode
        ConditionPathExists=!/var/lib/novanode/plan.json

        [Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=/opt/bin/novanode install
        # A volume that is late or refused is no failure here: the gates hold, and the target is not reached.
        ExecStart=-/opt/bin/novanode boot

        [Install]
        WantedBy=multi-user.target
        RequiredBy=kubelet.service
    - name: kubeadm-init.service
      enabled: true
      contents: |
        [Unit]
        Description=Start a new cluster once etcd's volume is mounted
        Requires=novanode-ready.target
        Wants=network-online.target containerd.service
        After=novanode-ready.target install-novanode.service network-online.target containerd.service
        ConditionPathExists=!/etc/kubernetes/kubelet.conf

        [Service]
        Type=oneshot
        ExecStart=/usr/bin/systemctl enable kubelet.service
        ExecStart=/bin/sh -c 'kubeadm init --kubernetes-version "$$(kubeadm version -o short)" --pod-network-cidr 10.244.0.0/16'

        [Install]
        WantedBy=novanode-ready.target
