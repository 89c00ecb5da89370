"""Update the speakers and timestamps of imported messages after --me or --dates changes.

The user's changes to the resulting memories are preserved.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from edge_arm.importers.formats.base import ChatMessage
from edge_arm.relations import history
from edge_arm.storage.batch import Batch
from edge_arm.storage.fingerprints import compute_local_fingerprint, compute_message_fingerprint
from edge_arm.storage.queries import memories, messages
from edge_arm.storage.rows import MemoryRow, SourceRow, TextRowT, TombstoneRow, get_utc_offset
from edge_arm.storage.store import Store
from edge_arm.temporal.periods import parse_period


class MessageAttribution(NamedTuple):
    timestamp: datetime | None
    speaker: str | None


class MessageReassignment:
    """Mapping from old to new speakers and timestamps, built by pairing two parses of a file."""

    def __init__(self, old_messages: Iterable[ChatMessage], new_messages: Iterable[ChatMessage]) -> None:
        old_attributes = [
            (_to_naive_datetime(message.timestamp), message.speaker, _compute_fingerprints(message))
            for message in old_messages
        ]
        self._attributions: dict[tuple[datetime | None, str | None], MessageAttribution] = {}
        self._fingerprint_map: dict[int, int] = {}
        for (local_time, speaker, fingerprints), message in zip(old_attributes, new_messages, strict=False):
            is_time_changed = _to_naive_datetime(message.timestamp) != local_time
            self._attributions[local_time, speaker] = MessageAttribution(
                message.timestamp if is_time_changed else None, message.speaker
            )
            self._fingerprint_map.update(zip(fingerprints, _compute_fingerprints(message), strict=False))

    def apply_to_source(self, store: Store, batch: Batch, source: SourceRow) -> list[int]:
        """Reassign the rows of `source` and return the changed memory ids, which need supersession checks."""
        for message in messages.select_by_column(store, "source", [source.id]):
            if (updated_message := self._reassign_row(message)) != message:
                batch.add_rows(
                    replace(
                        updated_message, fingerprint=self._fingerprint_map.get(message.fingerprint, message.fingerprint)
                    )
                )
        for tombstone in store.get_rows(TombstoneRow):
            fingerprint, local_fingerprint = (
                self._fingerprint_map.get(fingerprint, fingerprint)
                for fingerprint in (tombstone.fingerprint, tombstone.local_fingerprint)
            )
            # The original tombstone is kept because it still applies to backups and exports.
            if (fingerprint, local_fingerprint) != (tombstone.fingerprint, tombstone.local_fingerprint):
                batch.add_rows(
                    replace(
                        tombstone,
                        id=store.allocate_id(TombstoneRow),
                        fingerprint=fingerprint,
                        local_fingerprint=local_fingerprint,
                    )
                )
        rows = {row.id: row for row in memories.select_by_sources(store, [source.id])}
        changed_rows = [
            self._update_fingerprints(updated_row)
            for row in rows.values()
            if (updated_row := self._reassign_row(row)) != row
        ]
        batch.add_rows(*changed_rows)
        for row in changed_rows:
            _reassign_corrections(store, batch, rows[row.id], row.speaker)
        _revert_invalid_supersessions(store, batch, [row.id for row in changed_rows])
        return [row.id for row in changed_rows]

    def _reassign_row(self, row: TextRowT) -> TextRowT:
        attribution = self._attributions.get(
            (_to_naive_datetime(row.local_time), row.speaker)
        ) or self._attributions.get((None, row.speaker))
        if not attribution or (isinstance(row, MemoryRow) and not row.message):
            return row
        if attribution.timestamp:
            row = replace(row, at=attribution.timestamp.timestamp(), utc_offset=get_utc_offset(attribution.timestamp))
        return replace(row, speaker=attribution.speaker)

    def _update_fingerprints(self, row: MemoryRow) -> MemoryRow:
        fingerprints = tuple(self._fingerprint_map.get(fingerprint, fingerprint) for fingerprint in row.fingerprints)
        if fingerprints == row.fingerprints:
            return row
        period = parse_period(row.text, row.local_time.date()) if row.kind != "passage" else None
        date_range = (period.first_day.toordinal(), period.last_day.toordinal()) if period else None
        return replace(row, fingerprints=fingerprints, date_range=date_range, confirmed_at=None)


def _reassign_corrections(store: Store, batch: Batch, row: MemoryRow, speaker: str | None) -> None:
    """Set `speaker` on the explicit corrections of `row`, which inherited its previous speaker."""
    for version in history.find_all_versions(store, row) if row.replaced_by else ():
        if version.is_explicit and not version.source and version.speaker == row.speaker and version.id > row.id:
            batch.add_rows(replace(batch.get_latest_version(version) or version, speaker=speaker))


def _revert_invalid_supersessions(store: Store, batch: Batch, memory_ids: list[int]) -> None:
    """Reinstate memories superseded by a different speaker's statement or by an earlier imported one."""
    rows = memories.get_latest_versions(
        store, batch, [*memory_ids, *(row.id for row in memories.select_referencing(store, memory_ids))]
    )
    for memory_id in rows:
        superseded_row = memories.get_latest_versions(store, batch, [memory_id])[memory_id]
        successor_row = rows.get(superseded_row.replaced_by or 0)
        if successor_row and (
            successor_row.speaker != superseded_row.speaker
            or (successor_row.source and successor_row.at < superseded_row.at)
        ):
            history.reactivate_row(store, batch, superseded_row)


def _compute_fingerprints(message: ChatMessage) -> tuple[int, ...]:
    if not message.timestamp:
        return ()
    return compute_message_fingerprint(
        message.text, message.ref, message.timestamp.timestamp()
    ), compute_local_fingerprint(message.text, message.timestamp)


def _to_naive_datetime(timestamp: datetime | None) -> datetime | None:
    return timestamp and timestamp.replace(tzinfo=None)
