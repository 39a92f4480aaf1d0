heat_template_version: 2018-08-31
description: A control plane with etcd on its own volume. The server boots first, and waits for the attachment.

parameters:
  image: {type: string}
  flavor: {type: string}
  network: {type: string}
  key_pair: {type: string}
  package_url: {type: string}
  package_sha256: {type: string}

resources:
  etcd:
    type: OS::Cinder::Volume
    deletion_policy: Retain
    properties: {size: 10}

  control_plane:
    type: OS::Nova::Server
    properties:
      name: control-plane
      image: {get_param: image}
      flavor: {get_param: flavor}
      key_name: {get_param: key_pair}
      networks: [{network: {get_param: network}}]
      user_data_format: RAW
      # A new package URL would otherwise replace the server.
      user_data_update_policy: IGNORE
      user_data:
        str_replace_strict:
          template: {get_file: ../../cloud-init/kubeadm-control-plane.yaml}
          params:
            ${VOLUME_ID}: {get_resource: etcd}
            ${PACKAGE_URL}: {get_param: package_url}
            ${PACKAGE_SHA256}: {get_param: package_sha256}

  attachment:
    type: OS::Cinder::VolumeAttachment
    properties:
      instance_uuid: {get_resource: control_plane}
      volume_id: {get_resource: etcd}
