"""Apply missed purges to an old copy of a store. The erased text is gone, so rows are matched by fingerprint."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from edge_arm.erasure.plan import PurgePlan, drop_empty_sources
from edge_arm.relations import deletion
from edge_arm.relations.deletion import DeletionCause
from edge_arm.storage import source_paths
from edge_arm.storage.batch import Batch
from edge_arm.storage.queries import memories
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.rows import LessonRow, MemoryRow, MessageRow, SourceRow, TextRowT, TombstoneRow
from edge_arm.storage.store import Store
from edge_arm.text.annotated_text import collect_referents
from edge_arm.text.tokens import extract_terms


def replay_purges(stale_store: Store, reference_store: Store, *, is_current: bool = False) -> None:
    """Reduce each message or line purged in `reference_store` to its remaining text in `stale_store` as well.

    A format 1 tombstone has no timestamp, so it is reapplied when `is_current` says that `reference_store` is up to
    date.
    """
    with stale_store.transaction() as batch, reference_store.transaction():
        known_identities = {(row.fingerprint, row.erasure_number, row.at) for row in stale_store.get_rows(TombstoneRow)}
        reference_tombstones = reference_store.get_rows(TombstoneRow)
        missed_tombstones = [
            row for row in reference_tombstones if (row.fingerprint, row.erasure_number, row.at) not in known_identities
        ]
        fingerprints = {row.fingerprint for row in missed_tombstones} | {
            row.fingerprint for row in reference_tombstones if is_current and not row.at
        }
        if not fingerprints:
            return
        plan = PurgePlan()
        purged_rows, remainder_rows = _diff_rows(
            memories.select_by_fingerprints(stale_store, fingerprints),
            memories.select_by_fingerprints(reference_store, fingerprints),
            fingerprints,
        )
        reference_contents = {
            row.id: _get_content_key(row)
            for row in reference_store.get_rows(MemoryRow, [row.id for row in purged_rows])
        }
        purged_rows = [row for row in purged_rows if reference_contents.get(row.id) != _get_content_key(row)]
        stale_messages, reference_messages = (
            message_queries.select_by_column(store, "mark", fingerprints) for store in (stale_store, reference_store)
        )
        purged_messages, remainder_messages = _diff_rows(stale_messages, reference_messages, fingerprints)
        purged_ids = {row.id for row in purged_rows}
        for row in (
            *purged_rows,
            *purged_messages,
            *message_queries.prefilter_messages(stale_store, None, list(purged_ids)),
        ):
            plan.add_edit(row)
        occupied_ids = memories.select_all_ids(stale_store) - purged_ids
        versions = [
            *reference_store.load_vectors([row for row in remainder_rows if row.id not in occupied_ids]),
            *remainder_messages,
        ]
        _copy_path_masks(stale_store, reference_store, batch, plan)
        drop_empty_sources(stale_store, plan)
        empty_source_ids = {source.id for source, remainder in plan.get_edits(SourceRow) if not remainder} - {
            row.source for row in versions
        }
        batch.add_rows(*(remainder for _, remainder in plan.get_edits(SourceRow) if remainder))
        replaced_keys = {(type(row), row.id) for row in versions}
        deleted_message_ids = [
            row.id for row, _ in plan.get_edits(MessageRow) if (MessageRow, row.id) not in replaced_keys
        ]
        batch.add_rows(
            *versions,
            *_clear_context_texts(stale_store, reference_store, purged_messages, purged_ids),
            *_remap_tombstones(stale_store, reference_store, missed_tombstones),
        )
        deletion.delete_memories(
            stale_store,
            batch,
            DeletionCause.PURGED,
            [id_ for id_ in purged_ids if (MemoryRow, id_) not in replaced_keys],
            deleted_message_ids,
            empty_source_ids,
        )
        if purged_rows or purged_messages:  # A lesson has no fingerprint, and its text may quote the purged content.
            max_lesson_id, retained_lesson_ids = (
                reference_store.get_highest_ids()["lessons"],
                {row.id for row in reference_store.get_rows(LessonRow)},
            )
            batch.delete_rows(
                LessonRow,
                *(
                    row.id
                    for row in stale_store.get_rows(LessonRow)
                    if row.id <= max_lesson_id and row.id not in retained_lesson_ids
                ),
            )
        stale_store.commit(batch)


def _diff_rows(
    stale_rows: Iterable[TextRowT], reference_rows: Iterable[TextRowT], fingerprints: set[int]
) -> tuple[list[TextRowT], list[TextRowT]]:
    """Return the `stale_rows` that are absent from `reference_rows`, and the remainders of them in `reference_rows`."""
    rows_by_fingerprint, contents = defaultdict(list), set()
    for row in reference_rows:
        contents.add(_get_content_key(row))
        for fingerprint in fingerprints.intersection(_get_fingerprints(row)):
            rows_by_fingerprint[fingerprint, row.at].append(row)
    missing_rows: list[TextRowT] = []
    remainders: dict[int, TextRowT] = {}
    for row in stale_rows:
        if _get_content_key(row) not in contents:
            missing_rows.append(row)
            versions = (
                version
                for fingerprint in _get_fingerprints(row)
                for version in rows_by_fingerprint[fingerprint, row.at]
            )
            remainders |= {
                version.id: version
                for version in versions
                if set(extract_terms(version.text)) <= set(extract_terms(row.text))
            }
    return missing_rows, list(remainders.values())


def _get_content_key(row: MemoryRow | MessageRow) -> tuple[str | None, ...]:
    title = row.context_text if isinstance(row, MemoryRow) and row.kind == "passage" else None
    return row.text, row.speaker, row.conversation, row.ref, title


def _get_fingerprints(row: MemoryRow | MessageRow) -> tuple[int, ...]:
    return row.fingerprints if isinstance(row, MemoryRow) else (row.fingerprint,)


def _clear_context_texts(
    stale_store: Store, reference_store: Store, purged_messages: list[MessageRow], purged_ids: set[int]
) -> list[MemoryRow]:
    next_turn_keys = {(message.conversation, message.turn + 1) for message in purged_messages if message.conversation}
    conversations = {message.conversation for message in purged_messages}
    rows = memories.select_by_any_field(stale_store, '"cue"|"clauses"')
    rows = [row for row in rows if (row.context_text or collect_referents(row.clauses)) and row.id not in purged_ids]
    reference_rows = {row.id: row for row in reference_store.get_rows(MemoryRow, [row.id for row in rows])}
    updated_rows = []
    for row in rows:
        reference_row = reference_rows.get(row.id)
        if reference_row and reference_row.text == row.text:
            updated_row = replace(row, context_text=reference_row.context_text, clauses=reference_row.clauses)
        else:
            updated_row = replace(row, clauses=() if row.conversation in conversations else row.clauses)
        if (row.conversation, row.turn) in next_turn_keys and updated_row.context_text == row.context_text:
            updated_row = replace(updated_row, context_text="")
        if updated_row != row:
            updated_rows.append(updated_row)
    return updated_rows


def _copy_path_masks(stale_store: Store, reference_store: Store, batch: Batch, plan: PurgePlan) -> None:
    masked_sources = {
        source.id: source
        for source in reference_store.get_rows(SourceRow)
        if source_paths.MASK_CHARACTER in source.path + (source.user_name or "")
    }
    for source in stale_store.get_rows(SourceRow, masked_sources):
        if source_paths.matches_mask(masked_sources[source.id].path, source.path):
            plan.add_edit(
                source,
                replace(source, path=masked_sources[source.id].path, user_name=masked_sources[source.id].user_name),
            )
    masked_directories = [
        directory for directory in reference_store.meta.watched_directories if source_paths.MASK_CHARACTER in directory
    ]
    if masked_directories:
        stale_directories = stale_store.meta.watched_directories
        batch.meta.watched_directories = tuple(
            next((mask for mask in masked_directories if source_paths.matches_mask(mask, path)), path)
            for path in stale_directories
        )


def _remap_tombstones(stale_store: Store, reference_store: Store, tombstones: list[TombstoneRow]) -> list[TombstoneRow]:
    """Return `tombstones` with row ids and source ids that are valid in `stale_store`."""
    source_ids_by_path = {source.path: source.id for source in stale_store.get_rows(SourceRow)}
    source_id_map = {source.id: source_ids_by_path.get(source.path) for source in reference_store.get_rows(SourceRow)}
    return [
        replace(row, id=stale_store.allocate_id(TombstoneRow), source=source_id_map.get(row.source or 0))
        for row in tombstones
    ]
