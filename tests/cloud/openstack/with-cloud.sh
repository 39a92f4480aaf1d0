#!/usr/bin/env bash
# Starts a new OpenStack, runs a command beside it, and ends the cloud with all its servers. Needs root.
# Usage: with-cloud.sh COMMAND...
#
# The cloud has namespaces of its own, and its network has no way out. The command stays outside of them, and is told:
#   NOVANODE_CLOUD        the cloud's folder, which is /srv in there: databases, disks and logs
#   NOVANODE_CLOUD_PID    the process whose namespaces to enter, as enter.sh does
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/common.sh
. "$here/../../../scripts/common.sh"

root=${NOVANODE_OPENSTACK_ROOT:?must name what install.sh printed}
state=$(mktemp -d -t novanode-cloud-XXXXXX)
mkdir "$state/log"

# Both signals see to it that the cloud ends even if this script is killed outright.
env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LC_ALL=C.UTF-8 \
  setpriv --pdeathsig KILL unshare --net --mount --uts --ipc --pid --fork --kill-child \
  bash "$here/inside/mount-root" "$root" "$state" </dev/null >"$state/log/init.log" 2>&1 &
namespaces=$!

end_cloud() {
  local status=$?
  # When its first process dies, the kernel ends all the others in a PID namespace, and only then does unshare return.
  pkill -KILL --parent "$namespaces" || true
  wait "$namespaces" 2>/dev/null || true

  if [ "$status" = 0 ]; then
    rm -rf --one-file-system "$state"
  else
    echo "the cloud's disks and logs are kept in $state" >&2
  fi
}
trap end_cloud EXIT

echo "starting OpenStack in $state" >&2
until [ -e "$state/ready" ]; do
  kill -0 "$namespaces" 2>/dev/null || fail "OpenStack did not start: $(tail "$state/log/init.log")"
  sleep 1
done

NOVANODE_CLOUD=$state NOVANODE_CLOUD_PID=$(pgrep --parent "$namespaces") "$@"
