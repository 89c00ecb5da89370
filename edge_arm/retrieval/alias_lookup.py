"""Look up, in the index, the statements about a person or thing under any of its aliases."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from edge_arm.nlu import aliases
from edge_arm.nlu.aliases import AliasMap, NameKey, normalize_name
from edge_arm.records import ACTIVE_STATUSES
from edge_arm.retrieval.index.index import Index
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.annotated_text import Statement
from edge_arm.text.tokens import extract_terms, is_first_person

_SAMPLE_SIZE = 12
"""Number of oldest, and of newest, memories containing a name that are scanned for aliases."""
_MAX_NAMES = 6
_MAX_SCANNED_ROWS = 500


def find_aliases(
    index: Index, names: Sequence[str], speaker: str | None, statuses: Collection[str] = ACTIVE_STATUSES
) -> AliasMap:
    """Return the aliases of `names`. Descriptions such as "my sister" are resolved relative to `speaker`."""
    return AliasMap({name: _find_name_aliases(index, name, speaker, statuses) for name in names[:_MAX_NAMES]})


def find_by_terms(index: Index, name: str) -> list[int]:
    """Return the ids of the memories that have every term of `name` in their text or context text."""
    matching_slots = None
    for term in normalize_name(name) - {"other"}:
        slots = np.union1d(index.keywords[term], index.context_terms[term])
        matching_slots = slots if matching_slots is None else np.intersect1d(matching_slots, slots, assume_unique=True)
    return [] if matching_slots is None else sorted(index.get_ids(matching_slots))


def find_subject_statements(
    index: Index, alias_map: AliasMap, query_terms: Sequence[str]
) -> list[tuple[MemoryRow, list[Statement]]]:
    """Return the active statements about the primary name in `alias_map`, or else the rarest query term."""
    indexed_terms = [term for term in query_terms if index.keywords.count_occurrences(term)]
    subjects = alias_map.aliases_by_name or {
        term: [] for term in sorted(indexed_terms, key=index.keywords.count_occurrences)[:1]
    }
    if not subjects:
        return []
    name, alias_names = max(subjects.items(), key=lambda pair: (bool(pair[1]), len(pair[0])))
    alias_names = alias_names or _find_short_names(index, name)
    rows = _load_active_rows(index, [name, *alias_names])
    results = select_statements_about(rows, name, alias_names)
    # Include statements whose topic is an item of the subject, such as the airline of a trip.
    items = [
        (row, row.annotated_text.get_span_text(entity))
        for row, statements in results
        for statement in statements
        for entity in statement.clause.entities
        if entity.kind == "item"
    ]
    for row in _load_active_rows(index, [item for _, item in items[:_SAMPLE_SIZE]]):
        topics = {
            item for result_row, item in items if result_row.conversation == row.conversation and result_row.id < row.id
        }
        if row.clauses and row.clauses[0].topic in topics and all(row.id != result_row.id for result_row, _ in results):
            results.append((row, row.annotated_text.split_statements(split_coordinated=False)))
    return results


def _load_active_rows(index: Index, names: Sequence[str]) -> list[MemoryRow]:
    rows = index.get_rows(sorted({id_ for name in names for id_ in find_by_terms(index, name)})[-_MAX_SCANNED_ROWS:])
    return [row for row in rows if row.status == "active"]


def _find_short_names(index: Index, name: str) -> list[str]:
    """Return the single-word names that abbreviate the description `name`: Lisbon for "the Lisbon trip"."""
    name_key = normalize_name(name)
    if len(name_key) < 2 or len(name_key) == len(name.split()):  # A proper name has no article.
        return []
    rows = (
        index.get_row(id_)
        for term in name_key
        for id_ in index.get_ids(index.keywords.get_latest_slots(term, _SAMPLE_SIZE))
    )
    candidate_names = (candidate for row in rows for candidate in aliases.get_entity_names(row.annotated_text))
    return list(
        {
            candidate.lower(): candidate
            for candidate in candidate_names
            if normalize_name(candidate) < name_key and " " not in candidate
        }.values()
    )


def select_statements_about(
    rows: Iterable[MemoryRow], name: str, alias_names: Sequence[str]
) -> list[tuple[MemoryRow, list[Statement]]]:
    """Return the statements in `rows` about `name`, excluding other entities that share the name."""
    results = []
    for row in rows:
        statements, is_about_subject = [], False
        for statement in row.annotated_text.split_statements(split_coordinated=False):
            is_about_subject = _refers_to_subject(row, statement, name, alias_names) or (
                is_about_subject and _has_no_subject(row, statement)
            )
            statements += [statement] if is_about_subject else []
        if statements:
            results.append((row, statements))
    return results


def _has_no_subject(row: MemoryRow, statement: Statement) -> bool:
    clause = statement.clause
    has_subject = clause.topic or any(entity.kind == "who" or entity.referent for entity in clause.entities)
    return bool(row.clauses) and not has_subject and not is_first_person(row.annotated_text.get_span_text(clause))


def _refers_to_subject(row: MemoryRow, statement: Statement, name: str, alias_names: Sequence[str]) -> bool:
    annotated_text, name_key = row.annotated_text, normalize_name(name)
    keys = [normalize_name(entity_name) for entity_name in aliases.get_clause_names(annotated_text, statement.clause)]
    statement_terms, title_keys = (
        set(extract_terms(annotated_text.resolve_references([statement]))),
        aliases.get_title_keys(annotated_text, statement.clause),
    )

    def is_named(key: NameKey, *, require_full_match: bool) -> bool:
        """Return whether the statement names `key`. With `require_full_match`, part of a longer name does not match."""
        if require_full_match and key in title_keys:
            return False
        longer_keys = [candidate for candidate in keys if key < candidate]
        has_no_person_entity = not any(entity.kind == "who" for entity in statement.clause.entities)
        return key in keys or (
            key <= statement_terms and not (require_full_match and (longer_keys or not has_no_person_entity))
        )

    is_description = len(name.split()) > len(name_key)
    return is_named(name_key, require_full_match=is_description and bool(alias_names)) or any(
        is_named(normalize_name(candidate), require_full_match=True) for candidate in alias_names
    )


def _find_name_aliases(index: Index, name: str, speaker: str | None, statuses: Collection[str]) -> list[str]:
    def find_pairs(name: str) -> list[tuple[str, str]]:
        ids = find_by_terms(index, name)
        rows = map(index.get_row, dict.fromkeys(ids[:_SAMPLE_SIZE] + ids[-_SAMPLE_SIZE:]))
        speaker_rows = [
            row for row in rows if row.speaker == speaker and (row.status in statuses or row.status == "superseded")
        ]
        return [
            pair
            for row in speaker_rows
            for pair in aliases.iter_alias_pairs(row.annotated_text, is_current=row.status in statuses)
        ]

    pairs = find_pairs(name)
    linked_names = dict.fromkeys(
        linked_name for pair in pairs for linked_name in pair if normalize_name(linked_name) != normalize_name(name)
    )
    return aliases.resolve_aliases(
        name, [*pairs, *(pair for linked_name in [*linked_names][:_MAX_NAMES] for pair in find_pairs(linked_name))]
    )
