#!/bin/sh
# Install edge-arm and its models for this user from the bundle around this file. It uses no network.
set -eu
bundle=$(cd "$(dirname "$0")" && pwd)
install_directory=$HOME/.local/lib/edge-arm
models=${EDGE_ARM_MODELS:-${XDG_CACHE_HOME:-$HOME/.cache}/edge-arm/models}

fail() { echo "Error: $1" >&2; exit 1; }

if ! python=$("$bundle/find-python.sh" --offline 2>/dev/null); then
    version=$(cat "$bundle/.python-version")
    [ -e "$bundle/python.tar.gz" ] || fail "Python $version is missing. On Debian, install python$version-venv."
    rm -rf "$install_directory-python"
    mkdir -p "$install_directory-python"
    tar -C "$install_directory-python" -xzf "$bundle/python.tar.gz"
    python=$install_directory-python/bin/python$version
fi
"$python" -m venv --clear "$install_directory"
"$install_directory/bin/pip" install --quiet --disable-pip-version-check --no-index --find-links "$bundle/wheels" 'edge-arm[mcp]' ||
    fail "The wheels do not fit this machine. Make the bundle on one with the same CPU."
mkdir -p "$models" "$HOME/.local/bin"
cp -R "$bundle/models/." "$models"
ln -sf "$install_directory/bin/edge-arm" "$HOME/.local/bin/edge-arm"
"$install_directory/bin/edge-arm" models use "$(cat "$bundle/chat-model")"
echo "Installed. Start it with $HOME/.local/bin/edge-arm."
command -v edge-arm >/dev/null || echo "To start it as plain edge-arm, log in again, or add $HOME/.local/bin to PATH."
