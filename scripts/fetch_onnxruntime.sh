#!/usr/bin/env bash
# Puts ONNX Runtime's headers and library in ~/.cache/ortolan/onnxruntime, where CMake looks for them. They come from
# conda-forge if micromamba is installed, and otherwise from ONNX Runtime's own release.
set -euo pipefail
source "$(dirname "$0")/common.sh"

version=1.24.2
folder=${XDG_CACHE_HOME:-$HOME/.cache}/ortolan/onnxruntime

from_conda_forge() {
  command -v micromamba >/dev/null &&
    micromamba create -qy -p "$1" --override-channels -c conda-forge "onnxruntime-cpp=$version=*cpu"
}

from_release() {
  local name
  name=onnxruntime-linux-$(uname -m | sed s/x86_64/x64/)-$version
  install_packages curl && rm -rf "$1" && mkdir "$1" &&
    curl -fsSL --connect-timeout 20 "https://github.com/microsoft/onnxruntime/releases/download/v$version/$name.tgz" |
    tar -xz -C "$1" --strip-components 1
}

[ ! -e "$folder/lib/libonnxruntime.so.$version" ] || exit 0
step "Fetching ONNX Runtime $version into $folder"
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
from_conda_forge "$work/new" || from_release "$work/new" ||
  fail "could not fetch ONNX Runtime $version. Unpack a release by hand, and set ORTOLAN_ONNXRUNTIME_DIR to it."
rm -rf "$folder"
mv "$work/new" "$folder"
