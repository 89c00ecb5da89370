"""User-initiated edits of selected memories."""

from collections.abc import Callable, Collection
from dataclasses import replace

from edge_arm.capture.instructions import MAX_INSTRUCTION_CHARS, MAX_INSTRUCTIONS, can_add_instruction
from edge_arm.capture.splitting import apply_split, prepare_splits
from edge_arm.capture.supersession import SupersessionDetector
from edge_arm.errors import InputError
from edge_arm.maintenance.eviction import commit_within_budget
from edge_arm.maintenance.reparsing import parse_unparsed_rows
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.records import ACTIVE_STATUSES, ALL_STATUSES, RETIRED_STATUSES, Change, Memory, Reach
from edge_arm.relations import history
from edge_arm.relations.views import to_memories
from edge_arm.retrieval.embedding import Embedding
from edge_arm.retrieval.index.index import Index
from edge_arm.retrieval.index.manager import IndexManager
from edge_arm.retrieval.qa.essentials import MAX_LINE_LENGTH, MAX_LINES
from edge_arm.storage.batch import Batch
from edge_arm.storage.clock import Clock
from edge_arm.storage.queries import events, memories
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store

_MAX_LOGGED_ROWS = 50

RowEdit = Callable[[MemoryRow, Index, Batch], MemoryRow]


def load_target_rows(
    index_manager: IndexManager, reach: Reach, statuses: Collection[str]
) -> list[tuple[MemoryRow, str]]:
    """Return (current row, target text) for each memory in `reach` whose status is in `statuses`."""
    target_texts = {memory.id: memory.text for memory in reach.memories}
    rows = [row for row in index_manager.get_rows(*target_texts) if row.status in statuses]
    parsed_rows = parse_unparsed_rows(row for row in rows if target_texts[row.id] != row.text)
    return [(parsed_rows.get(row.id, row), target_texts[row.id]) for row in rows]


