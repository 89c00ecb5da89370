"""Find the statements that contain an identifier or a name in any spelling. Matching is lexical, not semantic."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from anyascii import anyascii

from edge_arm.maintenance import reparsing
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import Statement
from edge_arm.text.identifiers import Identifier, compile_prefilter_pattern, extract_identifier_forms
from edge_arm.text.names import compute_phonetic_key, contains_name, is_latin
from edge_arm.text.tokens import extract_terms, normalize_text


class StatementMatch(NamedTuple):
    row: MemoryRow
    statement: Statement
    resolved_text: str

    @property
    def key(self) -> tuple[int, Statement]:
        return self.row.id, self.statement


class ExactMatcher:
    def __init__(
        self, store: Store, index_manager: IndexManager, statuses: Collection[str], *, include_replies: bool = True
    ) -> None:
        self._store, self._index_manager = store, index_manager
        self._statuses, self._include_replies = statuses, include_replies

    def find_by_identifiers(self, identifiers: Sequence[Identifier]) -> list[StatementMatch]:
        forms = {form for identifier in identifiers for form in identifier.forms}
        prefilter_pattern = re.compile(
            "|".join(compile_prefilter_pattern(identifier).pattern for identifier in identifiers)
        )
        rows = [
            row
            for row in memories.prefilter_by_text(self._store, prefilter_pattern.pattern)
            if prefilter_pattern.search(normalize_text(row.text))
        ]
        exact_matches = [
            match
            for match in self.build_matches(rows)
            if not forms.isdisjoint(extract_identifier_forms(match.resolved_text))
        ]
        # The parser may have split an identifier, for example at the spaces of a card number.
        full_text_rows = (row for row in rows if not forms.isdisjoint(extract_identifier_forms(row.text)))
        return exact_matches + self.build_matches(
            row for row in full_text_rows if all(match.row.id != row.id for match in exact_matches)
        )

    def find_by_name(self, name: str) -> list[StatementMatch]:
        """Return the statements that contain `name` or whose speaker has that name."""
        name_parts, phonetic_key = name.split(), compute_phonetic_key(name)
        phonetic_keys = phonetic_key[:1] and {phonetic_key, compute_phonetic_key(" ".join(name_parts[::-1]))}
        texts = memories.select_texts(self._store, non_ascii_only=name.isascii()) if phonetic_keys else {}
        with self._index_manager.lock_index() as index:
            speakers = [speaker for speaker in index.speakers if contains_name(speaker, name)]
            phonetic_rows = index.get_rows(
                id_
                for id_, text in texts.items()
                if any(candidate in compute_phonetic_key(text) for candidate in phonetic_keys)
            )
        keyword_rows = self.find_by_terms(
            extract_terms(f"{name} {''.join(filter(str.isalnum, name))}") or [normalize_text(name)]
        )
        if not extract_terms(name):  # A stop word, such as "Will", is not indexed.
            keyword_rows = memories.select_by_any_field(self._store, rf"\b{re.escape(name)}\b")
        matches = self.build_matches(
            [*keyword_rows, *phonetic_rows, *memories.select_by_speakers(self._store, speakers)]
        )
        exact_matches = [
            candidate
            for candidate in matches
            if contains_name(candidate.resolved_text, name) or contains_name(candidate.row.speaker or "", name)
        ]
        exact_matches += self._find_by_note_title(name)
        if len(name_parts) > 1 and exact_matches and is_latin(name):
            # The first name alone refers to the same person, unless the store has it with another surname.
            matched_keys = {match.key for match in exact_matches}
            first_name_matches = [
                candidate
                for candidate in matches
                if candidate.key not in matched_keys and contains_name(candidate.resolved_text, name_parts[0])
            ]
            full_name_pattern = re.compile(rf"(?i:{re.escape(anyascii(name_parts[0]))}) [A-Z]")
            if not any(full_name_pattern.search(anyascii(candidate.resolved_text)) for candidate in first_name_matches):
                exact_matches += [
                    candidate for candidate in first_name_matches if can_refer_to_person(candidate, name_parts[0])
                ]
        return exact_matches

    def _find_by_note_title(self, name: str) -> list[StatementMatch]:
        """Return the passages of the notes whose file name contains `name`, since the title is a note's subject."""
        source_ids = [
            id_
            for id_, row in self._store.get_sources().items()
            if row.is_document and contains_name(PurePath(row.path).stem, name)
        ]
        rows = memories.select_by_sources(self._store, source_ids) if source_ids else []
        return self.build_matches(
            row for row in rows if row.kind == "passage" and not (row.series or row.table_amounts or row.clauses)
        )

    def find_by_terms(self, query_terms: Iterable[str]) -> list[MemoryRow]:
        """Return the memories that contain any of `query_terms` in their text or their referents."""
        with self._index_manager.lock_index() as index:
            posting_lists = [
                postings[term] for term in query_terms for postings in (index.keywords, index.context_terms)
            ]
            return index.get_rows(sorted({id_ for slots in posting_lists for id_ in index.get_ids(slots)}))

    def build_matches(self, rows: Iterable[MemoryRow]) -> list[StatementMatch]:
        """Return a match for each eligible statement. Unparsed rows are parsed in RAM, so that they can be split."""
        eligible_rows = {row.id: row for row in rows if self.is_eligible(row)}
        eligible_rows |= reparsing.parse_unparsed_rows(eligible_rows.values())
        return [
            StatementMatch(row, statement, row.annotated_text.resolve_references([statement]))
            for row in eligible_rows.values()
            for statement in row.annotated_text.split_statements()
        ]

    def is_eligible(self, row: MemoryRow) -> bool:
        return row.status in self._statuses and (self._include_replies or row.role == "user")


def can_refer_to_person(match: StatementMatch, name: str) -> bool:
    """Return False only if the parser tagged `name` as a time and not a person, as in "my lease ends in May"."""
    annotated_text, clause = match.row.annotated_text, match.statement.clause
    entity_kinds = {
        entity_span.kind
        for entity_span in clause.entities
        if contains_name(annotated_text.get_span_text(entity_span), name)
    }
    return "who" in entity_kinds or "time" not in entity_kinds
