"""Decide whether an extracted span is reliable enough to lead a reply."""

import re
from collections.abc import Sequence
from datetime import date

from edge_arm.nlu import rules
from edge_arm.nlu.calibration import get_calibration
from edge_arm.retrieval.qa.answerer import AnswerCandidate
from edge_arm.retrieval.qa.question import Question
from edge_arm.temporal.periods import parse_period
from edge_arm.text.tokens import extract_terms

_MAX_LOGIT = 8
_NUMBER_PATTERN = re.compile(r"\d[\d,.:/]*")


def select_short_answer(question: Question, candidates: Sequence[AnswerCandidate]) -> str | None:
    """Return the answer span of the first of `candidates` if it passes the fitted threshold. The rest are rivals."""
    calibration = get_calibration("short_answer")
    if not is_well_formed(question, candidates[0]):
        return None
    if calibration.compute_probability(compute_features(question, candidates)) < calibration.threshold:
        return None
    return _resolve_relative_date(question, candidates[0]) or candidates[0].value


def is_well_formed(question: Question, candidate: AnswerCandidate) -> bool:
    """Return whether the span is whole words of the asked type, and no piece of a command."""
    value, text = candidate.value, candidate.quote.text
    is_whole = value and re.search(rf"(?<![^\s(\"“:=]){re.escape(value)}(?=['’]s\b|[.,;:!?)\"”]*(?:\s|$))", text)
    return bool(is_whole) and not rules.contains_code(text) and rules.fits_answer_type(question.query.text, value)


def compute_features(question: Question, candidates: Sequence[AnswerCandidate]) -> dict[str, float]:
    lead, *rivals = candidates
    value_terms, text = set(extract_terms(lead.value)), lead.row.text
    query_terms = set(question.query.terms) & set(extract_terms(question.query.text))
    statements = lead.quote.split_statements(split_coordinated=False)
    clause_texts = (lead.quote.resolve_references([statement]) for statement in statements)
    clause_terms = set(extract_terms(next((clause for clause in clause_texts if lead.value in clause), "")))
    return {
        "span_confidence": lead.span_confidence,
        "answer_logit": min(lead.features.get("logit", 0), _MAX_LOGIT) / _MAX_LOGIT,
        "term_coverage": lead.features.get("term_coverage", 0),
        "clause_coverage": len(query_terms & clause_terms) / max(len(query_terms), 1),
        "rival_advantage": max((max(rival.probability - lead.probability, 0) for rival in rivals), default=0),
        "has_rival": any(rival.row.id != lead.row.conflict for rival in rivals),
        "has_other_number": bool(_NUMBER_PATTERN.search(lead.value)) and len(_NUMBER_PATTERN.findall(text)) > 1,
        "has_number": bool(_NUMBER_PATTERN.search(lead.value)),
        "word_count": min(len(lead.value.split()), 8) / 4,
        "repeats_question": len(value_terms.intersection(question.query.terms)) / max(len(value_terms), 1),
    }


def _resolve_relative_date(question: Question, candidate: AnswerCandidate) -> str | None:
    """For a "when" question, return a span such as "yesterday" as an absolute date."""
    if not question.query.asks_for_time or rules.starts_with_how(question.query.text):
        return None
    period = parse_period(candidate.quote.text, candidate.hit.memory.at.date())
    if not period or set(extract_terms(period.matched_text)).isdisjoint(extract_terms(candidate.value)):
        return None
    is_relative = period.matched_text.endswith("ago") or not any(map(str.isdigit, candidate.value))
    return _format_period(period.first_day, period.last_day) if is_relative else None


def _format_period(first_day: date, last_day: date) -> str:
    day_count = (last_day - first_day).days
    if 0 < day_count <= 7:
        return f"{first_day:%-d %B} to {last_day:%-d %B %Y}"
    return f"{first_day:%Y}" if day_count > 31 else f"{first_day:%B %Y}" if day_count > 7 else f"{first_day:%-d %B %Y}"
