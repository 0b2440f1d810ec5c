#!/usr/bin/env bash
# tools/environment runs no micromamba of its own but the pinned one. Its PATH holds a stand-in for curl, and no manager.
set -euo pipefail

cd "$TEST_TMPDIR"
mkdir bin cache
for program in bash chmod cp cut dirname flock grep mkdir mv readlink rm sha256sum tail touch uname; do
  ln -s "$(command -v "$program")" bin/
done
printf '#!/bin/sh\ntouch "%s/ran"\n' "$PWD" >impostor
cat >bin/curl <<'END'
#!/bin/sh
while [ "$1" != --output ]; do shift; done
cp impostor "$2"
END
chmod +x impostor bin/curl

expect_refusal() {
  if PATH=$PWD/bin REEL_CACHE=$PWD/cache "$OLDPWD/tools/environment" toolchain 2>errors; then exit 1; fi
  cat errors
  grep -q "does not have the SHA-256 sum" errors
  [[ ! -e ran && ! -e cache/micromamba.partial ]]
}

expect_refusal
[[ ! -e cache/micromamba ]]
cp impostor cache/micromamba
expect_refusal
