"""Tests of install-pi.sh, with stubs for the slow build and for the commands that report hardware details."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STUB_BUILD_SCRIPT = (
    'mkdir -p "$1/bin" && touch "$1/bin/edge-arm" && chmod +x "$1/bin/edge-arm" && echo "$CMAKE_ARGS" >"$1/built"'
)
PACKAGING_DIRECTORY = Path(__file__).parents[1] / "packaging"


class FakeDevice:
    def __init__(self, directory):
        self.home_directory, self._tools_directory = directory / "user", directory / "tools"
        self._scripts_directory = shutil.copytree(PACKAGING_DIRECTORY, directory / "packaging")
        self.home_directory.mkdir()
        self._tools_directory.mkdir()
        (self._scripts_directory / "make-venv.sh").write_text(f"#!/bin/sh\n{STUB_BUILD_SCRIPT}\n")
        self.stub_commands(systemctl='echo "$@" >>"$HOME/systemctl.log"', df="echo; echo disk 9000 0 9000")

    def stub_commands(self, **scripts):
        for name, script in scripts.items():
            (self._tools_directory / name).write_text(f"#!/bin/sh\n{script}\n")
            (self._tools_directory / name).chmod(0o755)

    def install(self, *options):
        env = {"HOME": self.home_directory, "PATH": f"{self._tools_directory}:{os.environ['PATH']}"}
        return subprocess.run(
            ["sh", self._scripts_directory / "install-pi.sh", *options], env=env, capture_output=True, text=True
        )

    def files(self):
        return {
            str(path.relative_to(self.home_directory)) for path in self.home_directory.rglob("*") if not path.is_dir()
        }


@pytest.fixture
def device(tmp_path):
    return FakeDevice(tmp_path)


def test_install_is_idempotent_and_uninstall_preserves_store(device):
    database_path = ".local/share/edge-arm/store/memory.duckdb"
    (device.home_directory / database_path).parent.mkdir(parents=True)
    (device.home_directory / database_path).touch()
    for _ in range(2):
        assert device.install("--any-machine", "--timer").returncode == 0
    assert {".local/bin/edge-arm", ".config/systemd/user/edge-arm.timer"} < device.files()
    assert "GGML_NATIVE=ON" in (device.home_directory / ".local/lib/edge-arm/built").read_text()
    assert device.install("--uninstall").returncode == 0
    assert device.files() == {database_path, "systemctl.log"}
    assert (device.home_directory / "systemctl.log").read_text().splitlines()[-3:] == [
        "--user enable --now edge-arm.timer edge-arm-due.timer",
        "--user disable --now edge-arm.timer",
        "--user disable --now edge-arm-due.timer",
    ]


def test_uninstall_preserves_command_from_other_installer(device):
    (device.home_directory / ".local/bin").mkdir(parents=True)
    (device.home_directory / ".local/bin/edge-arm").symlink_to("../share/pipx/edge-arm")
    assert device.install("--uninstall").returncode == 0
    assert device.files() == {".local/bin/edge-arm"}


@pytest.mark.parametrize(
    ("command_stubs", "option", "expected_error"),
    [
        ({"tr": "echo Some Laptop"}, "--timer", "not a Raspberry Pi"),
        ({"awk": "echo 430"}, "--any-machine", "this board has 430 MB"),
        ({"df": "echo; echo disk 9000 8000 1000"}, "--any-machine", "1000 MB free"),
        ({}, "--timr", "no option --timr"),
    ],
)
def test_install_rejects_unsupported_device_before_writing(device, command_stubs, option, expected_error):
    device.stub_commands(**command_stubs)
    result = device.install(option)
    assert (result.returncode, expected_error in result.stderr, device.files()) == (1, True, set())


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def run_script(tmp_path):
    """A function that runs a packaging script with no required Python on PATH and a `uv` stub that logs calls."""
    for name in ("python3", "python3.14"):
        write_script(tmp_path / "bin" / name, "exit 1")
    write_script(
        tmp_path / "bin/uv",
        f'echo "$2" >>uv.log; case $2 in install) [ ! -e offline ] && touch installed ;; '
        f"find) [ -e installed ] && echo {sys.executable} ;; esac",
    )

    def run_packaging_script(name, *arguments, **variables):
        environment = {"HOME": tmp_path, "PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin", **variables}
        command = ["sh", PACKAGING_DIRECTORY / name, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run_packaging_script


def test_find_python_uses_installed_version_without_uv(run_script, tmp_path):
    assert run_script("find-python.sh", PYTHON=sys.executable).stdout.strip() == sys.executable
    assert not (tmp_path / "uv.log").exists()


def test_find_python_downloads_missing_version_with_uv(run_script, tmp_path):
    assert run_script("find-python.sh").stdout.strip() == sys.executable
    assert (tmp_path / "uv.log").read_text().split() == ["find", "install", "find"]


def test_find_python_download_failure_suggests_fix(run_script, tmp_path):
    (tmp_path / "offline").touch()
    result = run_script("find-python.sh")
    assert (result.returncode, result.stdout, "set PYTHON" in result.stderr) == (1, "", True)


def test_make_venv_recreates_only_on_version_mismatch(run_script, tmp_path):
    write_script(tmp_path / "venv/bin/python", "echo 3.13")
    (package := tmp_path / "venv/package").touch()
    assert run_script("make-venv.sh", "--check", "venv").returncode == 1
    assert run_script("make-venv.sh", "venv", "pip", "--no-index").returncode == 0
    assert not package.exists()
    package.touch()
    assert run_script("make-venv.sh", "venv", "pip", "--no-index").returncode == 0
    assert package.exists()
