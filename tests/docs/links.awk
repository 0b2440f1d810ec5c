# Prints each relative link in the given Markdown files that leads to no file, or to no heading. Fails if there is one.
# The paths must be relative to the working directory, with no "./" in front.

# The anchor that GitHub gives a heading.
function anchor_of(heading) {
  sub(/^#+ +/, "", heading)
  gsub(/\]\([^)]*\)/, "", heading)
  heading = tolower(heading)
  gsub(/[^a-z0-9 _-]/, "", heading)
  gsub(/ /, "-", heading)
  return heading
}

# Where `target` leads from the current file.
function resolved(target,    path) {
  if (target == "") return FILENAME
  path = FILENAME
  sub(/[^\/]*$/, "", path)
  while (path != "" && sub(/^\.\.\//, "", target)) sub(/[^\/]*\/$/, "", path)
  sub(/^\.\//, "", target)
  return path target
}

FNR == 1 { in_code = in_comment = 0 }
/^ *```/ { in_code = !in_code }
in_code { next }
/^<!--/ { in_comment = 1 }
in_comment {
  in_comment = $0 !~ /-->/
  next
}

/^#+ / {
  anchor = FILENAME "#" anchor_of($0)
  repeats = headings[anchor]++
  anchors[anchor (repeats ? "-" repeats : "")]
}

{
  text = $0
  gsub(/`[^`]*`/, "", text)
  while (match(text, /\]\([^)]*\)/)) {
    link = substr(text, RSTART + 2, RLENGTH - 3)
    text = substr(text, RSTART + RLENGTH)
    if (link ~ /^[a-z]+:/) continue
    split(link, parts, "#")
    ++links
    place[links] = FILENAME ":" FNR ": " link
    file[links] = resolved(parts[1])
    fragment[links] = parts[2]
  }
}

END {
  for (i = 1; i <= links; ++i) {
    if (!(file[i] in exists)) exists[file[i]] = file[i] !~ /'/ && system("test -e '" file[i] "'") == 0
    if (!exists[file[i]]) {
      print place[i] ": there is no such file"
      failed = 1
    } else if (fragment[i] != "" && file[i] ~ /\.md$/ && !((file[i] "#" fragment[i]) in anchors)) {
      print place[i] ": there is no such heading"
      failed = 1
    }
  }
  exit failed
}
