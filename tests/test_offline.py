"""Check that no connection is attempted after setup. Native libraries bypass Python, so libc is intercepted."""

import json
import os
import subprocess
import sys

import pytest

from edge_arm import models

NETWORK_SHIM_SOURCE = """
#include <stdio.h>
static int refuse(void) { fputs("NETWORK\\n", stderr); return -1; }
int connect(void) { return refuse(); }
int sendto(void) { return refuse(); }
int getaddrinfo(void) { return refuse(); }
"""
IDLE_BANK_SCRIPT = """
import time
from edge_arm import MemoryBank

with MemoryBank.open() as bank:
    bank.search("bees")
    time.sleep(12)  # Wait for any delayed telemetry.
"""


@pytest.fixture
def python_runner(tmp_path):
    """A function that runs Python with an empty home directory and without the test environment's opt-out variables."""
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "watch.so"],
        input=NETWORK_SHIM_SOURCE.encode(),
        check=True,
    )
    (tmp_path / "user").mkdir()
    env = {
        "EDGE_ARM_HOME": os.environ["EDGE_ARM_HOME"],
        "EDGE_ARM_MODELS": models.pull("minilm").parents[1],
        "HOME": tmp_path / "user",
        "LD_PRELOAD": tmp_path / "watch.so",
    }
    env |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PATH") if name in os.environ}
    return lambda *arguments: subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)


def test_network_shim_detects_connection_attempt(python_runner):
    assert "NETWORK" in python_runner("-c", "import socket; socket.create_connection(('127.0.0.1', 9))").stderr


def test_open_bank_makes_no_connection_and_writes_no_identifier(python_runner, tmp_path):
    result = python_runner("-c", IDLE_BANK_SCRIPT)
    assert (result.returncode, result.stderr) == (0, "")
    assert list((tmp_path / "user").iterdir()) == []


def test_ask_and_forget_make_no_connection(python_runner, tmp_path):
    def run_command(*arguments):
        result = python_runner("-m", "edge_arm_tui", *arguments, "--json")
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    models.use("smollm2-135m")
    run_command("ask", "The spare key is under the green watering can.")
    answer = run_command("ask", "Where is the spare key?")
    assert "You told me" in answer["reply"] and "watering can" in answer["reply"]
    assert run_command("ask", "--private", "Tell me a joke.")["tokens_read"] > 0
    assert run_command("forget", "--yes", "the spare key")["verified"]
    assert list((tmp_path / "user").iterdir()) == []
