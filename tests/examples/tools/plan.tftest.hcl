# The provider's real schema, with no cloud behind it.
mock_provider "openstack" {
  mock_resource "openstack_blockstorage_volume_v3" {
    defaults = { id = "c1de0001-4b6d-4f38-a5c0-91d2e3f40001" }
  }

  mock_resource "openstack_compute_instance_v2" {
    defaults = { id = "8a6f1c3e-52b7-4d09-b1e4-7c9d0f2a6b35" }
  }
}

run "plan" {
  command = plan
}
