#!/usr/bin/env bash
# Runs a command inside the cloud that with-cloud.sh started, where `openstack` signs in as a plain member.
# Usage: enter.sh COMMAND...
exec env -i PATH=/usr/sbin:/usr/bin HOME=/srv/home LC_ALL=C.UTF-8 OS_CLOUD=member PYTHONWARNINGS=ignore \
  nsenter --target "${NOVANODE_CLOUD_PID:?is set by with-cloud.sh}" --net --mount --uts --ipc --pid --root --wd \
  env --chdir=/srv/home "$@"