class MemoryEditor:
    def __init__(
        self, store: Store, index_manager: IndexManager, embedding: Embedding, clock: Clock, cross_encoder: CrossEncoder
    ) -> None:
        self._store, self._index_manager, self._embedding, self._clock = store, index_manager, embedding, clock
        self._cross_encoder = cross_encoder

    def release_memories(self, reach: Reach) -> Change:
        return Change(
            retired=self._apply_edit(
                reach, ACTIVE_STATUSES, "released", lambda row, *_: replace(row, status="released")
            )
        )

    def restore_memories(self, reach: Reach) -> Change:
        """Reactivate the memories in `reach`. Their successors stay active and no longer list them as replaced."""

        def restore_row(row: MemoryRow, index: Index, batch: Batch) -> MemoryRow:
            is_instruction = row.is_instruction and can_add_instruction(index, batch, row.text)
            return history.reactivate_row(self._store, batch, replace(row, is_instruction=is_instruction))

        return Change(restored=self._apply_edit(reach, RETIRED_STATUSES, "restored", restore_row))

    def set_pinned(self, reach: Reach, pinned: bool) -> tuple[Memory, ...]:
        return self._apply_edit(
            reach, ALL_STATUSES, "pinned" if pinned else "unpinned", lambda row, *_: replace(row, pinned=pinned)
        )

    def set_instruction(self, reach: Reach, is_instruction: bool) -> tuple[Memory, ...]:
        def update_row(row: MemoryRow, index: Index, batch: Batch) -> MemoryRow:
            if is_instruction and not row.is_instruction and not can_add_instruction(index, batch, row.text):
                raise InputError(
                    f"There can be {MAX_INSTRUCTIONS} standing instructions, "
                    f"of up to {MAX_INSTRUCTION_CHARS} characters "
                    "each. Take one off, or shorten this."
                )
            return replace(row, is_instruction=is_instruction)

        return self._apply_edit(reach, ACTIVE_STATUSES, None, update_row)

    def mark_essential(self, reach: Reach, is_essential: bool) -> tuple[Memory, ...]:
        speakers = {memory.speaker for memory in reach.memories}
        essential_rows = (
            row for row in memories.select_essentials(self._store) if row.status == "active" and row.speaker in speakers
        )
        essential_count = len({row.id for row in essential_rows} | {memory.id for memory in reach.memories})
        if is_essential and (
            essential_count > MAX_LINES or any(len(memory.text) > MAX_LINE_LENGTH for memory in reach.memories)
        ):
            raise InputError(
                f"There can be {MAX_LINES} essentials, of up to {MAX_LINE_LENGTH} characters. "
                f"Take one off, or shorten this."
            )
        return self._apply_edit(reach, ACTIVE_STATUSES, None, lambda row, *_: replace(row, is_essential=is_essential))

    def set_hidden(self, reach: Reach, hidden: bool) -> tuple[Memory, ...]:
        return self._apply_edit(reach, ALL_STATUSES, None, lambda row, *_: replace(row, hidden=hidden))

    def demote_memories(self, reach: Reach) -> tuple[Memory, ...]:
        def demote_row(row: MemoryRow, _: Index, batch: Batch) -> MemoryRow:
            batch.meta.organizer_version += 1
            clauses = tuple(clause._replace(intent="chat", entry_spans=()) for clause in row.clauses)
            row = replace(row, clauses=clauses, updates=(), organizer_category="", conflict=None, importance=0.1)
            return replace(row, kind="episode", is_explicit=False, is_instruction=False)

        superseded_rows = self._index_manager.get_rows(*(id_ for memory in reach.memories for id_ in memory.replaces))
        self.restore_memories(Reach(to_memories(self._store, self._clock, superseded_rows)))
        return self._apply_edit(reach, ACTIVE_STATUSES, None, demote_row)

    def resolve_conflict(self, newer_id: int, older_id: int | None, *, should_supersede: bool) -> Change:
        new_row = next(iter(self._index_manager.get_rows(newer_id)), None)
        old_row = next(iter(self._index_manager.get_rows(older_id or new_row.conflict or 0)), None) if new_row else None
        if not new_row or not old_row or old_row.id == new_row.id or {old_row.status, new_row.status} != {"active"}:
            return Change()
        if should_supersede:
            SupersessionDetector(
                self._store, self._index_manager, self._embedding, self._clock, self._cross_encoder
            ).force_supersession(old_row, new_row)
        with self._index_manager.begin_transaction() as (batch, index):
            for row in index.get_rows([new_row.id]):
                history.set_conflict(batch, row, None)
            commit_within_budget(self._store, self._clock, batch)
        retired_rows = [row for row in self._index_manager.get_rows(old_row.id) if row.replaced_by == new_row.id]
        return Change(retired=to_memories(self._store, self._clock, retired_rows))

    def undo_change(self, change: Change) -> Change:
        """Undo one step of `change`, based on the current rows: first its supersessions, then its additions.

        An added memory is released only if its `mention_count` is 1.
        """
        added_ids = {memory.id for memory in change.added}
        retired_rows = self._index_manager.get_rows(*(memory.id for memory in change.retired))
        if restorable_rows := [row for row in retired_rows if row.replaced_by in added_ids or row.status == "released"]:
            return self.restore_memories(Reach(to_memories(self._store, self._clock, restorable_rows)))
        single_mention_rows = [
            row for row in self._index_manager.get_rows(*sorted(added_ids)) if row.mention_count == 1
        ]
        return self.release_memories(Reach(to_memories(self._store, self._clock, single_mention_rows)))

    def _apply_edit(
        self, reach: Reach, statuses: Collection[str], event_name: str | None, edit: RowEdit
    ) -> tuple[Memory, ...]:
        store, changed_rows = self._store, []
        splits = prepare_splits(store, self._embedding, load_target_rows(self._index_manager, reach, statuses))
        with self._index_manager.begin_transaction() as (batch, index):
            for original_row in index.get_rows(splits):
                if split_rows := apply_split(
                    store, batch, splits[original_row.id], batch.get_latest_version(original_row) or original_row
                ):
                    changed_rows.append(edit(split_rows[0], index, batch))
                    batch.add_rows(changed_rows[-1])
            if event_name:
                for row in changed_rows[:_MAX_LOGGED_ROWS]:
                    events.log_event(store, batch, self._clock.now(), row.id, event_name)
            commit_within_budget(store, self._clock, batch)
        return to_memories(store, self._clock, changed_rows)
