#!/bin/bash
# The two stages of the encryption of Secrets that call k3s. Either can be repeated.
set -euo pipefail
root=${SOVEREIGN_ROOT:-}
keys=$root/var/lib/rancher/k3s/server/cred/encryption-config.json
progress=${keys%/*}/encryption-state.json

has_key() { grep -qsE '"(aescbc|secretbox)"' "$keys"; }
finished() { grep -qs ^reencrypt_finished "$progress"; }

await_finish() { # SECONDS
  local waited
  for ((waited = 0; waited < $1; waited += 2)); do
    ! finished || return 0
    sleep "${SOVEREIGN_POLL:-2}"
  done
  return 1
}

if [[ $1 == enable ]]; then
  # With the flag or a key, this stage is over, and k3s would fail on it.
  if [[ -e $root/etc/rancher/k3s/config.yaml.d/40-encryption.yaml ]] || has_key; then exit 0; fi
  # Retention prunes it in time, since its name begins like that of a scheduled snapshot.
  k3s etcd-snapshot save --name etcd-snapshot-before-encryption
  # k3s stores the configuration in etcd only while it finds none on the disk.
  rm -f "$keys"
  # It has been seen to report an error and still succeed. The next stage compares the servers.
  k3s secrets-encrypt enable || [[ -e $keys ]]
elif ! finished && ! k3s secrets-encrypt rotate-keys; then
  has_key
  # k3s goes on when the command gives up. In this time the API server has also loaded the new key.
  if ! await_finish 120; then
    # After a restart halfway through, k3s accepts only this command.
    k3s secrets-encrypt reencrypt --force
    await_finish 86400
  fi
fi
