#!/bin/bash
# Makes this server a k3s node. systemd runs it again until it has finished.
script=node
# shellcheck source=lib.sh
. "${BASH_SOURCE[0]%/*}/lib.sh"

bin=$root/usr/local/bin
data=$root/var/lib/rancher/k3s/server
config=$root/etc/rancher/k3s/config.yaml
encryption=$config.d/40-encryption.yaml

# The Hetzner console is the only window on a server whose API is not up.
publish() { [[ $1 != failed ]] || to_console "$2"; }

prepare_host() {
  swapoff -a
  sysctl -q -p "$root/etc/sysctl.d/90-sovereign.conf"
  systemctl try-reload-or-restart ssh.service multipathd.service fail2ban.service || true
}

install_k3s() {
  local asset=k3s arch=amd64 sum=$K3S_SHA256 url=https://github.com/k3s-io/k3s/releases/download/${K3S_VERSION/+/%2B}
  [[ $(uname -m) != aarch64 ]] || asset=k3s-arm64 arch=arm64 sum=$K3S_ARM64_SHA256
  if [[ -z $sum ]]; then
    await "the checksums of k3s $K3S_VERSION" download "$url/sha256sum-$arch.txt" "$state/sums"
    sum=$(awk -v asset="$asset" '$2 == asset { print $1 }' "$state/sums")
  fi
  await "the download of k3s $K3S_VERSION" download "$url/$asset" "$state/k3s"
  verify "$state/k3s" "$sum" "k3s $K3S_VERSION"
  install -D -m 0755 "$state/k3s" "$bin/k3s.new"
  ln -sf k3s "$bin/kubectl"
  ln -sf k3s "$bin/crictl"
  mv "$bin/k3s.new" "$bin/k3s"
  rm "$state/k3s"
}

configure() { # HOW-TO-START
  local public address=$private
  public=$(ip -4 -o route get 192.0.2.1 | sed -n 's/.* src \([0-9.]*\).*/\1/p')
  [[ $NODE_ADDRESS == private ]] || address=$public
  {
    echo "$1"
    echo "node-ip: $address"
    [[ -v ROUTER ]] || echo "node-external-ip: $public"
    [[ $ROLE == agent ]] || echo "advertise-address: $private"
    echo "kubelet-arg+: [\"provider-id=hcloud://$(<"$root/var/lib/cloud/data/instance-id")\"]"
  } | put 0600 "$settings"
}

# A cluster that was not encrypted from its first start has the flag in a file of its own.
has_encryption() { grep -qs '^secrets-encryption: true' "$config" "$encryption"; }
encrypt() { echo 'secrets-encryption: true' | put 0600 "$encryption"; }

# k3s refuses a server whose flag differs from its peer's.
follow_encryption() {
  local theirs
  theirs=$(sed -nE 's/^agent-token: "?([^"]*)"?$/user = "node:\1"/p' "$config" |
    curl -fsS --max-time 5 --config - --cacert "$etc/server-ca.crt" "https://$peer:6443/v1-k3s/config") || return
  [[ $theirs != *'"EncryptSecrets":true'* ]] || encrypt
}

join() {
  touch "$state/joined"
  [[ $ROLE == agent ]] || has_encryption || await "$peer to say whether it encrypts Secrets" follow_encryption
  configure "server: https://$peer:6443"
}

found() {
  mkdir -p "$data/tls"
  cp "$etc"/ca/* "$data/tls/"
  configure 'cluster-init: true'
}

# k3s starts only after the snapshot is in place, or it would found an empty cluster.
restore() {
  begin restore
  rm -rf "$data/db"
  found
  (
    set -a
    # shellcheck source=/dev/null
    . "$etc/restore.env"
    # On loopback, so that no waiting server joins, and takes its keys from, a half-restored cluster.
    timeout "$allowed" "$bin/k3s" server --cluster-reset --cluster-reset-restore-path="$RESTORE_SNAPSHOT" \
      --bind-address=127.0.0.1 --etcd-s3-endpoint="$S3_ENDPOINT" --etcd-s3-insecure="$S3_INSECURE" \
      --etcd-s3-region="$S3_REGION" --etcd-s3-bucket="$S3_BUCKET" --etcd-s3-folder="$S3_FOLDER" &&
      [[ -e $data/db/reset-flag ]] # k3s also exits with 0 when it is told to stop.
  ) >"$output" 2>&1 || fail "Could not restore the snapshot $RESTORE_SNAPSHOT"
  # k3s takes the key for Secrets out of a snapshot only if it has the flag.
  if ! has_encryption && grep -qsaE 'k8s:enc:(aescbc|secretbox):v1:' "$data/db/etcd/member/snap/db"; then
    encrypt
    restore
  fi
}

# By its tag, since the unit's last lines are systemd's own.
k3s_started() {
  systemctl is-active "$K3S_UNIT" && return
  journalctl -qt k3s -n 3 -o cat | sed -E 's/^time="[^"]*" //; s/^(.{170}).*/\1/'
  return 1
}

[[ ! -e $state/node.done ]] || exit 0

begin host
prepare_host

begin network "$ADDRESS_SECONDS"
await "an address in $PRIVATE_RANGE" find_private_address
# Only a server with no public address has ROUTER.
[[ ! -v ROUTER ]] || await "the default route" bash "$etc/route.sh"

begin install
[[ -x $bin/k3s ]] || install_k3s

begin join
if [[ -e $state/founded ]]; then
  : # An earlier attempt made this server's cluster, and its data must stay.
elif [[ -e $state/joined || ($MAY_FOUND == false && -z $RESTORE_SNAPSHOT) ]]; then
  await "a control-plane server at ${JOIN_ADDRESSES:-any address}" find_peer
  join
elif find_peer >"$output" 2>&1; then
  join
else
  if [[ -n $RESTORE_SNAPSHOT ]]; then restore; else found; fi
  touch "$state/founded"
fi

begin k3s
systemctl enable "$K3S_UNIT"
systemctl restart --no-block "$K3S_UNIT"
await "$K3S_UNIT to start (see journalctl -u $K3S_UNIT)" k3s_started

finish
rm -rf "$etc/ca" "$etc/restore.env"
