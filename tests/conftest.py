"""Shared fixtures. Each test has its own home directory and no network; stores and the 22M models are real."""

import io
import json
import os
import socket
import sys
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from edge_arm import Assistant, MemoryBank, models
from edge_arm_models.embedder import Embedder
from edge_arm_models.encoder import Encoder
from edge_arm_tui.cli import main

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_configure():
    """Pin each worker to one core. Model threads busy-wait, so workers that share cores take twice as long."""
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])


def pytest_sessionstart():
    for name in ("minilm", "smollm2-135m"):
        models.pull(name)
    models.load_parser_encoder()
    models.load_cross_encoder()
    models.load_cross_encoder(deltas_name="checker")
    cache_model_outputs()


def cache_model_outputs():
    """Cache encoder and embedder outputs per worker, because many tests use the same sentences."""
    encode = lru_cache(maxsize=12_000)(Encoder.encode)
    Encoder.encode = lambda self, ids, types: encode(self, tuple(ids), tuple(types))
    pool = lru_cache(maxsize=12_000)(Embedder._embed_batch)
    Embedder._embed_batch = lambda self, batch: pool(self, tuple(map(tuple, batch)))


class Clock:
    def __init__(self, now=datetime(2025, 3, 3, 9, tzinfo=UTC)):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **delta):
        self.now += timedelta(**delta)


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_ARM_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def network_guard(monkeypatch):
    """Fail the test on a lookup of any host other than 127.0.0.1."""
    original_getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *other_arguments, **options):
        assert host == "127.0.0.1", f"unexpected DNS lookup of {host}"
        return original_getaddrinfo(host, *other_arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def bank(clock):
    """A bank on the default store, which the command line and the app also open."""
    with MemoryBank.open(clock=clock) as opened_bank:
        yield opened_bank


class ChatDriver:
    """A driver that sends messages to an assistant with no chat model."""

    def __init__(self, bank, clock):
        self.assistant, self._clock, self.events = Assistant(bank, model="none"), clock, []

    def __call__(self, *messages):
        """Send `messages` and return the last answer.

        An integer advances that many days and starts a new conversation.
        """
        for message in messages:
            if isinstance(message, int):
                self._clock.advance(days=message)
                self.assistant.begin()
            else:
                self.events = list(self.assistant.turn(message))
                self._clock.advance(seconds=20)
        return self.events[-1]


@pytest.fixture
def chat(bank, clock):
    return ChatDriver(bank, clock)


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str


class CommandRunner:
    """A runner of `edge-arm` in the test process. Any exception that would print a traceback fails the test."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def run(self, *arguments, stdin_bytes=b"", tty_input=None):
        stdin = io.TextIOWrapper(io.BytesIO(stdin_bytes if tty_input is None else tty_input.encode()))
        stdin.isatty = lambda: tty_input is not None
        self._monkeypatch.setattr(sys, "stdin", stdin)
        self._monkeypatch.setattr(sys, "argv", ["edge-arm", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *self._capsys.readouterr())

    def __call__(self, *arguments, **stdin):
        exit_code, stdout, stderr = self.run(*arguments, **stdin)
        assert exit_code == 0, stderr
        return stdout

    def json(self, *arguments, **stdin):
        return json.loads(self(*arguments, "--json", **stdin))

    def error(self, *arguments, **stdin):
        exit_code, stdout, stderr = self.run(*arguments, **stdin)
        [line] = stderr.splitlines()
        assert (exit_code != 0, stdout, line[:7]) == (True, "", "Error: ")
        return line


@pytest.fixture
def cli_runner(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    return CommandRunner(monkeypatch, capsys)
