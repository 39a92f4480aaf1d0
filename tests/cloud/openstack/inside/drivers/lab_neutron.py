"""An ML2 driver with no agent: every port goes on the bridge br-lab, and its address to dnsmasq.

Neutron 2025.1 has no Linux bridge driver, and Open vSwitch needs a kernel module.
"""

import os
import signal
from pathlib import Path

from neutron_lib.plugins.ml2 import api


def dhcp_entry(context: api.PortContext) -> Path:
    return Path("/srv/dhcp", context.current["id"])


class Bridge(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self) -> None:
        """The cloud's init has made the bridge."""

    def bind_port(self, context: api.PortContext) -> None:
        port = context.current
        dhcp_entry(context).write_text(f"{port['mac_address']},{port['fixed_ips'][0]['ip_address']}\n")

        # Nothing filters, but os-vif would call iptables if port_filter were false.
        details = {"port_filter": True, "bridge_name": "br-lab"}
        context.set_binding(context.segments_to_bind[0][api.ID], "bridge", details, status="ACTIVE")

    def delete_port_postcommit(self, context: api.PortContext) -> None:
        """Frees the address for another port. The cloud's init starts dnsmasq again."""
        dhcp_entry(context).unlink(missing_ok=True)
        os.kill(int(Path("/run/dnsmasq.pid").read_text()), signal.SIGTERM)
