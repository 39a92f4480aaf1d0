"""An ML2 driver with no agent: every port goes on the bridge br-lab, and its address to dnsmasq.

Neutron 2025.1 has no Linux bridge driver, and Open vSwitch needs a kernel module.
"""

from neutron_lib.plugins.ml2 import api


class Bridge(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self) -> None:
        """The cloud's init has made the bridge."""

    def bind_port(self, context: api.PortContext) -> None:
        port = context.current
        with open(f"/srv/dhcp/{port['id']}", "w") as file:
            print(port["mac_address"], port["fixed_ips"][0]["ip_address"], sep=",", file=file)

        # Nothing filters, but os-vif would call iptables if port_filter were false.
        details = {"port_filter": True, "bridge_name": "br-lab"}
        context.set_binding(context.segments_to_bind[0][api.ID], "bridge", details, status="ACTIVE")
