"""Queries for the memory browser."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from edge_arm.storage.database import build_in_sql
from edge_arm.storage.rows import MemoryRow
from edge_arm.storage.store import Store
from edge_arm.text.tokens import normalize_for_matching, normalize_text

_TIMESTAMP_SQL = "(details->>'at')::DOUBLE"
_ORDER_CLAUSES = {
    "newest": f"{_TIMESTAMP_SQL} DESC, id DESC",
    "oldest": f"{_TIMESTAMP_SQL}, id",
    "important": "(details->>'importance')::DOUBLE DESC, id",
}
_FIELD_DEFAULTS = {"kind": "episode", "status": "active", "pinned": False, "standing": False}
_SOURCE_ID_SQL = "coalesce((details->>'source')::BIGINT, 0)"


def select_ids(
    store: Store, fields: Mapping[str, Any], words: Collection[str], source_ids: Collection[int] | None, order: str
) -> list[int]:
    """Return the ids of the memories that match `fields`, all normalized `words` and any of `source_ids`.

    A source id of 0 matches memories without a source.
    """
    where, parameters = _build_where_clause(store, fields, words, source_ids)
    return list(
        store.execute(f"SELECT list(id ORDER BY {_ORDER_CLAUSES[order]}) FROM memories {where}", *parameters)[0][0]
        or ()
    )


def select_rows_without_text(
    store: Store, fields: Mapping[str, Any], words: Collection[str], source_ids: Collection[int] | None
) -> list[MemoryRow]:
    """Return the memories that `select_ids` matches, with empty text, for sort orders that SQL cannot compute."""
    where, parameters = _build_where_clause(store, fields, words, source_ids)
    return store.select_rows(MemoryRow, where, *parameters, omitted_columns=["text"])


def _build_where_clause(
    store: Store, fields: Mapping[str, Any], words: Collection[str], source_ids: Collection[int] | None
) -> tuple[str, list[str]]:
    conditions, parameters = ["true"], []
    for field_name, value in fields.items():
        conditions.append(f"coalesce(details->>'{field_name}', ?) = ?")
        parameters += [_to_json_text(_FIELD_DEFAULTS.get(field_name)), _to_json_text(value)]
    if source_ids is not None:
        conditions.append(build_in_sql(_SOURCE_ID_SQL, source_ids))
    if words:
        conditions.append(build_in_sql("id", _find_ids_by_words(store, words)))
    return f"WHERE {' AND '.join(conditions)}", parameters


def _find_ids_by_words(store: Store, words: Collection[str]) -> list[int]:
    """Return the ids of the memories whose text or speaker contains all `words`.

    SQL only prefilters, because it cannot normalize text.
    """
    word_condition = "(contains(lower(text), ?) OR contains(replace(lower(details), chr(39), ''), ?))"
    sql = f"""
        SELECT id, text, details->>'speaker' FROM memories
        WHERE strlen(text) != length(text) OR strlen(details) != length(details)
        OR {" AND ".join(word_condition for _ in words)}
    """
    matching_ids = []
    for id_, text, speaker in store.execute(sql, *(word for word in words for _ in range(2))):
        normalized_text, normalized_speaker = normalize_text(text), normalize_for_matching(speaker or "")
        if all(word in normalized_text or word in normalized_speaker for word in words):
            matching_ids.append(id_)
    return matching_ids


def _to_json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
