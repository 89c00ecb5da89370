#!/bin/sh
# Install edge-arm for this user on 64-bit Raspberry Pi OS. Run it again to upgrade.
# Usage: install-pi.sh [--timer] [--any-machine] | --uninstall
set -eu
script_directory=$(cd "$(dirname "$0")" && pwd)
install_directory=$HOME/.local/lib/edge-arm
command=$HOME/.local/bin/edge-arm
unit_directory=${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user

fail() { echo "Error: $1" >&2; exit 1; }

check_board() {
    model=$(tr -d '\0' 2>/dev/null </proc/device-tree/model) || model="this machine"
    case $model in
        *"Raspberry Pi"*) echo "Found a $model." ;;
        *) fail "This is not a Raspberry Pi. To install all the same, add --any-machine." ;;
    esac
    [ "$(uname -m) $(getconf LONG_BIT)" = "aarch64 64" ] ||
        fail "This system is 32-bit. Write the 64-bit Raspberry Pi OS to the card."
}

check_resources() {
    ram_mb=$(awk '/^MemTotal/ { print int($2 / 1000) }' /proc/meminfo)
    [ "$ram_mb" -ge 850 ] || fail "edge-arm needs 1 GB of RAM, and this board has $ram_mb MB. Use a larger one."
    free_mb=$(df -Pm "$HOME" | awk 'NR == 2 { print $4 }')
    needed_mb=3000
    [ ! -x "$install_directory/bin/edge-arm" ] || needed_mb=500
    [ "$free_mb" -ge "$needed_mb" ] || fail "$HOME has $free_mb MB free, and $needed_mb MB is needed. Free some."
    for tool in python3 make c++; do
        command -v "$tool" >/dev/null || fail "$tool is missing. Run: sudo apt install python3-venv build-essential"
    done
}

install_app() {
    # Each compiler process needs about 1 GB of RAM, and the build fails if RAM runs out.
    jobs=$((ram_mb / 1500 + 1))
    [ "$jobs" -le "$(nproc)" ] || jobs=$(nproc)
    # /tmp may be in RAM, and too small for the build.
    TMPDIR=${TMPDIR:-/var/tmp} CMAKE_ARGS="-DGGML_NATIVE=ON" CMAKE_BUILD_PARALLEL_LEVEL=$jobs \
        "$script_directory/make-venv.sh" "$install_directory" --no-binary llama-cpp-python "$script_directory/..[mcp]"
    mkdir -p "$(dirname "$command")"
    ln -sf "$install_directory/bin/edge-arm" "$command"
    echo "Installed. Start it with $command. It downloads the models that it lacks."
    command -v edge-arm >/dev/null || echo "To start it as plain edge-arm, log in again, or add $HOME/.local/bin to PATH."
}

install_timer() {
    mkdir -p "$unit_directory"
    cp "$script_directory"/edge-arm*.service "$script_directory"/edge-arm*.timer "$unit_directory"
    { systemctl --user daemon-reload && systemctl --user enable --now edge-arm.timer edge-arm-due.timer; } ||
        fail "edge-arm is installed, but the timer could not be started. Log in to the Pi and run this again."
    echo "The timers are on. To let them run while you are logged out: loginctl enable-linger"
    echo "With no desktop, reminders need a command: edge-arm config reminder_command COMMAND. edge-arm doctor tests it."
}

uninstall() {
    for unit in edge-arm edge-arm-due; do
        [ ! -e "$unit_directory/$unit.timer" ] || systemctl --user disable --now "$unit.timer" || true
        rm -f "$unit_directory/$unit.service" "$unit_directory/$unit.timer"
    done
    [ "$(readlink "$command")" != "$install_directory/bin/edge-arm" ] || rm "$command"  # It may be pipx's.
    rm -rf "$install_directory" "$install_directory-python"  # The second is the interpreter from a bundle.
    echo "Uninstalled. Your memories, settings and models are untouched."
}

timer='' any_machine=''
for option; do
    case $option in
        --timer) timer=yes ;;
        --any-machine) any_machine=yes ;;
        --uninstall) uninstall; exit ;;
        *) fail "There is no option $option. Use --timer, --any-machine or --uninstall." ;;
    esac
done
[ -n "$any_machine" ] || check_board
check_resources
install_app
[ -z "$timer" ] || install_timer
