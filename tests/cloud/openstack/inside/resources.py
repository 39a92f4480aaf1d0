"""Makes what a cloud's operator provides: the project's network, flavors, a volume type and quotas. Prints the network's ID."""

import openstack

cloud = openstack.connect("admin")
project = cloud.identity.find_project("nodes")

# The project's own, since only there may a member choose a server's address.
network = cloud.network.create_network(name="lab", project_id=project.id)
cloud.network.create_subnet(
    network_id=network.id, project_id=project.id, ip_version=4, cidr="192.0.2.0/24", gateway_ip="192.0.2.1"
)

cloud.compute.create_flavor(name="small", ram=1024, vcpus=1, disk=3)
cloud.compute.create_flavor(name="medium", ram=1536, vcpus=1, disk=3)
cloud.compute.create_flavor(name="local", ram=1024, vcpus=1, disk=3, ephemeral=2, swap=128)
# The least that kubeadm accepts for a control plane.
cloud.compute.create_flavor(name="large", ram=2048, vcpus=2, disk=4)

cloud.block_storage.create_type(name="multiattach", extra_specs={"multiattach": "<is> True"})
cloud.block_storage.update_quota_set(project, volumes=50)

print(network.id)
