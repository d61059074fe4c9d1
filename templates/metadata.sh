#!/bin/bash
# Keeps pods on the host's network from the metadata service, which gives out the user-data with its tokens.
# Only systemd's own slices and the pods in metadata-readers may ask it. With `keep`, this follows those pods.
set -euo pipefail
shopt -s nullglob
root=${SOVEREIGN_ROOT:-}
table='inet sovereign-metadata'
cd "${SOVEREIGN_CGROUPS:-/sys/fs/cgroup}"

readers() {
  local namespace app uid
  while read -r namespace app; do
    for uid in $(timeout 20 crictl pods --namespace "^$namespace\$" --label "app.kubernetes.io/name=$app" -o json |
      sed -nE 's/^ *"uid": "([0-9a-f-]+)",?$/\1/p'); do
      # systemd's driver writes the id with underscores.
      printf '%s\n' kubepods*/{,*/}*pod{"$uid","${uid//-/_}"}*
    done
  done <"$root/etc/sovereign/metadata-readers"
}

# nft turns each path into the id of that cgroup, so a path must exist.
load() {
  local group slashes
  {
    echo "table $table; delete table $table; table $table { chain asking {"
    for group in system.slice user.slice init.scope "$@"; do
      slashes=${group//[^\/]/}
      [[ ! -d $group ]] || echo "socket cgroupv2 level $((${#slashes} + 1)) \"$group\" accept"
    done
    # Hetzner's DHCP server has the same address, and the last packets of a connection have no socket.
    echo 'udp dport 67 accept; ct state established accept; reject; }; chain output { type filter hook output priority -10;
      ip daddr 169.254.169.254 jump asking; ip6 daddr fe80::a9fe:a9fe meta l4proto tcp jump asking; }; }'
  } | nft -f -
}

# A packet socket passes no output hook. Unlike other packets of this host, its frames have no route.
block_frames() {
  local link
  for link in "$root"/sys/class/net/*/device; do
    link=${link%/device} link=${link##*/}
    echo "add table netdev sovereign-metadata; add chain netdev sovereign-metadata $link {
      type filter hook egress device \"$link\" priority 0; }; flush chain netdev sovereign-metadata $link
      table netdev sovereign-metadata { chain $link { meta rtclassid 0 accept; meta skuid >= 0 @ll,96,16 { 0x8100, 0x88a8 } drop
      meta skuid >= 0 @ll,96,16 0x800 @ll,184,8 6 @ll,240,32 0xa9fea9fe drop
      meta skuid >= 0 @ll,96,16 0x86dd @ll,304,128 0xfe8000000000000000000000a9fea9fe drop; }; }" | nft -f - || true
  done
}

if [[ ${1:-} != keep ]]; then
  load
  block_frames
  exit
fi
seen=never
while true; do
  now=$(echo user.slice* kubepods*/{,*/,*/*/}*/ "$root"/sys/class/net/*/device)
  if [[ $now != "$seen" ]] || ! nft list table "${table% *}" "${table#* }" >/dev/null 2>&1; then
    mapfile -t allowed < <(readers 2>/dev/null)
    load "${allowed[@]}"
    block_frames
    # containerd may list a pod a moment after its cgroup exists, or not answer. So it is asked once more.
    [[ $now != "${before:-}" ]] || ! timeout 20 crictl version &>/dev/null || seen=$now
    before=$now
  fi
  sleep "${SOVEREIGN_POLL:-3}"
done
