"""Helpers that inspect a store's files independently of the storage code, and generate filler text."""

import multiprocessing
import os
import threading
from contextlib import contextmanager, suppress
from unittest.mock import patch

from edge_arm import Assistant
from edge_arm.storage.directory import StoreDirectory

# The fork server preloads these modules, so each child process starts in under a second.
process_context = multiprocessing.get_context("forkserver")
process_context.set_forkserver_preload(["pytest", "edge_arm.bank", "edge_arm_models.embedder"])

_TOPICS = ["jazz", "tennis", "pasta", "poetry", "chess", "opera", "curry", "rowing", "pottery", "comics", "sushi"]


def generate_notes(start, count):
    """Return `count` distinct sentences numbered from `start`, each of which is stored as a separate memory."""
    return [f"Crate {n} holds the {_TOPICS[n % 11]} things." for n in range(start, start + count)]


def list_memory_texts(bank, **filters):
    return [memory.text for memory in bank.browse(order="oldest", **filters)]


def find_files_containing(directory, text):
    """Return the files under `directory` that contain `text`, ignoring case."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return [path for path in files if text.lower().encode() in path.read_bytes().lower()]


def read_directory_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def get_directory_size(directory):
    """Return the total file size of `directory` in bytes.

    Sizes are keyed by inode, so that a file renamed during the scan is counted once.
    """
    sizes = {}
    for entry in os.scandir(directory):
        with suppress(FileNotFoundError):
            stat = entry.stat()
            sizes[stat.st_ino] = stat.st_size
    return sum(sizes.values())


@contextmanager
def monitor_directory_size(directory):
    """Yield a list of size samples of `directory`, in bytes.

    A thread samples every 5 ms, and one more sample is taken before each rewrite's file swap, when the size peaks.
    """
    sizes, stop_event, original_swap = (
        [get_directory_size(directory)],
        threading.Event(),
        StoreDirectory.replace_database,
    )

    def sample_size():
        while not stop_event.wait(0.005):
            sizes.append(get_directory_size(directory))

    def sample_and_swap(self):
        sizes.append(get_directory_size(directory))
        original_swap(self)

    thread = threading.Thread(target=sample_size)
    thread.start()
    try:
        with patch.object(StoreDirectory, "replace_database", sample_and_swap):
            yield sizes
    finally:
        stop_event.set()
        thread.join()
        sizes.append(get_directory_size(directory))


def run_in_child_process(target, *arguments):
    """Run `target(*arguments)` in a child process with a 120-second timeout and return the exit code."""
    child = process_context.Process(target=target, args=arguments)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode


def recall_follow_up(bank, first_message, second_message):
    """Send both messages in one conversation and return the memories recalled for `second_message`."""
    with Assistant(bank, model="none") as assistant:
        list(assistant.turn(first_message))
        return list(assistant.turn(second_message))[-1].memories
