"""Registers the services as the install guides do, and the user `member`, who has only that role."""

import openstack

SERVICES = [
    ("placement", "placement", "8778"),
    ("image", "glance", "9292"),
    ("network", "neutron", "9696"),
    ("compute", "nova", "8774/v2.1"),
    ("volumev3", "cinderv3", "8776/v3/%(project_id)s"),
]

cloud = openstack.connect("admin")
keystone = cloud.identity

for kind, name, port_and_path in SERVICES:
    service = keystone.create_service(type=kind, name=name)
    url = f"http://192.0.2.1:{port_and_path}"
    for interface in "public", "internal":
        keystone.create_endpoint(service_id=service.id, interface=interface, region_id="RegionOne", url=url)

# The services sign in as the administrator, and some of their calls to each other need this role.
keystone.assign_project_role_to_user(cloud.current_project_id, cloud.current_user_id, keystone.find_role("service"))

project = keystone.create_project(name="nodes", domain_id="default")
user = keystone.create_user(name="member", password="secret", domain_id="default")
keystone.assign_project_role_to_user(project, user, keystone.find_role("member"))
