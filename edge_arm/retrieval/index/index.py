"""The per-memory data that search reads. Each memory has a slot, which is reused after its removal."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from operator import attrgetter
from types import GenericAlias
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_arm.retrieval.index import titles
from edge_arm.retrieval.index.packed_map import PackedMap
from edge_arm.retrieval.index.postings import Postings, hash_text
from edge_arm.retrieval.index.slots import SlotTable
from edge_arm.retrieval.index.vectors import Slots, VectorIndex
from edge_arm.retrieval.index.vocabulary import Vocabulary
from edge_arm.storage.rows import MemoryRow
from edge_arm.text.annotated_text import collect_referents
from edge_arm.text.names import extract_names
from edge_arm.text.tokens import compute_signature, extract_terms

LAYOUT_VERSION = 3
"""Increment when the same rows would produce a different index, as after a change to `extract_terms`.

Snapshots are then rebuilt.
"""
_COLUMN_TYPES: dict[str, type] = {
    "id": np.int64,
    "gist": np.int32,
    "thread": np.int32,
    "place": np.int64,
    "length": np.int16,
    "cue_length": np.int16,
    "speaker": np.int64,
    "day": np.int32,
    "first": np.int32,
    "last": np.int32,
    "importance": np.float32,
    "current": np.bool_,
    "superseded": np.bool_,
    "fact": np.bool_,
    "reply": np.bool_,
    "standing": np.bool_,
    "never_fades": np.bool_,
    "used_at": np.int64,
    "used_step": np.float32,
    "strength": np.float32,
    "stability": np.float32,
    "uses": np.float32,
    "consolidated": np.bool_,
}
_READ_BATCH_SIZE = 100
"""The OS also maps the pages adjacent to each row, so reading many scattered rows would map the entire snapshot."""
_SPARE_SLOT_COUNT = 256
_UNIX_EPOCH_ORDINAL = 719_163
_FIELD_TYPES = {field.name: field.type for field in fields(MemoryRow) if field.name != "vector"}
_TEXT_FIELD_INDEX = list(_FIELD_TYPES).index("text")
_get_field_values = attrgetter(*_FIELD_TYPES)
_decode_field_values = msgspec.msgpack.Decoder(GenericAlias(tuple, tuple(_FIELD_TYPES.values()))).decode


class Index:
    """Postings, vectors and columns, addressed by slot.

    The "thread" column identifies a conversation or document, or is 0. The "place" column is the position of a message
    or passage; adjacent positions differ by 1.
    """

    def __init__(self, width: int, snapshot: Mapping[str, memoryview]) -> None:
        """Load the index from the parts in `snapshot`. An empty mapping gives an empty index."""
        self.vectors = VectorIndex(width, snapshot)
        self.keywords, self.context_terms = Postings("keywords", snapshot), Postings("cues", snapshot)
        self.entities, self.titles = Postings("entities", snapshot), Postings("titles", snapshot)
        self.leading_entities = Postings("openers", snapshot)
        """Postings of the entities that start a text and are therefore treated as its subject."""
        self.vocabulary = Vocabulary(snapshot)
        snapshot_columns: dict[str, NDArray[Any]] = {
            name: np.frombuffer(snapshot.get(f"column {name}", b""), dtype) for name, dtype in _COLUMN_TYPES.items()
        }
        self.columns: dict[str, NDArray[Any]] = {
            name: np.pad(snapshot_columns[name], (0, _SPARE_SLOT_COUNT)) for name in _COLUMN_TYPES
        }
        self.slots = SlotTable(snapshot_columns["id"])
        self.speakers = Counter(msgspec.msgpack.decode(snapshot["speakers"]) if snapshot else {})
        self.thread_lengths: list[int] = snapshot["thread lengths"].cast("q").tolist() if snapshot else [0]
        self.total_length = sum(self.thread_lengths)
        thread_keys = snapshot["thread keys"].cast("q") if snapshot else ()
        self._threads = {key: thread for thread, key in enumerate(thread_keys) if key}
        self._rows, self._names = PackedMap("rows", snapshot), PackedMap("names", snapshot)

    def get_row(self, id_: int) -> MemoryRow:
        """Return the row of `id_` without its vector."""
        return MemoryRow(**dict(zip(_FIELD_TYPES, _decode_field_values(self._rows[id_]), strict=True)))

    def get_text(self, id_: int) -> str:
        return str(_decode_field_values(self._rows[id_])[_TEXT_FIELD_INDEX])

    def get_entity_names(self, id_: int) -> list[str]:
        """Return the entity names in the text of `id_`, in text order."""
        return str(self._names[id_], "utf-8").splitlines()

    def get_rows(self, ids: Iterable[int]) -> list[MemoryRow]:
        """Return the indexed rows among `ids`. Vectors are included, so that a commit does not have to read them."""
        indexed_ids, rows = [id_ for id_ in ids if id_ in self.slots], []
        for start in range(0, len(indexed_ids), _READ_BATCH_SIZE):
            batch_ids = indexed_ids[start : start + _READ_BATCH_SIZE]
            for id_, vector in zip(
                batch_ids, self.vectors.get_quantized_vectors([self.slots[id_] for id_ in batch_ids]), strict=True
            ):
                rows.append(row := self.get_row(id_))
                row.vector = vector.tobytes() if vector.any() else None
            if len(batch_ids) == _READ_BATCH_SIZE:
                self.vectors.release_pages()
        return rows

    def get_ids(self, slots: Slots) -> list[int]:
        return [id_ for id_ in self.columns["id"][slots].tolist() if id_]

    def get_instruction_ids(self) -> list[int]:
        return sorted(self.get_ids(np.flatnonzero(self.columns["standing"])))

    def get_retired_ids(self) -> set[int]:
        return set(self.get_ids(np.flatnonzero(~self.columns["current"])))

    def find_duplicate_candidates(self, text: str) -> list[int]:
        """Return the ids of the memories that may have the same canonical text as `text`."""
        return self.get_ids(np.flatnonzero(self.columns["gist"] == _compute_signature_hash(extract_terms(text))))

    def compute_idf(self, document_frequency: int) -> float:
        """Return the inverse document frequency. 100 documents are added so that terms can be rare in a small store."""
        return math.log(
            1 + (max(len(self.slots), document_frequency) + 100 - document_frequency + 0.5) / (document_frequency + 0.5)
        )

    def upsert_rows(self, rows: list[MemoryRow]) -> None:
        """Insert or update `rows`, which must include their vectors."""
        if not rows:
            return
        old_rows = {row.id: row for row in self.get_rows(row.id for row in rows)}
        self.remove_rows(
            [
                row.id
                for row in rows
                if row.id in old_rows and _get_posting_inputs(row) != _get_posting_inputs(old_rows[row.id])
            ]
        )
        slots, records = [], []
        for row in rows:
            text_terms, context_terms = extract_terms(row.text), extract_terms(_get_context_text(row))
            if row.id in self.slots:  # Most updates change neither the text nor the postings.
                slot = self.slots[row.id]
                self._update_statistics(old_rows[row.id], -len(text_terms), -1)
            else:
                slot = self.slots.allocate_slot(row.id)
                self.vocabulary.add_terms(term for term in dict.fromkeys(text_terms) if term not in self.keywords)
                self.keywords.add_terms(slot, text_terms)
                self.context_terms.add_terms(slot, context_terms)
                self._add_links(slot, row)
            self._update_statistics(row, len(text_terms), 1)
            self._rows[row.id] = msgspec.msgpack.encode(_get_field_values(row))
            slots.append(slot)
            records.append(self._build_column_values(row, text_terms, context_terms))
        for name, column in self.columns.items():
            if len(column) < self.slots.size:
                self.columns[name] = np.pad(column, (0, self.slots.size + _SPARE_SLOT_COUNT - len(column)))
            self.columns[name][slots] = [record[name] for record in records]
        self.vectors.set_vectors(slots, [row.vector or b"" for row in rows])

    def remove_rows(self, ids: Collection[int]) -> None:
        entries = [(self.slots.free_slot(row.id), row) for row in self.get_rows(ids)]
        if not entries:
            return
        terms_by_slot = [(slot, set(extract_terms(row.text))) for slot, row in entries]
        self.keywords.remove_entries(terms_by_slot)
        self.vocabulary.remove_terms(
            term for term in set().union(*(text_terms for _, text_terms in terms_by_slot)) if term not in self.keywords
        )
        self.context_terms.remove_entries((slot, set(extract_terms(_get_context_text(row)))) for slot, row in entries)
        self.entities.remove_entries((slot, self.get_entity_names(row.id)) for slot, row in entries)
        self.leading_entities.remove_entries((slot, self.get_entity_names(row.id)) for slot, row in entries)
        self.titles.remove_entries((slot, titles.get_title_keys(row)) for slot, row in entries)
        for slot, row in entries:
            self._update_statistics(row, -int(self.columns["length"][slot]), -1)
            self._rows[row.id] = self._names[row.id] = b""
        slots = [slot for slot, _ in entries]
        for column in self.columns.values():
            column[slots] = 0
        self.vectors.set_vectors(slots, [b""] * len(slots))

    def to_snapshot_parts(self) -> dict[str, list[memoryview]]:
        """Return the index's snapshot parts. They contain no data of removed memories."""
        thread_keys = np.zeros(len(self.thread_lengths), np.int64)
        thread_keys[list(self._threads.values())] = list(self._threads)
        thread_keys[np.bincount(self.columns["thread"], minlength=len(thread_keys)) == 0] = 0
        parts = {
            "speakers": [memoryview(msgspec.msgpack.encode(dict(self.speakers)))],
            "thread keys": [thread_keys.data],
            "thread lengths": [np.array(self.thread_lengths, np.int64).data],
        }
        for name, column in self.columns.items():
            parts[f"column {name}"] = [column[: self.slots.size].data]
        postings = self.keywords, self.context_terms, self.entities, self.leading_entities, self.titles
        for table in (self.vectors, *postings, self.vocabulary, self._rows, self._names):
            parts |= table.to_snapshot_parts()
        return parts

    def _add_links(self, slot: int, row: MemoryRow) -> None:
        if entity_names := list(dict.fromkeys(extract_names(row.text))):
            self._names[row.id] = "\n".join(entity_names).encode()
            self.entities.add_terms(slot, entity_names)
            self.leading_entities.add_terms(
                slot, [name for name in entity_names[:1] if extract_names(row.text[: len(name) + 12])[:1] == [name]]
            )
        self.titles.add_terms(slot, titles.get_title_keys(row))

    def _build_column_values(self, row: MemoryRow, text_terms: list[str], context_terms: list[str]) -> dict[str, Any]:
        thread, (first_day, last_day) = self._get_or_create_thread(row), row.date_range or (0, 0)
        return {
            "id": row.id,
            "gist": _compute_signature_hash(text_terms),
            "thread": thread,
            "place": (thread << 40) + (row.turn if thread else row.message * 8),
            "length": len(text_terms),
            "cue_length": len(context_terms),
            "speaker": hash_text(row.speaker),
            "day": int(row.at + row.utc_offset) // 86_400 + _UNIX_EPOCH_ORDINAL,
            "first": first_day,
            "last": last_day,
            "importance": row.importance,
            "current": row.status == "active",
            "superseded": row.status == "superseded",
            "fact": row.kind == "fact",
            "reply": row.role == "assistant",
            "standing": row.is_instruction and row.status == "active",
            "never_fades": row.pinned or row.is_instruction,
            "used_at": row.trace.at,
            "used_step": row.trace.step,
            "strength": row.trace.strength,
            "stability": row.trace.stability,
            "uses": row.trace.uses,
            "consolidated": row.trace.consolidated,
        }

    def _get_or_create_thread(self, row: MemoryRow) -> int:
        if row.kind == "passage":
            key = hash_text(f"\0{row.source} {row.source or row.message}")
        else:
            key = hash_text(row.conversation)
        if key and key not in self._threads:
            self._threads[key] = len(self.thread_lengths)
            self.thread_lengths.append(0)
        return self._threads.get(key, 0)

    def _update_statistics(self, row: MemoryRow, length_delta: int, count_delta: int) -> None:
        self.total_length += length_delta
        self.thread_lengths[self._get_or_create_thread(row)] += length_delta
        if row.speaker:
            self.speakers[row.speaker] += count_delta
            if not self.speakers[row.speaker]:
                del self.speakers[row.speaker]


def _get_posting_inputs(row: MemoryRow) -> tuple[str, str, bool]:
    """Return every value of `row` from which its postings are derived."""
    return row.text, _get_context_text(row), row.kind == "passage"


def _get_context_text(row: MemoryRow) -> str:
    """Return the searchable text that is not in `row.text`: the context text and the referents."""
    return " ".join([row.context_text, *collect_referents(row.clauses)]) if row.clauses else row.context_text


def _compute_signature_hash(text_terms: list[str]) -> int:
    return hash_text(compute_signature(text_terms)) >> 32
