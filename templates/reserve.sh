#!/bin/bash
# Runs before k3s, and keeps memory and CPU from pods, so that none can starve k3s or etcd.
# It reads the server's size here, since a resize changes that. What the operator has set is left out.
set -euo pipefail
root=${SOVEREIGN_ROOT:-}
file=$root/etc/rancher/k3s/config.yaml.d/60-reserved.yaml
rm -f "$file"

unset_by_operator() {
  ! grep -qrsE --exclude='00-*' "$1" "$root"/etc/rancher/k3s/config.yaml* "$root/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
}

total=$(awk '$1 == "MemTotal:" { print int($2 / 1024) }' "$root/proc/meminfo")
cpu=100 memory=$((384 + total / 32))
[[ $1 == agent ]] || cpu=200 memory=$((768 + total / 16))
memory=$((memory < total / 3 ? memory : total / 3))
flags=
if unset_by_operator '(kube|system)(-reserved=|Reserved:)'; then
  flags+="\"kube-reserved=cpu=${cpu}m,memory=$((memory < 4096 ? memory : 4096))Mi\","
fi
# This flag replaces k3s's two thresholds for the disk, so it repeats them.
if unset_by_operator 'eviction(-hard=|Hard:)'; then
  flags+='"eviction-hard=memory.available<200Mi,nodefs.available<5%,imagefs.available<5%"'
fi
[[ -z $flags ]] || echo "kubelet-arg+: [$flags]" >"$file"
