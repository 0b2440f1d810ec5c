#!/usr/bin/env bash
# Every cell of the tables must run. The last one leaves a graph file.
set -euo pipefail

program=$(realpath "$1")
cd "$TEST_TMPDIR"
"$program"
test -s f.reel
