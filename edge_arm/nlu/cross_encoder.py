"""The cross-encoder, which returns a logit for a pair of texts and a task such as supersession or relevance."""

from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edge_arm import models
from edge_arm.errors import ModelError
from edge_arm.nlu.labels import (
    ANSWER_TASK,
    CLAIM_TASK,
    CONSTRAINT_TASK,
    DESCRIPTION_TASK,
    PAIR_TASKS,
    RELEVANCE_TASK,
    SUPERSESSION_TASK,
    VIOLATION_TASK,
)
from edge_arm.nlu.tokenization import MAX_INPUT_WORDS, compute_softmax, encode_pair, find_word_spans, split_words
from edge_arm.progress import Progress, ignore_progress
from edge_arm.scoring.gam_rag import Vector
from edge_arm.text.sentences import Span

if TYPE_CHECKING:
    from edge_arm_models.encoder import Encoder

UNAVAILABLE_LOGIT = -20.0
"""Logit returned for every pair while the model is unavailable."""
_RETRY_INTERVAL_SECONDS = 600
_MAX_FIRST_TEXT_WORDS = 44
_MAX_ANSWER_WORDS = 14


class PairScore(NamedTuple):
    logit: float
    answer_span: Span = (0, 0)
    """Character span of the answer in the memory."""
    span_confidence: float = 0
    """Probability that `answer_span` is correct."""


class CrossEncoder:
    """Pair scorer whose model is downloaded and loaded on first use."""

    def __init__(self, progress: Progress = ignore_progress, deltas: str = "judge") -> None:
        """With `deltas="checker"`, `score_violation` and `score_claim` are more accurate and the other tasks are
        unusable.
        """
        self._progress, self._deltas, self._failed_at = progress, deltas, 0.0
        self._encoder: Encoder | None = None
        self.load_error: str | None = None
        """Error message of the last failed load, including the remedy."""

    def is_ready(self, *, retry_now: bool = False) -> bool:
        if not self._encoder and (
            retry_now or not self.load_error or monotonic() - self._failed_at > _RETRY_INTERVAL_SECONDS
        ):
            try:
                self._encoder, self.load_error = models.load_cross_encoder(self._progress, self._deltas), None
            except ModelError as error:
                self.load_error, self._failed_at = str(error), monotonic()
                self._progress(self.load_error, 0, 0)
        return bool(self._encoder)

    def score_supersession(self, old_text: str, new_text: str) -> float:
        return self._score_pair(SUPERSESSION_TASK, new_text, old_text)[0]

    def score_description(self, description: str, memory: str) -> float:
        return self._score_pair(DESCRIPTION_TASK, description, memory)[0]

    def score_relevance(self, request: str, memory: str) -> float:
        return self._score_pair(RELEVANCE_TASK, request, memory)[0]

    def score_violation(self, sentence: str, constraint: str) -> float:
        return self._score_pair(VIOLATION_TASK, sentence, constraint)[0]

    def score_constraint(self, memory: str) -> float:
        """Return the logit that `memory` is a constraint, such as an allergy, rather than a preference."""
        return self._score_pair(CONSTRAINT_TASK, "", memory)[0]

    def score_claim(self, sentence: str) -> float:
        """Return the logit that `sentence` makes a claim about the user or people related to the user."""
        return self._score_pair(CLAIM_TASK, "", sentence)[0]

    def score_answer(self, question: str, memory: str) -> PairScore:
        logit, vectors = self._score_pair(ANSWER_TASK, question, memory)
        if not self._encoder or not len(vectors):
            return PairScore(logit)
        start_probabilities, end_probabilities = map(compute_softmax, self._encoder.apply_head("answer", vectors).T)
        span_probabilities = np.tril(np.triu(np.outer(start_probabilities, end_probabilities)), _MAX_ANSWER_WORDS)
        start_index, end_index = divmod(int(span_probabilities.argmax()), len(vectors))
        memory_spans = find_word_spans(memory)
        return PairScore(
            logit, (memory_spans[start_index][0], memory_spans[end_index][1]), float(span_probabilities.max())
        )

    def _score_pair(self, task: str, first_text: str, second_text: str) -> tuple[float, Vector]:
        """Return the logit for `task`, and a vector for each word of `second_text`."""
        if not self.is_ready() or not (encoder := self._encoder):
            return UNAVAILABLE_LOGIT, np.zeros(0, np.float32)
        pair = encode_pair(
            [task, *split_words(first_text)[:_MAX_FIRST_TEXT_WORDS]],
            split_words(second_text)[:MAX_INPUT_WORDS],
            encoder.tokenize_word,
        )
        vectors = encoder.encode(pair.ids, pair.types)
        logits = encoder.apply_head("verdict", np.concatenate([vectors[0], vectors.mean(0)]))
        return float(logits[PAIR_TASKS.index(task)]), vectors[pair.second_positions]
