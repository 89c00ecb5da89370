"""Record a child process's file system operations on a directory, and parse the resulting journal."""

import ctypes
import hashlib
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[2]


class FileEvent(NamedTuple):
    kind: str
    inode: int = 0
    number: int = 0
    """The offset of a write, or the size after a resize."""
    data: bytes = b""
    """The written bytes, the paths relative to the recorded directory, or a checkpoint's JSON."""


def run_with_recorder(work_directory, *arguments):
    """Run Python with `arguments` and the recorder library preloaded, as `record_file_changes` requires."""
    library = work_directory / "recorder.so"
    source = Path(__file__).with_name("recorder.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", source, "-o", library, "-ldl"], check=True)
    # A fixed hash seed makes the write order deterministic, so that a failure can be reproduced.
    env = os.environ | {"LD_PRELOAD": str(library), "PYTHONHASHSEED": "0"}
    subprocess.run([sys.executable, *arguments], env=env, cwd=REPOSITORY_ROOT, check=True)


@contextmanager
def record_file_changes(home_directory, journal_path):
    """Record changes under `home_directory` to `journal_path`, yielding a function that appends a checkpoint.

    The initial contents of `home_directory` count as synced.
    """
    record_changes = ctypes.CDLL(None).record_changes
    with journal_path.open("ab", buffering=0) as journal_file:

        def append_event(kind, inode=0, data=b""):
            journal_file.write(f"{kind} {inode} 0 {len(data)}\n".encode() + data)

        def add_checkpoint(**state):
            append_event(
                "mark", data=json.dumps(state | {"files": compute_digests(read_directory(home_directory))}).encode()
            )

        append_event("home", home_directory.stat().st_ino, bytes(home_directory))
        for path in sorted(home_directory.rglob("*")):
            append_event("mkdir" if path.is_dir() else "create", path.stat().st_ino, bytes(path))
            if path.is_file():
                append_event("write", path.stat().st_ino, path.read_bytes())
        append_event("start")
        record_changes(bytes(home_directory), journal_file.fileno())
        try:
            yield add_checkpoint
        finally:
            record_changes(b"", -1)


def read_events(journal_path):
    events, home_directory = [], b""
    with journal_path.open("rb") as journal_file:
        while line := journal_file.readline():
            kind, inode, number, length = line.decode().split()
            data = journal_file.read(int(length))
            if kind == "home":
                home_directory = data + b"/"
            elif kind not in ("write", "mark"):
                data = data.replace(home_directory, b"")
            events.append(FileEvent(kind, int(inode), int(number), data))
    return events


def read_directory(home_directory):
    """Return a map from each relative path under `home_directory` to its bytes, or to None for a directory."""
    return {
        str(path.relative_to(home_directory)): None if path.is_dir() else path.read_bytes()
        for path in home_directory.rglob("*")
    }


def write_directory(home_directory, files):
    home_directory.mkdir(parents=True)
    for name, data in sorted(files.items()):
        if data is None:
            (home_directory / name).mkdir(mode=0o700)
        else:
            (home_directory / name).touch(mode=0o600)
            (home_directory / name).write_bytes(data)


def compute_digests(files):
    return {name: "folder" if data is None else hashlib.sha256(data).hexdigest() for name, data in files.items()}
