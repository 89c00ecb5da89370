"""Download a catalogue entry from the Hugging Face Hub. This is the only code in edge-arm that opens a connection."""

import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import httpx2
from filelock import FileLock, Timeout
from tqdm import tqdm

from edge_arm_models.catalog import CatalogEntry, ModelFile
from edge_arm_models.errors import ModelBackendError

# huggingface_hub parses these variables on import. It raises on a malformed one, and overflows on a very long timeout.
_hub_variables = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("HF_HUB_")}
try:
    from huggingface_hub import constants, hf_hub_download
finally:
    os.environ.update(_hub_variables)

type Progress = Callable[[str, int, int], None]
"""Called with the name of the operation, the amount completed and the total."""

_MAX_TIMEOUT_SECONDS = 600
_SHA256_HEX_LENGTH = 64

for _name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    if (_seconds := _hub_variables.get(_name, "")).isdecimal() and int(_seconds):
        setattr(constants, _name, min(int(_seconds), _MAX_TIMEOUT_SECONDS))
constants.HF_HUB_DISABLE_TELEMETRY = True
constants.HF_HUB_DISABLE_XET = True  # Xet writes logs and a second cache outside the models directory.
logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # Its retry messages would overwrite the screen.


def download_model(entry: CatalogEntry, progress: Progress, *, force: bool = False) -> Path:
    """Download `entry` unless its weights exist. With `force`, the old copy stays until the new copy is complete."""
    try:
        entry.folder.mkdir(parents=True, exist_ok=True)
        with _acquire_lock(entry, progress):
            if force or not entry.path.exists():
                _install_model(entry, progress)
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause, remedy = _diagnose_failure(error, entry)
        command = f"edge-arm models pull {'--again ' * force}{entry.name}"
        raise ModelBackendError(f"Could not download {entry.name}: {cause}. {remedy}, then run `{command}`.") from error
    return entry.path


def _acquire_lock(entry: CatalogEntry, progress: Progress) -> AbstractContextManager[object]:
    """Wait for another process's download of `entry`. `progress` can cancel the wait by raising."""
    lock = FileLock(entry.folder / "lock")
    while True:
        with suppress(Timeout):
            return lock.acquire(timeout=0.5)
        progress(f"Waiting for another download of {entry.name}", 1, 100)


def _install_model(entry: CatalogEntry, progress: Progress) -> None:
    """After a failure, complete files stay in the staging directory, where huggingface_hub reuses them."""
    staging_directory = entry.folder / "staging"
    for partial_file in staging_directory.rglob("*.incomplete"):  # Left by a killed process, and never resumed.
        partial_file.unlink()
    files = [_download_file(entry, model_file, staging_directory, progress) for model_file in entry.files]
    if entry.needs_building:
        from edge_arm_models.gguf_conversion import build_gguf

        files = [staging_directory / entry.path.name]
        build_gguf(staging_directory, files[0], entry.quantization, lambda *n: progress(f"Building {entry.name}", *n))
    for file in files:
        file.replace(entry.folder / file.name)
    shutil.rmtree(staging_directory)


def _download_file(entry: CatalogEntry, model_file: ModelFile, directory: Path, progress: Progress) -> Path:
    """Check the file against its pinned SHA-256, or else against the hub's ETag."""

    class ProgressBar(tqdm):  # type: ignore[misc]
        """huggingface_hub reports progress only to a tqdm class."""

        def __init__(self, total: int | None, initial: int, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, byte_count: int) -> None:
            self.n += byte_count
            progress(f"Downloading {entry.name}", self.n, self.total or self.n + 1)

    # tqdm's default lock starts a multiprocessing helper, which fails while the TUI has replaced sys.stderr.
    ProgressBar.set_lock(threading.RLock())
    hf_hub_download(
        entry.repo,
        model_file.path,
        revision=entry.revision,
        local_dir=directory,
        endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None,
        token=False,
        tqdm_class=ProgressBar,
    )
    path, metadata_path = (
        directory / model_file.path,
        directory / f".cache/huggingface/download/{model_file.path}.metadata",
    )
    if not _matches_hash(path, model_file.sha256 or metadata_path.read_text().splitlines()[1]):
        path.unlink()
        raise ConnectionError(f"{path.name} arrived damaged, as its hash does not match")
    return path


def _matches_hash(path: Path, expected: str) -> bool:
    """`expected` is a SHA-256, or the git blob hash that the hub gives for a small file."""
    is_sha256 = len(expected) == _SHA256_HEX_LENGTH
    digest = hashlib.sha256() if is_sha256 else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, lambda: digest).hexdigest() == expected


def _diagnose_failure(error: BaseException, entry: CatalogEntry) -> tuple[str, str]:
    """Return the cause and the remedy. huggingface_hub wraps most failures in a generic cache-miss error."""
    if isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    if response := getattr(error, "response", None):
        cause = f"the server answered {response.status_code} {response.reason_phrase}"
        if response.status_code in (408, 429) or response.is_server_error:
            return cause, "Wait a while"
        return cause, f"Check that {entry.repo} is public there, or set HF_ENDPOINT to a mirror that has it"
    if isinstance(error, OSError) and error.errno:
        return f"{error.strerror} in {entry.folder}", "Free some space or set EDGE_ARM_MODELS to a writable directory"
    return str(error).rstrip("."), "Check the network, any sign-in page or proxy, and HF_ENDPOINT"
