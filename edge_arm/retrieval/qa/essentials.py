"""The essentials: verbatim quotes of the speaker that are included in every prompt of the chat model."""

from functools import cache

from edge_arm.nlu.parser import parse_message
from edge_arm.records import Essential
from edge_arm.relations import history
from edge_arm.retrieval.qa.answerer import Answerer
from edge_arm.storage.queries import memories
from edge_arm.storage.store import Store
from edge_arm.text.annotations import ParsedMessage

MAX_LINES, MAX_LINE_LENGTH = 8, 160
_MAX_LINES_BY_QUESTION = {
    "What am I allergic to?": 4,
    "What is my name?": 1,
    "Where do I live?": 1,
    "Who do I live with?": 1,
}
"""Maximum number of lines that the answers to each question contribute."""
_MIN_ANSWER_PROBABILITY = 0.8


def collect_essentials(store: Store, answerer: Answerer, speaker: str | None) -> list[Essential]:
    """Return the memories marked as essential and the answers to fixed questions, oldest first for a stable order."""
    versions = [
        version for row in memories.select_essentials(store) for version in history.find_all_versions(store, row)
    ]
    candidates = answerer.wrap_rows(row for row in versions if row.status == "active" and row.is_essential is not False)
    for text, max_lines in _MAX_LINES_BY_QUESTION.items():
        question = answerer.build_question(_parse_question(text), _parse_question(text).clauses, speaker)
        candidates += [
            candidate
            for candidate in answerer.find_answers(question)
            if candidate.probability > _MIN_ANSWER_PROBABILITY
        ][:max_lines]
    lines: dict[tuple[int, str], Essential] = {}
    for candidate in candidates:
        memory, quote_text = candidate.hit.memory, candidate.quote.text
        is_eligible = memory.speaker == speaker and memory.kind != "passage" and memory.status == "active"
        is_excluded = candidate.row.is_essential is False
        is_duplicate = any(id_ == memory.id and quote_text in line_text for id_, line_text in lines)
        if (
            is_eligible
            and not is_excluded
            and not is_duplicate
            and len(quote_text) <= MAX_LINE_LENGTH
            and len(lines) < MAX_LINES
        ):
            lines[memory.id, quote_text] = Essential(memory, quote_text)
    return [lines[key] for key in sorted(lines)]


@cache
def _parse_question(question: str) -> ParsedMessage:
    return parse_message(question)
