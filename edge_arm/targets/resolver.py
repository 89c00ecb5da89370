"""Resolve a target (an id, a description or filter conditions) to the memories that it matches."""

from collections.abc import Collection
from dataclasses import replace

from edge_arm.errors import InputError
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.nlu.labels import ADDITION_INTENTS
from edge_arm.records import ALL_STATUSES, Reach, Selection, Target
from edge_arm.relations.selection import SelectedRows, select_rows
from edge_arm.relations.views import MemoryConverter, to_memories
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.storage.clock import Clock
from edge_arm.storage.store import Store
from edge_arm.targets.description_search import DescriptionSearch, SearchResult, TargetRequest
from edge_arm.targets.disambiguation import select_replaced
from edge_arm.validation import MAX_LABEL_CHARS, validate_text

_ENTRY_INTENTS = ("remind", *ADDITION_INTENTS)


class TargetResolver:
    def __init__(
        self, store: Store, index_manager: IndexManager, embedding: Embedding, clock: Clock, cross_encoder: CrossEncoder
    ) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock
        self._cross_encoder = cross_encoder

    def resolve_target(self, target: Target, statuses: Collection[str], successor: str = "") -> Reach:
        if isinstance(target, Reach):
            return target
        if isinstance(target, bool) or not isinstance(target, int | str):
            raise InputError(f"A target is a memory's id or a description, not {type(target).__name__}.")
        if isinstance(target, int):
            rows = self._index_manager.get_rows(target)
            matching_memories = to_memories(self._store, self._clock, [row for row in rows if row.status in statuses])
            return Reach(matching_memories, sought=None if rows else target)
        if not target.strip():
            return Reach()
        return self.resolve_request(
            TargetRequest.parse(validate_text(target, "description", MAX_LABEL_CHARS)), statuses, successor
        )

    def resolve_request(self, request: TargetRequest, statuses: Collection[str], successor: str = "") -> Reach:
        search, description = (
            self._create_search(statuses, successor),
            validate_text(request.text, "description", MAX_LABEL_CHARS),
        )
        reach = self._to_reach(search.find_memories(request), description)
        if successor:
            rows = self._index_manager.get_rows(*(memory.id for memory in reach.memories))
            entry_ids = {row.id for row in rows if any(clause.intent in _ENTRY_INTENTS for clause in row.clauses)}
            return replace(
                reach, memories=select_replaced(reach.memories, description, successor, entry_ids, self._cross_encoder)
            )
        if not reach.memories and statuses == ALL_STATUSES and (message_ids := search.find_message_ids(description)):
            return replace(reach, messages=tuple(message_ids))
        return reach

    def resolve_filters(self, person: str | None, selection: Selection) -> Reach:
        """Return the memories that match both `person` and `selection`. With neither given, the result is empty."""
        if not person:
            return Reach() if selection == Selection() else self.resolve_selection(selection)
        person_reach = self._to_reach(
            self._create_search(ALL_STATUSES).find_by_person(validate_text(person, "name", MAX_LABEL_CHARS)), person
        )
        if selection == Selection():
            return person_reach
        ids = {row.id for row in select_rows(self._store, selection).memories}
        return Reach(tuple(memory for memory in person_reach.memories if memory.id in ids))

    def resolve_selection(self, selection: Selection) -> Reach:
        return replace(self.build_reach(select_rows(self._store, selection)), selection=selection)

    def build_reach(self, selected_rows: SelectedRows) -> Reach:
        paths = tuple(source.path for source in selected_rows.sources)
        return Reach(
            to_memories(self._store, self._clock, selected_rows.memories), tuple(selected_rows.message_ids), paths
        )

    def _create_search(self, statuses: Collection[str], successor: str = "") -> DescriptionSearch:
        return DescriptionSearch(
            self._store, self._index_manager, self._embedding, self._cross_encoder, statuses, successor
        )

    def _to_reach(self, search_result: SearchResult, query: str) -> Reach:
        converter = MemoryConverter(self._store, self._clock)
        matched_memories = tuple(
            replace(converter(row), text=matched_text) for row, matched_text in search_result.matches
        )
        return Reach(matched_memories, words=search_result.search_terms, sought=None if matched_memories else query)
