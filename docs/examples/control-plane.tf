# A control plane with etcd on its own volume. The server boots first, and its user-data waits for the attachment.
terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

variable "image" { type = string }
variable "flavor" { type = string }
variable "network" { type = string }
variable "key_pair" { type = string }
variable "package_url" { type = string }
variable "package_sha256" { type = string }

resource "openstack_blockstorage_volume_v3" "etcd" {
  name = "control-plane-etcd"
  size = 10

  lifecycle {
    prevent_destroy = true
  }
}

resource "openstack_compute_instance_v2" "control_plane" {
  name        = "control-plane"
  image_name  = var.image
  flavor_name = var.flavor
  key_pair    = var.key_pair

  network {
    name = var.network
  }

  user_data = templatefile("${path.module}/../../cloud-init/kubeadm-control-plane.yaml", {
    VOLUME_ID      = openstack_blockstorage_volume_v3.etcd.id
    PACKAGE_URL    = var.package_url
    PACKAGE_SHA256 = var.package_sha256
  })

  # A new package URL would otherwise replace the server.
  lifecycle {
    ignore_changes = [user_data]
  }
}

resource "openstack_compute_volume_attach_v2" "etcd" {
  instance_id = openstack_compute_instance_v2.control_plane.id
  volume_id   = openstack_blockstorage_volume_v3.etcd.id
}
