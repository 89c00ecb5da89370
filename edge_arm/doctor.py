"""Diagnose the machine, the models and the store. Native code runs in subprocesses, so a crash is reported."""

import platform
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter
from typing import NamedTuple

from edge_arm import models
from edge_arm.errors import EdgeArmError, StoreError
from edge_arm.settings import Settings, format_size, get_store_path
from edge_arm.storage.capacity import DEFAULT_BUDGET_BYTES
from edge_arm_models import hardware
from edge_arm_models.catalog import CROSS_ENCODER_NAME, DEFAULT_EMBEDDER, load_catalog

_LIBRARY_PROBE_CODE = {
    "duckdb": "import duckdb; duckdb.sql('SELECT 1').fetchall()",
    "usearch": "import numpy, usearch.index as u; u.Index(ndim=8, dtype='i8').add(1, numpy.ones(8, 'int8'))",
    "onnxruntime": "import onnxruntime",
    "tokenizers": "import tokenizers",
    "llama-cpp-python": "import llama_cpp; llama_cpp.llama_backend_init()",
}
_MIN_PLAUSIBLE_TIME = datetime(2026, 1, 1, tzinfo=UTC)
"""A correct system clock cannot be earlier than this release."""
_TIMEOUT_SECONDS = 900


@dataclass(frozen=True)
class CheckResult:
    name: str
    ok: bool
    detail: str


def run_checks() -> Iterator[CheckResult]:
    """Yield the result of each diagnostic check, without downloading models or modifying memories."""
    machine_description = (
        f"{platform.machine()}, {hardware.get_core_count()} cores, "
        f"{format_size(hardware.get_total_ram_mb() * 1e6)} of RAM"
    )
    is_64_bit = sys.maxsize > 2**32
    yield CheckResult("machine", is_64_bit, machine_description + ("" if is_64_bit else ". Install a 64-bit system."))
    for name, code in _LIBRARY_PROBE_CODE.items():
        version_code = f"from importlib.metadata import version; print(version({name!r}))"
        yield _run_in_subprocess(
            name, f"{code}; {version_code}", f"Run `pip install --force-reinstall --no-cache-dir {name}`."
        )
    for name in _PROBES_BY_NAME:
        yield _run_in_subprocess(name, f"from edge_arm import doctor; doctor._run_probe({name!r})", "")


