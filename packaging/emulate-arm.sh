#!/bin/sh
# Run the store, the models, the importers and a chat turn as aarch64 under qemu-user, on x86-64 Debian 12.
# It needs `make run` to have been run once, and: apt install qemu-user mmdebstrap g++-aarch64-linux-gnu
# The aarch64 Python comes from conda-forge if micromamba is installed, and otherwise from uv.
# Usage: emulate-arm.sh WORK-DIRECTORY [CPU...]
set -eu
script_directory=$(cd "$(dirname "$0")" && pwd)
bin=$script_directory/../.venv/bin
mkdir -p "${1:?Name a directory to work in}"
work_directory=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- cortex-a72 cortex-a76  # Pi 4 and Pi 5.

[ -d "$work_directory/root" ] ||
    mmdebstrap --quiet --variant=extract --architectures=arm64 --include=libstdc++6,libgomp1 bookworm "$work_directory/root"
version=$(cat "$script_directory/../.python-version")
if [ ! -d "$work_directory/python" ]; then
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$work_directory/python" --platform linux-aarch64 --channel conda-forge "python=$version"
    else
        "$bin/pip" install --quiet --disable-pip-version-check --target "$work_directory/uv" uv
        "$work_directory/uv/bin/uv" python install --no-bin --install-dir "$work_directory/uv/pythons" "cpython-$version-linux-aarch64-gnu"
        ln -s "$work_directory/uv/pythons/cpython-$version".*-linux-aarch64-gnu "$work_directory/python"
    fi
fi

install_packages() { "$bin/pip" install --quiet --disable-pip-version-check --target "$work_directory/site" --upgrade "$@"; }
if [ ! -d "$work_directory/site/llama_cpp" ]; then
    "$bin/python" -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
        <"$script_directory/../pyproject.toml" | sed 's/^llama-cpp-python.*/diskcache/' >"$work_directory/wheels.txt"
    install_packages --python-version "$version" --only-binary :all: --requirement "$work_directory/wheels.txt" \
        --platform manylinux_2_17_aarch64 --platform manylinux2014_aarch64 --platform manylinux_2_26_aarch64 \
        --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 --platform manylinux_2_34_aarch64
    CMAKE_ARGS="-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DGGML_NATIVE=OFF \
-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"
    # shellcheck source=packaging/llama.env
    . "$script_directory/llama.env"
    # Uncached, or pip would later offer this build to the host.
    install_packages --no-deps --no-cache-dir "$("$bin/pip" freeze | grep -i '^llama.cpp.python==')"
fi
install_packages --no-deps "$script_directory/.."
for name in minilm judge smollm2-135m; do EDGE_ARM_HOME=$work_directory/home "$bin/edge-arm" models pull "$name"; done

# conda-forge's Python needs its own libstdc++, which is newer than Debian's, so its libraries are searched first.
run_emulated() {
    EDGE_ARM_HOME=$work_directory/home PYTHONPATH=$work_directory/site qemu-aarch64 -cpu "$cpu" -L "$work_directory/root" \
        -E LD_LIBRARY_PATH="$work_directory/python/lib" "$work_directory/python/bin/python$version" -P -m edge_arm_tui "$@"
}
# qemu shows the host's /proc/cpuinfo unless the root has one, and onnxruntime crashes on that of an x86.
write_cpuinfo() {
    mkdir -p "$work_directory/root/proc"
    case $cpu in cortex-a76) part=0xd0b ;; cortex-a53) part=0xd03 ;; *) part=0xd08 ;; esac
    for n in $(seq 0 $(($(nproc --all) - 1))); do
        printf 'processor\t: %s\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$n"
        printf 'CPU variant\t: 0x0\nCPU part\t: %s\nCPU revision\t: 1\n\n' "$part"
    done >"$work_directory/root/proc/cpuinfo"
}
expect_output() { grep "$1" || { echo "Error: on $cpu, the output lacks $1." >&2; exit 1; }; }
for cpu; do
    echo "As $cpu:"
    write_cpuinfo
    rm -rf "${work_directory:?}/home"
    run_emulated models use smollm2-135m
    run_emulated remember "The spare key is under the green watering can. My locker code is 4471."
    run_emulated ask --json "Where is the spare key?" | expect_output '"reply": "[^"]*watering can'
    run_emulated ask "Add oats to the shopping list. Dentist tomorrow at 3pm."
    run_emulated lists | expect_output oats
    printf 'BEGIN:VCALENDAR\nBEGIN:VEVENT\nUID:1\nDTSTART:20200106T100000\nRRULE:FREQ=WEEKLY\nSUMMARY:Choir\nEND:VEVENT\nEND:VCALENDAR\n' >"$work_directory/diary.ics"
    printf 'BEGIN:VCARD\nVERSION:3.0\nFN:Odile Varga\nTEL:0113 496 0018\nEND:VCARD\n' >"$work_directory/people.vcf"
    run_emulated import "$work_directory/diary.ics" "$work_directory/people.vcf"
    run_emulated agenda | expect_output Choir
    run_emulated ask --json "What is 3 miles in km?" | expect_output '"basis": "computed"'
    run_emulated ask --json "Tell me a joke." | expect_output '"tokens_read": [1-9]'
    run_emulated forget --yes --json "my locker code" | expect_output '"verified": true'
done
echo "All passed."
