"""A fine-tuned 22M-parameter encoder and its heads on onnxruntime, built locally on first use and cached."""

import os
import subprocess
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_arm_models.catalog import get_models_directory
from edge_arm_models.embedder import Embedder, create_session
from edge_arm_models.errors import ModelBackendError

DELTAS_DIRECTORY = Path(str(files(__package__).joinpath("deltas")))


class Encoder:
    def __init__(self, name: str, embedder: Embedder, get_base_path: Callable[[], Path]) -> None:
        """`get_base_path` returns the base weights for the deltas. It is called only if no build is cached."""
        self.tokenize_word = embedder.tokenize_word
        deltas_path = DELTAS_DIRECTORY / f"{name}.npz"
        cache_path = get_models_directory() / "tuned" / f"{name}-{zlib.crc32(deltas_path.read_bytes()):08x}.onnx"
        with np.load(deltas_path) as archive:
            self._head_parameters = {
                key: archive[key].astype(np.float32) for key in archive if not key.startswith("encoder.")
            }
        # The cached model may be missing or corrupt. onnxruntime has no base exception class.
        with suppress(Exception):
            self._session = create_session(cache_path)
            return
        model_bytes = _build_model(name, get_base_path(), deltas_path)
        _cache_model(model_bytes, cache_path)
        try:
            self._session = create_session(cache_path if cache_path.exists() else model_bytes)
        except Exception as error:
            raise ModelBackendError(f"The {name} could not be loaded. Close other programs, and try again.") from error

    def encode(self, token_ids: Sequence[int], token_type_ids: Sequence[int]) -> NDArray[np.float32]:
        """Return one vector per token.

        Texts are not batched: int8 quantization scales over the entire input, so padding would distort the output.
        """
        tokens = np.array([token_ids], np.int64)
        inputs = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.array([token_type_ids], np.int64),
        }
        return np.asarray(self._session.run(None, inputs)[0][0], np.float32)

    def apply_head(self, name: str, vectors: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(
            vectors @ self._head_parameters[f"{name}.weight"].T + self._head_parameters[f"{name}.bias"], np.float32
        )

    def get_parameter(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._head_parameters[name], np.float32)


def _build_model(name: str, base_path: Path, deltas_path: Path) -> bytes:
    """Merge the deltas into the base weights in a subprocess, which frees its 300 MB of RAM on exit."""
    process = subprocess.run(
        [sys.executable, "-P", "-m", "edge_arm_models.lora_merge", base_path, deltas_path], capture_output=True
    )
    if process.returncode:
        raise ModelBackendError(
            f"The {name} could not be built from {base_path}. Close other programs, or run `edge-arm doctor`."
        )
    return process.stdout


def _cache_model(model_bytes: bytes, cache_path: Path) -> None:
    """Write `model_bytes` to `cache_path`. If the directory is read-only or full, each start rebuilds the model."""
    temporary_path = cache_path.with_suffix(f".{os.getpid()}.part")
    with suppress(OSError):
        cache_path.parent.mkdir(exist_ok=True)
        for outdated_path in cache_path.parent.glob(f"{cache_path.name.partition('-')[0]}-*.onnx"):
            outdated_path.unlink(missing_ok=True)
        try:
            with temporary_path.open("wb") as file:
                file.write(model_bytes)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(cache_path)
        finally:
            temporary_path.unlink(missing_ok=True)
