"""Compute mean-pooled, L2-normalized sentence embeddings with an ONNX transformer."""

import mmap
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from edge_arm_models.errors import ModelBackendError
from edge_arm_models.hardware import get_core_count

_MAX_TOKENS = 256
_MAX_BATCH_TOKENS = 512
_OUT_OF_MEMORY_PATTERN = re.compile("bad_alloc|allocate memory|out of memory|temporarily unavailable", re.IGNORECASE)


def create_session(model: Path | bytes) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(get_core_count(), 4)
    # The arena would permanently retain the memory of the largest batch.
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    # Threads that busy-wait after a call would compete with the chat model for cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Embedder:
    def __init__(self, weights_path: Path, remedy: str) -> None:
        try:
            # Hash the content to detect a different model with the same name and dimension.
            with weights_path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                self.identity = f"{zlib.crc32(content):08x}"
            tokenizer = Tokenizer.from_file(str(weights_path.with_name("tokenizer.json")))
            tokenizer.padding = None
            tokenizer.truncation = Truncation(_MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._session = create_session(weights_path)
        except Exception as error:  # Neither tokenizers nor onnxruntime has a base exception class.
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY_PATTERN.search(str(error)):
                raise ModelBackendError(
                    "There is too little RAM to load the embedder. Close other programs."
                ) from error
            raise ModelBackendError(
                f"The embedder in {weights_path.parent} is damaged or incomplete. {remedy}"
            ) from error
        self._input_names = [node.name for node in self._session.get_inputs()]
        self.width: int = self._embed_batch([[0]]).shape[1]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        vectors = np.empty((len(texts), self.width), np.float32)
        for batch in _iter_batches(tokens):
            vectors[batch] = self._embed_batch([tokens[i] for i in batch])
        return vectors

    def tokenize_word(self, word: str) -> list[int]:
        """Return the token ids of `word`, without the start and end special tokens."""
        return list(self._tokenizer.encode(word, add_special_tokens=False, encode_special_tokens=True).ids)

    def _embed_batch(self, batch: list[list[int]]) -> NDArray[np.float32]:
        token_ids = np.array(batch, np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        sums = self._session.run(None, {name: inputs[name] for name in self._input_names})[0].sum(axis=1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def _iter_batches(tokens: list[list[int]]) -> Iterator[list[int]]:
    """Yield batches of indices into `tokens`, each containing only sequences of equal length.

    Int8 quantization scales over the entire input, so padding would distort the other sequences.
    """
    indices_by_length = defaultdict(list)
    for i, token_ids in enumerate(tokens):
        indices_by_length[len(token_ids)].append(i)
    for length, indices in indices_by_length.items():
        batch_size = _MAX_BATCH_TOKENS // length
        yield from (indices[start : start + batch_size] for start in range(0, len(indices), batch_size))
