"""Format answer candidates as dated, attributed quotes of whole sentences."""

from collections.abc import Collection, Sequence

from edge_arm.assistant import templates
from edge_arm.assistant.state import Turn
from edge_arm.retrieval.qa.answerer import AnswerCandidate
from edge_arm.retrieval.qa.evidence import Evidence, build_evidence

EARLIER_PREFIX = "Earlier"


def format_answer(turn: Turn, candidates: Sequence[AnswerCandidate]) -> str:
    """Quote the first of `candidates` as the answer, and each other one on a line of its own."""
    lead, *others = candidates
    lead_evidence, *other_evidence = _load_evidence(turn, candidates)
    memory = lead.hit.memory
    is_from_asker = memory.kind != "passage" and memory.role == "user" and memory.speaker == turn.dialogue_state.speaker
    author = templates.format_author(memory, owner_label="the owner", assistant_label="me")
    prefix = templates.USER_QUOTE_PREFIX if is_from_asker else f"{templates.ATTRIBUTION_PREFIX} {author}"
    lines = [f"{prefix}: {_format_quote(lead, lead_evidence, include_author=False)}"]
    for candidate, evidence in zip(others, other_evidence, strict=True):
        if candidate.hit.memory.at <= memory.at:
            lines.append(_format_earlier_line(candidate, evidence))
        else:  # It takes effect on a later date, or has expired.
            lines.append(f"Also: {_format_quote(candidate, evidence)}")
    return "\n".join(lines)


def format_list(turn: Turn, candidates: Sequence[AnswerCandidate], outdated_ids: Collection[int] = ()) -> str:
    """Return a line for each distinct quote of `candidates`, in their order."""
    lines: dict[str, None] = {}
    for candidate, evidence in zip(candidates, _load_evidence(turn, candidates), strict=True):
        if candidate.row.status == "superseded" or candidate.row.id in outdated_ids:
            lines[_format_earlier_line(candidate, evidence)] = None
        else:
            lines[f"- {_format_quote(candidate, evidence)}"] = None
    return "\n".join(lines)


def _load_evidence(turn: Turn, candidates: Sequence[AnswerCandidate]) -> list[Evidence]:
    quotes = [(candidate.row, candidate.quote) for candidate in candidates]
    evidence = build_evidence(turn.services.store, quotes, turn.parsed_message.text)
    turn.quoted_ids.update(id_ for item in evidence for id_ in item.memory_ids)
    return evidence


def _format_earlier_line(candidate: AnswerCandidate, evidence: Evidence) -> str:
    return f"{EARLIER_PREFIX}: {' '.join(_format_quote(candidate, evidence).splitlines())}"


def _format_quote(candidate: AnswerCandidate, evidence: Evidence, *, include_author: bool = True) -> str:
    memory = candidate.hit.memory
    author = templates.format_author(memory, assistant_label="me")
    attribution = f"{author}, " if include_author and author != "you" else ""
    quote = f"“{evidence.text}”{templates.format_references(evidence.references)}"
    return f"{quote} ({attribution}{templates.format_date(memory)}){templates.format_status_note(memory)}"
