#!/bin/sh
# Create a virtual environment on the required Python and install into it, with the short build of llama.cpp.
# Usage: make-venv.sh DIRECTORY PIP-ARGUMENT...
#        make-venv.sh --check DIRECTORY     exits with 0 if DIRECTORY is a working environment on the required Python
set -eu
script_directory=$(cd "$(dirname "$0")" && pwd)

is_usable() {
    [ "$("$1/bin/python" -c 'import pip, sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = \
        "$(cat "$script_directory/../.python-version")" ]
}
if [ "$1" = --check ]; then is_usable "$2"; exit; fi
directory=$1
shift

if ! is_usable "$directory"; then
    python=$("$script_directory/find-python.sh")
    "$python" -m venv --clear "$directory"
fi
if ! ls "$directory"/lib/python*/site-packages/llama_cpp >/dev/null 2>&1; then
    echo "Installing. The first time, this compiles llama.cpp: about 5 minutes on two laptop cores, longer on a Pi."
fi
# shellcheck source=packaging/llama.env
. "$script_directory/llama.env"
"$directory/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
