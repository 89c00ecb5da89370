"""Compute the probability that a new memory supersedes an old one, and which of its statements."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_arm.nlu import rules
from edge_arm.nlu.aliases import AliasMap, get_leading_name, normalize_name
from edge_arm.nlu.calibration import LIKELY_PROBABILITY, get_calibration
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.labels import ADDITION_INTENTS, ORGANIZER_INTENTS, REMOVAL_INTENTS
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.annotated_text import Statement
from edge_arm.text.annotations import Clause
from edge_arm.text.tokens import extract_terms

_MAX_UNFILTERED_STATEMENTS = 6
_MAX_FRAGMENT_TERMS = 2
_MAX_COUNTED_TERMS, _MAX_COUNTED_CLAUSES = 8, 3
_MIN_PREFILTER_LOGIT = -3


@dataclass
class Supersession:
    """A probable supersession. Unless `should_retire` is True, it is only recorded as a conflict."""

    old_row: MemoryRow
    new_row: MemoryRow
    superseded_text: str
    probability: float
    should_retire: bool = False
    is_uncertain: bool = False
    """True if only the low `probability` prevented retirement, so that a confirmation can still apply it."""


def score_pair(
    cross_encoder: CrossEncoder, old_row: MemoryRow, new_row: MemoryRow, aliases: AliasMap, *, is_bulk: bool
) -> Supersession:
    """Score each statement of `old_row` separately against `new_row`, so only outdated ones are retired."""
    calibration, old_text = get_calibration("supersession"), old_row.annotated_text
    features_by_statement = compute_features(cross_encoder, old_row, new_row, aliases, is_bulk=is_bulk)
    probabilities = {}
    for statement, features in features_by_statement.items():
        probability = calibration.compute_probability(features)
        if probability > LIKELY_PROBABILITY and needs_confirmation(old_row, statement, new_row, aliases):
            probability = LIKELY_PROBABILITY
        probabilities[statement] = probability
    max_probability = max(probabilities.values(), default=0)
    min_probability = min(max_probability, calibration.threshold)
    statements = [statement for statement, probability in probabilities.items() if probability >= min_probability]
    text = old_row.text if len(statements) == len(probabilities) else old_text.build_excerpt(statements).text
    return Supersession(old_row, new_row, text, max_probability)


def compute_features(
    cross_encoder: CrossEncoder, old_row: MemoryRow, new_row: MemoryRow, aliases: AliasMap, *, is_bulk: bool
) -> dict[Statement, dict[str, float]]:
    """Return the calibration inputs for each statement of `old_row`, or {} if `new_row` cannot supersede it."""
    old_text, statements = old_row.annotated_text, old_row.annotated_text.split_statements()
    new_text = aliases.substitute_aliases(new_row.annotated_text.resolve_references())

    def compute_logit(old_statements: list[Statement] | None) -> float:
        resolved_text = aliases.substitute_aliases(old_text.resolve_references(old_statements))
        return cross_encoder.score_supersession(resolved_text, new_text)

    is_long = len(statements) > (1 if is_bulk else _MAX_UNFILTERED_STATEMENTS)
    if not _can_supersede(new_row, old_row) or (is_long and compute_logit(None) < _MIN_PREFILTER_LOGIT):
        return {}
    new_terms = set(extract_terms(new_text))
    features_by_statement = {}
    for statement in statements:
        old_terms = set(extract_terms(old_text.resolve_references([statement])))
        features_by_statement[statement] = {
            "logit": compute_logit([statement]),
            "is_old_episode": statement.clause.intent != "fact",
            "is_restated": old_terms <= new_terms,
            "has_resolved_topic": bool(statement.clause.topic),
            "old_term_count": min(len(old_terms), _MAX_COUNTED_TERMS) / _MAX_COUNTED_TERMS,
            "new_clause_count": min(len(new_row.clauses), _MAX_COUNTED_CLAUSES) / _MAX_COUNTED_CLAUSES,
        }
    return features_by_statement


def needs_confirmation(old_row: MemoryRow, statement: Statement, new_row: MemoryRow, aliases: AliasMap) -> bool:
    """Return whether `statement` may be retired only after the user agrees, however probable that is."""
    is_correction = any(clause.intent == "correct" for clause in new_row.clauses)
    new_text = aliases.substitute_aliases(new_row.annotated_text.resolve_references())
    return (
        (_has_secret([statement.clause]) and not _has_secret(new_row.clauses))  # A lost secret is hard to recover.
        or (is_correction and len(extract_terms(new_row.text)) <= _MAX_FRAGMENT_TERMS)
        or _has_different_subjects(old_row, statement.clause, new_row, new_text)
    )


def _has_secret(clauses: Sequence[Clause]) -> bool:
    return any(entity.kind in ("secret", "value") for clause in clauses for entity in clause.entities)


def _has_different_subjects(old_row: MemoryRow, clause: Clause, new_row: MemoryRow, new_text: str) -> bool:
    """Return whether `clause` and `new_row` start with the names of different people.

    A statement about Priya can supersede one about Tom, but usually both remain true.
    """
    old_subject = get_leading_name(old_row.annotated_text, clause)
    new_subject = get_leading_name(new_row.annotated_text, new_row.clauses[0]) if new_row.clauses else ""
    are_names_disjoint = normalize_name(old_subject).isdisjoint(extract_terms(new_text)) and normalize_name(
        new_subject
    ).isdisjoint(extract_terms(old_row.text))
    return (
        bool(old_subject and new_subject)
        and are_names_disjoint
        and not any(new_clause.intent == "correct" for new_clause in new_row.clauses)
    )


def _can_supersede(new_row: MemoryRow, old_row: MemoryRow) -> bool:
    """Return whether the intents of the two rows allow `new_row` to supersede `old_row`.

    A change to an item or event is an entry update, and a repeated purchase supersedes nothing. A correction can still
    supersede either.
    """
    new_intents, old_intents = ({clause.intent for clause in row.clauses} for row in (new_row, old_row))
    if "quote" in new_intents or rules.are_different_log_entries(old_row.text, new_row.text):
        return False
    if (new_row.is_instruction and not old_row.is_instruction) or (
        new_intents and new_intents <= {*ADDITION_INTENTS, *REMOVAL_INTENTS, "remind"}
    ):
        return False
    if (
        "correct" in new_intents
        or old_intents.isdisjoint(ORGANIZER_INTENTS)
        or old_intents == new_intents == {"budget"}
    ):
        return True
    return "fact" in new_intents and old_intents.isdisjoint({*ORGANIZER_INTENTS} - {"event", "budget"})
