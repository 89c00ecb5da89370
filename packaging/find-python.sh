#!/bin/sh
# Print the path of an interpreter of the version in .python-version. If none is installed, get one with uv.
# PYTHON names the first candidate. With --offline, nothing is downloaded.
set -eu
script_directory=$(cd "$(dirname "$0")" && pwd)
version=$(cat "$script_directory/.python-version" 2>/dev/null || cat "$script_directory/../.python-version")  # A bundle has its own copy.

fail() { echo "Error: $1" >&2; exit 1; }

# Debian packages ensurepip separately, and a virtual environment cannot be made without it.
probe="import ensurepip, sys; sys.exit(1) if '%d.%d' % sys.version_info[:2] != '$version' else print(sys.executable)"
for candidate in "${PYTHON:-}" "python$version" python3 "$HOME/.local/bin/python$version"; do
    if "$candidate" -c "$probe" 2>/dev/null; then exit 0; fi
done
[ "${1:-}" != --offline ] || fail "Python $version is not installed."

if ! uv=$(command -v uv); then
    uv_environment=$(mktemp -d)
    trap 'rm -rf "$uv_environment"' EXIT
    { python3 -m venv "$uv_environment" && "$uv_environment/bin/pip" install --quiet uv; } >&2 ||
        fail "Python $version is not installed, and uv could not be installed to get it. On Debian, install python3-venv."
    uv=$uv_environment/bin/uv
fi
find_with_uv() { "$("$uv" python find --no-project --system "$version" 2>/dev/null)" -c "$probe" 2>/dev/null; }
if find_with_uv; then exit 0; fi
echo "Downloading Python $version with uv." >&2
{ "$uv" python install --no-bin "$version" >&2 && UV_MANAGED_PYTHON=1 find_with_uv; } ||
    fail "uv could not download Python $version. Check the network, or install it and set PYTHON to its path."
