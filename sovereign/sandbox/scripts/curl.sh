#!/usr/bin/env bash
# Stands in for the download of a manifest. It names the checksum that the boot expects of that address.
sum=$(grep -sF -- "${*: -1} " "$SOVEREIGN_ROOT/etc/sovereign/boot.env" | grep -oE '[0-9a-f]{64}' | tail -1)
while (($#)); do
  [[ $1 == -o || $1 == --output ]] && exec >"$2"
  shift
done
echo '{"apiVersion": "v1", "kind": "ConfigMap", "data": {"checksum": "'"$sum"'"},
  "metadata": {"name": "sandbox-download", "namespace": "kube-system"}}'
