#!/bin/sh
# Pulumi lists the installed packages before each run of a program, which takes a second. Once is enough.
if [ "$1 $2 $3" = "-m pip list" ]; then
  [ -s "$0.list" ] || { "$SOVEREIGN_PYTHON" "$@" >"$0.$$" && mv "$0.$$" "$0.list"; } || exit
  exec cat "$0.list"
fi
exec "$SOVEREIGN_PYTHON" "$@"
