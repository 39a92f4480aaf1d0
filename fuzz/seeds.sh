#!/usr/bin/env bash
# Writes inputs that each target accepts, in a folder for each target.
# Usage: seeds.sh DIR
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin MTOOLS_SKIP_CHECK=1 SOURCE_DATE_EPOCH=1700000000

mkdir -p "$1"/{iso9660,fat,vpd,superblock,emptiness,partitions,arrays,known-ids}
mkdir -p "$1"/{metadata,openrc,cloud-conf,mounts,resolver,units,yaml,user-data}
cd "$1"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
id=17c1e9a2-4b6d-4f38-a5c0-91d2e3f4a5b6

mkdir -p "$scratch/tree/openstack/latest"
printf '{"uuid": "%s"}%600s' "$id" '' >"$scratch/tree/openstack/latest/meta_data.json"

# genisoimage warns of Nova's options even when it is told to be quiet.
iso() {
  genisoimage -quiet -no-pad -V config-2 "${@:2}" "$scratch/tree" 2>/dev/null | tail -c +32769 >"iso9660/$1"
}
iso nova -ldots -allow-lowercase -allow-multidot -l -J -r
iso joliet -J
iso rock-ridge -r

# Only the start of an image is in use. The target takes an odd length for the start of a larger drive.
fat() {
  mkfs.vfat -C --invariant -n CONFIG-2 -F "$1" -f 1 -s 1 "$scratch/$1" "$2" >/dev/null
  mcopy -s -i "$scratch/$1" "$scratch/tree/openstack" ::
  head -c "$3" "$scratch/$1" >"fat/$1"
}
fat 12 64 20480
fat 16 2200 30001
fat 32 33400 290001

printf '\0\x80\0\x24%s' "$id" >vpd/serial
printf '\0\x83\0\x34\x01\x03\0\x10%.16s\x01\x13\0\x04port\x02\0\0\x14%.20s' "$id" "$id" >vpd/identification

mkfs.ext4 -q -O ^has_journal -U $id -E hash_seed=$id "$scratch/ext4" 1M >/dev/null
head -c 2048 "$scratch/ext4" >superblock/ext4
printf 'XFSB\0\0\x10\0%504s' '' >superblock/xfs

head -c 4096 "$scratch/ext4" >emptiness/ext4
mkfs.vfat -C --invariant -f 1 -s 1 "$scratch/vfat" 64 >/dev/null
head -c 2048 "$scratch/vfat" >emptiness/fat
# Only the fields that are read: a superblock with three inodes in use, and a log of one unmount in the next block.
put() { printf '%b' "$2" | dd of=emptiness/xfs bs=1 seek="$1" conv=notrunc status=none; }
put 0 'XFSB\0\0\x02\0'
put 55 '\x01'
put 124 '\x0a\0\0\0\0\0\0\0\0\0\0\x40\0\0\0\0\0\0\0\x3d'
put 512 '\xfe\xed\xba\xbe\0\0\0\x01\0\0\0\x02\0\0\x02\0'
put 555 '\x01'
put 1033 '\x20'

# The target puts them on a larger disk.
table() {
  truncate -s 16M "$scratch/$1"
  printf '%s\n' "label: $1" "${@:2}" | sfdisk --quiet "$scratch/$1" >/dev/null
  head -c 1536 "$scratch/$1" >"partitions/$1"
}
table dos 'label-id: 0x1' 'start=8192, size=20480' 'start=2048, size=2048'
table gpt "label-id: $id" "start=8192, size=20480, uuid=${id%?}1" "start=2048, size=2048, uuid=${id%?}2"

cat >arrays/map <<'END'
md127 1.2 a2e9c117:384f6d4b:d291c0a5:b6a5f4e3 /dev/md/novanode-17c1e9a2
md0 0.90 00000001:00000002:00000003:00000004 /dev/md0
END

printf '{"version": 1, "volumes": [{"id": "%s", "from": "config"}, {"id": "%s", "from": "cloud"}]}' \
  "2${id#?}" "$id" >known-ids/stored

cat >metadata/nova <<END
{"uuid": "$id", "name": "Node 1", "availability_zone": "a", "meta": {"role": "etcd", "secret": 1}, "devices": [
{"type": "disk", "serial": "$id", "bus": "scsi", "tags": ["data"]},
{"type": "disk", "bus": "pci", "address": "0000:00:04.0", "tags": ["scratch"]},
{"type": "nic", "mac": "FA:16:3e:00:00:01", "tags": ["cluster"]}]}
END

