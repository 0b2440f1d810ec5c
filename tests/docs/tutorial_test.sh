#!/usr/bin/env bash
# The tutorial must print what its comments say, learn the spiral, and go on from its checkpoint.
set -euo pipefail

program=$(realpath "$1")
cd "$TEST_TMPDIR"
"$program" | tee first
grep -qxF 'w: [0.5 1. ]' first
awk '$1 == "accuracy:" { accuracy = $2 } END { exit !(accuracy > 0.98) }' first

mv weights.safetensors first.safetensors
rm -r runs
"$program" | diff first -
cmp weights.safetensors first.safetensors
if grep -qr loss runs; then
  echo "The second run trained again."
  exit 1
fi
