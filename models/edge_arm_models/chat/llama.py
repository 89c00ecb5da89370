"""A GGUF chat model with streaming, cancellation and prompt prefix caching.

This module calls llama.cpp's C API, because the `Llama` class redirects the terminal's file descriptors while loading
and retains the logits of every token. It is not thread-safe: the caller must hold a lock.
"""

import ctypes
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from threading import Event
from time import monotonic

import llama_cpp as llama
import numpy as np
from jinja2 import TemplateError
from numpy.typing import NDArray

from edge_arm_models.chat.template import PromptFrame, extract_prompt_frame
from edge_arm_models.errors import ModelBackendError
from edge_arm_models.hardware import get_core_count

_MAX_BATCH_TOKENS = 64
_MAX_STOP_LATENCY_SECONDS = 0.5
_REPEAT_WINDOW_TOKENS = 64
_REPEAT_PENALTY = 0.6
_TOP_K = 20
_ERROR_LOG_LEVEL = 4
"""The log level that llama.cpp uses for errors."""
_error_messages: deque[bytes] = deque(maxlen=8)


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def _capture_error_log(level: int, text: bytes, _data: ctypes.c_void_p) -> None:
    """Record llama.cpp's error messages. The default log handler would overwrite the terminal UI."""
    if level == _ERROR_LOG_LEVEL:
        _error_messages.append(text)


