"""Origins of merged memories. Duplicates merge into the first memory, so a memory can have several messages."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from edge_arm.storage.batch import Batch
from edge_arm.storage.queries import messages as message_queries
from edge_arm.storage.rows import MemoryRow, MessageRow
from edge_arm.storage.store import Store


def filter_exclusive_rows(store: Store, rows: Iterable[MemoryRow], message_ids: Collection[int]) -> list[MemoryRow]:
    """Return the `rows` that originate only from the messages in `message_ids`."""
    rows, selected_ids = list(rows), set(message_ids)
    messages_by_fingerprint = _group_messages_by_fingerprint(store, [row for row in rows if row.mention_count > 1])

    def has_other_origin(row: MemoryRow) -> bool:
        if any(
            message.id not in selected_ids
            for fingerprint in row.fingerprints
            for message in messages_by_fingerprint[fingerprint]
        ):
            return True
        # The message with the explicit save request may no longer be in the transcript.
        return (
            (row.is_explicit or row.pinned)
            and not row.source
            and any(not messages_by_fingerprint[fingerprint] for fingerprint in row.fingerprints[1:])
        )

    return [row for row in rows if row.mention_count == 1 or not has_other_origin(row)]


def reassign_origins(
    store: Store, batch: Batch, rows: Collection[MemoryRow], deleted_message_ids: Collection[int]
) -> None:
    """Unlink `rows` from `deleted_message_ids`, making the first remaining message the origin where needed."""
    messages_by_fingerprint, deleted_ids = _group_messages_by_fingerprint(store, rows), set(deleted_message_ids)
    for row in filter(None, map(batch.get_latest_version, rows)):
        messages = sorted(
            (message for fingerprint in row.fingerprints for message in messages_by_fingerprint[fingerprint]),
            key=lambda message: message.id,
        )
        remaining_messages = [message for message in messages if message.id not in deleted_ids]
        fingerprints = tuple(
            fingerprint
            for fingerprint in row.fingerprints
            if not messages_by_fingerprint[fingerprint]
            or any(candidate.id not in deleted_ids for candidate in messages_by_fingerprint[fingerprint])
        )
        row = replace(
            row,
            fingerprints=fingerprints or row.fingerprints,
            mention_count=max(row.mention_count - len(messages) + len(remaining_messages), 1),
        )
        if row.message in deleted_ids:
            origin_message = next(
                (message for message in remaining_messages if not message.source),
                remaining_messages[0] if remaining_messages else None,
            )
            row = _set_origin(row, origin_message)
        batch.add_rows(row)


def _set_origin(row: MemoryRow, origin_message: MessageRow | None) -> MemoryRow:
    if not origin_message:
        return replace(row, conversation=None, ref=None, context_text="", turn=0)
    return replace(row.with_origin(origin_message), message=origin_message.id, context_text="")


def _group_messages_by_fingerprint(store: Store, rows: Collection[MemoryRow]) -> dict[int, list[MessageRow]]:
    messages_by_fingerprint = defaultdict(list)
    for message in message_queries.select_by_column(
        store, "mark", {fingerprint for row in rows for fingerprint in row.fingerprints}
    ):
        messages_by_fingerprint[message.fingerprint].append(message)
    return messages_by_fingerprint
