# shellcheck shell=bash
# Stages, deadlines, the record of failures, and shared waits. The caller defines `script` and `publish`.
set -Eeuo pipefail
umask 077

root=${SOVEREIGN_ROOT:-}
etc=$root/etc/sovereign
state=$root/var/lib/sovereign
# shellcheck disable=SC2034
settings=$root/etc/rancher/k3s/config.yaml.d/50-node.yaml
# shellcheck source=/dev/null
. "$etc/boot.env"
mkdir -p "$state"
status=$state/${script:?}.status
output=$state/$script.output
stage=start
trap 'fail "line $LINENO of $script.sh failed"' ERR

record() { # STATE ERROR
  printf '%s\n' "$stage" "$1" "$2" >"$status"
  echo "sovereign $script: $stage: $1 $2"
  publish "$1" "$2"
}

# A stage that is tried again keeps its last error until it passes.
begin() { # STAGE [SECONDS]
  rm -f "$state/$script.$stage.error"
  stage=$1 allowed=${2:-$STAGE_SECONDS}
  deadline=$((SECONDS + allowed))
  : >"$output"
  record running "$(cat "$state/$script.$stage.error" 2>/dev/null || true)"
}

fail() {
  trap - ERR
  local error
  error=$({ echo "$1."; tail -n 3 "$output" 2>/dev/null || true; } | tr '\n"\134' " '/" | tr -cd ' -~')
  echo "${error:0:600}" >"$state/$script.$stage.error"
  record failed "${error:0:600}" >&2
  exit 1
}

await() { # WHAT COMMAND...
  local what=$1
  shift
  until "$@" >"$output" 2>&1; do
    ((SECONDS < deadline)) || fail "Waited $allowed s for $what"
    sleep "${SOVEREIGN_POLL:-3}"
  done
}

# Not with `install /dev/stdin`, which fails on an existing file with the coreutils of Ubuntu 26.04.
put() { # MODE FILE
  (umask 022 && mkdir -p "${2%/*}") && cat >"$2.new" && chmod "$1" "$2.new" && mv "$2.new" "$2"
}

download() { # URL FILE
  curl -fsSL --globoff --proto =https --connect-timeout 10 --max-time "$allowed" -o "$2" "$1"
}

verify() { # FILE SHA256 WHAT
  [[ $(sha256sum <"$1") == "$2 "* ]] || fail "$3 does not match its checksum"
}

# A guest can miss the moment at which its private interface is plugged in.
find_link() {
  echo 1 >"$root/sys/bus/pci/rescan"
  if ((deadline - SECONDS < allowed / 2)) && [[ ! -e $state/rebooted ]]; then
    touch "$state/rebooted"
    systemctl reboot
  fi
}

# Hetzner attaches the network after the first boot, and not every image then configures the link.
find_private_address() {
  private=$(ip -4 -o address show to "$PRIVATE_RANGE" | awk -F '[ /]+' '{ print $4; exit }')
  [[ -z $private ]] || return 0
  ((deadline - SECONDS < allowed * 9 / 10)) || return 1
  local link unit links=("$root"/sys/class/net/*/device)
  # A server with no public address has only one link.
  [[ ${#links[@]} -gt 1 || (-v ROUTER && -e ${links[0]}) ]] || find_link
  for link in "${links[@]}"; do
    link=${link%/device} link=${link##*/} unit=$root/etc/systemd/network/90-sovereign-$link.network
    [[ $link != '*' && ! -e $unit && -z $(ip -4 -o address show dev "$link") ]] || continue
    printf '[Match]\nName=%s\n[Link]\nMTUBytes=1450\n[Network]\nDHCP=ipv4\n' "$link" | put 0644 "$unit"
    networkctl reload
  done
  return 1
}

# Only a server with this cluster's CA counts as a peer.
find_peer() {
  for peer in $JOIN_ADDRESSES; do
    curl -fsS --max-time 5 --cacert "$etc/server-ca.crt" "https://$peer:6443/ping" && return 0
  done
  return 1
}

# Hetzner's web console shows tty1. /dev/console is the serial port.
to_console() {
  echo "sovereign $script: $stage: $1" | tee -a "$root/dev/tty1" "$root/dev/console" >/dev/null 2>&1 || true
}

finish() {
  stage=finished
  record 'done' ''
  touch "$state/$script.done"
}