class ChatModel:
    def __init__(self, path: Path, context_size: int, remedy: str) -> None:
        llama.llama_log_set(_capture_error_log, ctypes.c_void_p())
        llama.llama_backend_init()
        _error_messages.clear()
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        if not model and any(
            b"unknown model architecture" in text or b"unknown pre-tok" in text for text in _error_messages
        ):
            raise ModelBackendError(
                f"The chat model {path} needs a newer llama.cpp. "
                "Run `pip install --upgrade llama-cpp-python`, or choose another with `edge-arm models use`."
            )
        if not model:
            raise ModelBackendError(f"The chat model {path} is damaged or is not a GGUF file. {remedy}")
        self._model = model
        self._vocab = llama.llama_model_get_vocab(model) or llama.llama_vocab_p(0)
        self._vocab_size = llama.llama_vocab_n_tokens(self._vocab)
        try:
            self.build_prompt_frame(date.today())
        except (TemplateError, ValueError) as error:
            llama.llama_model_free(model)
            raise ModelBackendError(f"{path} has no usable chat template. Choose an instruction-tuned GGUF.") from error

        params = llama.llama_context_default_params()
        params.n_ctx = self.context = min(context_size, llama.llama_model_n_ctx_train(model))
        params.n_batch = params.n_ubatch = _MAX_BATCH_TOKENS
        params.n_threads = params.n_threads_batch = min(get_core_count(), 8)
        context_handle = llama.llama_init_from_model(model, params)
        if not context_handle:
            llama.llama_model_free(model)
            raise ModelBackendError(
                f"There is not enough RAM to run {path}. Choose a smaller one with `edge-arm models`."
            )
        self._context_handle = context_handle
        self._kv_cache = llama.llama_get_memory(context_handle)
        self._cached_tokens: list[int] = []
        self._batch_size = 8
        self._rng = np.random.default_rng()
        stat = path.stat()
        self.identity = f"{path.name}:{stat.st_size}:{stat.st_mtime_ns}"
        self.tokens_read = 0

    def build_prompt_frame(self, today: date) -> PromptFrame:
        """Build the prompt frame from the chat template. Some templates include the date `today`."""
        template = (llama.llama_model_chat_template(self._model, None) or b"").decode()
        boundary_tokens = llama.llama_vocab_bos(self._vocab), llama.llama_vocab_eos(self._vocab)
        bos, eos = (self._get_token_bytes(token, special_tokens=True).decode() for token in boundary_tokens)
        return extract_prompt_frame(template, bos, eos, today, needs_bos=llama.llama_vocab_get_add_bos(self._vocab))

    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        """Tokenize `text`. Control tokens are recognized only if `special_tokens` is True."""
        data = text.encode()
        buffer = (llama.llama_token * (len(data) + 2))()
        count = llama.llama_tokenize(self._vocab, data, len(data), buffer, len(buffer), False, special_tokens)
        return list(buffer[:count])

    def prefill_prompt(self, prompt: Sequence[int], stop_event: Event) -> bool:
        """Extend the KV cache to the end of `prompt`. Return False if `stop_event` is set before completion."""
        prefix_length = next(
            (
                i
                for i, (cached_token, prompt_token) in enumerate(zip(self._cached_tokens, prompt, strict=False))
                if cached_token != prompt_token
            ),
            len(self._cached_tokens),
        )
        prefix_length = min(prefix_length, len(prompt))
        if prefix_length < len(self._cached_tokens):
            prefix_length = min(prefix_length, len(prompt) - 1)  # Decode the last token again to obtain its logits.
            if llama.llama_memory_seq_rm(self._kv_cache, 0, prefix_length, -1):
                del self._cached_tokens[prefix_length:]
            else:  # Hybrid models do not support partial cache removal.
                self.clear_cache()
        while len(self._cached_tokens) < len(prompt):
            if stop_event.is_set():
                return False
            batch, start_time = (
                prompt[len(self._cached_tokens) : len(self._cached_tokens) + self._batch_size],
                monotonic(),
            )
            self._decode_tokens(batch)
            self.tokens_read += len(batch)
            # A batch cannot be interrupted, so derive the next batch size from the measured throughput.
            self._batch_size = int(
                np.clip(
                    len(batch) * _MAX_STOP_LATENCY_SECONDS / (monotonic() - start_time + 1e-6) // 8 * 8,
                    8,
                    _MAX_BATCH_TOKENS,
                )
            )
        return True

    def generate_tokens(
        self, max_tokens: int, temperature: float, stop_event: Event
    ) -> Iterator[tuple[int, bytes, float]]:
        """Continue the prefilled prompt, yielding (token, bytes, log-probability) for each generated token."""
        generated_tokens: list[int] = []
        while (
            len(generated_tokens) < max_tokens and len(self._cached_tokens) < self.context and not stop_event.is_set()
        ):
            logits = self._get_logits()
            token = self._sample_token(logits, generated_tokens, temperature)
            if llama.llama_vocab_is_eog(self._vocab, token):
                return
            max_logit = logits.max()
            generated_tokens.append(token)
            yield (
                token,
                self._get_token_bytes(token),
                float(logits[token] - max_logit - np.log(np.exp(logits - max_logit).sum())),
            )
            self._decode_tokens([token])

    def select_option(self, options: Sequence[str]) -> int:
        """Return the index of the option whose first token has the highest logit."""
        return int(self._get_logits()[[self.encode(option)[0] for option in options]].argmax())

    def clear_cache(self) -> None:
        """Zero the KV cache, so that it retains no data from earlier prompts."""
        llama.llama_memory_clear(self._kv_cache, True)
        self._cached_tokens = []

    def close(self) -> None:
        llama.llama_free(self._context_handle)
        llama.llama_model_free(self._model)

    def _decode_tokens(self, tokens: Sequence[int]) -> None:
        array = (llama.llama_token * len(tokens))(*tokens)
        if error_code := llama.llama_decode(self._context_handle, llama.llama_batch_get_one(array, len(tokens))):
            self.clear_cache()
            raise ModelBackendError(f"The chat model failed (llama.cpp code {error_code}). Run `edge-arm doctor`.")
        self._cached_tokens += tokens

    def _get_logits(self) -> NDArray[np.float32]:
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(self._context_handle, -1), (self._vocab_size,))

    def _sample_token(self, logits: NDArray[np.float32], generated_tokens: list[int], temperature: float) -> int:
        if not temperature:
            return int(logits.argmax())
        top_tokens = np.argpartition(logits, -_TOP_K)[-_TOP_K:]
        repeat_counts = (top_tokens[:, None] == np.array(generated_tokens[-_REPEAT_WINDOW_TOKENS:])).sum(axis=1)
        scores = (logits[top_tokens] - _REPEAT_PENALTY * np.sqrt(repeat_counts)) / temperature
        return int(top_tokens[(scores + self._rng.gumbel(size=_TOP_K)).argmax()])

    def _get_token_bytes(self, token: int, *, special_tokens: bool = False) -> bytes:
        if token < 0:
            return b""
        buffer = ctypes.create_string_buffer(256)
        length = llama.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, special_tokens)
        return buffer.raw[: max(length, 0)]