def _run_in_subprocess(name: str, code: str, remedy: str) -> CheckResult:
    try:
        process = subprocess.run(
            [sys.executable, "-P", "-c", code], capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return CheckResult(name, False, f"No answer in {_TIMEOUT_SECONDS} s. Close other programs and try again.")
    if process.returncode < 0:
        return CheckResult(name, False, f"It crashed ({signal.strsignal(-process.returncode)}). {remedy}".strip())
    if process.returncode:
        return CheckResult(name, False, " ".join([*process.stderr.strip().splitlines()[-1:], remedy]).strip())
    return CheckResult(name, True, process.stdout.strip())


def _run_probe(name: str) -> None:
    try:
        print(_PROBES_BY_NAME[name]())
    except EdgeArmError as error:
        sys.exit(str(error))


class _StoreSummary(NamedTuple):
    memory_count: int = 0
    budget_bytes: int = DEFAULT_BUDGET_BYTES
    size_bytes: int = 0
    backup_count: int = 0
    is_clock_plausible: bool = True
    error_message: str = ""


def _read_store_summary() -> _StoreSummary:
    from edge_arm.storage.backups import BackupManager
    from edge_arm.storage.clock import Clock
    from edge_arm.storage.queries import memories
    from edge_arm.storage.store import Store

    if not get_store_path().exists() and not BackupManager(get_store_path().resolve()).list_backups():
        return _StoreSummary()
    with closing(Store(get_store_path().resolve())) as store:
        store.verify_checksums()
        error_messages = list(map(str, store.meta.losses))
        if unreachable_directory := store.backups.get_unreachable_directory():
            error_messages.append(f"The backups in {unreachable_directory} are out of reach. Connect that disk.")
        if not store.is_writable():
            error_messages.append(f"{store.path} is read-only. Make it writable, or back it up to another disk.")
        counts = len(memories.select_all_ids(store)), store.budget, store.disk_usage, len(store.backups.list_backups())
        return _StoreSummary(*counts, Clock(store, None).is_trusted(), " ".join(error_messages))


def _read_store_summary_or_default() -> _StoreSummary:
    """Return an empty summary if the store is unreadable. `_check_store` reports that error."""
    with suppress(StoreError):
        return _read_store_summary()
    return _StoreSummary()


def _check_store() -> str:
    memory_count, budget_bytes, size_bytes, backup_count, _, error_message = _read_store_summary()
    if error_message:
        raise EdgeArmError(error_message)
    if get_store_path().exists() and get_store_path().stat().st_mode & 0o077:
        raise EdgeArmError(f"Other users can open {get_store_path()}. Run `chmod 700` on it.")
    return (
        f"{format_size(size_bytes)} of {format_size(budget_bytes)} in {get_store_path()}; "
        f"memories: {memory_count:,}, backups: {backup_count}"
    )


def _check_disk() -> str:
    summary = _read_store_summary_or_default()
    free_bytes = shutil.disk_usage(next(path for path in get_store_path().resolve().parents if path.exists())).free
    if free_bytes < summary.budget_bytes - summary.size_bytes:
        raise EdgeArmError(
            f"Only {format_size(free_bytes)} is free, less than the budget may take. Free some, or lower it."
        )
    return f"{format_size(free_bytes)} free"


def _check_clock() -> str:
    now = datetime.now().astimezone()
    if now < _MIN_PLAUSIBLE_TIME or not _read_store_summary_or_default().is_clock_plausible:
        raise EdgeArmError(f"{now:%-d %b %Y} is earlier than this program or its latest memory. Set the clock.")
    return f"{now:%-d %b %Y, %H:%M %Z}"


def _check_reminders() -> str:
    """Send a test notification. A missing delivery channel fails the check only if a reminder is scheduled."""
    from edge_arm import notifications
    from edge_arm.organizer.organizer import Organizer

    command = notifications.get_reminder_command()
    try:
        notifications.send_notification("this is a test from edge-arm doctor", "Reminder")
    except notifications.DeliveryError as error:
        if command:
            raise
        warning = (
            "reach you only while the app is open, as no desktop took a test notification. "
            "Log in to one, or set `edge-arm config reminder_command COMMAND`."
        )
        if _read_store_summary_or_default().memory_count:
            with Organizer.open() as organizer:
                if any(entry.start for entry in organizer.get_open_reminders()):
                    raise EdgeArmError(f"Your reminders {warning}") from error
        return f"they would {warning}"
    timer_query = ["systemctl", "--user", "is-active", "edge-arm-due.timer"]
    has_timer = shutil.which("systemctl") and not subprocess.run(timer_query, capture_output=True).returncode
    timer_status = (
        "the timer is on" if has_timer else "no timer is on, so with the app closed run `edge-arm due --notify`"
    )
    return f"{'reminder_command' if command else 'the desktop'} took a test notification; {timer_status} every minute"


def _require_model(name: str) -> None:
    if name in load_catalog() and not load_catalog()[name].path.exists():
        raise EdgeArmError(f"{name} is not on this machine. Run `edge-arm models pull {name}`.")


def _check_embedder() -> str:
    _require_model(name := Settings.load().embedder)
    embedder, start_time = models.load_embedder(name), perf_counter()
    for index in range(20):
        embedder.embed([f"The spare key is under flower pot number {index}."])
    return f"{name}, {(perf_counter() - start_time) / 20 * 1000:.1f} ms a sentence"


def _check_nlu_models() -> str:
    from edge_arm.nlu.cross_encoder import CrossEncoder
    from edge_arm.nlu.parser import parse_message

    _require_model(CROSS_ENCODER_NAME)
    _require_model(DEFAULT_EMBEDDER)
    models.load_parser_encoder(), models.load_cross_encoder()
    text, start_time = "The spare key is under the flower pot.", perf_counter()
    for _ in range(20):
        parse_message(text), CrossEncoder().score_supersession(text, "The spare key is with Oskar now.")
    return f"the reader and the judge, {(perf_counter() - start_time) / 40 * 1000:.1f} ms a sentence"


def _check_chat_model() -> str:
    from edge_arm.assistant.generation import capability_check
    from edge_arm.assistant.generation.session import ChatSession

    name, stop_event = Settings.load().chat_model, threading.Event()
    if not name or name == models.NO_MODEL:
        return "none" if name else "none chosen yet; the first chat chooses one"
    _require_model(name)
    chat_session, start_time = ChatSession(name), perf_counter()
    prompt_tokens = chat_session.prompt.build_exchange(
        "Tell a long story about a lighthouse. " * 8, "Once upon a time"
    )[0]
    chat_session.prefill_exchange(prompt_tokens, stop_event)
    prompt_tokens_per_second, start_time = (
        chat_session.model.tokens_read / (perf_counter() - start_time),
        perf_counter(),
    )
    output_tokens_per_second = sum(1 for _ in chat_session.model.generate_tokens(24, 0, stop_event)) / (
        perf_counter() - start_time
    )
    score = capability_check.get_score(chat_session, stop_event)
    supersession_status = "has a say" if score >= capability_check.MIN_PASSING_SCORE else "has no say"
    return (
        f"{name} reads {prompt_tokens_per_second:.0f} and writes {output_tokens_per_second:.0f} tokens a second; "
        f"it scored {score} of {len(capability_check.CHECK_CASES)}, so it {supersession_status} in replacements"
    )


_PROBES_BY_NAME = {
    "store": _check_store,
    "disk": _check_disk,
    "clock": _check_clock,
    "reminders": _check_reminders,
    "embedder": _check_embedder,
    "reading": _check_nlu_models,
    "chat": _check_chat_model,
}
