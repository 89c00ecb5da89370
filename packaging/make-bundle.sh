#!/bin/sh
# Collect Python, the wheels and the models for a machine that is never online. Run it on one with the same CPU.
# Usage: make-bundle.sh OUTPUT-DIRECTORY [CHAT-MODEL]
set -eu
script_directory=$(cd "$(dirname "$0")" && pwd)
bundle=${1:?Name the output directory}
model=${2:-smollm2-360m}
export TMPDIR="${TMPDIR:-/var/tmp}"  # /tmp may be in RAM, and too small for the build.
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT

[ ! -e "$bundle/wheels" ] || { echo "Error: $bundle holds a bundle already. Delete it, or name another." >&2; exit 1; }
python=$("$script_directory/find-python.sh")
mkdir -p "$bundle"
"$python" -m venv "$work_directory/venv"
echo "Building wheels. The first time, this compiles llama.cpp."
# shellcheck source=packaging/llama.env
. "$script_directory/llama.env"
"$work_directory/venv/bin/pip" wheel --quiet --disable-pip-version-check --wheel-dir "$bundle/wheels" "$script_directory/..[mcp]"
"$work_directory/venv/bin/pip" install --quiet --disable-pip-version-check --no-index --find-links "$bundle/wheels" edge-arm
for name in minilm judge "$model"; do
    EDGE_ARM_HOME=$work_directory/home EDGE_ARM_MODELS=$bundle/models "$work_directory/venv/bin/edge-arm" models pull "$name"
done
# An interpreter with a prefix of its own, such as uv's, goes into the bundle. The operating system's cannot be moved.
prefix=$("$python" -c 'import sys; print(sys.base_prefix)')
case $prefix in
    /usr | /usr/local) echo "The other machine needs the same operating system package of $("$python" --version)." ;;
    *) tar -C "$prefix" -czf "$bundle/python.tar.gz" . ;;
esac
echo "$model" >"$bundle/chat-model"
cp "$script_directory/install-bundle.sh" "$bundle/install.sh"
cp "$script_directory/find-python.sh" "$script_directory/../.python-version" "$bundle"
echo "Copy $bundle to the other machine, and run install.sh in it."