cat >openrc/password <<'END'
#!/usr/bin/env bash
for key in $(set | awk -F= '/^OS_/ {print $1}'); do unset "$key"; done
export OS_AUTH_URL=https://keystone.example:5000/v3 OS_PROJECT_NAME="a b"
export OS_USER_DOMAIN_NAME="Default" OS_PROJECT_DOMAIN_ID=${DOMAIN:-default}
if [ -z "$OS_USER_DOMAIN_NAME" ]; then unset OS_USER_DOMAIN_NAME; elif true; then :; else exit; fi
case $TERM in x*) echo "`date`" >&2 ;; esac
greet() { read -sr ANSWER && printf '%s\n' $'a\tb'; }
declare -x OS_USERNAME=admin; OS_PASSWORD='p#ss'\''w'"\$rd" # note
END
cat >openrc/application <<'END'
export OS_AUTH_TYPE=v3applicationcredential OS_AUTH_URL=http://[2001:db8::1]/identity
export OS_APPLICATION_CREDENTIAL_ID=0f5c OS_APPLICATION_CREDENTIAL_SECRET=secret
export OS_REGION_NAME=RegionOne OS_INTERFACE=public OS_IDENTITY_API_VERSION=3 OS_CACERT=/etc/ca.pem
END

cat >cloud-conf/sections <<'END'
; note
[Global]
region = Region\
One # note
password = "a\"b\\c\n\t"d\"
tls-insecure
[LoadBalancerClass "in\"ternal"]
subnet-id=x;y
END

cat >mounts/mountinfo <<'END'
20 1 254:0 / / rw - ext4 /dev/vda rw
21 20 254:16 / /my\040data rw shared:1 - ext4 /dev/vdb rw
22 21 0:40 /sub /my\040data ro,relatime shared:2 master:1 - btrfs /dev/vdc rw
END
printf '# note\nLABEL=etcd\t/var/lib/my\\040etcd ext4 defaults 0 2\n/a /b none bind\n' >mounts/fstab

printf '%b' 'id\x81\x80\0\x01\0\x03\0\0\0\0\x03api\x07example\0\0\x01\0\x01' \
  '\xc0\x0c\0\x05\0\x01\0\0\0\x3c\0\x05\x02lb\xc0\x10' \
  '\x02lb\xc0\x10\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x07' \
  '\0\0\x1c\0\x01\0\0\0\x3c\0\x10sixteen-bytes-ip' >resolver/reply
printf 'nameserver 192.0.2.1 ; note\ndomain a\nsearch b.example c\noptions edns0 ndots:2\n' >resolver/resolv.conf
printf '192.0.2.9 other # note\n2001:db8::1\tlong API.example\n' >resolver/hosts

cat >units/kubelet <<'END'
[Service]
Environment="A=x\x20'y z'" B=%H%% C=\u00e9\101
EnvironmentFile=-/etc/default/%N.%i
ExecStart=/usr/bin/kubelet $A \
# note
  --b=${B} $D $$
END
printf '\f# note\nD = "--x=\\"y\\" \\\n--z"\nE=%s\r\n' "'a b'c\\ d" >>units/kubelet

cat >yaml/config <<END
region: "Region\u00e9"
identity: {sources: [config-drive, dmi], metadata-urls: "http://[fe80::1%25eth0]:80/a", timeout: 90s, meta: [role]}
kubelet: {flavor: k3s, regional-provider-id: yes, node-ip: [10.0.0.0/8, tag:cluster/ipv6]}
cloud-config: {mode: 0640, sections: {Route: {router-id: r}}}
volumes:
  etcd: {id: $id, mount: /var/lib/etcd, mode: "0700", owner: "0:0", <<: &new {format: if-blank}}
  fast: {local: {model: "NVMe*"}, stripe: yes, disposable: yes, encryption: {key: random}, mount: /fast, <<: *new}
  part: {tag: p, partition: 1, grow: partition, encryption: {key-command: [cat, /key]}, mount: /fast/p}
  data:
    <<: *new
    tag: 'my data' # note
    filesystem-label: >-
      data
    wait: forever
    required-by: [auto, etcd]
    options: [
noatime
]
    binds: {a: /srv/a, b: {path: /srv/b, mode: 0o750}}
END

cat >user-data/files <<END
#cloud-config
write_files:
  - path: /etc/novanode/config.yaml
    content: |
      volumes:
        etcd: {id: $id, mount: /var/lib/etcd} # note
  - {path: /etc/novanode/config.yaml.d/a.yaml, encoding: b64, defer: true, content: $(echo 'region: One' | base64)}
runcmd: [[novanode, boot]]
END
printf 'region: One\r\nvolumes: {a: {id: %s}}\r\n' "${id//-/}" >user-data/plain
