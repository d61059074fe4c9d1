#!/usr/bin/env bash
# One file under every name. k3s is dead while its files hold one of the texts in $BROKEN.
has() { [[ $1 ]] && grep -qsF -- "$1" "$SOVEREIGN_ROOT/etc/rancher/k3s/$2"; }
echo "${0##*/} $*" >>"$CALLS"
keys=$SOVEREIGN_ROOT/$KEYS progress=$SOVEREIGN_ROOT/$PROGRESS
refuse() { echo "level=fatal msg=\"secret-encrypt error: $1\"" >&2 && exit 1; }
case "${0##*/} $*" in
systemd-run*) while [[ $1 == --* ]]; do shift; done && exec setsid --wait "$@" ;;
'systemctl show '*) if has "$BROKEN" config.yaml; then date +%N; else grep -cF "$RESTART" "$CALLS"; fi ;;
journalctl*) echo "level=fatal msg=\"the sandbox's k3s rejects: $BROKEN\"" ;;
'kubectl get --raw '*) echo '{"metadata":{"resourceVersion":"1"}}' ;;
curl*) cat >/dev/null && echo 'grpc-status: 0' ;;
kubectl*) has "$BROKEN" config.yaml || date +%N ;;
'crictl images '*) echo '{"images": [{"repoDigests": ["docker.io/rancher/mirrored-pause@sha256:00"]}]}' ;;
'crictl pull '*) ! has "$DEAD" registries.yaml || { echo "dial $DEAD: connection refused" >&2 && exit 1; } ;;
'k3s secrets-encrypt enable')
  [[ ! -e $keys ]] || refuse 'it is enabled'
  mkdir -p "${keys%/*}" && echo '"identity"' >"$keys" ;;
'k3s secrets-encrypt rotate-keys')
  [[ -e $progress ]] || refuse 'k3s runs without the flag'
  ! grep -q aescbc "$keys" || refuse 'invalid hash'
  echo '"aescbc"' >"$keys"
  [[ ! $CUT ]] || kill -9 $PPID
  [[ $CUT ]] || echo reencrypt_finished >"$progress" ;;
'k3s secrets-encrypt reencrypt --force') echo reencrypt_finished >"$progress" ;;
esac
