"""Order the statements on one subject by time, whether or not a supersession was recorded when they were saved."""

import re
from collections.abc import Sequence
from datetime import date, timedelta

from edge_arm.nlu import rules
from edge_arm.nlu.calibration import LIKELY_PROBABILITY
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.retrieval.qa.answerer import MIN_NEAR_MATCH_PROBABILITY, AnswerCandidate
from edge_arm.retrieval.qa.question import Question
from edge_arm.text.tokens import extract_terms

_QUANTITY_PATTERN = re.compile(r"(\d[\d.]*) ?(mg|mcg|micrograms|ml|units)\b")
MAX_ANSWER_COUNT = 3
_MAX_COMPARISONS = 3
"""Newer statements with which each listed one is compared."""


def get_time_key(candidate: AnswerCandidate) -> tuple[float, int]:
    return candidate.row.last_stated_at, candidate.row.message


def select_answers(cross_encoder: CrossEncoder, candidates: Sequence[AnswerCandidate]) -> list[AnswerCandidate]:
    """Return the likely answers among `candidates`, newest first, with any newer statement that ends the best one."""
    answers = [candidate for candidate in candidates if candidate.probability >= LIKELY_PROBABILITY]
    if not answers:
        return []
    best = max(answers, key=lambda candidate: candidate.probability)
    unlikely = [other for other in candidates if MIN_NEAR_MATCH_PROBABILITY <= other.probability < LIKELY_PROBABILITY]
    updates = [other for other in unlikely[:_MAX_COMPARISONS] if _is_superseded_by(cross_encoder, best, other)]
    by_message = {other.row.message: other for other in reversed([best, *updates[:1], *answers])}
    rivals = sorted((other for other in by_message.values() if other is not best), key=lambda other: -other.probability)
    # The sort is stable, so the best answer leads among those with one timestamp.
    return sorted([best, *rivals[: MAX_ANSWER_COUNT - 1]], key=get_time_key, reverse=True)


def find_possible_update(
    question: Question, answers: Sequence[AnswerCandidate], candidates: Sequence[AnswerCandidate]
) -> AnswerCandidate | None:
    """Return a newer candidate, not among `answers`, with the asked topic and another dose than the lead."""
    lead, answer_ids = answers[0], {answer.row.id for answer in answers}
    name_terms = (
        {*extract_terms(" ".join(question.people)), *question.alias_map.get_terms()} if question.people else set()
    )
    topic_terms = set(question.query.terms).intersection(extract_terms(lead.row.text)) - name_terms
    quantities = set(_QUANTITY_PATTERN.findall(lead.quote.text.lower()))
    for other in candidates:
        is_newer = other.row.id not in answer_ids and get_time_key(other) > get_time_key(lead)
        if is_newer and topic_terms and topic_terms.issubset(extract_terms(other.row.text)):
            other_quantities = set(_QUANTITY_PATTERN.findall(other.row.text.lower())) - quantities
            if {unit for _, unit in other_quantities} & {unit for _, unit in quantities}:
                return other
    return None


def find_outdated_ids(cross_encoder: CrossEncoder, candidates: Sequence[AnswerCandidate], today: date) -> set[int]:
    """Return the ids of the `candidates` that are superseded, that a newer one ends, or whose course has run out."""
    outdated_ids = set()
    for candidate in candidates:
        terms = set(extract_terms(candidate.quote.text))
        newer = [other for other in candidates if get_time_key(other) > get_time_key(candidate)]
        newer.sort(key=lambda other: -len(terms.intersection(extract_terms(other.quote.text))))
        course_days = rules.parse_course_days(candidate.row.text)
        if (
            candidate.row.status == "superseded"
            or (course_days and candidate.hit.memory.at.date() + timedelta(course_days) < today)
            or (
                candidate.row.kind == "fact"
                and any(_is_superseded_by(cross_encoder, candidate, other) for other in newer[:_MAX_COMPARISONS])
            )
        ):
            outdated_ids.add(candidate.row.id)
    return outdated_ids


def _is_superseded_by(cross_encoder: CrossEncoder, old: AnswerCandidate, new: AnswerCandidate) -> bool:
    if get_time_key(new) <= get_time_key(old) or new.row.speaker != old.row.speaker:
        return False
    old_text, new_text = old.quote.resolve_references(), new.row.annotated_text.resolve_references()
    return new.row.conflict == old.row.id or cross_encoder.score_supersession(old_text, new_text) > 0
