#!/bin/bash
# The stages of the encryption of Secrets that restart nothing. Each can be repeated.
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

# A node has no etcdctl, so this speaks gRPC itself. It prints the answer's headers.
etcd() { # METHOD BYTE...
  local tls=$root/var/lib/rancher/k3s/server/tls/etcd method=$1
  shift
  printf %b "$(printf '\\x%02x' 0 0 0 0 $# "$@")" |
    curl -sS --http2 --noproxy '*' --max-time 300 --cacert "$tls/server-ca.crt" --cert "$tls/client.crt" \
      --key "$tls/client.key" -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- -D - -o /dev/null \
      "https://127.0.0.1:2379/etcdserverpb.$method" | tr -d '\r'
}

purge() {
  local revision bytes=() answer
  revision=$(kubectl get --raw '/api/v1/namespaces?limit=1' | grep -oE '"resourceVersion":"[0-9]+"')
  revision=${revision%%$'\n'*} revision=${revision//[^0-9]/}
  while ((revision > 127)); do bytes+=($((revision & 127 | 128))) revision=$((revision >> 7)); done
  # The fields are the revision, and "physical".
  answer=$(etcd KV/Compact 8 "${bytes[@]}" "$revision" 16 1)
  if grep -qxE 'grpc-status: 0 *|grpc-message: .* has been compacted *' <<<"$answer"; then
    answer=$(etcd Maintenance/Defragment)
    ! grep -qx 'grpc-status: 0 *' <<<"$answer" || return 0
  fi
  echo "etcd answered: $answer"
  return 1
}

if [[ $1 == purge ]]; then
  purge
elif [[ $1 == enable ]]; then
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
