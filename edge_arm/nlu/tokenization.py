"""Encode two texts as one encoder input. Training and inference share this code, so their inputs are identical."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edge_arm.scoring.gam_rag import Vector
from edge_arm.text.sentences import Span

Tokenize = Callable[[str], list[int]]
_WORD_PATTERN = re.compile(r"[^\W_]+|\S")
_CLS_TOKEN_ID, _SEP_TOKEN_ID, _UNKNOWN_TOKEN_ID = 101, 102, 100
MAX_INPUT_WORDS = 72
_MAX_TOKENS_PER_WORD = 4
"""Ensures that a text and its context fit in the encoder's 512 positions."""


class EncodedPair(NamedTuple):
    ids: list[int]
    types: list[int]
    first_positions: list[int]
    """For each word of the first text, the position of its first token."""
    second_positions: list[int]


def find_word_spans(text: str) -> list[Span]:
    """Return the span of each word in `text`. Each punctuation character counts as a word."""
    return [match.span() for match in _WORD_PATTERN.finditer(text)]


def split_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(text)


def encode_pair(first_words: Sequence[str], second_words: Sequence[str], tokenize: Tokenize) -> EncodedPair:
    ids, types, positions = [_CLS_TOKEN_ID], [0], (list[int](), list[int]())
    for segment_id, words in enumerate((first_words, second_words)):
        for word in words:
            positions[segment_id].append(len(ids))
            ids += tokenize(word.replace("’", "'"))[:_MAX_TOKENS_PER_WORD] or [_UNKNOWN_TOKEN_ID]
        if words or not segment_id:
            ids.append(_SEP_TOKEN_ID)
        types += [segment_id] * (len(ids) - len(types))
    return EncodedPair(ids, types, *positions)


def compute_softmax(logits: Vector) -> Vector:
    exponentials = np.exp(logits - logits.max())
    return np.asarray(exponentials / exponentials.sum())
