"""A Cinder back end of sparse raw files, which Nova reaches as an NFS export (see mount.nfs).

Cinder's own NFS driver refuses to extend an attached volume, and its LVM driver needs this machine's kernel.
"""

import os
from typing import Any

from cinder.image import image_utils
from cinder.objects import Volume
from cinder.volume import driver

POOL = "/srv/volumes"
GIB = 1 << 30


def path(volume: Volume) -> str:
    return f"{POOL}/{volume.name}"


class FileDriver(driver.VolumeDriver):
    VERSION = "1"

    def check_for_setup_error(self) -> None:
        os.makedirs(POOL, exist_ok=True)

    def get_volume_stats(self, refresh: bool = False) -> dict[str, Any]:
        return {
            "volume_backend_name": "files",
            "vendor_name": "lab",
            "driver_version": self.VERSION,
            "storage_protocol": "NFS",
            "total_capacity_gb": 1000,
            "free_capacity_gb": 1000,
            "reserved_percentage": 0,
            "multiattach": True,
        }

    def create_volume(self, volume: Volume) -> None:
        with open(path(volume), "xb") as file:
            file.truncate(volume.size * GIB)

    def extend_volume(self, volume: Volume, new_size: int) -> None:
        os.truncate(path(volume), new_size * GIB)

    def delete_volume(self, volume: Volume) -> None:
        os.remove(path(volume))

    def copy_image_to_volume(
        self, context: Any, volume: Volume, image_service: Any, image_id: str, disable_sparse: bool = False
    ) -> None:
        image_utils.fetch_to_raw(context, image_service, image_id, path(volume), "1M", size=volume.size)
        os.truncate(path(volume), volume.size * GIB)

    def initialize_connection(self, volume: Volume, connector: Any) -> dict[str, Any]:
        export = {"export": f"localhost:{POOL}", "name": volume.name, "format": "raw"}
        return {"driver_volume_type": "nfs", "data": export}

    def do_nothing(self, *args: Any, **kwargs: Any) -> None:
        """A file needs no export."""

    terminate_connection = create_export = ensure_export = remove_export = do_nothing
