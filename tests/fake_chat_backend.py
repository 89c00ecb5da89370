"""A scripted replacement for `edge_arm_models.chat.ChatModel`, installed with `install_scripted_model`.

A reply continues its prompt, so a reply that follows a prefix such as "You told me that" starts with a space.
"""

import os
import re
from collections import deque
from itertools import takewhile
from operator import eq
from pathlib import Path
from threading import Event

from edge_arm import ModelError, models
from edge_arm.assistant.generation import capability_check
from edge_arm_models.chat.template import PromptFrame
from edge_arm_models.errors import ModelBackendError

_TOKEN_PATTERN = re.compile(r"\s?\w+|\s?[^\w\s]|\s")
_CONTROL_TOKEN_PATTERN = re.compile(r"(<\|\w+\|>)")
_TIMEOUT_SECONDS = 20
FAILURE_MESSAGE = "The scripted model is broken. Run `edge-arm doctor`."


class ScriptedModel:
    """A fake chat model whose tokens are words and punctuation marks.

    In `prompts` and `cached_text`, a control token is rendered as ⟦im_end⟧ and text is rendered verbatim.

    Each of `replies` is a string or a function of the prompt; `default` is used once they are exhausted. `delay` is the
    time in seconds per generated token.

    `broken` is the stage that raises: "load", "read" or "write". `block` is the stage that sets `blocked` and waits
    until the model is stopped or `resume_event` is set; "write" first yields `block_after` tokens.

    `judge` maps the prompt to the index of the most likely option. Without it, the model fails the capability check.
    """

    PROMPT_FRAME = PromptFrame(
        "<|im_start|>system\n",
        "<|im_end|>\n<|im_start|>user\n",
        "<|im_end|>\n<|im_start|>assistant\n",
        "<|im_end|>\n<|im_start|>user\n",
    )
    identity = "scripted"

    def __init__(
        self, *replies, default=" Very well.", context=2048, delay=0, broken=None, block=None, block_after=3, judge=None
    ):
        self.replies, self.default, self.context, self.judge = deque(replies), default, context, judge
        self.delay, self.broken, self.block, self.block_after = delay, broken, block, block_after
        self.blocked, self.resume_event = Event(), Event()
        self.prompts = []
        """The full prompt of each generated reply."""
        self.tokens_read = self.loads = self.wipe_count = self.close_count = 0
        self._held, self._pieces, self._tokens = [], [], {}

    @property
    def cached_text(self):
        """The decoded contents of the token cache."""
        return self.decode(self._held)

    def build_prompt_frame(self, _today):
        return self.PROMPT_FRAME

    def load(self, _name=None):
        self._enter_stage("load", Event())
        self.loads += 1
        return self

    def encode(self, text, *, special_tokens=False):
        pieces = []
        for i, part in enumerate(_CONTROL_TOKEN_PATTERN.split(text) if special_tokens else [text]):
            pieces += [f"⟦{part[2:-2]}⟧"] if i % 2 else _TOKEN_PATTERN.findall(part)
        for piece in pieces:
            if self._tokens.setdefault(piece, len(self._pieces)) == len(self._pieces):
                self._pieces.append(piece)
        return [self._tokens[piece] for piece in pieces]

    def decode(self, tokens):
        return "".join(self._pieces[token] for token in tokens)

    def prefill_prompt(self, prompt, stop):
        assert len(prompt) <= self.context, f"a prompt of {len(prompt)} tokens overflows the context"
        common_prefix_length = sum(takewhile(bool, map(eq, self._held, prompt, strict=False)))
        self._held = self._held[:common_prefix_length]
        if common_prefix_length < len(prompt):
            self._enter_stage("read", stop)
            if stop.is_set():
                return False
        self.tokens_read += len(prompt) - common_prefix_length
        self._held = list(prompt)
        return True

    def generate_tokens(self, limit, temperature, stop):
        if stop.is_set():
            return
        self.prompts.append(self.cached_text)
        reply = self.replies.popleft() if self.replies else self.default
        tokens = self.encode(reply(self.cached_text) if callable(reply) else reply)[:limit]
        for i, token in enumerate(tokens):
            if i == min(self.block_after, len(tokens) - 1):
                self._enter_stage("write", stop)
            if stop.wait(self.delay) or len(self._held) >= self.context:
                return
            yield token, self._pieces[token].encode(), -0.1
            self._held.append(token)

    def select_option(self, options):
        return int(self.judge(self.cached_text)) if self.judge else 0

    def clear_cache(self):
        self.wipe_count += 1
        self._held = []

    def close(self):
        self.close_count += 1
        self._held = []

    def _enter_stage(self, stage, stop):
        if self.broken == stage:
            raise (ModelError if stage == "load" else ModelBackendError)(FAILURE_MESSAGE)
        if self.block == stage:
            self.blocked.set()
            for _ in range(_TIMEOUT_SECONDS * 100):
                if stop.is_set() or self.resume_event.wait(0.01):
                    self.blocked.clear()
                    return
            raise AssertionError(f"timed out waiting for a stop or resume in stage {stage}")


def build_passing_classifier(default_answer):
    """Return a classifier that passes the capability check and returns `default_answer` for any other prompt."""

    def classify_prompt(prompt):
        question = prompt.rpartition("Earlier someone said")[2]
        return next(
            (
                expected_answer
                for old_text, new_text, expected_answer in capability_check.CHECK_CASES
                if old_text in question and new_text in question
            ),
            default_answer,
        )

    return classify_prompt


def install_scripted_model(monkeypatch, *replies, **options):
    """Install and return a `ScriptedModel`, built from `replies` and `options`, as this process's chat model."""
    model = ScriptedModel(*replies, **options)
    monkeypatch.setattr(models, "load_chat_model", model.load)
    monkeypatch.setattr(
        models, "select_chat_model", lambda progress=None: models.Settings.load().chat_model or "scripted"
    )
    # The cached capability check result must not persist after the test.
    monkeypatch.setattr(capability_check, "get_models_directory", lambda: Path(os.environ["EDGE_ARM_HOME"], "scripted"))
    return model
