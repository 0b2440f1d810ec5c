#!/usr/bin/env bash
# Every relative link in the checkout's Markdown files must lead to a file, and every anchor to a heading.
# shellcheck disable=SC2016 # The backquotes are Markdown.
set -euo pipefail

checker=$(realpath "$1")
checkout=$(dirname "$(realpath "$2")")

# First, the checker must tell broken links from sound ones.
cd "$TEST_TMPDIR"
mkdir -p docs
echo '# A `first` page, too' >a.md
echo '[sound](../a.md#a-first-page-too), `[code](x)`, [no file](a.md), [no heading](../a.md#second)' >docs/b.md
if awk -f "$checker" a.md docs/b.md >found; then
  echo "The checker passed broken links."
  exit 1
fi
diff - found <<'END'
docs/b.md:1: a.md: there is no such file
docs/b.md:1: ../a.md#second: there is no such heading
END

cd "$checkout"
mapfile -t pages < <(find . -name .git -prune -o -name '*.md' -type f -printf '%P\n')
awk -f "$checker" "${pages[@]}"
