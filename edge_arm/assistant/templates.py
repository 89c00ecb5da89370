"""Format memories as quotes for the prompt and for templated replies."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath

from edge_arm.records import Memory
from edge_arm.temporal.periods import parse_period
from edge_arm.text.annotated_text import AnnotatedText
from edge_arm.text.sentences import select_relevant_sentences
from edge_arm.text.tokens import extract_terms

ACKNOWLEDGEMENT_PREFIX = "Noted"
USER_QUOTE_PREFIX = "You told me"
ATTRIBUTION_PREFIX = "According to"
RESULT_LIST_HEADER = "This is what I have:"
NEAREST_RESULTS_HEADER = "I'm not sure. This is the nearest that I have:"
UNCOMPUTED_HEADER = "I have not worked that out. This is what I have:"
NO_ANSWER_REPLY = "You haven't told me that."
NO_RECORD_REPLY = "I have no record of that."
TEMPLATE_PREFIXES = (
    ACKNOWLEDGEMENT_PREFIX,
    USER_QUOTE_PREFIX,
    ATTRIBUTION_PREFIX,
    RESULT_LIST_HEADER,
    NEAREST_RESULTS_HEADER,
    UNCOMPUTED_HEADER,
    NO_ANSWER_REPLY,
    NO_RECORD_REPLY,
    "I'm sorry, but",
)
"""Prefixes of replies that are excluded from the prompt, so that the model does not imitate them.

The last prefix is the model's own refusal.
"""
MAX_QUOTE_TOKENS = 120
"""Token budget for the quotes of one turn. The first quote is included regardless of length."""
_MAX_EXCERPT_CHARS = 320


def is_templated(reply: str) -> bool:
    return (
        reply.lstrip().startswith(TEMPLATE_PREFIXES)
        or f". {USER_QUOTE_PREFIX}: “" in reply
        or f". {ATTRIBUTION_PREFIX} " in reply
    )


def extract_excerpt(memory: Memory, question: str) -> str:
    return select_relevant_sentences(memory.text, extract_terms(question), _MAX_EXCERPT_CHARS)


def format_author(memory: Memory, owner_label: str = "you", assistant_label: str = "I") -> str:
    if memory.kind == "passage":
        return PurePath(memory.ref).name if memory.ref else "a pasted text"
    return assistant_label if memory.role == "assistant" else memory.speaker or owner_label


def format_date(memory: Memory) -> str:
    return f"{memory.at:%-d %B %Y}"


def format_prompt_quotes(memories: Sequence[Memory], question: str, count_tokens: Callable[[str], int]) -> list[str]:
    """Return as many quotes of `memories` as fit in `MAX_QUOTE_TOKENS`, from the user's point of view."""
    lines: list[str] = []
    for memory in memories:
        attribution = (
            "I told you" if format_author(memory) == "you" else f"{format_author(memory, assistant_label='you')} said"
        )
        line = (
            f"{attribution}: "
            f'"{extract_excerpt(memory, question)}"{format_references(memory.refers)}'
            f"{_format_resolved_dates(memory)}{format_status_note(memory)}"
        )
        if lines and count_tokens("\n".join([*lines, line])) > MAX_QUOTE_TOKENS:
            break
        lines.append(line)
    return lines


def format_constraints(constraints: Sequence[Memory]) -> list[str]:
    quotes = " ".join(
        f'"{extract_excerpt(memory, "")}"{format_references(memory.refers)}{_format_resolved_dates(memory)}'
        for memory in constraints
    )
    return [f"Important: {quotes} Suggest only what is safe for that."] if quotes else []


def format_draft_fact(quote: AnnotatedText, question: str) -> str:
    return select_relevant_sentences(
        quote.text, extract_terms(question), _MAX_EXCERPT_CHARS
    ) + _format_external_references(quote)


def format_references(pairs: Iterable[tuple[str, str]]) -> str:
    labels_by_referent = {
        referent: f"{reference_text.lower()}: {referent}" if reference_text else f"about {referent}"
        for reference_text, referent in pairs
    }
    return f" ({'; '.join(labels_by_referent.values())})" if labels_by_referent else ""


def _format_external_references(quote: AnnotatedText) -> str:
    return format_references(pair for pair in quote.get_references() if pair[1] not in quote.text)


def _format_resolved_dates(memory: Memory) -> str:
    """Format the absolute dates in `memory`, because a small model cannot resolve "next Friday"."""
    if not (period := parse_period(memory.text, memory.at.date())):
        return ""
    dates_text = " to ".join(dict.fromkeys(f"{day:%-d %B %Y}" for day in (period.first_day, period.last_day)))
    return f" ({period.matched_text}: {dates_text})"


def format_status_note(memory: Memory) -> str:
    return {"superseded": " That has changed since.", "stale": " The file has changed since."}.get(memory.status, "")
