"""Mask secrets in text that is displayed on screen or returned to another program."""

import re
from collections.abc import Iterable
from dataclasses import replace

from edge_arm.nlu.secret_fields import find_labelled_secrets
from edge_arm.nlu.secret_values import extract_secret_values, select_confidential_values
from edge_arm.records import Conversation, Entry, Memory
from edge_arm.text.sentences import Span
from edge_arm.text.spans import replace_spans

WITHHELD_PLACEHOLDER = "[withheld]"
MASK = "••••"
HIDDEN_PLACEHOLDER = f"{MASK} (hidden)"
_WORD_REMAINDER_PATTERN = re.compile(r"(?:(?![.,]*\Z)\S)*")


def withhold_secrets(text: str, known_secrets: Iterable[str] = ()) -> str:
    """Replace `known_secrets`, the parser's secret spans, and anything in the form of a password, code or address."""
    from edge_arm.nlu.parser import parse_message

    spans = [
        (entity.start, entity.end)
        for clause in parse_message(text).clauses
        for entity in clause.entities
        if entity.kind == "secret"
    ]
    spans += [span for value in extract_secret_values((), [text]) for span in value.find_spans(text)]
    return _replace_words(text, spans + _find_literal_secrets(text, known_secrets), WITHHELD_PLACEHOLDER)


def masked(record: Memory | Entry | Conversation) -> str:
    """Return the text of `record` with passwords, codes and card numbers masked. Runs no model.

    For a hidden record, return only a placeholder.
    """
    if record.hidden:
        return HIDDEN_PLACEHOLDER
    text = record.title if isinstance(record, Conversation) else record.text
    values, tagged_secrets = select_confidential_values(text, record.secrets)
    spans = [span for value in values for span in value.find_spans(text)]
    return _replace_words(text, spans + _find_literal_secrets(text, [*tagged_secrets, *record.repeated_secrets]), MASK)


def mask_record[T: (Memory, Entry)](record: T) -> T:
    """Return a copy with no secret in any field, so that it can be serialized."""
    return replace(record, text=masked(record), secrets=(), repeated_secrets=())


def _find_literal_secrets(text: str, secrets: Iterable[str]) -> list[Span]:
    occurrences = [match.span() for secret in secrets for match in re.finditer(re.escape(secret), text)]
    return occurrences + find_labelled_secrets(text)


def _replace_words(text: str, spans: Iterable[Span], replacement: str) -> str:
    """Replace `spans` in `text`, extending each to the end of its word, excluding text-final punctuation."""
    extended_spans = ((start, _WORD_REMAINDER_PATTERN.match(text, end).end()) for start, end in spans)  # type: ignore[union-attr]
    return replace_spans(text, extended_spans, lambda _: replacement)
