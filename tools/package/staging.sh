# shellcheck shell=bash
# Gathers built files, and the libraries that they need, in a folder that can be moved. Source it from the root of the
# checkout. The folder is $stage, and is deleted when the script ends.

toolchain=$(tools/environment toolchain)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

files_of() {
  tools/bazel cquery --ui_event_filters=-info --noshow_progress --output=files "$1"
}

# stage_binary SOURCE DESTINATION RPATH: copies a program or a library, and bundles what it needs.
stage_binary() {
  local binary=$stage/$2 needed library
  install -D -m 755 "$1" "$binary"
  "$toolchain/bin/x86_64-conda-linux-gnu-strip" --strip-debug "$binary"
  "$toolchain/bin/patchelf" --set-rpath "$3" "$binary"
  needed=$("$toolchain/bin/patchelf" --print-needed "$binary")
  for library in $needed; do
    # A library that the toolchain lacks is part of the C library, which comes from the system.
    if [[ -e $toolchain/lib/$library && ! -e $stage/lib/reel/$library ]]; then
      stage_binary "$toolchain/lib/$library" "lib/reel/$library" "\$ORIGIN"
      stage_licences "$(realpath --relative-to="$toolchain" "$toolchain/lib/$library")"
    fi
  done
}

# No binary names OpenBLAS, since Reel opens it on first use. It needs only the C library.
stage_openblas() {
  local folder
  folder=$(tools/openblas)
  install -D -m 755 -t "$stage/lib/reel" "$folder/libopenblas-reel.so"
  install -D -m 644 -t "$stage/share/licenses/reel/scipy-openblas32" "$folder/LICENSE.txt"
}

# stage_licences FILE: copies the licences of the conda package that holds this file of the toolchain.
stage_licences() {
  local record unpacked destination folder found=false
  record=$(grep -lF "\"$1\"" "$toolchain"/conda-meta/*.json | sed -n 1p)
  unpacked=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$record")
  destination=$stage/share/licenses/reel/$(basename "$record" .json)
  for folder in "$unpacked"/{info,share}/licenses; do
    if [[ -n $unpacked && -d $folder ]]; then
      mkdir -p "$destination"
      cp -RL "$folder/." "$destination"
      found=true
    fi
  done
  $found || echo "warning: conda's package cache has no licence for $1" >&2
}
