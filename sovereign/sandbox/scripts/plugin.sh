#!/usr/bin/env bash
exec 3<>/dev/tcp/127.0.0.1/@PORT@ || exit
real=0
if [[ $SOVEREIGN_PLUGIN_@NAME@ ]]; then
  # Go sends all but loopback traffic to the proxy, and nothing listens there.
  exec 4< <(HTTP_PROXY=http://127.0.0.1:1 HTTPS_PROXY=http://127.0.0.1:1 NO_PROXY= no_proxy= \
    exec "$SOVEREIGN_PLUGIN_@NAME@" "$@" 3<&-)
  trap "kill $! 2>/dev/null" EXIT
  read -r -t 120 real <&4 || exit
fi
echo "@NAME@ $real $HCLOUD_TOKEN" >&3
read -r port <&3 && echo "$port"
# Lives as long as both the engine and the daemon do.
while kill -0 "$PPID" 2>/dev/null; do read -r -t 1 <&3 || (($? > 128)) || exit; done
