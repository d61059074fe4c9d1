#!/bin/sh
echo "$(grep -oE '[0-9a-f]{64}')  -"
